//! Decides a call after it has been answered, when that takes a backend's time or a list has come since.
//!
//! An automatic approval waits here for its lasting name to be looked up, and the rules wait for its notices. A name that
//! is taken becomes the warning `host_exists`.

use std::sync::Arc;
use std::time::Duration;

use super::Queue;
use super::automatic::{Planned, carry_out};
use crate::config::Config;
use crate::domain::callback::{Callback, CallbackId, State};
use crate::domain::host::InventoryRef;
use crate::domain::name_pattern::Placeholder;
use crate::domain::warning::{Warning, WarningCode};
use crate::domain::{Code, Problem, Result};
use crate::engine::names::{self, Lookup};
use crate::engine::rules::{self, judge_call};
use crate::planning::approval::Verdict;
use crate::planning::naming::HOST_EXISTS_PREFIX;
use crate::store::Db;

const PAGE_SIZE: usize = 200;
const RETRY_PERIOD: Duration = Duration::from_secs(2);

/// A name with a `{n}` is always free, so it needs looking up only for an approval.
pub(super) fn needs_name_check(config: &Config, callback: &Callback, verdict: &Verdict) -> bool {
    let handover = config
        .types
        .proposed(callback)
        .and_then(|known| known.handover.as_ref());
    let is_named_by_row = callback.expected_machine().is_some_and(|row| row.name.is_some());

    handover.is_some_and(|handover| match verdict {
        Verdict::Approve(_) => true,
        Verdict::Deny(_) => false,
        _ => is_named_by_row || !handover.name.has(Placeholder::is_counter),
    })
}

impl Queue {
    pub async fn run_deferred_decisions(self: Arc<Self>) {
        loop {
            let checked = self.alerts.watch("checking lasting names", self.decide_all()).await;
            self.alerts
                .set_from("names", "automatic approvals are waiting", &checked);

            match checked {
                Ok(()) => self.signals.deferred_decision.notified().await,
                Err(_) => self.clock.sleep(RETRY_PERIOD).await,
            }
        }
    }

    /// One inventory that cannot be read does not hold up the callbacks of the others.
    async fn decide_all(&self) -> Result<()> {
        let mut unreadable = Vec::new();
        let mut first_failure = Ok(());
        let mut after = CallbackId(0);

        loop {
            let config = self.config.get();
            let page = self.store.read(move |db| decidable(db, &config, after)).await?;
            let Some(&last) = page.last() else { return first_failure };
            after = last;

            for id in page {
                first_failure = first_failure.and(self.decide_one(id, &mut unreadable).await);
            }
        }
    }

    async fn decide_one(&self, id: CallbackId, unreadable: &mut Vec<InventoryRef>) -> Result<()> {
        let config = self.config.get();
        let reader = config.clone();
        let Some((callback, _)) = self.store.read(move |db| judge_if_pending(db, &reader, id)).await? else {
            return self.store.write(move |db| db.drop_name_check(id)).await;
        };

        let plan = config.types.plan(&callback, None, None);
        let inventory = Vec::from_iter(
            plan.iter()
                .flat_map(|plan| &plan.handover)
                .map(|handover| handover.inventory.clone()),
        );
        if inventory.iter().any(|inventory| unreadable.contains(inventory)) {
            return Ok(());
        }

        let looked_up = async { self.names.look_up(&config, &plan?).await };
        match looked_up.await {
            Ok(Lookup::Unavailable(problem)) => {
                unreadable.extend(inventory);
                Err(problem)
            }
            lookup => self.store.write(move |db| decide(db, &config, id, lookup)).await,
        }
    }
}

/// The next page of the callbacks that wait here, but for those whose notices the rules still need.
fn decidable(db: &Db, config: &Config, after: CallbackId) -> Result<Vec<CallbackId>> {
    let mut page = db.name_checks(after, PAGE_SIZE)?;

    if config.rules.need_notices() {
        let noticed_up_to = db.noticed_up_to()?;
        page.retain(|id| *id <= noticed_up_to);
    }
    Ok(page)
}

fn judge_if_pending(db: &Db, config: &Config, id: CallbackId) -> Result<Option<(Callback, Verdict)>> {
    let mut callback = db.callback(id)?;
    if callback.state != State::Pending {
        return Ok(None);
    }

    let token = rules::token_of(db, &callback)?;
    let verdict = judge_call(db, config, &mut callback, token.as_ref())?;
    Ok(Some((callback, verdict)))
}

fn decide(db: &Db, config: &Config, id: CallbackId, lookup: Result<Lookup>) -> Result<()> {
    db.drop_name_check(id)?;
    // Judged again, since a clone may have called, or the token may have been revoked, during the look-up.
    let Some((mut callback, mut verdict)) = judge_if_pending(db, config, id)? else {
        return Ok(());
    };

    let planned = config.types.plan(&callback, None, None).and_then(|plan| {
        let mut settled = plan.clone();
        names::settle(db, config, id, &mut settled, &lookup?, 0)?;
        Ok(Planned { plan, settled })
    });
    if let Err(problem) = &planned
        && warn_if_name_is_taken(&mut callback, problem)?
    {
        let token = rules::token_of(db, &callback)?;
        verdict = judge_call(db, config, &mut callback, token.as_ref())?;
    }
    carry_out(db, config, &mut callback, &verdict, planned)
}

/// Returns whether it added the warning. A fault of the store is passed on, so that the check is made again.
fn warn_if_name_is_taken(callback: &mut Callback, problem: &Problem) -> Result<bool> {
    if problem.is_retryable() {
        return Err(problem.clone());
    }

    let message = problem.message.trim_start_matches(HOST_EXISTS_PREFIX);
    Ok(problem.code == Code::HostExists && callback.add_warning(Warning::new(WarningCode::HostExists, message)))
}
