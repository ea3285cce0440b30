-- The SQLite migration of the same name explains the columns.
CREATE TABLE devices (
    id BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    app TEXT NOT NULL,
    msisdn BIGINT NOT NULL,
    provider TEXT NOT NULL,
    token TEXT NOT NULL,
    token_hash BIGINT NOT NULL,
    registered_at BIGINT,
    stored_at BIGINT NOT NULL,
    customer_id TEXT,
    device_id TEXT,
    moved_in BIGINT NOT NULL DEFAULT 0,
    retired_at BIGINT,
    retired_cause TEXT,
    retired_by_campaign BIGINT
);
CREATE INDEX devices_by_number ON devices (msisdn);

CREATE TABLE token_index (
    hash BIGINT NOT NULL,
    msisdn BIGINT NOT NULL,
    PRIMARY KEY (hash, msisdn)
);

CREATE TABLE device_clock (value BIGINT NOT NULL);
INSERT INTO device_clock VALUES (0);
