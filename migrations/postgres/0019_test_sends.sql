-- The SQLite migration of the same name explains the columns.
CREATE TABLE test_sends (
    id BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    tag TEXT NOT NULL,
    campaign_id BIGINT NOT NULL REFERENCES campaigns (id),
    version BIGINT NOT NULL,
    language TEXT,
    msisdn BIGINT NOT NULL,
    provider TEXT NOT NULL,
    state TEXT NOT NULL,
    reason TEXT,
    sent_by TEXT NOT NULL,
    at BIGINT NOT NULL
);
CREATE INDEX test_sends_by_number ON test_sends (msisdn);
CREATE INDEX test_sends_by_tag ON test_sends (tag);

CREATE INDEX campaigns_by_end ON campaigns (ended_at) WHERE ended_at IS NOT NULL;
