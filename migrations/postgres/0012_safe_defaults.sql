-- The SQLite migration of the same name explains the columns.
ALTER TABLE campaigns ADD COLUMN rules TEXT NOT NULL DEFAULT '{}';

ALTER TABLE campaigns ADD COLUMN approved_at BIGINT;
ALTER TABLE campaigns ADD COLUMN retrying BIGINT;
ALTER TABLE campaigns ADD COLUMN resends_failed BOOLEAN NOT NULL DEFAULT FALSE;
ALTER TABLE campaigns ADD COLUMN resends_unconfirmed BOOLEAN NOT NULL DEFAULT FALSE;
ALTER TABLE campaigns ADD COLUMN resends_from BIGINT;

ALTER TABLE deliveries ADD COLUMN will_resend BOOLEAN NOT NULL DEFAULT FALSE;

ALTER TABLE shares ADD COLUMN is_resend BOOLEAN NOT NULL DEFAULT FALSE;
ALTER TABLE shares ADD COLUMN is_delayed BOOLEAN NOT NULL DEFAULT FALSE;
ALTER TABLE shares ADD COLUMN wait_ms BIGINT NOT NULL DEFAULT 3600000;
UPDATE shares SET is_delayed = is_retry OR retry_at = (SELECT not_before FROM jobs WHERE id = job_id);

ALTER TABLE holds ADD COLUMN fingerprint TEXT;
ALTER TABLE holds ADD COLUMN version BIGINT;

CREATE TABLE waivers (
    campaign_id BIGINT NOT NULL REFERENCES campaigns (id),
    provider TEXT NOT NULL,
    fingerprint TEXT NOT NULL,
    version BIGINT NOT NULL,
    PRIMARY KEY (campaign_id, provider)
);
ALTER TABLE campaigns DROP COLUMN accepts_refusals;

CREATE TABLE suspects (
    campaign_id BIGINT NOT NULL,
    device_id BIGINT NOT NULL,
    provider TEXT NOT NULL,
    is_spared BOOLEAN NOT NULL,
    PRIMARY KEY (campaign_id, device_id)
);
ALTER TABLE tallies ADD COLUMN suspects BIGINT NOT NULL DEFAULT 0;

ALTER TABLE messages ADD COLUMN rules TEXT;
