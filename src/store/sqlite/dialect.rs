//! SQLite's spelling of the statements that differ between databases.
//!
//! `;` is the byte after `:`, so the range from `local:` to `local;` is every text that starts with `local:`. Unlike
//! `LIKE`, a range can use an index.

use crate::store::dialect::Dialect;

pub static DIALECT: Dialect = Dialect {
    // A failed write is undone whole anyway, and `OR FAIL` spares SQLite a journal for this one statement.
    insert_callback: "
        INSERT OR FAIL INTO callbacks (revision, source, key, state, since, token, mac, address, data)
        VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9)",

    revision: "SELECT value FROM meta WHERE key = 'revision'",

    raise_revision: "UPDATE meta SET value = value + 1 WHERE key = 'revision'",

    pending_callbacks_before: "
        SELECT id, data FROM callbacks
        WHERE state = 'pending' AND since < ?1 AND source NOT IN (SELECT value FROM json_each(?2))
        ORDER BY since LIMIT ?3",

    count_local_jobs_of_owner: "
        SELECT count(*) FROM attempts WHERE step = 'following' AND backend = 'local' AND data ->> 'owner' = ?1",

    removals_on_backend: "
        SELECT data FROM removals WHERE coalesce(data ->> '$.inventory.backend', ?1) = ?1 ORDER BY callback",

    count_refused_since: "SELECT sum(data ->> 'count') FROM refusals WHERE last_seen >= ?1",

    ended_attempts_on_host: "
        SELECT data FROM attempts INDEXED BY finished_attempts_by_host
        WHERE host_name = ?1 AND step IN ('finished', 'abandoned') ORDER BY id DESC LIMIT 100",

    next_waiting_type: "
        SELECT min(server_type) FROM attempts INDEXED BY attempts_in_queue
        WHERE step = 'waiting' AND server_type > ?1",

    ready_attempts: "
        SELECT id, callback FROM attempts a INDEXED BY attempts_in_queue
        WHERE step = 'waiting' AND server_type = ?1 AND backend = ?2 AND relaunch = ?3 AND not_before <= ?4
          AND (keeper IS NULL OR keeper = ?5)
          AND NOT EXISTS (SELECT 1 FROM reservations r WHERE r.host_name = a.host_name AND holder != a.marker)
        ORDER BY id",

    count_adopted_tokens: "SELECT count(*) FROM tokens WHERE hash >= 'pbkdf2:' AND hash < 'pbkdf2;'",

    highest_job_of_attempts: "
        SELECT max(CAST(substr(job, length(?1) + 2) AS INTEGER)) FROM attempts
        WHERE job > ?1 || ':' AND job < ?1 || ';'",

    highest_job_in_audit: "
        SELECT max(CAST(substr(target, length(?1) + 2) AS INTEGER)) FROM audit
        WHERE action = 'launch' AND target > ?1 || ':' AND target < ?1 || ';'",

    // Beside `max(id)`, SQLite takes `marker` from the row with that id.
    latest_attempt_of_each_job: "
        SELECT job, marker, max(id) FROM attempts WHERE job > ?1 || ':' AND job < ?1 || ';' GROUP BY job",

    trim_refusals: "
        DELETE FROM refusals WHERE (address, reason) IN
          (SELECT address, reason FROM refusals ORDER BY last_seen DESC LIMIT -1 OFFSET ?1)",

    last_id: "SELECT seq FROM sqlite_sequence WHERE name = ?1",

    // That table has no key, so an upsert cannot be used.
    set_last_id: &[
        "DELETE FROM sqlite_sequence WHERE name = ?1 AND seq != ?2",
        "INSERT INTO sqlite_sequence SELECT ?1, ?2 WHERE NOT EXISTS (SELECT 1 FROM sqlite_sequence WHERE name = ?1)",
    ],
};
