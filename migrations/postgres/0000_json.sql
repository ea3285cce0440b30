-- Two of SQLite's table functions, so that one query can take many rows on both databases.
-- PostgreSQL's own functions of these names take json, not text, and so never match.
--
-- STRICT keeps them from being inlined, so the planner believes ROWS 1 and probes an index once per row,
-- as SQLite does. Statistics cannot be relied on for that: a new list or campaign is not in them yet.
CREATE FUNCTION json_each(items TEXT) RETURNS TABLE (value TEXT) LANGUAGE sql IMMUTABLE STRICT ROWS 1
    AS 'SELECT json_array_elements_text(CAST(items AS JSON))';
CREATE FUNCTION jsonb_each(items TEXT) RETURNS TABLE (value JSONB) LANGUAGE sql IMMUTABLE STRICT ROWS 1
    AS 'SELECT jsonb_array_elements(CAST(items AS JSONB))';
