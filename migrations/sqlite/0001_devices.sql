-- Dispatch reads id, app, msisdn, provider, token, retired_at and moved_in, through devices_by_number.
-- It retires a dead token by setting retired_at, retired_cause and retired_by_campaign.
CREATE TABLE devices (
    -- Never reused, because claims and deliveries name it.
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    app TEXT NOT NULL,
    msisdn INTEGER NOT NULL,
    provider TEXT NOT NULL,
    token TEXT NOT NULL,
    token_hash INTEGER NOT NULL,
    -- The date that the registration came with, if any, and when it last changed here.
    registered_at INTEGER,
    stored_at INTEGER NOT NULL,
    customer_id TEXT,
    device_id TEXT,
    -- The device clock's value when the token last changed number or provider; 0 if it never has.
    -- A campaign passes over a device that moved after it started, so no token is sent to twice.
    moved_in INTEGER NOT NULL DEFAULT 0,
    retired_at INTEGER,
    retired_cause TEXT,
    retired_by_campaign INTEGER
);
CREATE INDEX devices_by_number ON devices (msisdn);

-- Leads from a token's hash to its number, and so to its device. A real index would be written in the
-- order of the devices, at a page of disk for each; an import fills this one beforehand, in its own order.
-- Every device has an entry. An import that stops early leaves entries without a device, which do no harm.
CREATE TABLE token_index (
    hash INTEGER NOT NULL,
    msisdn INTEGER NOT NULL,
    PRIMARY KEY (hash, msisdn)
) WITHOUT ROWID;

-- Every transaction that registers devices first advances this counter, which also makes them take turns.
CREATE TABLE device_clock (value INTEGER NOT NULL);
INSERT INTO device_clock VALUES (0);
