-- When retention began to remove the rows. The totals stay.
ALTER TABLE campaigns ADD COLUMN pruned_at INTEGER;
ALTER TABLE lists ADD COLUMN pruned_at INTEGER;

-- How many recipients have been erased since the import counted them.
ALTER TABLE lists ADD COLUMN erased INTEGER NOT NULL DEFAULT 0;

-- Set in a backup, and cleared by a restore. No daemon starts on a database that has it.
ALTER TABLE controls ADD COLUMN is_backup BOOLEAN NOT NULL DEFAULT FALSE;
