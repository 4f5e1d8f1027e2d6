//! Passing a decision to a gate, and recording what the gate then says.

use jiff::Timestamp;

use super::Engine;
use super::decisions::{close_by_decision, enqueue};
use super::housekeeping::expire;
use crate::backends::{Gate, GateState};
use crate::domain::attempt::Cause;
use crate::domain::audit::ENGINE;
use crate::domain::callback::{Callback, CallbackId, Decision, State};
use crate::domain::{Problem, Result};
use crate::store::Db;

const OUTSIDE: &str = "decided outside hostgate";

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
    if callback.state != State::Pending {
        return Ok(());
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

impl Engine {
    /// Tells the gate, and believes only what it reads back.
    pub(super) async fn decide_at_gate(&self, callback: &Callback, decision: Decision) -> Result<()> {
        let (setup, id, deciding) = (self.setup(), callback.id, Some(decision.clone()));
        let gate = setup.gate(callback.source)?;
        let _one_at_a_time = self.gate_decisions.lock().await;
        self.store
            .write(move |db| {
                let callback = db.callback(id)?;
                callback.require_pending()?;
                db.save_callback(&Callback { deciding, ..callback })
            })
            .await?;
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
        let took = may_be_ours && bears_out(&state, &decision);
        self.persist(move |db| record(db, id, state, took.then_some(decision))).await?;
        self.wake.scheduler.notify_one();
        if took { Ok(()) } else { told.and(self.store.read(move |db| db.callback(id)?.require_pending()).await) }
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

    /// For a pending record whose request the gate no longer lists.
    pub(super) async fn mirror_departure(&self, gate: &dyn Gate, callback: &Callback) -> Result<()> {
        let (_one_at_a_time, id) = (self.gate_decisions.lock().await, callback.id);
        let state = gate.state(&callback.key).await?;
        self.persist(move |db| record(db, id, state, db.callback(id)?.deciding)).await?;
        self.wake.scheduler.notify_one();
        Ok(())
    }
}
