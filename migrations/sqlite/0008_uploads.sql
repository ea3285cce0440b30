-- Files on their way to an import. They are kept here so that any worker can read them.
CREATE TABLE uploads (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    name TEXT NOT NULL,
    -- Set once the whole file has arrived, and cleared again when it is to be removed.
    size INTEGER,
    created_at INTEGER NOT NULL
);

CREATE TABLE upload_parts (
    upload_id INTEGER NOT NULL REFERENCES uploads (id),
    start INTEGER NOT NULL,
    bytes BLOB NOT NULL,
    PRIMARY KEY (upload_id, start)
);
