-- The SQLite migration of the same name explains the columns.
CREATE TABLE jobs (
    id BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    queue TEXT NOT NULL,
    kind TEXT NOT NULL,
    input TEXT NOT NULL,
    state TEXT NOT NULL,
    priority BIGINT NOT NULL DEFAULT 0,
    not_before BIGINT NOT NULL,
    attempt BIGINT NOT NULL DEFAULT 0,
    worker BIGINT,
    leased_until BIGINT,
    error TEXT,
    asked_by TEXT NOT NULL,
    created_at BIGINT NOT NULL,
    started_at BIGINT,
    ended_at BIGINT
);
CREATE INDEX jobs_queued ON jobs (queue, priority DESC, id) WHERE state = 'queued';
CREATE INDEX jobs_leased ON jobs (worker) WHERE worker IS NOT NULL;
