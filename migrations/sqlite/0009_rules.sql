CREATE TABLE opt_outs (
    msisdn INTEGER PRIMARY KEY,
    at INTEGER NOT NULL
);

-- The messages that count against a number's caps. The sender is a campaign, or a single message negated.
CREATE TABLE cap_uses (
    msisdn INTEGER NOT NULL,
    sender INTEGER NOT NULL,
    at INTEGER NOT NULL,
    PRIMARY KEY (msisdn, sender)
) WITHOUT ROWID;

-- One row, which every claim under a cap locks.
CREATE TABLE cap_lock (swept_at INTEGER NOT NULL);
INSERT INTO cap_lock VALUES (0);

CREATE TABLE test_phones (msisdn INTEGER PRIMARY KEY);
