-- A campaign's reason was a sentence, and is now a model::Reason as JSON. A worker says anew what a running
-- campaign waits for.
UPDATE campaigns SET reason = CASE
    WHEN state = 'running' THEN NULL
    WHEN reason LIKE 'everything is paused;%' THEN '"all_paused"'
    WHEN reason LIKE 'a number is being erased;%' THEN '"erasure"'
    WHEN reason LIKE 'paused by %' THEN CAST(json_build_object('paused_by', substr(reason, 11)) AS TEXT)
    WHEN reason LIKE 'cancelled by %' THEN CAST(json_build_object('cancelled_by', substr(reason, 14)) AS TEXT)
    WHEN reason LIKE 'restored from a backup%' THEN CAST(json_build_object('restored', json_build_object('waiting', waiting, 'was', CASE
        WHEN reason LIKE '%it was draft,%' THEN 'draft'
        WHEN reason LIKE '%it was scheduled,%' THEN 'scheduled'
        WHEN reason LIKE '%it was running,%' THEN 'running'
        ELSE 'paused' END)) AS TEXT)
    WHEN state = 'paused' AND reason LIKE '% is held: %' AND EXISTS (SELECT 1 FROM holds WHERE campaign_id = id)
        THEN CAST(json_build_object('providers',
            (SELECT json_agg(json_build_array(provider, json_build_object('held', json_build_object('cause', holds.reason))))
            FROM holds WHERE campaign_id = id)) AS TEXT)
    ELSE CAST(json_build_object('other', reason) AS TEXT)
END WHERE reason IS NOT NULL;

ALTER TABLE shares RENAME TO batches;
ALTER TABLE share_entries RENAME TO batch_entries;
ALTER INDEX shares_by_campaign RENAME TO batches_by_campaign;
UPDATE jobs SET queue = 'batches' WHERE id IN (SELECT job_id FROM batches);

-- A single message of a type that quiet hours apply to waits while everything is paused.
ALTER TABLE message_deliveries ADD COLUMN is_pausable BOOLEAN NOT NULL DEFAULT FALSE;
UPDATE message_deliveries SET is_pausable = TRUE
    WHERE state = 'waiting' AND (SELECT type FROM messages WHERE id = message_id) = 'promotion';
-- So that looking for a code does not walk over those.
DROP INDEX message_deliveries_queued;
CREATE INDEX message_deliveries_queued ON message_deliveries (app, provider, is_pausable, priority DESC, message_id)
    WHERE state = 'waiting' AND worker IS NULL;
