//! Wakes the leader's loops that work on callbacks after their call has been answered.

use tokio::sync::Notify;

#[derive(Default)]
pub struct Signals {
    /// A callback may have arrived whose notices have not been looked up.
    pub arrival: Notify,
    /// A decision that had to wait may now be possible.
    pub deferred_decision: Notify,
}
