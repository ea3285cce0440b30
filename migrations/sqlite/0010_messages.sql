-- Single messages. The key is the id that the sender gave.
CREATE TABLE messages (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    app TEXT NOT NULL,
    key TEXT NOT NULL,
    msisdn INTEGER NOT NULL,
    type TEXT NOT NULL,
    created_at INTEGER NOT NULL,
    UNIQUE (app, key)
);
CREATE INDEX messages_by_number ON messages (msisdn);

-- One for each device that the number had when the message came in.
CREATE TABLE message_deliveries (
    message_id INTEGER NOT NULL REFERENCES messages (id) ON DELETE CASCADE,
    device_id INTEGER NOT NULL,
    app TEXT NOT NULL,
    provider TEXT NOT NULL,
    priority INTEGER NOT NULL,
    -- JSON. It often holds a one-time code, so it is there only while the delivery is waiting.
    content TEXT,
    state TEXT NOT NULL,
    attempts INTEGER NOT NULL DEFAULT 0,
    failed_once BOOLEAN NOT NULL DEFAULT FALSE,
    bounces INTEGER NOT NULL DEFAULT 0,
    not_before INTEGER NOT NULL,
    expires_at INTEGER NOT NULL,
    -- Set while a request may be out: by which worker, and under which claim. A late answer needs the claim.
    worker INTEGER,
    claim INTEGER,
    reason TEXT,
    request_id TEXT,
    at INTEGER NOT NULL,
    PRIMARY KEY (message_id, device_id)
);
CREATE INDEX message_deliveries_queued ON message_deliveries (app, provider, priority DESC, message_id)
    WHERE state = 'waiting' AND worker IS NULL;
CREATE INDEX message_deliveries_claimed ON message_deliveries (worker, at) WHERE worker IS NOT NULL;
