//! Which of the processes that share a store are still running.

use crate::store::Membership;

/// Attempts, reservations and pending actions are saved with the id of the process that owns them. Another process
/// takes them over only once that one has gone.
pub trait Liveness: Send + Sync {
    fn own_id(&self) -> String;

    /// A process that cannot be checked counts as alive, since its work must not be done twice.
    fn is_alive(&self, id: &str) -> bool;
}

/// On PostgreSQL a process goes by the id of its lease. One that has lost its lease counts as gone, and as another
/// process once it has a new one.
impl Liveness for Membership {
    fn own_id(&self) -> String {
        self.lease().map(|lease| lease.id().into()).unwrap_or_default()
    }

    fn is_alive(&self, id: &str) -> bool {
        self.roster().is_alive(id)
    }
}
