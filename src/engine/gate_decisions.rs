//! Passing a decision to a gate, and recording what the gate then says.

use std::time::Duration;

use jiff::Timestamp;

use super::Engine;
use super::decisions::{close_by_decision, enqueue};
use super::housekeeping::expire;
use crate::backends::{Gate, GateState};
use crate::domain::attempt::Cause;
use crate::domain::audit::ENGINE;
use crate::domain::callback::{Callback, CallbackId, Decision, State};
use crate::domain::time::{brief, elapsed};
use crate::domain::{Problem, Result};
use crate::store::Db;

const OUTSIDE: &str = "decided outside hostgate";
/// No gate takes this long to act, so a decision that it has not acted on by then never reached it.
const DECIDING_FOR: Duration = Duration::from_secs(120);

/// Whether the gate is as this decision would leave it. Some gates deny a request by deleting it.
fn bears_out(state: &GateState, decision: &Decision) -> bool {
    match state {
        GateState::Waiting => false,
        GateState::Approved { .. } => decision.approved,
        GateState::Denied { .. } | GateState::Gone(_) => !decision.approved,
    }
}

/// `ours` is the decision that the gate may have acted on.
fn record(db: &Db, id: CallbackId, state: GateState, ours: Option<Decision>) -> Result<()> {
    let mut callback = db.callback(id)?;
    if callback.state != State::Pending || state == GateState::Waiting {
        return Ok(());
    }
    // A key is expected once. Whoever deletes it later means it to stay out.
    if db.expected(callback.source, &callback.host_name)?.is_some_and(|key| key.is_for(&callback.claims)) {
        db.set_expected(callback.source, &callback.host_name, None)?;
    }
    let outside = |approved, by| Decision { approved, by, at: Timestamp::now(), reason: OUTSIDE.into(), plan: None };
    let Decision { approved, by, reason, plan, .. } = match (ours.filter(|ours| bears_out(&state, ours)), state) {
        (Some(ours), _) => ours,
        (None, GateState::Approved { by }) => outside(true, by),
        (None, GateState::Denied { by }) => outside(false, by),
        (None, GateState::Gone(why)) => return expire(db, callback, why),
        (None, GateState::Waiting) => return Ok(()),
    };
    if by == ENGINE {
        callback.evidence.auto_approval.clone_from(&reason);
        db.save_callback(&callback)?;
    }
    match plan {
        Some(plan) => enqueue(db, &mut callback, plan, Cause::Approval, &by, &reason),
        None => close_by_decision(db, id, approved, &by, &reason),
    }
}

/// The lock on deciding is each process's own, so this is what keeps two from pulling opposite ways.
fn save_intent(db: &Db, id: CallbackId, decision: Decision) -> Result<()> {
    let callback = db.callback(id)?;
    callback.require_pending()?;
    match &callback.deciding {
        Some(other) if other.approved != decision.approved && may_be_on_its_way(other) => {
            Err(Problem::unavailable(format!(
                "{} has just decided it the other way, and that may still take effect; try again in {}",
                other.by,
                brief(DECIDING_FOR)
            )))
        }
        _ => db.save_callback(&Callback { deciding: Some(decision), ..callback }),
    }
}

pub(super) fn may_be_on_its_way(decision: &Decision) -> bool {
    elapsed(decision.at, Timestamp::now()) < DECIDING_FOR
}

impl Engine {
    /// Tells the gate, and believes only what it reads back.
    pub(super) async fn decide_at_gate(&self, callback: &Callback, decision: Decision) -> Result<()> {
        let (setup, id, intent) = (self.setup(), callback.id, decision.clone());
        let gate = setup.gate(callback.source)?;
        // An earlier try may have got through unseen, and its operator and its plan count.
        if callback.deciding.is_some() {
            self.mirror_departure(gate, callback).await?;
        }
        let _one_at_a_time = self.gate_decisions.lock().await;
        self.store.write(move |db| save_intent(db, id, intent)).await?;
        let told = gate.decide(&callback.key, decision.approved).await;
        // A lost reply may hide a decision that was taken.
        let may_be_ours = told.as_ref().map_or_else(Problem::is_passing, |taken| *taken);
        if !may_be_ours {
            self.withdraw(id, decision.clone()).await?;
        }
        let state = gate.state(&callback.key).await?;
        if state == GateState::Waiting {
            let verb = if decision.approved { "accepted" } else { "refused" };
            self.withdraw(id, decision).await?;
            let why = format!("nothing was {verb}: {} still shows it as waiting; try again", callback.source);
            return told.and(Err(Problem::refused(why)));
        }
        let ours = (may_be_ours && bears_out(&state, &decision)).then(|| decision.clone());
        let recorded = self.persist(move |db| record(db, id, state, ours).and_then(|()| db.callback(id))).await?;
        self.wake.scheduler.notify_one();
        match &recorded.decision {
            Some(Decision { approved, by, plan, .. })
                if (approved, by, plan) == (&decision.approved, &decision.by, &decision.plan) =>
            {
                Ok(())
            }
            _ => told.and(recorded.require_pending()),
        }
    }

    /// Forgets a decision that the gate did not act on, so that a later one made there is not taken for it.
    pub(super) async fn withdraw(&self, id: CallbackId, decision: Decision) -> Result<()> {
        self.persist(move |db| match db.callback(id)? {
            callback if callback.deciding == Some(decision) => {
                db.save_callback(&Callback { deciding: None, ..callback })
            }
            _ => Ok(()),
        })
        .await
    }

    /// Ends a pending record whose request no longer waits at its gate.
    pub(super) async fn mirror_departure(&self, gate: &dyn Gate, callback: &Callback) -> Result<()> {
        let (_one_at_a_time, id) = (self.gate_decisions.lock().await, callback.id);
        let state = gate.state(&callback.key).await?;
        self.persist(move |db| record(db, id, state, db.callback(id)?.deciding)).await?;
        self.wake.scheduler.notify_one();
        Ok(())
    }
}
