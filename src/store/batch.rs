//! Group commit: the writes that queue up during one sync to disk share the next one.

use std::iter::Peekable;
use std::sync::mpsc;

use tokio::sync::watch;

use super::driver::{Driver, Scope};
use super::{CallLookup, Db};
use crate::clock::Clock;
use crate::domain::audit::AuditEntry;
use crate::domain::{Code, Result};

/// Bounds how long the first write of a batch waits for the rest.
const MOST_WRITES_PER_COMMIT: usize = 256;

/// Does one caller's work inside the batch. It gets an error in place of the `Db` if the batch could not begin.
type Work = Box<dyn FnOnce(Result<&Db>) -> Reply + Send>;

pub enum Write {
    Once(Work),
    Repeatable(Box<dyn Repeatable>),
}

/// Work that can be undone and run again.
pub trait Repeatable: Send {
    /// What it will probably look for.
    fn lookup(&self) -> Option<CallLookup>;
    /// Keeps its result for the reply. It does not undo itself if it fails.
    fn run(&mut self, db: &Db) -> Result<()>;
    /// `outcome` is an error if the work failed or was not committed.
    fn reply(self: Box<Self>, outcome: Result<()>);
}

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
        let mut writes = writes.peekable();
        let mut replies: Vec<Reply> = Vec::new();
        while let Some(write) = writes.next() {
            match (write, &begun) {
                (Write::Once(work), Ok(_)) => replies.push(work(Ok(&self.db()))),
                (Write::Once(work), Err(problem)) => replies.push(work(Err(problem.clone()))),
                (Write::Repeatable(first), Ok(_)) => replies.extend(self.run_together(first, &mut writes)),
                (Write::Repeatable(work), Err(_)) => replies.push(Box::new(|outcome| work.reply(outcome))),
            }
        }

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

    /// Runs `first` and the repeatable writes that follow it under one savepoint, since each savepoint copies every page
    /// that is changed under it. If any of them fails, all are undone, and each is run again by itself.
    fn run_together(&self, first: Box<dyn Repeatable>, rest: &mut Peekable<impl Iterator<Item = Write>>) -> Vec<Reply> {
        let mut group = vec![first];
        let together = self.db().atomically(Scope::Write, |_| {
            let mut done = 0;
            loop {
                // More may have come while the last ones ran.
                while let Some(Write::Repeatable(work)) = rest.next_if(|write| matches!(write, Write::Repeatable(_))) {
                    group.push(work);
                }
                let new = &mut group[done..];
                if new.is_empty() {
                    return Ok(());
                }

                self.driver.prefetch(&mut new.iter().filter_map(|work| work.lookup()))?;
                new.iter_mut().try_for_each(|work| work.run(&self.db()))?;
                done = group.len();
            }
        });

        let reply_to = |mut work: Box<dyn Repeatable>| -> Reply {
            let result = together
                .clone()
                .or_else(|_| self.db().atomically(Scope::Write, |db| work.run(db)));
            Box::new(move |commit| work.reply(commit.and(result)))
        };
        group.into_iter().map(reply_to).collect()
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
