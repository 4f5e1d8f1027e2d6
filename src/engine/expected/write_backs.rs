//! Tells NetBox of the machines that are done, and tries again until it has accepted each change.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::Expected;
use crate::domain::audit::{AuditAction, ENGINE, not_done};
use crate::domain::backoff::Backoff;
use crate::domain::expected::{ListName, WriteBack};
use crate::domain::text::joined;
use crate::domain::{Code, Problem, ProblemKind, Result, variables};
use crate::engine::services::LoadedConfig;
use crate::store::Db;

const AFTER_FAILURE: Backoff = Backoff::seconds(1, 30);
const PAGE_SIZE: usize = 100;

impl Expected {
    pub async fn run_write_backs(self: Arc<Self>) {
        let mut failures = 0;

        loop {
            let sent = self.alerts.watch("writing to NetBox", self.send_all()).await;
            self.alerts.set_from(
                "write-backs",
                "NetBox has not been told of a machine that is done",
                &sent,
            );

            if sent.is_err() {
                self.clock.sleep(AFTER_FAILURE.delay(failures)).await;
                failures += 1;
                continue;
            }
            failures = 0;
            self.clock.next_second().await;
            while self
                .config
                .get()
                .expected
                .values()
                .all(|table| table.on_done.is_empty())
            {
                self.clock.next_second().await;
            }
        }
    }

    /// A change that NetBox refuses does not hold up the others, and a NetBox that is down is tried only once.
    async fn send_all(&self) -> Result<()> {
        let config = self.config.get();
        let mut first_problems: BTreeMap<ListName, Problem> = BTreeMap::new();
        let mut after = 0;

        loop {
            let page = self.store.read(move |db| db.write_backs(after, PAGE_SIZE)).await?;
            let Some((last, _)) = page.last() else { break };
            after = *last;

            for (id, change) in page {
                let list = change.list.clone();
                if !first_problems.get(&list).is_some_and(Problem::is_retryable)
                    && let Err(problem) = self.send(&config, id, change).await
                {
                    first_problems.entry(list).or_insert(problem);
                }
            }
        }
        first_problems.into_values().next().map_or(Ok(()), Err)
    }

    async fn send(&self, config: &LoadedConfig, id: i64, mut change: WriteBack) -> Result<()> {
        // Whoever corrects `on_done` means that for the changes that are waiting too.
        if let Some(table) = config
            .expected
            .get(&change.list)
            .filter(|table| !table.on_done.is_empty())
        {
            change.fields.clone_from(&table.on_done);
        }

        let sent = async { config.backends.source(&change.list)?.write_back(&change).await };
        let result = sent.await;
        if let Err(problem) = result.clone()
            && problem.kind != ProblemKind::NotFound
        {
            let fix = match problem.code {
                Code::BackendNotSetUp => format!(
                    " (put it back, or give up with `hostgate expected remove {}`)",
                    change.list
                ),
                _ => String::new(),
            };
            let message = format!("{}: {problem}{fix}", change.name);
            return Err(problem.with_message(message));
        }

        self.store.write(move |db| record(db, id, &change, result)).await
    }
}

/// `result` is a failure only if NetBox no longer has the machine, which no later try would change.
fn record(db: &Db, id: i64, change: &WriteBack, result: Result<()>) -> Result<()> {
    let (action, entry) = match result {
        Ok(()) => {
            let fields = change
                .fields
                .iter()
                .map(|(name, value)| format!("{name} = {}", variables::shown(value)));
            (
                AuditAction::WriteBack,
                format!(
                    "{} of list {}: {}",
                    change.origin.id(),
                    change.list,
                    joined(fields, ", ")
                ),
            )
        }
        Err(problem) => (AuditAction::Error, not_done(AuditAction::WriteBack, &problem)),
    };

    db.drop_write_back(id)?;
    match db.callback(change.callback) {
        Ok(callback) => db.audit_callback(ENGINE, action, &callback, &entry),
        Err(problem) if problem.kind == ProblemKind::NotFound => db.audit(ENGINE, action, &change.name, &entry),
        Err(problem) => Err(problem),
    }
}
