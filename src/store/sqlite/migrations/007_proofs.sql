CREATE TABLE spent_challenges (expires_at INTEGER, nonce TEXT, PRIMARY KEY (expires_at, nonce)) WITHOUT ROWID;

-- `callback` is no foreign key, since an instance stays seen after retention has dropped that callback.
CREATE TABLE proved_instances (identity TEXT PRIMARY KEY, callback INTEGER NOT NULL) WITHOUT ROWID;
