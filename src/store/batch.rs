//! Group commit: the writes that queue up during one sync to disk share the next one.

use std::sync::mpsc;

use tokio::sync::watch;

use super::Db;
use super::driver::{Driver, Scope};
use crate::clock::Clock;
use crate::domain::audit::AuditEntry;
use crate::domain::{Code, Result};

/// Bounds how long the first write of a batch waits for the rest.
const MOST_WRITES_PER_COMMIT: usize = 256;

/// Does one caller's work inside the batch. It gets an error in place of the `Db` if the batch could not begin.
pub type Write = Box<dyn FnOnce(Result<&Db>) -> Reply + Send>;
/// Answers that caller, given the result of the batch's commit.
pub type Reply = Box<dyn FnOnce(Result<()>) + Send>;

pub struct Writer {
    driver: Box<dyn Driver>,
    clock: Clock,
    changed: watch::Sender<()>,
}

impl Writer {
    pub fn new(driver: Box<dyn Driver>, clock: Clock, changed: watch::Sender<()>) -> Self {
        Self { driver, clock, changed }
    }

    /// Returns once every sender of the queue has been dropped.
    pub fn run(&self, queue: &mpsc::Receiver<Write>) {
        while let Ok(first) = queue.recv() {
            let rest = queue.try_iter().take(MOST_WRITES_PER_COMMIT - 1);
            self.run_batch(std::iter::once(first).chain(rest));
        }
    }

    fn db(&self) -> Db<'_> {
        Db::new(self.driver.as_ref(), self.clock.now())
    }

    fn run_batch(&self, writes: impl Iterator<Item = Write>) {
        let changes_before = self.driver.change_count();

        let begun = self.begin();
        let replies: Vec<Reply> = writes
            .map(|write| match &begun {
                Ok(_) => write(Ok(&self.db())),
                Err(problem) => write(Err(problem.clone())),
            })
            .collect();

        let outcome = begun.and_then(|last_audit_id| self.commit(last_audit_id));
        if outcome.is_err() {
            self.driver.roll_back(Scope::Batch);
        }

        if may_be_committed(&outcome) && self.driver.change_count() != changes_before {
            self.changed.send_replace(());
        }
        for reply in replies {
            reply(outcome.clone());
        }
    }

    /// Returns the id of the last audit entry before the batch.
    fn begin(&self) -> Result<u64> {
        self.driver.begin(Scope::Batch)?;
        self.db().last_audit_id()
    }

    /// Logs the batch's audit entries only after the commit, so that the log tells of nothing that did not happen.
    fn commit(&self, last_audit_id: u64) -> Result<()> {
        let entries = self.db().entries_to_log_after(last_audit_id)?;
        self.driver.commit(Scope::Batch)?;

        entries.into_iter().for_each(log);
        Ok(())
    }
}

fn may_be_committed(outcome: &Result<()>) -> bool {
    match outcome {
        Ok(()) => true,
        Err(problem) => problem.code == Code::CommitUnknown,
    }
}

fn log(entry: AuditEntry) {
    tracing::info!(
        actor = entry.actor,
        action = %entry.action,
        target = entry.target,
        callback = entry.callback.map(|id| id.0),
        reason = entry.reason,
    );
}
