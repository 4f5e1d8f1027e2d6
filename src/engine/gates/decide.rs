//! Passes a decision on to a gate, and records only what the gate then reads back.

use std::time::Duration;

use jiff::Timestamp;

use super::Gates;
use crate::backends::{Gate, GateState};
use crate::domain::approvals::{Approval, PlanApproval, Proposal};
use crate::domain::attempt::Cause;
use crate::domain::audit::{AuditAction, ENGINE, not_done};
use crate::domain::callback::{Callback, CallbackId, Decision, State};
use crate::domain::time::{brief, elapsed};
use crate::domain::warning::{Warning, WarningCode};
use crate::domain::{Problem, ProblemKind, Result};
use crate::engine::approvers::{self, Approvals};
use crate::engine::attempts::enqueue;
use crate::engine::callbacks::{close_by_decision, expire, require_no_warnings};
use crate::engine::services::raise_incident;
use crate::store::Db;

const DECIDED_OUTSIDE: &str = "decided outside hostgate";
/// No gate takes this long to act, so a decision that it has not acted on by then never reached it.
const LONGEST_TIME_TO_ACT: Duration = Duration::from_secs(120);

pub(super) fn may_still_take_effect(decision: &Decision, now: Timestamp) -> bool {
    elapsed(decision.at, now) < LONGEST_TIME_TO_ACT
}

impl Gates {
    /// As `decide`, but the first of two approvals only goes on record, and the gate is not told of it.
    pub async fn approve_if_enough(&self, callback: &Callback, decision: Decision, proposal: Proposal) -> Result<()> {
        let config = self.config.get();
        let Some(mut plan) = decision
            .plan
            .clone()
            .filter(|plan| config.types.needs_two_approvers(callback, plan))
        else {
            return self.decide(callback, decision).await;
        };

        let approval = Approval {
            by: decision.by.clone(),
            at: decision.at,
            reason: decision.reason.clone(),
        };
        let new = PlanApproval {
            approval,
            proposal,
            plan: plan.clone(),
        };
        let decided = callback.clone();
        let count = move |db: &Db| {
            let mut current = still_as_decided(db, &decided, true)?;
            let approvals = approvers::count(db, &config, &mut current, new, &mut plan)?;
            db.save_callback(&current).map(|()| approvals)
        };

        match self.store.write(count).await? {
            Approvals::Enough => self.decide(callback, decision).await,
            Approvals::SecondNeeded => Ok(()),
        }
    }

    /// Succeeds only if the gate then shows this decision. `callback` is as it was when it was decided.
    pub async fn decide(&self, callback: &Callback, decision: Decision) -> Result<()> {
        let config = self.config.get();
        let gate = config.backends.gate(callback.source)?;
        let id = callback.id;

        // An earlier try may have got through unseen, and then its operator and its plan count.
        if callback.deciding.is_some() {
            self.record_departure(gate, callback, true).await?;
        }
        let _one_at_a_time = self.lock(callback.source).await;
        self.save_intent(gate, callback, &decision).await?;

        let answer = gate.decide(&callback.key, decision.approved).await;
        // A lost reply may hide a decision that was taken.
        let may_be_ours = answer
            .as_ref()
            .map_or_else(Problem::is_retryable, |was_taken| *was_taken);
        if !may_be_ours {
            let why = answer
                .clone()
                .err()
                .unwrap_or_else(|| Problem::refused("it was no longer open to a decision"));
            self.withdraw(id, decision.clone(), why).await?;
        }

        let state = gate.state(&callback.key).await?;
        if state == GateState::Waiting {
            let problem = answer.err().unwrap_or_else(|| still_waiting(callback, &decision));
            self.withdraw(id, decision, problem.clone()).await?;
            return Err(problem);
        }

        let is_our_doing = answer == Ok(true) || (may_be_ours && had_free_name(callback));
        if matches!(state, GateState::TakenByAnother(_)) && decision.approved && is_our_doing {
            self.revoke_wrong_key(gate, callback).await?;
        }

        let ours = may_be_ours.then(|| decision.clone());
        let recorded = self
            .writer
            .write(move |db| record(db, id, state, ours).and_then(|()| db.callback(id)))
            .await?;
        // The next poll does this again, and reports a fault.
        let _ = self.publish_waiting_workflows(callback.source).await;
        if recorded
            .decision
            .as_ref()
            .is_some_and(|recorded| is_same_decision(recorded, &decision))
        {
            return Ok(());
        }
        answer.and(recorded.require_pending())
    }

