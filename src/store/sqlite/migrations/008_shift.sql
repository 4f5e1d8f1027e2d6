ALTER TABLE callbacks ADD COLUMN is_acknowledged INTEGER NOT NULL DEFAULT 0;
CREATE INDEX unseen_failures ON callbacks (since) WHERE state = 'failed' AND is_acknowledged = 0;

-- `until` is the largest possible time for a host that is kept until someone lifts that.
CREATE TABLE kept_hosts (name TEXT PRIMARY KEY, until INTEGER NOT NULL, data TEXT NOT NULL) WITHOUT ROWID;

CREATE TABLE alerts (
    id INTEGER PRIMARY KEY,
    topic TEXT NOT NULL,
    message TEXT NOT NULL,
    started_at INTEGER NOT NULL,
    ended_at INTEGER
);
CREATE INDEX alerts_by_end ON alerts (ended_at);

-- The text that filters and sorts read, for each block of 512 ids of a list. It is made from the list's own rows, and
-- made again when it is missing. `stamp` stands for all else that went into it.
CREATE TABLE search_blocks (
    list TEXT NOT NULL,
    block INTEGER NOT NULL,
    stamp TEXT NOT NULL,
    count INTEGER NOT NULL,
    left_out TEXT NOT NULL,
    lines TEXT NOT NULL
);
CREATE UNIQUE INDEX search_blocks_by_number ON search_blocks (list, block);

CREATE TRIGGER searched_callback_changed AFTER UPDATE ON callbacks BEGIN
    DELETE FROM search_blocks WHERE list = 'callbacks' AND block = old.id / 512;
END;
CREATE TRIGGER searched_callback_dropped AFTER DELETE ON callbacks BEGIN
    DELETE FROM search_blocks WHERE list = 'callbacks' AND block = old.id / 512;
END;
CREATE TRIGGER searched_entry_dropped AFTER DELETE ON audit BEGIN
    DELETE FROM search_blocks WHERE list = 'audit' AND block = old.id / 512;
END;

-- A call now changes one index of its row. Every row that is not awaited has a callback, so this one counts those too.
DROP INDEX expected_rows_by_state;
DROP INDEX expected_rows_by_revision;
DROP INDEX expected_rows_by_callback;
CREATE INDEX expected_rows_by_callback ON expected_rows (callback, list, state, is_spent) WHERE callback IS NOT NULL;

-- An upsert in a trigger makes SQLite copy every page that the insert changes, so that it could undo that one statement.
DROP TRIGGER callback_added;
CREATE TRIGGER first_of_total BEFORE INSERT ON callbacks
WHEN NOT EXISTS (SELECT 1 FROM totals WHERE token = new.token AND state = new.state) BEGIN
    INSERT INTO totals VALUES (new.token, new.state, 0);
END;
CREATE TRIGGER first_of_quarter BEFORE INSERT ON callbacks
WHEN NOT EXISTS (SELECT 1 FROM activity WHERE quarter = new.since / 900000 AND event = 'arrived') BEGIN
    INSERT INTO activity VALUES (new.since / 900000, 'arrived', 0);
END;
CREATE TRIGGER callback_added AFTER INSERT ON callbacks BEGIN
    UPDATE totals SET count = count + 1 WHERE token = new.token AND state = new.state;
    UPDATE activity SET count = count + 1 WHERE quarter = new.since / 900000 AND event = 'arrived';
END;
