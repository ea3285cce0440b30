-- The SQLite migration of the same name explains the columns.
CREATE TABLE lists (
    id BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    name TEXT NOT NULL,
    state TEXT NOT NULL,
    job_id BIGINT,
    created_at BIGINT NOT NULL,
    sum TEXT
);

CREATE TABLE recipients (
    list_id BIGINT NOT NULL,
    msisdn BIGINT NOT NULL,
    cells TEXT,
    PRIMARY KEY (list_id, msisdn)
);

CREATE TABLE rejected_rows (
    list_id BIGINT NOT NULL,
    line BIGINT NOT NULL,
    cause TEXT NOT NULL,
    cell TEXT NOT NULL,
    PRIMARY KEY (list_id, line)
);
