//! Which of the processes that share a store are still running.

/// Attempts, reservations and pending actions are saved with the id of the process that owns them. Another process
/// takes them over only once that one has gone.
pub trait Liveness: Send + Sync {
    fn own_id(&self) -> &str;

    /// A process that cannot be checked counts as alive, since its work must not be done twice.
    fn is_alive(&self, id: &str) -> bool;
}
