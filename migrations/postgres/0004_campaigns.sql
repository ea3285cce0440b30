-- The SQLite migration of the same name explains the columns.
CREATE TABLE campaigns (
    id BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    app TEXT NOT NULL,
    list_id BIGINT NOT NULL REFERENCES lists (id),
    type TEXT NOT NULL,
    created_at BIGINT NOT NULL,
    created_by TEXT NOT NULL,
    idempotency_key TEXT,
    request TEXT,

    state TEXT NOT NULL DEFAULT 'draft',
    reason TEXT,
    version BIGINT NOT NULL DEFAULT 1,
    rate BIGINT,
    send_at BIGINT,
    expires_at BIGINT,
    started_at BIGINT,
    ended_at BIGINT,
    approved_by TEXT,
    authors TEXT NOT NULL DEFAULT '',
    revision BIGINT NOT NULL DEFAULT 0,
    device_clock BIGINT NOT NULL DEFAULT 0,
    walked_to BIGINT DEFAULT 0,
    returns_to TEXT,
    active_at BIGINT NOT NULL DEFAULT 0,
    sampled_at BIGINT NOT NULL DEFAULT 0,
    stalled_ms BIGINT NOT NULL DEFAULT 0,
    accepts_refusals BOOLEAN NOT NULL DEFAULT FALSE,

    total BIGINT NOT NULL,
    waiting BIGINT NOT NULL,
    accepted BIGINT NOT NULL DEFAULT 0,
    failed BIGINT NOT NULL DEFAULT 0,
    unconfirmed BIGINT NOT NULL DEFAULT 0,
    no_device BIGINT NOT NULL DEFAULT 0,
    suppressed BIGINT NOT NULL DEFAULT 0,

    read_us BIGINT NOT NULL DEFAULT 0,
    look_up_us BIGINT NOT NULL DEFAULT 0,
    wait_for_rate_us BIGINT NOT NULL DEFAULT 0,
    provider_us BIGINT NOT NULL DEFAULT 0,
    record_us BIGINT NOT NULL DEFAULT 0,

    UNIQUE (created_by, idempotency_key),
    CHECK (waiting + accepted + failed + unconfirmed + no_device + suppressed = total)
);
CREATE INDEX campaigns_by_state ON campaigns (state);

CREATE TABLE contents (
    campaign_id BIGINT NOT NULL REFERENCES campaigns (id),
    version BIGINT NOT NULL,
    content TEXT NOT NULL,
    unfit TEXT NOT NULL,
    PRIMARY KEY (campaign_id, version)
);

CREATE TABLE deliveries (
    campaign_id BIGINT NOT NULL,
    msisdn BIGINT NOT NULL,
    device_id BIGINT NOT NULL,
    provider TEXT,
    state TEXT NOT NULL,
    siblings BIGINT NOT NULL,
    attempts BIGINT NOT NULL,
    failed_once BOOLEAN NOT NULL,
    lease BIGINT NOT NULL,
    version BIGINT NOT NULL,
    reason TEXT,
    request_id TEXT,
    at BIGINT NOT NULL,
    PRIMARY KEY (campaign_id, msisdn, device_id)
);

CREATE TABLE tallies (
    campaign_id BIGINT NOT NULL REFERENCES campaigns (id),
    provider TEXT NOT NULL,
    state TEXT NOT NULL,
    reason TEXT NOT NULL,
    deliveries BIGINT NOT NULL,
    PRIMARY KEY (campaign_id, provider, state, reason)
);

CREATE TABLE samples (
    campaign_id BIGINT NOT NULL REFERENCES campaigns (id),
    at BIGINT NOT NULL,
    sent BIGINT NOT NULL,
    PRIMARY KEY (campaign_id, at)
);

CREATE TABLE shares (
    job_id BIGINT PRIMARY KEY REFERENCES jobs (id) ON DELETE CASCADE,
    campaign_id BIGINT NOT NULL REFERENCES campaigns (id),
    provider TEXT NOT NULL,
    is_retry BOOLEAN NOT NULL,
    claimed BIGINT NOT NULL DEFAULT 0,
    claimed_version BIGINT NOT NULL DEFAULT 0,
    retry_at BIGINT NOT NULL
);
CREATE INDEX shares_by_campaign ON shares (campaign_id, is_retry);

CREATE TABLE share_entries (
    job_id BIGINT PRIMARY KEY REFERENCES jobs (id) ON DELETE CASCADE,
    entries BYTEA NOT NULL
);

CREATE TABLE holds (
    campaign_id BIGINT NOT NULL REFERENCES campaigns (id),
    provider TEXT NOT NULL,
    reason TEXT NOT NULL,
    PRIMARY KEY (campaign_id, provider)
);

CREATE TABLE proofs (
    fingerprint TEXT NOT NULL,
    campaign_id BIGINT NOT NULL,
    version BIGINT NOT NULL,
    PRIMARY KEY (fingerprint, campaign_id, version)
);

CREATE TABLE controls (all_paused BOOLEAN NOT NULL);
INSERT INTO controls VALUES (FALSE);
