CREATE TABLE campaigns (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    app TEXT NOT NULL,
    list_id INTEGER NOT NULL REFERENCES lists (id),
    type TEXT NOT NULL,
    created_at INTEGER NOT NULL,
    created_by TEXT NOT NULL,
    idempotency_key TEXT,
    -- What was asked for under that key, as JSON.
    request TEXT,

    -- The fields of campaign::Status, which explains them.
    state TEXT NOT NULL DEFAULT 'draft',
    reason TEXT,
    version INTEGER NOT NULL DEFAULT 1,
    rate INTEGER,
    send_at INTEGER,
    expires_at INTEGER,
    started_at INTEGER,
    ended_at INTEGER,
    approved_by TEXT,
    authors TEXT NOT NULL DEFAULT '',
    revision INTEGER NOT NULL DEFAULT 0,
    device_clock INTEGER NOT NULL DEFAULT 0,
    walked_to INTEGER DEFAULT 0,
    returns_to TEXT,
    active_at INTEGER NOT NULL DEFAULT 0,
    sampled_at INTEGER NOT NULL DEFAULT 0,
    stalled_ms INTEGER NOT NULL DEFAULT 0,
    accepts_refusals BOOLEAN NOT NULL DEFAULT FALSE,

    total INTEGER NOT NULL,
    waiting INTEGER NOT NULL,
    accepted INTEGER NOT NULL DEFAULT 0,
    failed INTEGER NOT NULL DEFAULT 0,
    unconfirmed INTEGER NOT NULL DEFAULT 0,
    no_device INTEGER NOT NULL DEFAULT 0,
    suppressed INTEGER NOT NULL DEFAULT 0,

    read_us INTEGER NOT NULL DEFAULT 0,
    look_up_us INTEGER NOT NULL DEFAULT 0,
    wait_for_rate_us INTEGER NOT NULL DEFAULT 0,
    provider_us INTEGER NOT NULL DEFAULT 0,
    record_us INTEGER NOT NULL DEFAULT 0,

    UNIQUE (created_by, idempotency_key),
    CHECK (waiting + accepted + failed + unconfirmed + no_device + suppressed = total)
);
CREATE INDEX campaigns_by_state ON campaigns (state);

-- Every version of what a campaign says, as JSON.
CREATE TABLE contents (
    campaign_id INTEGER NOT NULL REFERENCES campaigns (id),
    version INTEGER NOT NULL,
    content TEXT NOT NULL,
    -- How many recipients' personal text cannot be sent, by reason.
    unfit TEXT NOT NULL,
    PRIMARY KEY (campaign_id, version)
);

-- A row appears with a delivery's first outcome. A number without a device has one for device 0.
-- There is no other index and no foreign key, because each would be paid for on every send.
CREATE TABLE deliveries (
    campaign_id INTEGER NOT NULL,
    msisdn INTEGER NOT NULL,
    device_id INTEGER NOT NULL,
    provider TEXT,
    state TEXT NOT NULL,
    -- How many deliveries this recipient has, counting those that have no row yet.
    siblings INTEGER NOT NULL,
    attempts INTEGER NOT NULL,
    -- Whether it has had the one passing failure that earns a retry.
    failed_once BOOLEAN NOT NULL,
    -- The attempt of the share's job that wrote this row.
    lease INTEGER NOT NULL,
    version INTEGER NOT NULL,
    reason TEXT,
    request_id TEXT,
    at INTEGER NOT NULL,
    PRIMARY KEY (campaign_id, msisdn, device_id)
) WITHOUT ROWID;

-- Deliveries that have ended, counted by how. An empty text stands for no provider or no reason.
CREATE TABLE tallies (
    campaign_id INTEGER NOT NULL REFERENCES campaigns (id),
    provider TEXT NOT NULL,
    state TEXT NOT NULL,
    reason TEXT NOT NULL,
    deliveries INTEGER NOT NULL,
    PRIMARY KEY (campaign_id, provider, state, reason)
) WITHOUT ROWID;

-- How many recipients a campaign had sent to at some moments, for a chart.
CREATE TABLE samples (
    campaign_id INTEGER NOT NULL REFERENCES campaigns (id),
    at INTEGER NOT NULL,
    sent INTEGER NOT NULL,
    PRIMARY KEY (campaign_id, at)
) WITHOUT ROWID;

-- One provider's part of one chunk, leased through its job.
CREATE TABLE shares (
    job_id INTEGER PRIMARY KEY REFERENCES jobs (id) ON DELETE CASCADE,
    campaign_id INTEGER NOT NULL REFERENCES campaigns (id),
    provider TEXT NOT NULL,
    is_retry BOOLEAN NOT NULL,
    -- The claim: this many of the entries, from the first, may have been sent under the present lease.
    claimed INTEGER NOT NULL DEFAULT 0,
    claimed_version INTEGER NOT NULL DEFAULT 0,
    retry_at INTEGER NOT NULL
);
CREATE INDEX shares_by_campaign ON shares (campaign_id, is_retry);

-- Kept apart from shares, so that a claim does not rewrite them.
CREATE TABLE share_entries (
    job_id INTEGER PRIMARY KEY REFERENCES jobs (id) ON DELETE CASCADE,
    entries BLOB NOT NULL
);

-- Providers whose share of a campaign waits for a person to mend the set-up.
CREATE TABLE holds (
    campaign_id INTEGER NOT NULL REFERENCES campaigns (id),
    provider TEXT NOT NULL,
    reason TEXT NOT NULL,
    PRIMARY KEY (campaign_id, provider)
);

-- Credentials with which a provider has accepted a version of a campaign.
CREATE TABLE proofs (
    fingerprint TEXT NOT NULL,
    campaign_id INTEGER NOT NULL,
    version INTEGER NOT NULL,
    PRIMARY KEY (fingerprint, campaign_id, version)
) WITHOUT ROWID;

-- One row.
CREATE TABLE controls (all_paused BOOLEAN NOT NULL);
INSERT INTO controls VALUES (FALSE);
