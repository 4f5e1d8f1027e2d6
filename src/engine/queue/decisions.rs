//! An operator approves or denies a pending callback.

use jiff::Timestamp;

use super::Queue;
use crate::config::Config;
use crate::domain::access::Actor;
use crate::domain::approvals::{Approval, PlanApproval, Proposal};
use crate::domain::attempt::Cause;
use crate::domain::audit::AuditAction;
use crate::domain::callback::{Callback, CallbackId, Decision, State};
use crate::domain::plan::Plan;
use crate::domain::text::joined;
use crate::domain::{Problem, Result};
use crate::engine::approvers::{self, Approvals};
use crate::engine::attempts::enqueue;
use crate::engine::callbacks::{close_by_decision, recorded_reason, require_as_seen, require_no_warnings};
use crate::engine::names::{self, Lookup};
use crate::protocol::{Approve, Deny};
use crate::store::Db;

impl Queue {
    /// Queues an attempt, which `attempts::scheduler` then starts. A request at a gate is first approved there.
    ///
    /// The first of two approvals only goes on record.
    pub async fn approve(&self, actor: Actor, request: Approve) -> Result<CallbackId> {
        let id = request.id;
        let config = self.config.get();
        let callback = self.store.read(move |db| db.callback(id)).await?;
        if callback.source.is_gate() {
            self.approve_at_gate(&callback, actor, request).await?;
            return Ok(id);
        }

        let lookup = match plan_approval(&config, &callback, &actor, &request, self.clock.now())? {
            (_, Some(plan)) => self.names.look_up(&config, &plan).await?,
            (_, None) => Lookup::NotNeeded,
        };
        self.store
            .write(move |db| approve_call(db, &config, &actor, &request, &lookup))
            .await?;
        Ok(id)
    }

    async fn approve_at_gate(&self, callback: &Callback, actor: Actor, request: Approve) -> Result<()> {
        if request.server_type.is_some() && !callback.source.takes_type() {
            let why = format!("{} decides what runs, so no type can be chosen", callback.source);
            return Err(Problem::refused(format!("{why}; approve it as it is")));
        }

        let now = self.clock.now();
        let (proposal, plan) = plan_approval(&self.config.get(), callback, &actor, &request, now)?;
        let decision = Decision {
            approved: true,
            by: actor.name,
            at: now,
            reason: check_approval(callback, plan.as_ref(), &request)?,
            plan,
        };
        self.gates.approve_if_enough(callback, decision, proposal).await
    }

    pub async fn deny(&self, by: String, Deny { id, reason }: Deny) -> Result<CallbackId> {
        let reason = recorded_reason(reason.as_deref());
        let callback = self.store.read(move |db| db.callback(id)).await?;
        if callback.state != State::Pending && callback.first_approval.is_some() {
            self.store.write(move |db| deny_relaunch(db, id, &by, &reason)).await?;
            return Ok(id);
        }
        callback.require_pending()?;

        if callback.source.is_gate() {
            let denial = Decision {
                approved: false,
                by,
                at: self.clock.now(),
                reason,
                plan: None,
            };
            self.gates.decide(&callback, denial).await?;
        } else {
            self.store
                .write(move |db| close_by_decision(db, id, false, &by, &reason))
                .await?;
        }
        Ok(id)
    }
}

/// Only a request at a gate can have no plan.
fn plan_approval(
    config: &Config,
    callback: &Callback,
    actor: &Actor,
    request: &Approve,
    now: Timestamp,
) -> Result<(Proposal, Option<Plan>)> {
    callback.require_pending()?;

    let asked = approvers::Request {
        actor,
        server_type: request.server_type.as_deref(),
        choices: &request.choices,
        has_seen_plan: request.seen.is_some(),
    };
    approvers::proposal_and_plan(config, callback, asked, now)
}

fn approve_call(db: &Db, config: &Config, actor: &Actor, request: &Approve, lookup: &Lookup) -> Result<()> {
    let mut callback = db.callback(request.id)?;
    let (proposal, plan) = plan_approval(config, &callback, actor, request, db.now())?;
    let plan = plan.ok_or_else(|| Problem::refused("no job can run for this callback"))?;

    let mut settled = plan.clone();
    names::settle(db, config, callback.id, &mut settled, lookup, 0)?;
    let reason = check_approval(&callback, Some(&settled), request)?;

    let approval = PlanApproval {
        approval: Approval::new(&actor.name, db.now(), &reason),
        proposal,
        plan,
    };
    if approvers::count(db, config, &mut callback, approval, &mut settled)? == Approvals::SecondNeeded {
        return Ok(());
    }
    names::reserve(db, callback.id, &settled)?;
    enqueue(db, &mut callback, settled, Cause::Approval, &actor.name, &reason)
}

/// Checks that the operator saw this plan and accepts the warnings. Returns the reason for the audit trail.
fn check_approval(callback: &Callback, plan: Option<&Plan>, request: &Approve) -> Result<String> {
    require_as_seen(request.seen.as_ref(), plan, callback)?;
    if !request.force {
        require_no_warnings(callback)?;
    }

    let mut reason = recorded_reason(request.reason.as_deref());
    let codes = joined(callback.warnings_to_accept().map(|warning| warning.code), ", ");
    if !codes.is_empty() {
        reason += &format!(" (accepting {codes})");
    }
    Ok(reason)
}

/// Ends a relaunch that waits for its second approval. The callback stays as it ended.
fn deny_relaunch(db: &Db, id: CallbackId, by: &str, reason: &str) -> Result<()> {
    let mut callback = db.callback(id)?;
    let Some(first) = callback.first_approval.take() else {
        return callback.require_pending();
    };

    let entry = format!("the relaunch that {} asked for: {reason}", first.approval.by);
    db.audit_callback(by, AuditAction::Deny, &callback, &entry)?;
    db.save_callback(&callback)
}
