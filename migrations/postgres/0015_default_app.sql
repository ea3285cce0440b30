-- The app that a key, or an entry in the Redis list, means when it names none.
ALTER TABLE api_keys ADD COLUMN default_app TEXT;
ALTER TABLE controls ADD COLUMN redis_default_app TEXT;

-- The settings may have gained a second app already, so the devices must tell which one there has been.
UPDATE controls SET redis_default_app = (SELECT CASE WHEN MIN(app) = MAX(app) THEN MIN(app) END FROM devices);
UPDATE api_keys SET default_app = (SELECT redis_default_app FROM controls);
