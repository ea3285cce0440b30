-- The SQLite migration of the same name explains the columns.
CREATE TABLE lists (
    id BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY
);

CREATE TABLE recipients (
    list_id BIGINT NOT NULL,
    msisdn BIGINT NOT NULL,
    cells TEXT,
    PRIMARY KEY (list_id, msisdn)
);
