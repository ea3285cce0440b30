CREATE TABLE lists (
    id INTEGER PRIMARY KEY AUTOINCREMENT
);

-- Dispatch walks these in key order.
CREATE TABLE recipients (
    list_id INTEGER NOT NULL,
    msisdn INTEGER NOT NULL,
    -- The row's other cells as a JSON array, in the order of the list's columns; null if there are none.
    cells TEXT,
    PRIMARY KEY (list_id, msisdn)
) WITHOUT ROWID;
