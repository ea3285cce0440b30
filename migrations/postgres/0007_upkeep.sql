-- The SQLite migration of the same name explains the columns.
ALTER TABLE campaigns ADD COLUMN pruned_at BIGINT;
ALTER TABLE lists ADD COLUMN pruned_at BIGINT;

ALTER TABLE lists ADD COLUMN erased BIGINT NOT NULL DEFAULT 0;

ALTER TABLE controls ADD COLUMN is_backup BOOLEAN NOT NULL DEFAULT FALSE;

-- SQLite's name for finding bytes among bytes.
CREATE FUNCTION instr(haystack BYTEA, needle BYTEA) RETURNS INTEGER LANGUAGE sql IMMUTABLE
    AS 'SELECT position(needle IN haystack)';
