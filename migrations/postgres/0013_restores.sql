-- How Fanfare notices that the database has gone back in time. src/store/rewind.rs explains it.

-- One row: where the data was when it was last known to be complete.
CREATE TABLE origin (
    copy TEXT NOT NULL,
    timeline TEXT NOT NULL,
    -- How many keys the schema had at that version. A restore adds them last, so fewer mean that it is not done.
    schema_keys BIGINT NOT NULL,
    schema_version BIGINT NOT NULL,
    -- When it was last found to have gone back.
    restored_at BIGINT NOT NULL
);

-- The workers that are running, all of which must vouch for a new timeline.
CREATE TABLE witnesses (
    worker BIGINT PRIMARY KEY,
    seen_at BIGINT NOT NULL,
    vouched_for TEXT
);

-- A row for each of a worker's latest commits. Inserts, unlike updates, never wait for each other.
CREATE TABLE commit_marks (
    worker BIGINT NOT NULL,
    serial BIGINT NOT NULL,
    at TIMESTAMPTZ NOT NULL DEFAULT now(),
    PRIMARY KEY (worker, serial)
);

-- What no dump keeps: the ids of the database, of a table, and of the transaction that wrote origin's row.
CREATE FUNCTION this_copy(writer TEXT) RETURNS TEXT LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN concat_ws('/', (SELECT oid FROM pg_database WHERE datname = current_database()),
        CAST(to_regclass('campaigns') AS OID), writer);
END $$;

-- Recovery to a point in time and promotion each begin a timeline. No session that can write outlives its own.
CREATE FUNCTION this_timeline() RETURNS TEXT LANGUAGE plpgsql AS $$
DECLARE
    known TEXT := current_setting('fanfare.timeline', TRUE);
BEGIN
    IF known <> '' THEN
        RETURN known;
    END IF;
    -- The control file's own timeline stays behind until the next checkpoint.
    RETURN set_config('fanfare.timeline', concat_ws('/', (pg_control_system()).system_identifier,
        left(pg_walfile_name(pg_current_wal_lsn()), 8)), FALSE);
EXCEPTION WHEN insufficient_privilege OR feature_not_supported OR object_not_in_prerequisite_state THEN
    -- Where the server does not tell, every start of it may have begun one.
    RETURN 'started ' || extract(EPOCH FROM pg_postmaster_start_time());
END $$;

-- Opens every write transaction. The arguments are a worker's, and null for a command.
CREATE FUNCTION begin_writing(who BIGINT, last_mark BIGINT, next_mark BIGINT, known_restore BIGINT)
RETURNS VOID LANGUAGE plpgsql AS $$
BEGIN
    IF NOT EXISTS (
        SELECT FROM origin WHERE copy = this_copy(CAST(xmin AS TEXT)) AND timeline = this_timeline()
        AND (who IS NULL OR restored_at = known_restore
            AND EXISTS (SELECT FROM witnesses WHERE worker = who)
            AND EXISTS (SELECT FROM commit_marks WHERE worker = who AND serial = last_mark))
    ) THEN
        RAISE 'the database may have gone back in time' USING ERRCODE = 'FF001';
    END IF;
    IF who IS NOT NULL THEN
        INSERT INTO commit_marks (worker, serial) VALUES (who, next_mark);
    END IF;
END $$;

INSERT INTO origin VALUES (this_copy(CAST(txid_current() % 4294967296 AS TEXT)), this_timeline(), 0, 0, 0);
