CREATE TABLE jobs (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    queue TEXT NOT NULL,
    kind TEXT NOT NULL,
    input TEXT NOT NULL,
    state TEXT NOT NULL,
    priority INTEGER NOT NULL DEFAULT 0,
    not_before INTEGER NOT NULL,
    -- Counts the leases, and so names the present one.
    attempt INTEGER NOT NULL DEFAULT 0,
    -- Set exactly while the job is leased.
    worker INTEGER,
    leased_until INTEGER,
    error TEXT,
    asked_by TEXT NOT NULL,
    created_at INTEGER NOT NULL,
    started_at INTEGER,
    ended_at INTEGER
);
CREATE INDEX jobs_queued ON jobs (queue, priority DESC, id) WHERE state = 'queued';
CREATE INDEX jobs_leased ON jobs (worker) WHERE worker IS NOT NULL;
