//! Passing a decision to a gate, and recording what the gate then says.

use std::time::Duration;

use jiff::Timestamp;

use super::Engine;
use super::alerts::raise_incident;
use super::decisions::{close_by_decision, enqueue, require_accepted};
use super::housekeeping::expire;
use super::pending::not_done;
use crate::backends::{Gate, GateState};
use crate::domain::attempt::Cause;
use crate::domain::audit::{AuditAction, ENGINE};
use crate::domain::callback::{Callback, CallbackId, Decision, Source, State};
use crate::domain::time::{brief, elapsed};
use crate::domain::warning::{self, Warning, WarningCode};
use crate::domain::{Problem, ProblemKind, Result};
use crate::store::Db;

const OUTSIDE: &str = "decided outside hostgate";
/// No gate takes this long to act, so a decision that it has not acted on by then never reached it.
const DECIDING_FOR: Duration = Duration::from_secs(120);

/// Whether the gate is as this decision would leave it. Some gates deny a request by deleting it.
fn bears_out(state: &GateState, decision: &Decision) -> bool {
    match state {
        GateState::Waiting => false,
        GateState::Approved { .. } => decision.approved,
        GateState::Denied { .. } | GateState::Gone(_) | GateState::TakenByAnother(_) => !decision.approved,
    }
}

