//! Approving and denying, and showing beforehand what a decision would do.

use std::time::Duration;

use jiff::Timestamp;

use super::Engine;
use crate::backends::Selection;
use crate::config::Config;
use crate::domain::access::Actor;
use crate::domain::attempt::{Attempt, Cause, Marker};
use crate::domain::audit::{AuditAction, NO_REASON};
use crate::domain::callback::{Callback, CallbackId, Decision, State};
use crate::domain::job::JobInputs;
use crate::domain::plan::Plan;
use crate::domain::provision::KEYS_GONE;
use crate::domain::text::{clipped, joined};
use crate::domain::warning::Warning;
use crate::domain::{Problem, Result, variables};
use crate::protocol::{Approve, CallbackRow, DecisionPreview, Deny, Preview, Seen, Subject};
use crate::secrets::commands;
use crate::secrets::hashing::sha256;
use crate::store::Db;

const LONGEST_REASON: usize = 1000;
/// A preview is still useful without the backend's part.
const PREVIEW_PATIENCE: Duration = Duration::from_secs(3);

pub(super) fn recorded_reason(given: Option<String>) -> String {
    clipped(
        given
            .as_deref()
            .map(str::trim)
            .filter(|reason| !reason.is_empty())
            .unwrap_or(NO_REASON),
        LONGEST_REASON,
    )
}

pub(super) fn new_attempt(callback: CallbackId, cause: Cause, plan: Plan, not_before: Timestamp) -> Attempt {
    Attempt::new(
        Marker::from_random(fastrand::u64(..)),
        callback,
        cause,
        plan,
        not_before,
    )
}

/// Freezes the plan in a decision and queues an attempt at it.
pub(super) fn enqueue(
    db: &Db,
    callback: &mut Callback,
    plan: Plan,
    cause: Cause,
    by: &str,
    reason: &str,
) -> Result<()> {
    let now = Timestamp::now();
    callback.move_to(State::Queued, None, now)?;
    callback.deciding = None;
    callback.remarks.clear();
    let deed = if cause == Cause::Relaunch {
        AuditAction::Relaunch
    } else {
        AuditAction::Approve
    };
    db.audit_callback(by, deed, callback, &format!("as {}: {reason}", plan.server_type))?;
    callback.decision = Some(Decision {
        approved: true,
        by: by.into(),
        at: now,
        reason: reason.into(),
        plan: Some(plan.clone()),
    });
    db.save_callback(callback)?;
    db.save_attempt(&new_attempt(callback.id, cause, plan, now))
}

/// The callback, with its order judged by who acts now and not by who gave it.
///
/// Over the network, an operator may run again what was approved on the server, but as another type the order's
/// variables and connection count as theirs.
pub(super) fn as_acted_on_by(actor: &Actor, config: &Config, callback: &Callback, chosen: Option<&str>) -> Callback {
    let approved = callback.plan();
    let was_remote = approved
        .and_then(|plan| plan.provision_spec.as_ref())
        .is_none_or(|provision_spec| provision_spec.remote);
    // By the type's own name, since the old one may have become an alias of another type.
    let wanted = chosen
        .or(callback.server_type())
        .map(|name| config.types.canonical(name));
    let is_same_type = approved.is_some_and(|plan| Some(plan.server_type.as_str()) == wanted);

    let mut callback = callback.clone();
    if let Some(provision_spec) = &mut callback.provision_spec {
        provision_spec.remote = actor.remote && (was_remote || !is_same_type);
    }
    callback
}

/// What the config now makes of this callback, as `chosen` or else as its own type.
pub(super) fn plan_for(config: &Config, callback: &Callback, chosen: Option<&str>) -> Result<Plan> {
    if callback.plan().is_some_and(Plan::needs_brought_keys) {
        return Err(Problem::refused(KEYS_GONE));
    }
    let name = chosen
        .or(callback.server_type())
        .ok_or_else(|| Problem::refused("the call names no type"));
    let server_type = name.and_then(|name| config.types.require(name));
    server_type
        .map_err(|problem| problem.about("choose its type with --type, or with t in the console's dialog"))?
        .plan_for(callback)
}

/// At a gate, an approval needs no type: letting the machine in may be all that there is to do.
pub(super) fn plan_if_any(config: &Config, callback: &Callback, chosen: Option<&str>) -> Result<Option<Plan>> {
    if !callback.source.is_gate() || callback.plan().is_some() {
        return plan_for(config, callback, chosen).map(Some);
    }
    let chosen = chosen.map(|name| config.types.require(name)).transpose()?;
    chosen
        .or_else(|| config.types.proposed(callback))
        .map(|server_type| server_type.plan_for(callback))
        .transpose()
}

