-- One random key. A restore can bring those of the database that it replaced.
CREATE TABLE erasure_keys (
    id INTEGER PRIMARY KEY,
    secret BLOB NOT NULL
);

-- What a restore needs to erase somebody again: HMACs of the number and of its last digits.
CREATE TABLE erasures (
    key_id INTEGER NOT NULL REFERENCES erasure_keys (id),
    digest BLOB NOT NULL,
    ending_digest BLOB NOT NULL,
    -- Grows with each erasure of the number, whatever the clock does.
    at INTEGER NOT NULL,
    PRIMARY KEY (key_id, digest)
) WITHOUT ROWID;
