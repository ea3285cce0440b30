-- A campaign's reason was a sentence, and is now a model::Reason as JSON. A worker says anew what a running
-- campaign waits for.
UPDATE campaigns SET reason = CASE
    WHEN state = 'running' THEN NULL
    WHEN reason LIKE 'everything is paused;%' THEN '"all_paused"'
    WHEN reason LIKE 'a number is being erased;%' THEN '"erasure"'
    WHEN reason LIKE 'paused by %' THEN json_object('paused_by', substr(reason, 11))
    WHEN reason LIKE 'cancelled by %' THEN json_object('cancelled_by', substr(reason, 14))
    WHEN reason LIKE 'restored from a backup%' THEN json_object('restored', json_object('waiting', waiting, 'was', CASE
        WHEN reason LIKE '%it was draft,%' THEN 'draft'
        WHEN reason LIKE '%it was scheduled,%' THEN 'scheduled'
        WHEN reason LIKE '%it was running,%' THEN 'running'
        ELSE 'paused' END))
    WHEN state = 'paused' AND reason LIKE '% is held: %' AND EXISTS (SELECT 1 FROM holds WHERE campaign_id = id)
        THEN json_object('providers',
            json((SELECT json_group_array(json_array(provider, json_object('held', json_object('cause', holds.reason))))
            FROM holds WHERE campaign_id = id)))
    ELSE json_object('other', reason)
END WHERE reason IS NOT NULL;

ALTER TABLE shares RENAME TO batches;
ALTER TABLE share_entries RENAME TO batch_entries;
DROP INDEX shares_by_campaign;
CREATE INDEX batches_by_campaign ON batches (campaign_id, is_retry);
UPDATE jobs SET queue = 'batches' WHERE id IN (SELECT job_id FROM batches);

-- A single message of a type that quiet hours apply to waits while everything is paused.
ALTER TABLE message_deliveries ADD COLUMN is_pausable BOOLEAN NOT NULL DEFAULT FALSE;
UPDATE message_deliveries SET is_pausable = TRUE
    WHERE state = 'waiting' AND (SELECT type FROM messages WHERE id = message_id) = 'promotion';
-- So that looking for a code does not walk over those.
DROP INDEX message_deliveries_queued;
CREATE INDEX message_deliveries_queued ON message_deliveries (app, provider, is_pausable, priority DESC, message_id)
    WHERE state = 'waiting' AND worker IS NULL;
