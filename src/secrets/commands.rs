//! Keeping `command:` secrets from being run on behalf of someone who may only look.

use std::cell::Cell;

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

/// Gives none if `work` needed a command that it was forbidden to run, since its result then means nothing.
pub async fn unless_skipped<T>(work: impl Future<Output = T>) -> Option<T> {
    if !are_forbidden() {
        return Some(work.await);
    }
    forbidding(async { Some(work.await).filter(|_| !WAS_SKIPPED.with(Cell::get)) }).await
}

pub(super) fn require_allowed() -> Result<(), String> {
    match WAS_SKIPPED.try_with(|skipped| skipped.set(true)) {
        Ok(()) => Err("its command is not run for a viewer; ask an operator".into()),
        Err(_) => Ok(()),
    }
}
