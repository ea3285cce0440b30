CREATE TABLE jobs (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    queue TEXT NOT NULL,
    kind TEXT NOT NULL,
    -- JSON, as progress and output are.
    input TEXT NOT NULL,
    state TEXT NOT NULL,
    priority INTEGER NOT NULL,
    not_before INTEGER NOT NULL,
    cancel_at INTEGER,
    -- See jobs::OnDeath.
    on_death TEXT NOT NULL,
    deaths INTEGER NOT NULL DEFAULT 0,
    -- Counts the leases, and so names the present one.
    attempt INTEGER NOT NULL DEFAULT 0,
    -- Set exactly while the job is leased.
    worker INTEGER,
    leased_until INTEGER,
    progress TEXT,
    output TEXT,
    error TEXT,
    asked_by TEXT NOT NULL,
    created_at INTEGER NOT NULL,
    started_at INTEGER,
    cancel_requested_at INTEGER,
    ended_at INTEGER
);
CREATE INDEX jobs_queued ON jobs (queue, priority DESC, id) WHERE state = 'queued';
CREATE INDEX jobs_leased ON jobs (worker) WHERE worker IS NOT NULL;
CREATE INDEX jobs_to_cancel ON jobs (cancel_at) WHERE cancel_at IS NOT NULL AND ended_at IS NULL;

-- A queue's row is also the lock under which its running jobs are counted.
CREATE TABLE queues (
    name TEXT PRIMARY KEY,
    concurrency INTEGER NOT NULL
);
