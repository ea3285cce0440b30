-- Devices an hour, so that a short list can be spread over a long time.
ALTER TABLE campaigns RENAME COLUMN rate TO hourly_rate;
UPDATE campaigns SET hourly_rate = hourly_rate * 3600;

-- A number keeps its newest 30 active devices in each app.
UPDATE devices SET retired_at = CAST(EXTRACT(EPOCH FROM now()) * 1000 AS BIGINT), retired_cause = 'surplus' WHERE id IN (
    SELECT id FROM (
        SELECT id, ROW_NUMBER() OVER (PARTITION BY msisdn, app ORDER BY COALESCE(registered_at, 0) DESC, id DESC) AS place
        FROM devices
        WHERE retired_at IS NULL AND msisdn IN (SELECT msisdn FROM devices GROUP BY msisdn HAVING COUNT(*) > 30)
    ) AS ranked WHERE place > 30
);

-- A campaign's latest model::Headcount as JSON, and the job that was last asked for one.
CREATE TABLE headcounts (
    campaign_id BIGINT PRIMARY KEY REFERENCES campaigns (id),
    headcount TEXT,
    job_id BIGINT
);

-- For telling somebody what has been done to a campaign since they looked.
CREATE INDEX audit_by_subject ON audit (subject, id);

ALTER TABLE controls ADD COLUMN all_paused_by TEXT;
UPDATE controls SET all_paused_by = (SELECT actor FROM audit WHERE action = 'campaign.pause_all' ORDER BY id DESC LIMIT 1)
    WHERE all_paused;
