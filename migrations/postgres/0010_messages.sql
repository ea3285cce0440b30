-- The SQLite migration of the same name explains the columns.
CREATE TABLE messages (
    id BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    app TEXT NOT NULL,
    key TEXT NOT NULL,
    msisdn BIGINT NOT NULL,
    type TEXT NOT NULL,
    created_at BIGINT NOT NULL,
    UNIQUE (app, key)
);
CREATE INDEX messages_by_number ON messages (msisdn);

CREATE TABLE message_deliveries (
    message_id BIGINT NOT NULL REFERENCES messages (id) ON DELETE CASCADE,
    device_id BIGINT NOT NULL,
    app TEXT NOT NULL,
    provider TEXT NOT NULL,
    priority BIGINT NOT NULL,
    content TEXT,
    state TEXT NOT NULL,
    attempts BIGINT NOT NULL DEFAULT 0,
    failed_once BOOLEAN NOT NULL DEFAULT FALSE,
    bounces BIGINT NOT NULL DEFAULT 0,
    not_before BIGINT NOT NULL,
    expires_at BIGINT NOT NULL,
    worker BIGINT,
    claim BIGINT,
    reason TEXT,
    request_id TEXT,
    at BIGINT NOT NULL,
    PRIMARY KEY (message_id, device_id)
);
CREATE INDEX message_deliveries_queued ON message_deliveries (app, provider, priority DESC, message_id)
    WHERE state = 'waiting' AND worker IS NULL;
CREATE INDEX message_deliveries_claimed ON message_deliveries (worker, at) WHERE worker IS NOT NULL;
