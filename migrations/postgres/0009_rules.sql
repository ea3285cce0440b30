-- The SQLite migration of the same name explains the columns.
CREATE TABLE opt_outs (
    msisdn BIGINT PRIMARY KEY,
    at BIGINT NOT NULL
);

CREATE TABLE cap_uses (
    msisdn BIGINT NOT NULL,
    sender BIGINT NOT NULL,
    at BIGINT NOT NULL,
    PRIMARY KEY (msisdn, sender)
);

CREATE TABLE cap_lock (swept_at BIGINT NOT NULL);
INSERT INTO cap_lock VALUES (0);

CREATE TABLE test_phones (msisdn BIGINT PRIMARY KEY);
