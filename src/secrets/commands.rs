//! Keeps `command:` secrets from being run on behalf of someone who may only look.

use std::cell::Cell;

use super::sources::ReadError;

tokio::task_local! {
    /// Set for work that may run no command. It holds whether one was asked for.
    static WAS_SKIPPED: Cell<bool>;
}

/// Does `work`, in which reading a `command:` secret fails instead of running the command.
pub async fn forbidding<T>(work: impl Future<Output = T>) -> T {
    WAS_SKIPPED.scope(Cell::new(false), work).await
}

pub fn are_forbidden() -> bool {
    WAS_SKIPPED.try_with(|_| ()).is_ok()
}

/// Gives `None` if `work` needed a command that it was forbidden to run, since its result then means nothing.
pub async fn unless_skipped<T>(work: impl Future<Output = T>) -> Option<T> {
    if !are_forbidden() {
        return Some(work.await);
    }

    // A scope of its own, so that a command that other work asked for does not count.
    forbidding(async {
        let result = work.await;
        let was_skipped = WAS_SKIPPED.with(Cell::get);
        (!was_skipped).then_some(result)
    })
    .await
}

pub(super) fn require_allowed() -> Result<(), ReadError> {
    if !are_forbidden() {
        return Ok(());
    }

    WAS_SKIPPED.with(|was_skipped| was_skipped.set(true));
    Err(ReadError::CommandForbidden)
}
