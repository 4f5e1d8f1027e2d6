//! PostgreSQL's spelling of the statements that differ between databases.
//!
//! Its JSON operators refuse a document that has `\u0000` anywhere, so that is replaced before a record is looked into.

use crate::store::dialect::Dialect;

pub const INSERT_CALLBACK: &str = "
    INSERT INTO callbacks (revision, source, key, state, since, token, mac, address, data)
    VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9)";
pub const REVISION: &str = "SELECT value::bigint FROM meta WHERE key = 'revision'";
pub const RAISE_REVISION: &str = "UPDATE meta SET value = value::bigint + 1 WHERE key = 'revision'";

pub static DIALECT: Dialect = Dialect {
    insert_callback: INSERT_CALLBACK,
    revision: REVISION,
    raise_revision: RAISE_REVISION,

    pending_callbacks_before: "
        SELECT id, data FROM callbacks
        WHERE state = 'pending' AND since < ?1 AND source NOT IN (SELECT json_array_elements_text(?2::text::json))
        ORDER BY since, id LIMIT ?3",

    count_local_jobs_of_owner: r"
        SELECT count(*) FROM attempts
        WHERE step = 'following' AND backend = 'local' AND replace(data, '\u0000', '\u0001')::json ->> 'owner' = ?1",

    removals_on_backend: r"
        SELECT data FROM removals
        WHERE coalesce(replace(data, '\u0000', '\u0001')::json -> 'inventory' ->> 'backend', ?1) = ?1
        ORDER BY callback",

    count_refused_since: r"
        SELECT sum((replace(data, '\u0000', '\u0001')::json ->> 'count')::bigint)::bigint FROM refusals
        WHERE last_seen >= ?1",

    ended_attempts_on_host:
        "
        SELECT data FROM attempts WHERE host_name = ?1 AND step IN ('finished', 'abandoned') ORDER BY id DESC LIMIT 100",

    next_waiting_type: "SELECT min(server_type) FROM attempts WHERE step = 'waiting' AND server_type > ?1",

    ready_attempts: "
        SELECT id, callback FROM attempts a
        WHERE step = 'waiting' AND server_type = ?1 AND backend = ?2 AND relaunch = ?3 AND not_before <= ?4
          AND (keeper IS NULL OR keeper = ?5)
          AND NOT EXISTS (SELECT 1 FROM reservations r WHERE r.host_name = a.host_name AND holder != a.marker)
        ORDER BY id",

    count_adopted_tokens: "SELECT count(*) FROM tokens WHERE starts_with(hash, 'pbkdf2:')",

    highest_job_of_attempts: "
        SELECT max(split_part(job, ':', 2)::bigint) FROM attempts WHERE starts_with(job, ?1 || ':')",

    highest_job_in_audit: "
        SELECT max(split_part(target, ':', 2)::bigint) FROM audit
        WHERE action = 'launch' AND target ~ ('^' || ?1 || ':[0-9]+$')",

    latest_attempt_of_each_job: "
        SELECT DISTINCT ON (job) job, marker FROM attempts WHERE starts_with(job, ?1 || ':') ORDER BY job, id DESC",

    trim_refusals: "
        DELETE FROM refusals WHERE (address, reason) IN
          (SELECT address, reason FROM refusals ORDER BY last_seen DESC OFFSET ?1)",

    last_id: "SELECT pg_sequence_last_value(pg_get_serial_sequence(?1, 'id')::regclass)",

    set_last_id: &["SELECT setval(pg_get_serial_sequence(?1, 'id'), greatest(?2::bigint, 1), ?2 > 0)"],
};
