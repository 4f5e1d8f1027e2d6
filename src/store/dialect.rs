//! The statements that each database spells in its own way. Every other statement is plain SQL, beside its query.

/// A statement belongs here only if it has no portable form that is as fast.
///
/// Each comment gives the parameters, and then the columns of the result.
pub struct Dialect {
    /// Takes `revision, source, key, state, since, token, mac, address, data`.
    pub insert_callback: &'static str,
    // These treat a value in `meta` as a number.
    /// No parameters. The revision of the callbacks.
    pub revision: &'static str,
    /// No parameters. Adds one to that revision.
    pub raise_revision: &'static str,

    // These look inside JSON.
    /// A time, a JSON list of sources and a limit. `id, data` of the callbacks from other sources that have been pending
    /// since before that time, oldest first.
    pub pending_callbacks_before: &'static str,
    /// An owner. The number of its attempts that follow a local job.
    pub count_local_jobs_of_owner: &'static str,
    /// A backend. `data` of the pending removals on that backend or on none, by callback.
    pub removals_on_backend: &'static str,
    /// A time. The sum of the counts of the refusals that were last seen then or later.
    pub count_refused_since: &'static str,

    // These must use a certain index to stay fast.
    /// A host name. `data` of its last 100 attempts that are finished or abandoned, newest first.
    pub ended_attempts_on_host: &'static str,
    /// A server type. The next type after it that has a waiting attempt, or null.
    pub next_waiting_type: &'static str,
    /// A server type, a backend, whether they are relaunches, a time and an owner. `id, callback` of the waiting attempts
    /// that are due, are not pinned to another owner, and whose host name nobody else has reserved, oldest first.
    pub ready_attempts: &'static str,

    // These match the start of a text.
    /// No parameters. The number of tokens whose hash starts with `pbkdf2:`.
    pub count_adopted_tokens: &'static str,
    /// A backend. The highest number among its jobs that attempts name, or null.
    pub highest_job_of_attempts: &'static str,
    /// A backend. The highest number among its jobs whose launch is in the audit trail, or null.
    pub highest_job_in_audit: &'static str,
    /// A backend. `job, marker` of the latest attempt that names each of its jobs.
    pub latest_attempt_of_each_job: &'static str,

    // This has an offset and no limit.
    /// A count. Deletes all refusals but that many of the latest.
    pub trim_refusals: &'static str,

    // These reach the counters from which ids are given.
    /// A table. The last id that it has given, or null.
    pub last_id: &'static str,
    /// A table and an id, for each statement. Together they make that its last id.
    pub set_last_id: &'static [&'static str],
}
