-- Dispatch reads id, app, msisdn, provider, token, retired_at and moved_in, through devices_by_number.
-- It retires a dead token by setting retired_at, retired_cause and retired_by_campaign.
CREATE TABLE devices (
    -- Never reused, because claims and deliveries name it.
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    app TEXT NOT NULL,
    msisdn INTEGER NOT NULL,
    provider TEXT NOT NULL,
    token TEXT NOT NULL,
    -- The device clock's value when the token last changed number or provider; 0 if it never has.
    -- A campaign passes over a device that moved after it started, so no token is sent to twice.
    moved_in INTEGER NOT NULL DEFAULT 0,
    retired_at INTEGER,
    retired_cause TEXT,
    retired_by_campaign INTEGER
);
CREATE INDEX devices_by_number ON devices (msisdn);

-- Every transaction that registers devices first advances this counter, which also makes them take turns.
CREATE TABLE device_clock (value INTEGER NOT NULL);
INSERT INTO device_clock VALUES (0);
