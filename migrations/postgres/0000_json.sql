-- Two of SQLite's table functions, so that one query can take many rows on both databases.
-- PostgreSQL's own functions of these names take json, not text, and so never match.
CREATE FUNCTION json_each(items TEXT) RETURNS TABLE (value TEXT) LANGUAGE sql IMMUTABLE
    AS 'SELECT json_array_elements_text(CAST(items AS JSON))';
CREATE FUNCTION jsonb_each(items TEXT) RETURNS TABLE (value JSONB) LANGUAGE sql IMMUTABLE
    AS 'SELECT jsonb_array_elements(CAST(items AS JSONB))';