/// `ours` is the decision that the gate may have acted on.
fn record(db: &Db, id: CallbackId, state: GateState, ours: Option<Decision>) -> Result<()> {
    let mut callback = db.callback(id)?;
    if callback.state != State::Pending || state == GateState::Waiting {
        return Ok(());
    }
    // A key is expected once. Whoever deletes it later means it to stay out.
    if db
        .expected_key(callback.source, &callback.host_name)?
        .is_some_and(|key| key.is_for(&callback.claims))
    {
        db.set_expected_key(callback.source, &callback.host_name, None)?;
    }
    let outside = |approved, by| Decision {
        approved,
        by,
        at: Timestamp::now(),
        reason: OUTSIDE.into(),
        plan: None,
    };
    let Decision {
        approved,
        by,
        reason,
        plan,
        ..
    } = match (ours.filter(|ours| bears_out(&state, ours)), state) {
        (Some(ours), _) => ours,
        (None, GateState::Approved { by }) => outside(true, by),
        (None, GateState::Denied { by }) => outside(false, by),
        (None, GateState::Gone(why) | GateState::TakenByAnother(why)) => return expire(db, callback, why),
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
///
/// `judged` is the callback as it was when it was decided. An approval accepts the warnings that it had then, and no others.
fn save_intent(db: &Db, judged: &Callback, decision: Decision) -> Result<()> {
    let callback = db.callback(judged.id)?;
    callback.require_pending()?;
    let is_new = |warning: &Warning| judged.warnings.iter().all(|known| known.code != warning.code);
    if decision.approved && callback.warnings.iter().any(is_new) {
        return require_accepted(&callback, false).map_err(|problem| problem.about("a warning has just come"));
    }

    match &callback.deciding {
        Some(other) if other.approved != decision.approved && may_be_on_its_way(other) => {
            Err(Problem::unavailable(format!(
                "{} has just decided it the other way, and that may still take effect; try again in {}",
                other.by,
                brief(DECIDING_FOR)
            )))
        }
        _ => db.save_callback(&Callback {
            deciding: Some(decision),
            ..callback
        }),
    }
}

fn add_warnings(db: &Db, id: CallbackId, found: Vec<Warning>) -> Result<()> {
    let mut callback = db.callback(id)?;
    let count = callback.warnings.len();
    for warning in found {
        warning::add(&mut callback.warnings, warning);
    }
    if callback.state == State::Pending && callback.warnings.len() > count {
        db.save_callback(&callback)
    } else {
        Ok(())
    }
}

/// Whether another key under the callback's name can only be there by our approval: the name was free before it.
fn had_free_name(callback: &Callback) -> bool {
    callback
        .warnings
        .iter()
        .all(|warning| warning.code != WarningCode::NameTaken)
}

fn swap_alert(Callback { id, source, .. }: &Callback) -> String {
    format!("another request took the place of callback {id} on {source} as it was approved")
}

pub(super) fn may_be_on_its_way(decision: &Decision) -> bool {
    elapsed(decision.at, Timestamp::now()) < DECIDING_FOR
}

impl Engine {
    pub(super) async fn lock_gate(&self, source: Source) -> tokio::sync::MutexGuard<'_, ()> {
        self.gate_decisions[source as usize].lock().await
    }

    /// Saves the warnings that the gate has for the request now. The last poll may not have seen a rival yet.
    async fn refresh_warnings(&self, gate: &dyn Gate, callback: &Callback) -> Result<()> {
        let id = callback.id;
        match gate.current_warnings(&callback.key).await {
            Ok(found) if !found.is_empty() => self.store.write(move |db| add_warnings(db, id, found)).await,
            Err(problem) if problem.is_retryable() => Err(problem),
            // If it has gone, the decision finds that out and records it.
            _ => Ok(()),
        }
    }

    /// Some gates decide by name alone, so a request that was swapped at the last moment got our approval.
    async fn take_back_wrong_key(&self, gate: &dyn Gate, callback: &Callback) -> Result<()> {
        let name = &callback.host_name;
        let swapped = swap_alert(callback);
        // First, so that the alert outlasts a crash during the revocation.
        let alert =
            format!("{swapped}; hostgate revokes the certificate of {name}, and `hostgate audit` has the result");
        self.persist(move |db| raise_incident(db, &alert)).await?;

        match self.revoke_and_record(gate, ENGINE, name, None, swapped.clone()).await {
            Err(problem) if problem.kind == ProblemKind::Unavailable => {
                Err(problem.about(format!("{swapped}, and is not revoked yet")))
            }
            Err(problem) => {
                let alert = format!("{swapped}; revoke {name} by hand, since hostgate could not: {problem}");
                self.persist(move |db| raise_incident(db, &alert)).await
            }
            Ok(_) => Ok(()),
        }
    }

    /// Tells the gate, and believes only what it reads back.
    pub(super) async fn decide_at_gate(&self, callback: &Callback, decision: Decision) -> Result<()> {
        let (setup, id, intent) = (self.setup(), callback.id, decision.clone());
        let gate = setup.gate(callback.source)?;
        // An earlier try may have got through unseen, and its operator and its plan count.
        if callback.deciding.is_some() {
            self.mirror_departure(gate, callback, true).await?;
        }
        let _one_at_a_time = self.lock_gate(callback.source).await;
        if decision.approved {
            self.refresh_warnings(gate, callback).await?;
        }
        let judged = callback.clone();
        self.store.write(move |db| save_intent(db, &judged, intent)).await?;

        let told = gate.decide(&callback.key, decision.approved).await;
        // A lost reply may hide a decision that was taken.
        let may_be_ours = told.as_ref().map_or_else(Problem::is_retryable, |taken| *taken);
        if !may_be_ours {
            let why = told
                .clone()
                .err()
                .unwrap_or_else(|| Problem::refused("it was no longer open to a decision"));
            self.withdraw(id, decision.clone(), why).await?;
        }
        let state = gate.state(&callback.key).await?;
        if state == GateState::Waiting {
            let verb = if decision.approved { "accepted" } else { "refused" };
            let why = format!(
                "nothing was {verb}: {} still shows it as waiting; try again",
                callback.source
            );
            let problem = told.err().unwrap_or_else(|| Problem::refused(why));
            self.withdraw(id, decision, problem.clone()).await?;
            return Err(problem);
        }
        let is_our_doing = told == Ok(true) || (may_be_ours && had_free_name(callback));
        if matches!(state, GateState::TakenByAnother(_)) && decision.approved && is_our_doing {
            self.take_back_wrong_key(gate, callback).await?;
        }

        let ours = (may_be_ours && bears_out(&state, &decision)).then(|| decision.clone());
        let recorded = self
            .persist(move |db| record(db, id, state, ours).and_then(|()| db.callback(id)))
            .await?;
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
    pub(super) async fn withdraw(&self, id: CallbackId, decision: Decision, why: Problem) -> Result<()> {
        let save = move |db: &Db| {
            let callback = db.callback(id)?;
            if callback.deciding.as_ref() != Some(&decision) {
                return Ok(());
            }
            // The engine tries again at each poll, and reports a lasting failure as an alert.
            if decision.by != ENGINE {
                let deed = if decision.approved {
                    AuditAction::Approve
                } else {
                    AuditAction::Deny
                };
                db.audit_callback(&decision.by, AuditAction::Error, &callback, &not_done(deed, &why))?;
            }
            db.save_callback(&Callback {
                deciding: None,
                ..callback
            })
        };
        self.persist(save).await
    }

    /// Ends a pending record whose request no longer waits at its gate.
    /// Unless we `may_act`, one that calls for a revocation is left to an engine that may.
    pub(super) async fn mirror_departure(&self, gate: &dyn Gate, callback: &Callback, may_act: bool) -> Result<()> {
        let (_one_at_a_time, id) = (self.lock_gate(callback.source).await, callback.id);
        let state = gate.state(&callback.key).await?;
        if matches!(state, GateState::TakenByAnother(_)) {
            let current = self.store.read(move |db| db.callback(id)).await?;
            let is_open = current.state == State::Pending && had_free_name(&current);
            match current
                .deciding
                .as_ref()
                .filter(|decision| decision.approved && is_open)
            {
                None => {}
                Some(_) if !may_act => return Ok(()),
                Some(decision) if may_be_on_its_way(decision) => self.take_back_wrong_key(gate, &current).await?,
                // After this long, someone may have signed the other request on purpose.
                Some(_) => {
                    let alert = format!(
                        "{} or later; check the certificate of {}",
                        swap_alert(&current),
                        current.host_name
                    );
                    self.persist(move |db| raise_incident(db, &alert)).await?;
                }
            }
        }
        self.persist(move |db| record(db, id, state, db.callback(id)?.deciding))
            .await?;
        self.wake.scheduler.notify_one();
        Ok(())
    }
}