fn seen(plan: Option<&Plan>, warnings: &[Warning]) -> Seen {
    let plan = plan.map(|plan| sha256(&serde_json::to_vec(plan).unwrap_or_default()));
    Seen {
        plan,
        warnings: warnings.iter().map(|warning| warning.code).collect(),
    }
}

pub(super) fn require_as_seen(shown: Option<&Seen>, plan: Option<&Plan>, callback: &Callback) -> Result<()> {
    if shown.is_some_and(|shown| *shown != seen(plan, &callback.warnings)) {
        return Err(Problem::refused(
            "its plan or its warnings changed after you looked; look again",
        ));
    }
    Ok(())
}

fn naming_warnings(reason: String, callback: &Callback) -> String {
    if callback.warnings.is_empty() {
        return reason;
    }
    format!(
        "{reason} (accepting {})",
        joined(callback.warnings.iter().map(|warning| warning.code), ", ")
    )
}

pub(super) fn require_accepted(callback: &Callback, force: bool) -> Result<()> {
    if force || callback.warnings.is_empty() {
        return Ok(());
    }
    let warnings = joined(
        callback
            .warnings
            .iter()
            .map(|warning| format!("{}: {}", warning.code, warning.message)),
        "; ",
    );
    Err(Problem::refused(format!(
        "callback {} has warnings ({warnings}); approve with --force to accept them",
        callback.id
    )))
}

impl Engine {
    pub(super) async fn approve(&self, by: String, ask: Approve) -> Result<CallbackRow> {
        let (id, setup) = (ask.id, self.setup());
        let callback = self.store.read(move |db| db.callback(id)).await?;
        let reason = recorded_reason(ask.reason);
        if callback.source.is_gate() {
            if ask.server_type.is_some() && !callback.source.takes_type() {
                let why = format!("{} decides what runs, so no type can be chosen", callback.source);
                return Err(Problem::refused(format!("{why}; approve it as it is")));
            }
            callback.require_pending()?;
            let plan = plan_if_any(&setup.config, &callback, ask.server_type.as_deref())?;
            require_as_seen(ask.seen.as_ref(), plan.as_ref(), &callback)?;
            require_accepted(&callback, ask.force)?;
            let reason = naming_warnings(reason, &callback);
            self.decide_at_gate(
                &callback,
                Decision {
                    approved: true,
                    by,
                    at: Timestamp::now(),
                    reason,
                    plan,
                },
            )
            .await?;
        } else {
            self.store
                .write(move |db| {
                    let mut callback = db.callback(id)?;
                    callback.require_pending()?;
                    let plan = plan_for(&setup.config, &callback, ask.server_type.as_deref())?;
                    require_as_seen(ask.seen.as_ref(), Some(&plan), &callback)?;
                    require_accepted(&callback, ask.force)?;
                    let reason = naming_warnings(reason, &callback);
                    enqueue(db, &mut callback, plan, Cause::Approval, &by, &reason)
                })
                .await?;
            self.wake.scheduler.notify_one();
        }
        self.callback_row(id).await
    }

    pub(super) async fn deny(&self, by: String, Deny { id, reason }: Deny) -> Result<CallbackRow> {
        let (callback, reason) = (
            self.store.read(move |db| db.callback(id)).await?,
            recorded_reason(reason),
        );
        callback.require_pending()?;
        if callback.source.is_gate() {
            let denial = Decision {
                approved: false,
                by,
                at: Timestamp::now(),
                reason,
                plan: None,
            };
            self.decide_at_gate(&callback, denial).await?;
        } else {
            self.store
                .write(move |db| close_by_decision(db, id, false, &by, &reason))
                .await?;
        }
        self.callback_row(id).await
    }

