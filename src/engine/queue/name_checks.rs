//! Looks up the lasting name of a new callback after its call has been answered, since that takes a backend's time.
//!
//! A name that is taken becomes the warning `host_exists`. An automatic approval waits for this check.

use std::sync::Arc;
use std::time::Duration;

use super::Queue;
use crate::config::Config;
use crate::domain::attempt::Cause;
use crate::domain::audit::ENGINE;
use crate::domain::callback::{Callback, CallbackId, State};
use crate::domain::host::InventoryRef;
use crate::domain::name_pattern::Placeholder;
use crate::domain::plan::Plan;
use crate::domain::warning::{self, Warning, WarningCode};
use crate::domain::{Code, Problem, Result};
use crate::engine::attempts::enqueue;
use crate::engine::names::{self, Lookup};
use crate::planning::approval::{self, Facts, HoldReason, Verdict};
use crate::store::Db;

const PAGE_SIZE: usize = 200;
const RETRY_PERIOD: Duration = Duration::from_secs(2);

/// A name with a `{n}` is always free, so it needs looking up only for an approval.
pub(super) fn is_needed(config: &Config, callback: &Callback, verdict: &Verdict) -> bool {
    let handover = config
        .types
        .proposed(callback)
        .and_then(|known| known.handover.as_ref());
    handover
        .is_some_and(|handover| matches!(verdict, Verdict::Approve(_)) || !handover.name.has(Placeholder::is_counter))
}

impl Queue {
    pub async fn run_name_checks(self: Arc<Self>) {
        loop {
            let checked = self.alerts.watch("checking lasting names", self.check_names()).await;
            self.alerts
                .set_from("names", "automatic approvals are waiting", &checked);

            match checked {
                Ok(()) => self.has_new_name_check.notified().await,
                Err(_) => self.clock.sleep(RETRY_PERIOD).await,
            }
        }
    }

    /// One inventory that cannot be read does not hold up the callbacks of the others.
    async fn check_names(&self) -> Result<()> {
        let mut unreadable = Vec::new();
        let mut first_failure = Ok(());
        let mut after = CallbackId(0);

        loop {
            let page = self.store.read(move |db| db.name_checks(after, PAGE_SIZE)).await?;
            let Some(&last) = page.last() else { return first_failure };
            after = last;

            for id in page {
                first_failure = first_failure.and(self.check_name(id, &mut unreadable).await);
            }
        }
    }

    async fn check_name(&self, id: CallbackId, unreadable: &mut Vec<InventoryRef>) -> Result<()> {
        let config = self.config.get();
        let callback = self.store.read(move |db| db.callback(id)).await?;
        if callback.state != State::Pending {
            return self.store.write(move |db| db.drop_name_check(id)).await;
        }

        let plan = config.types.plan(&callback, None, None);
        let inventory = plan
            .iter()
            .flat_map(|plan| &plan.handover)
            .map(|handover| handover.inventory.clone());
        let inventory = Vec::from_iter(inventory);
        if inventory.iter().any(|inventory| unreadable.contains(inventory)) {
            return Ok(());
        }

        let looked_up = async {
            let plan = plan?;
            Ok((self.names.look_up(&config, &plan).await?, plan))
        };
        match looked_up.await {
            Ok((Lookup::Unavailable(problem), _)) => {
                unreadable.extend(inventory);
                Err(problem)
            }
            found => self.store.write(move |db| record_check(db, &config, id, found)).await,
        }
    }
}

fn record_check(db: &Db, config: &Config, id: CallbackId, found: Result<(Lookup, Plan)>) -> Result<()> {
    db.drop_name_check(id)?;
    let mut callback = db.callback(id)?;
    if callback.state != State::Pending {
        return Ok(());
    }

    let settled = found.and_then(|(lookup, mut plan)| {
        names::settle(db, config, id, &mut plan, &lookup, 0)?;
        Ok((lookup, plan))
    });
    if let Err(problem) = &settled {
        warn_if_name_is_taken(&mut callback, problem)?;
    }

    // Decided again, since a clone may have called, or the token may have been revoked, in the meantime.
    let token = callback.evidence.token_id.map(|token| db.token(token)).transpose()?;
    let verdict = approval::decide(&Facts {
        token: token.as_ref(),
        ..Facts::about(&callback, &config.types, db.now())
    });
    callback.evidence.auto_approval = verdict.to_string();

    match (&verdict, settled) {
        (Verdict::Approve(_), Ok((lookup, mut plan))) => {
            names::settle_and_reserve(db, config, id, &mut plan, &lookup)?;
            return enqueue(db, &mut callback, plan, Cause::Approval, ENGINE, &verdict.to_string());
        }
        (Verdict::Approve(_), Err(problem)) => {
            callback.evidence.auto_approval = Verdict::Hold(HoldReason::Evidence(problem.message)).to_string();
        }
        _ => {}
    }
    db.save_callback(&callback)
}

/// A fault of the store is passed on, so that the check is made again.
fn warn_if_name_is_taken(callback: &mut Callback, problem: &Problem) -> Result<()> {
    if problem.is_retryable() {
        return Err(problem.clone());
    }

    if problem.code == Code::HostExists {
        let message = problem.message.trim_start_matches("host_exists: ");
        warning::add(&mut callback.warnings, Warning::new(WarningCode::HostExists, message));
    }
    Ok(())
}
