-- The SQLite migration of the same name explains the columns.
CREATE TABLE jobs (
    id BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    queue TEXT NOT NULL,
    kind TEXT NOT NULL,
    input TEXT NOT NULL,
    state TEXT NOT NULL,
    priority BIGINT NOT NULL,
    not_before BIGINT NOT NULL,
    cancel_at BIGINT,
    on_death TEXT NOT NULL,
    deaths BIGINT NOT NULL DEFAULT 0,
    attempt BIGINT NOT NULL DEFAULT 0,
    worker BIGINT,
    leased_until BIGINT,
    progress TEXT,
    output TEXT,
    error TEXT,
    asked_by TEXT NOT NULL,
    created_at BIGINT NOT NULL,
    started_at BIGINT,
    cancel_requested_at BIGINT,
    ended_at BIGINT
);
CREATE INDEX jobs_queued ON jobs (queue, priority DESC, id) WHERE state = 'queued';
CREATE INDEX jobs_leased ON jobs (worker) WHERE worker IS NOT NULL;
CREATE INDEX jobs_to_cancel ON jobs (cancel_at) WHERE cancel_at IS NOT NULL AND ended_at IS NULL;

CREATE TABLE queues (
    name TEXT PRIMARY KEY,
    concurrency BIGINT NOT NULL
);