    async fn save_intent(&self, gate: &dyn Gate, callback: &Callback, decision: &Decision) -> Result<()> {
        if decision.approved {
            self.refresh_warnings(gate, callback).await?;
        }

        let decided = callback.clone();
        let decision = decision.clone();
        self.store.write(move |db| save_intent(db, &decided, decision)).await
    }

    /// Saves the warnings that the gate has for the request now. The last poll may not have seen a rival yet.
    async fn refresh_warnings(&self, gate: &dyn Gate, callback: &Callback) -> Result<()> {
        let id = callback.id;
        match gate.current_warnings(&callback.key).await {
            Ok(found) if !found.is_empty() => self.store.write(move |db| add_warnings(db, id, found)).await,
            Err(problem) if problem.is_retryable() => Err(problem),
            // If the request has gone, the decision finds that out and records it.
            _ => Ok(()),
        }
    }

    /// Some gates decide by name alone, so a request that was swapped at the last moment got our approval.
    async fn revoke_wrong_key(&self, gate: &dyn Gate, callback: &Callback) -> Result<()> {
        let name = &callback.host_name;
        let swapped = swap_alert(callback);

        // Saved first, so that the alert outlasts a crash during the revocation.
        let plan = format!("hostgate revokes the certificate of {name}, and `hostgate audit` has the result");
        self.raise_incident(format!("{swapped}; {plan}")).await?;

        match self.revoke_and_record(gate, ENGINE, name, None, &swapped).await {
            Ok(_) => Ok(()),
            Err(problem) if problem.kind == ProblemKind::Unavailable => {
                Err(problem.about(format!("{swapped}, and is not revoked yet")))
            }
            Err(problem) => {
                let alert = format!("{swapped}; revoke {name} by hand, since hostgate could not: {problem}");
                self.raise_incident(alert).await
            }
        }
    }

    async fn raise_incident(&self, alert: String) -> Result<()> {
        self.writer.write(move |db| raise_incident(db, &alert)).await
    }

    /// Forgets a decision that the gate did not act on, so that a later one made there is not taken for it.
    pub(super) async fn withdraw(&self, id: CallbackId, decision: Decision, why: Problem) -> Result<()> {
        let save = move |db: &Db| {
            let callback = db.callback(id)?;
            if callback.deciding.as_ref() != Some(&decision) {
                return Ok(());
            }

            // The engine's own approval gets no entry, since it tries again at each poll and raises an alert.
            if decision.by != ENGINE {
                let action = if decision.approved {
                    AuditAction::Approve
                } else {
                    AuditAction::Deny
                };
                db.audit_callback(&decision.by, AuditAction::Error, &callback, &not_done(action, &why))?;
            }
            db.save_callback(&Callback {
                deciding: None,
                ..callback
            })
        };
        self.writer.write(save).await
    }

    /// Ends a pending callback whose request no longer waits at its gate.
    ///
    /// Without `may_revoke`, one that calls for a revocation is left to an engine that may.
    pub(super) async fn record_departure(&self, gate: &dyn Gate, callback: &Callback, may_revoke: bool) -> Result<()> {
        let _one_at_a_time = self.lock(callback.source).await;
        let id = callback.id;
        let state = gate.state(&callback.key).await?;

        if matches!(state, GateState::TakenByAnother(_)) {
            let current = self.store.read(move |db| db.callback(id)).await?;
            let is_open = current.state == State::Pending && had_free_name(&current);

            if let Some(approval) = current
                .deciding
                .as_ref()
                .filter(|decision| decision.approved && is_open)
            {
                if !may_revoke {
                    return Ok(());
                }
                self.handle_swap(gate, &current, approval).await?;
            }
        }
        self.writer
            .write(move |db| record(db, id, state, db.callback(id)?.deciding))
            .await
    }

