CREATE TABLE lists (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    name TEXT NOT NULL,
    -- importing, complete or discarded. A campaign may use only a complete list.
    state TEXT NOT NULL,
    job_id INTEGER,
    created_at INTEGER NOT NULL,
    -- The counts and the columns as JSON, once the list is complete.
    sum TEXT
);

-- Dispatch walks these in key order.
CREATE TABLE recipients (
    list_id INTEGER NOT NULL,
    msisdn INTEGER NOT NULL,
    -- The row's other cells as a JSON array, in the order of the list's columns; null if there are none.
    -- The array stops after the row's last cell that is not empty.
    cells TEXT,
    PRIMARY KEY (list_id, msisdn)
) WITHOUT ROWID;

CREATE TABLE rejected_rows (
    list_id INTEGER NOT NULL,
    line INTEGER NOT NULL,
    cause TEXT NOT NULL,
    cell TEXT NOT NULL,
    PRIMARY KEY (list_id, line)
) WITHOUT ROWID;
