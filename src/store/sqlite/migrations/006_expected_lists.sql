CREATE TABLE expected_lists (name TEXT PRIMARY KEY, data TEXT NOT NULL) WITHOUT ROWID;

-- `name` is in lower case. `callback` spent the row, or while it is not spent, is the first that fits it. It is no
-- foreign key, since a row stays spent after retention has dropped that callback.
CREATE TABLE expected_rows (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    list TEXT NOT NULL,
    name TEXT,
    state TEXT NOT NULL,
    callback INTEGER,
    is_spent INTEGER NOT NULL,
    -- The revision of the callbacks at which its state last changed, or 0.
    revision INTEGER NOT NULL,
    data TEXT NOT NULL
);
CREATE INDEX expected_rows_by_list ON expected_rows (list);
CREATE INDEX expected_rows_by_state ON expected_rows (list, state);
CREATE INDEX expected_rows_by_name ON expected_rows (name) WHERE name IS NOT NULL;
CREATE INDEX expected_rows_by_callback ON expected_rows (callback) WHERE callback IS NOT NULL;
CREATE INDEX expected_rows_by_revision ON expected_rows (revision) WHERE revision > 0;

-- The values by which a caller finds its row, such as `mac:525400abcdef`.
CREATE TABLE expected_identifiers (identifier TEXT, row_id INTEGER, PRIMARY KEY (identifier, row_id)) WITHOUT ROWID;

-- The pending callbacks that fit each row.
CREATE TABLE expected_callers (row_id INTEGER, callback INTEGER, PRIMARY KEY (row_id, callback)) WITHOUT ROWID;
CREATE INDEX expected_callers_by_callback ON expected_callers (callback);

-- Changes that NetBox has yet to accept.
CREATE TABLE write_backs (id INTEGER PRIMARY KEY AUTOINCREMENT, list TEXT NOT NULL, data TEXT NOT NULL);

-- The last hour's approvals by rules that have a `max_per_hour`.
CREATE TABLE rule_approvals (rule TEXT NOT NULL, at INTEGER NOT NULL);
CREATE INDEX rule_approvals_by_rule ON rule_approvals (rule, at);
