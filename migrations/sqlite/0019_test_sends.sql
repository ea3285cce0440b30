-- A test of a campaign to one device of a number. It has no text, which may be another recipient's.
CREATE TABLE test_sends (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    -- Shared by the rows of one test.
    tag TEXT NOT NULL,
    campaign_id INTEGER NOT NULL REFERENCES campaigns (id),
    version INTEGER NOT NULL,
    -- Only if the tester chose one.
    language TEXT,
    msisdn INTEGER NOT NULL,
    provider TEXT NOT NULL,
    state TEXT NOT NULL,
    reason TEXT,
    sent_by TEXT NOT NULL,
    at INTEGER NOT NULL
);
CREATE INDEX test_sends_by_number ON test_sends (msisdn);
CREATE INDEX test_sends_by_tag ON test_sends (tag);

-- The first page asks every few seconds what has ended lately.
CREATE INDEX campaigns_by_end ON campaigns (ended_at) WHERE ended_at IS NOT NULL;
