-- The rules that a campaign was made under, as JSON.
ALTER TABLE campaigns ADD COLUMN rules TEXT NOT NULL DEFAULT '{}';

-- More fields of campaign::Status.
ALTER TABLE campaigns ADD COLUMN approved_at INTEGER;
ALTER TABLE campaigns ADD COLUMN retrying INTEGER;
ALTER TABLE campaigns ADD COLUMN resends_failed BOOLEAN NOT NULL DEFAULT FALSE;
ALTER TABLE campaigns ADD COLUMN resends_unconfirmed BOOLEAN NOT NULL DEFAULT FALSE;
ALTER TABLE campaigns ADD COLUMN resends_from INTEGER;

-- A resend leaves a delivery's outcome as it is, so the state cannot say that a share still holds it.
ALTER TABLE deliveries ADD COLUMN will_resend BOOLEAN NOT NULL DEFAULT FALSE;

-- A share's own row says which pass it is in and when it is due. Its job only carries the lease.
ALTER TABLE shares ADD COLUMN is_resend BOOLEAN NOT NULL DEFAULT FALSE;
ALTER TABLE shares ADD COLUMN is_delayed BOOLEAN NOT NULL DEFAULT FALSE;
-- The wait that ends at retry_at is no longer than this, whatever the clock does.
ALTER TABLE shares ADD COLUMN wait_ms INTEGER NOT NULL DEFAULT 3600000;
UPDATE shares SET is_delayed = is_retry OR retry_at = (SELECT not_before FROM jobs WHERE id = job_id);

-- For a hold because of refusals: the credentials and the text that drew them.
ALTER TABLE holds ADD COLUMN fingerprint TEXT;
ALTER TABLE holds ADD COLUMN version INTEGER;

-- Such holds, once an operator has said that the devices are at fault.
CREATE TABLE waivers (
    campaign_id INTEGER NOT NULL REFERENCES campaigns (id),
    provider TEXT NOT NULL,
    fingerprint TEXT NOT NULL,
    version INTEGER NOT NULL,
    PRIMARY KEY (campaign_id, provider)
);
ALTER TABLE campaigns DROP COLUMN accepts_refusals;

-- Devices whose token a provider called bad, in words that a wrong set-up or payload draws too. They are
-- retired when the campaign has been through its list, unless a hold has spared them.
CREATE TABLE suspects (
    campaign_id INTEGER NOT NULL,
    device_id INTEGER NOT NULL,
    provider TEXT NOT NULL,
    is_spared BOOLEAN NOT NULL,
    PRIMARY KEY (campaign_id, device_id)
) WITHOUT ROWID;
-- How many of a tally's deliveries went to suspects that are not spared.
ALTER TABLE tallies ADD COLUMN suspects INTEGER NOT NULL DEFAULT 0;

-- The rules that a single message came in under, as JSON, if there were any.
ALTER TABLE messages ADD COLUMN rules TEXT;