    /// Another key holds the callback's name, and our unconfirmed `approval` may be what let it in.
    async fn handle_swap(&self, gate: &dyn Gate, callback: &Callback, approval: &Decision) -> Result<()> {
        if may_still_take_effect(approval, self.clock.now()) {
            return self.revoke_wrong_key(gate, callback).await;
        }

        // After this long, someone may have signed the other request on purpose.
        let alert = format!(
            "{} or later; check the certificate of {}",
            swap_alert(callback),
            callback.host_name
        );
        self.raise_incident(alert).await
    }
}

/// The callback as it is now. An approval accepts the warnings that it had when it was `decided`, and no others.
fn still_as_decided(db: &Db, decided: &Callback, is_approval: bool) -> Result<Callback> {
    let callback = db.callback(decided.id)?;
    callback.require_pending()?;

    let is_new = |warning: &Warning| decided.warnings.iter().all(|known| known.code != warning.code);
    if is_approval && callback.warnings.iter().any(is_new) {
        require_no_warnings(&callback).map_err(|problem| problem.about("a warning has just come"))?;
    }
    Ok(callback)
}

/// The gate's lock holds only within one process, so this is what keeps two processes from deciding opposite ways.
fn save_intent(db: &Db, decided: &Callback, decision: Decision) -> Result<()> {
    let callback = still_as_decided(db, decided, decision.approved)?;

    if let Some(other) = &callback.deciding
        && other.approved != decision.approved
        && may_still_take_effect(other, db.now())
    {
        return Err(Problem::unavailable(format!(
            "{} has just decided it the other way, and that may still take effect; try again in {}",
            other.by,
            brief(LONGEST_TIME_TO_ACT)
        )));
    }
    db.save_callback(&Callback {
        deciding: Some(decision),
        ..callback
    })
}

/// Records the gate's `state` on a pending callback. `ours` is the decision that the gate may have acted on.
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
        at: db.now(),
        reason: DECIDED_OUTSIDE.into(),
        plan: None,
    };
    let decision = match ours.filter(|ours| matches_decision(&state, ours)) {
        Some(ours) => ours,
        None => match state {
            GateState::Approved { by } => outside(true, by),
            GateState::Denied { by } => outside(false, by),
            GateState::Gone(why) | GateState::TakenByAnother(why) => return expire(db, callback, why),
            GateState::Waiting => return Ok(()),
        },
    };

    if decision.by == ENGINE {
        callback.evidence.auto_approval.clone_from(&decision.reason);
        db.save_callback(&callback)?;
    }
    match decision.plan {
        Some(plan) => enqueue(db, &mut callback, plan, Cause::Approval, &decision.by, &decision.reason),
        None => close_by_decision(db, id, decision.approved, &decision.by, &decision.reason),
    }
}

fn add_warnings(db: &Db, id: CallbackId, found: Vec<Warning>) -> Result<()> {
    let mut callback = db.callback(id)?;

    let mut is_any_new = false;
    for warning in found {
        is_any_new |= callback.add_warning(warning);
    }

    if is_any_new && callback.state == State::Pending {
        db.save_callback(&callback)?;
    }
    Ok(())
}

/// Whether the gate is as this decision would leave it. Some gates deny a request by deleting it.
fn matches_decision(state: &GateState, decision: &Decision) -> bool {
    match state {
        GateState::Waiting => false,
        GateState::Approved { .. } => decision.approved,
        GateState::Denied { .. } | GateState::Gone(_) | GateState::TakenByAnother(_) => !decision.approved,
    }
}

fn is_same_decision(a: &Decision, b: &Decision) -> bool {
    a.approved == b.approved && a.by == b.by && a.plan == b.plan
}

/// If the name was free before our approval, then only that approval can have put another key under it.
fn had_free_name(callback: &Callback) -> bool {
    callback
        .warnings
        .iter()
        .all(|warning| warning.code != WarningCode::NameTaken)
}

fn still_waiting(callback: &Callback, decision: &Decision) -> Problem {
    let verb = if decision.approved { "accepted" } else { "refused" };
    Problem::refused(format!(
        "nothing was {verb}: {} still shows it as waiting; try again",
        callback.source
    ))
}

fn swap_alert(Callback { id, source, .. }: &Callback) -> String {
    format!("another request took the place of callback {id} on {source} as it was approved")
}
