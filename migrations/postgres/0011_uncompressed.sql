-- Neither is kept for long. Compressing a share took as long as storing its outcomes, under the campaign's lock.
ALTER TABLE share_entries ALTER entries SET STORAGE EXTERNAL;
ALTER TABLE upload_parts ALTER bytes SET STORAGE EXTERNAL;
