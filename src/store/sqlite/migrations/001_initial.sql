-- Columns hold what queries need. The whole record is the JSON in `data`.
-- Times are milliseconds since 1970. AUTOINCREMENT keeps an id from being given twice after retention.

CREATE TABLE meta (key TEXT PRIMARY KEY, value NOT NULL) WITHOUT ROWID;
INSERT INTO meta VALUES ('salt', lower(hex(randomblob(16)))), ('revision', 0);

CREATE TABLE tokens (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    name TEXT NOT NULL,
    hash TEXT NOT NULL,
    revoked INTEGER NOT NULL,
    data TEXT NOT NULL
);
CREATE INDEX tokens_by_hash ON tokens (hash);
CREATE UNIQUE INDEX tokens_by_name ON tokens (name) WHERE NOT revoked;

CREATE TABLE callbacks (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    revision INTEGER NOT NULL,
    source TEXT NOT NULL,
    key TEXT NOT NULL,
    state TEXT NOT NULL,
    -- When it arrived, or once closed, when it closed.
    since INTEGER NOT NULL,
    token INTEGER NOT NULL,
    mac TEXT,
    address TEXT,
    data TEXT NOT NULL
);
CREATE INDEX callbacks_by_revision ON callbacks (revision);
CREATE INDEX callbacks_by_key ON callbacks (key);
CREATE INDEX callbacks_by_state ON callbacks (state, since);
CREATE INDEX callbacks_by_mac ON callbacks (mac) WHERE mac IS NOT NULL;
CREATE INDEX callbacks_by_address ON callbacks (address) WHERE address IS NOT NULL;
CREATE INDEX callbacks_at_gates ON callbacks (source) WHERE token = 0 AND state = 'pending';

-- Running totals, so that the header and the limits cost the same at any size.
CREATE TABLE totals (token INTEGER, state TEXT, count INTEGER NOT NULL, PRIMARY KEY (token, state)) WITHOUT ROWID;
-- Arrivals and outcomes by quarter of an hour.
CREATE TABLE activity (quarter INTEGER, event TEXT, count INTEGER NOT NULL, PRIMARY KEY (quarter, event)) WITHOUT ROWID;

CREATE TRIGGER callback_added AFTER INSERT ON callbacks BEGIN
    INSERT INTO totals VALUES (new.token, new.state, 1) ON CONFLICT DO UPDATE SET count = count + 1;
    INSERT INTO activity VALUES (new.since / 900000, 'arrived', 1) ON CONFLICT DO UPDATE SET count = count + 1;
END;
CREATE TRIGGER callback_moved AFTER UPDATE OF state ON callbacks WHEN old.state != new.state BEGIN
    UPDATE totals SET count = count - 1 WHERE token = old.token AND state = old.state;
    INSERT INTO totals VALUES (new.token, new.state, 1) ON CONFLICT DO UPDATE SET count = count + 1;
    INSERT INTO activity SELECT new.since / 900000, new.state, 1 WHERE new.state IN ('done', 'failed')
        ON CONFLICT DO UPDATE SET count = count + 1;
END;
CREATE TRIGGER callback_dropped AFTER DELETE ON callbacks BEGIN
    UPDATE totals SET count = count - 1 WHERE token = old.token AND state = old.state;
END;

CREATE TABLE attempts (
    id INTEGER PRIMARY KEY,
    marker TEXT NOT NULL UNIQUE,
    callback INTEGER NOT NULL REFERENCES callbacks ON DELETE CASCADE,
    step TEXT NOT NULL,
    host_name TEXT NOT NULL,
    server_type TEXT NOT NULL,
    backend TEXT NOT NULL,
    relaunch INTEGER NOT NULL,
    not_before INTEGER NOT NULL,
    job TEXT,
    data TEXT NOT NULL
);
CREATE INDEX attempts_by_callback ON attempts (callback);
CREATE INDEX attempts_by_step ON attempts (step);
CREATE INDEX attempts_by_job ON attempts (job) WHERE job IS NOT NULL;
CREATE INDEX attempts_by_host ON attempts (host_name) WHERE step != 'finished';

-- Who may add or remove a host of this name: an attempt's marker, or a process that is removing it.
CREATE TABLE reservations (host_name TEXT PRIMARY KEY, holder TEXT NOT NULL, removing INTEGER NOT NULL) WITHOUT ROWID;

CREATE TABLE removals (
    marker TEXT PRIMARY KEY,
    callback INTEGER NOT NULL REFERENCES callbacks,
    data TEXT NOT NULL
) WITHOUT ROWID;
CREATE INDEX removals_by_callback ON removals (callback);

-- The key is the type in lower case, or empty for all types.
CREATE TABLE pauses (key TEXT PRIMARY KEY, data TEXT NOT NULL) WITHOUT ROWID;
CREATE TABLE failure_streaks (key TEXT PRIMARY KEY, count INTEGER NOT NULL) WITHOUT ROWID;

CREATE TABLE audit (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    at INTEGER NOT NULL,
    actor TEXT NOT NULL,
    action TEXT NOT NULL,
    target TEXT NOT NULL,
    callback INTEGER,
    reason TEXT NOT NULL
);
CREATE INDEX audit_by_callback ON audit (callback) WHERE callback IS NOT NULL;

CREATE TABLE refusals (
    address TEXT,
    reason TEXT,
    last_seen INTEGER NOT NULL,
    data TEXT NOT NULL,
    PRIMARY KEY (address, reason)
) WITHOUT ROWID;

-- Notices that the webhook has yet to accept.
CREATE TABLE outbox (id INTEGER PRIMARY KEY AUTOINCREMENT, data TEXT NOT NULL);
