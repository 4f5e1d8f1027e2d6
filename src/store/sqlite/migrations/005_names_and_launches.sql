-- The lasting name of each approved callback. `inventory` and `name` are in lower case.
-- `held_until` is when the inventory got the host, and the largest possible time before that.
CREATE TABLE lasting_names (
    callback INTEGER PRIMARY KEY REFERENCES callbacks ON DELETE CASCADE,
    inventory TEXT NOT NULL,
    name TEXT NOT NULL,
    held_until INTEGER NOT NULL
);
CREATE UNIQUE INDEX lasting_names_by_name ON lasting_names (inventory, name, held_until);
CREATE INDEX lasting_names_by_time ON lasting_names (inventory, held_until, name);

-- Pending callbacks whose lasting name has yet to be looked up in its inventory.
CREATE TABLE name_checks (callback INTEGER PRIMARY KEY REFERENCES callbacks ON DELETE CASCADE);

-- Who asked for each launch of a template. `job` is null while the launch has no answer.
CREATE TABLE launches (marker TEXT PRIMARY KEY, job TEXT, at INTEGER NOT NULL, data TEXT NOT NULL) WITHOUT ROWID;
CREATE INDEX launches_by_job ON launches (job) WHERE job IS NOT NULL;
CREATE INDEX launches_by_time ON launches (at);
