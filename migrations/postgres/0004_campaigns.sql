-- The SQLite migration of the same name explains the columns.
CREATE TABLE campaigns (
    id BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    list_id BIGINT NOT NULL REFERENCES lists (id),
    state TEXT NOT NULL
);
