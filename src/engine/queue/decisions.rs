//! An operator approves or denies a pending callback.

use super::Queue;
use crate::config::Config;
use crate::domain::access::Actor;
use crate::domain::attempt::Cause;
use crate::domain::callback::{Callback, CallbackId, Decision};
use crate::domain::plan::Plan;
use crate::domain::text::joined;
use crate::domain::{Problem, Result};
use crate::engine::attempts::enqueue;
use crate::engine::callbacks::{close_by_decision, recorded_reason, require_as_seen, require_no_warnings};
use crate::engine::names::{self, Lookup};
use crate::planning::Operator;
use crate::protocol::{Approve, Deny};
use crate::store::Db;

impl Queue {
    /// Queues an attempt, which `attempts::scheduler` then starts. A request at a gate is first approved there.
    pub async fn approve(&self, actor: Actor, request: Approve) -> Result<CallbackId> {
        let id = request.id;
        let config = self.config.get();
        let callback = self.store.read(move |db| db.callback(id)).await?;

        if callback.source.is_gate() {
            self.approve_at_gate(&config, &callback, actor, request).await?;
            return Ok(id);
        }

        let plan = plan_of_call(&config, &callback, &actor, &request)?;
        let lookup = self.names.look_up(&config, &plan).await?;
        self.store
            .write(move |db| approve_call(db, &config, &actor, &request, &lookup))
            .await?;
        Ok(id)
    }

    async fn approve_at_gate(
        &self,
        config: &Config,
        callback: &Callback,
        actor: Actor,
        request: Approve,
    ) -> Result<()> {
        if request.server_type.is_some() && !callback.source.takes_type() {
            let why = format!("{} decides what runs, so no type can be chosen", callback.source);
            return Err(Problem::refused(format!("{why}; approve it as it is")));
        }
        callback.require_pending()?;

        let chosen = request.server_type.as_deref();
        let plan = config
            .types
            .optional_plan(callback, chosen, Some(operator(&actor, &request)))?;
        let reason = check_approval(callback, plan.as_ref(), &request)?;
        self.gates
            .decide(
                callback,
                Decision {
                    approved: true,
                    by: actor.name,
                    at: self.clock.now(),
                    reason,
                    plan,
                },
            )
            .await
    }

    pub async fn deny(&self, by: String, Deny { id, reason }: Deny) -> Result<CallbackId> {
        let reason = recorded_reason(reason.as_deref());
        let callback = self.store.read(move |db| db.callback(id)).await?;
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

fn operator<'a>(actor: &'a Actor, request: &'a Approve) -> Operator<'a> {
    Operator {
        actor,
        choices: &request.choices,
    }
}

fn plan_of_call(config: &Config, callback: &Callback, actor: &Actor, request: &Approve) -> Result<Plan> {
    callback.require_pending()?;
    let chosen = request.server_type.as_deref();
    config.types.plan(callback, chosen, Some(operator(actor, request)))
}

fn approve_call(db: &Db, config: &Config, actor: &Actor, request: &Approve, lookup: &Lookup) -> Result<()> {
    let mut callback = db.callback(request.id)?;
    let mut plan = plan_of_call(config, &callback, actor, request)?;

    names::settle_and_reserve(db, config, callback.id, &mut plan, lookup)?;
    let reason = check_approval(&callback, Some(&plan), request)?;
    enqueue(db, &mut callback, plan, Cause::Approval, &actor.name, &reason)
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