    pub(super) async fn preview(&self, actor: &Actor, ask: Preview) -> Result<DecisionPreview> {
        let setup = self.setup();
        let Some(callback) = self.callback_behind(ask.subject).await? else {
            let Subject::Job(job) = ask.subject else {
                return Err(Problem::not_found("there is no such callback"));
            };
            let mut inputs = setup.runner(job.backend)?.inputs(job.number).await?;
            inputs.variables = variables::redacted(inputs.variables);
            let plan = "the controller's own relaunch, with the same inputs".into();
            return Ok(DecisionPreview {
                callback: None,
                server_type: None,
                plan,
                inputs,
                warnings: Vec::new(),
                notes: Vec::new(),
                seen: seen(None, &[]),
            });
        };
        let callback = as_acted_on_by(actor, &setup.config, &callback, ask.server_type.as_deref());
        let mut intent = DecisionPreview {
            callback: Some(callback.id),
            server_type: None,
            plan: callback.consequence.clone().unwrap_or_default(),
            inputs: JobInputs {
                variables: callback.claims.variables.clone(),
                ..JobInputs::default()
            },
            warnings: callback.warnings.clone(),
            notes: Vec::from_iter(callback.done_already()),
            seen: seen(None, &callback.warnings),
        };
        if let Some(plan) = plan_if_any(&setup.config, &callback, ask.server_type.as_deref())? {
            intent.inputs = JobInputs {
                limit: plan.host_name.clone(),
                credentials: plan.job_spec.action.credential_names(),
                variables: plan.variables(),
            };
            if ask.consult_backend {
                let checked =
                    tokio::time::timeout(PREVIEW_PATIENCE, self.add_backend_notes(&callback, &plan, &mut intent));
                if checked.await.is_err() {
                    intent
                        .notes
                        .push("its backend is slow, so it is checked only at its launch".into());
                }
            }
            let pauses = self.store.read(|db| db.pauses()).await?;
            let holding = pauses
                .iter()
                .filter(|pause| pause.holds(&plan.server_type, callback.state != State::Pending));
            intent
                .notes
                .extend(holding.map(|pause| format!("it will wait: {pause}")));
            intent.inputs.variables = variables::redacted(intent.inputs.variables);
            // A relaunch does not pass the gate again.
            let steps = callback
                .steps(Some(&plan.job_spec))
                .filter(|_| callback.state == State::Pending);
            intent.plan = steps.unwrap_or_else(|| plan.job_spec.to_string());
            intent.seen = seen(Some(&plan), &callback.warnings);
            intent.server_type = Some(plan.server_type);
        }
        Ok(intent)
    }

    /// Runs the launch's own check, which changes nothing, and looks for a host that is in the way.
    async fn add_backend_notes(&self, callback: &Callback, plan: &Plan, intent: &mut DecisionPreview) -> Result<()> {
        let (setup, id, names) = (self.setup(), callback.id, [plan.host_name.clone()]);
        let (runner, unused) = (setup.runner(plan.backend())?, Marker::from_random(0));
        let namesakes = async {
            let Some(place) = &plan.job_spec.inventory else {
                return Ok(Vec::new());
            };
            setup
                .inventory(plan.backend())?
                .records(place, Selection::Names(&names))
                .await
        };
        let (checked, hosts) = tokio::join!(commands::unless_skipped(runner.check(plan, &unused)), namesakes);
        match checked {
            None => {}
            Some(Ok(checked)) => intent.inputs.credentials = checked.inputs.credentials,
            Some(Err(problem)) if problem.is_retryable() => intent.notes.push(format!("it will wait: {problem}")),
            Some(Err(problem)) => intent.notes.push(format!("it will fail: {problem}")),
        }
        let attempts = self.store.read(move |db| db.attempts_of(id)).await?;
        if hosts?
            .iter()
            .any(|host| !attempts.iter().any(|attempt| host.bears(&attempt.marker)))
        {
            let place = plan.job_spec.require_inventory()?;
            intent.notes.push(format!(
                "{place} already holds a host of this name, which will be replaced"
            ));
        }
        Ok(())
    }
}

/// Records a decision after which nothing is left to run: a denial, or an approval at a gate.
pub(super) fn close_by_decision(db: &Db, id: CallbackId, approved: bool, by: &str, reason: &str) -> Result<()> {
    let (mut callback, now) = (db.callback(id)?, Timestamp::now());
    callback.require_pending()?;
    if approved {
        callback.move_to(State::Queued, None, now)?;
        callback.move_to(State::Done, Some(format!("approved by {by}")), now)?;
    } else {
        callback.move_to(State::Denied, Some(format!("by {by}: {reason}")), now)?;
    }
    callback.decision = Some(Decision {
        approved,
        by: by.into(),
        at: now,
        reason: reason.into(),
        plan: None,
    });
    callback.deciding = None;
    db.audit_callback(
        by,
        if approved {
            AuditAction::Approve
        } else {
            AuditAction::Deny
        },
        &callback,
        reason,
    )?;
    db.save_callback(&callback)
}
