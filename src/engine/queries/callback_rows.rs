//! Makes the row that clients see of a callback, which for a queued one says what it waits for.

use std::sync::Arc;

use crate::domain::Result;
use crate::domain::approvals::{Approval, PlanApproval};
use crate::domain::attempt::Pause;
use crate::domain::callback::{Callback, State};
use crate::domain::job::Backend;
use crate::domain::outline::Outline;
use crate::domain::plan::Plan;
use crate::domain::proof::Proof;
use crate::engine::services::{LoadedConfig, WorkScope};
use crate::planning::ServerType;
use crate::protocol::{CallbackRow, ExpectedAs, HandoverRow, ProofRow};
use crate::store::Db;

/// What a row depends on besides its callback.
pub(super) struct RowContext {
    pub config: Arc<LoadedConfig>,
    pub pauses: Vec<Pause>,
    pub has_expected_lists: bool,
    pub waiting_backends: Vec<(Backend, String)>,
    pub scope: WorkScope,
}

/// What a callback was approved for, or while it is pending, what approving it would do.
struct Intention {
    server_type: Option<String>,
    outline: Option<Outline>,
    handover: Option<HandoverRow>,
}

fn awaiting_second(callback: &Callback, first: &PlanApproval) -> String {
    let by = &first.approval.by;
    match callback.state {
        State::Pending => format!("needs a second approver; {by} was the first"),
        _ => format!("its relaunch needs a second approver; {by} was the first"),
    }
}

fn approvals(callback: &Callback, first: Option<&PlanApproval>) -> Vec<Approval> {
    match (first, &callback.decision) {
        (Some(first), _) => vec![first.approval.clone()],
        (None, Some(decision)) if decision.approved && callback.approvals.is_empty() => vec![Approval {
            by: decision.by.clone(),
            at: decision.at,
            reason: decision.reason.clone(),
        }],
        (None, Some(decision)) if decision.approved => callback.approvals.clone(),
        (None, _) => Vec::new(),
    }
}

fn outline_with_name(plan: &Plan) -> Outline {
    let name = plan.handover.as_ref().map(|handover| handover.name.to_string());
    plan.outline().with_lasting_name(name)
}

/// Puts "2 of 3" before the reason. A failure names its stage itself.
fn with_stage(callback: &Callback, reason: Option<String>) -> Option<String> {
    let is_at_a_stage = matches!(callback.state, State::Queued | State::Running | State::Canceled);
    let plan = callback
        .plan()
        .filter(|plan| is_at_a_stage && plan.due_handover().is_none());

    match (plan.and_then(Plan::position), reason) {
        (Some(position), Some(reason)) => Some(format!("{position}: {reason}")),
        (_, reason) => reason,
    }
}

impl RowContext {
    pub fn rows(&self, db: &Db, callbacks: Vec<Callback>) -> Result<Vec<CallbackRow>> {
        callbacks.into_iter().map(|callback| self.row(db, callback)).collect()
    }

    pub fn row(&self, db: &Db, mut callback: Callback) -> Result<CallbackRow> {
        db.mark_listed_keys(&mut callback)?;
        let types = &self.config.types;
        let first = types.standing_approval(&callback, db.now());
        let Intention {
            server_type,
            outline,
            handover,
        } = self.intention(&callback, first);
        let reason = match (first, callback.plan()) {
            (Some(first), _) => Some(awaiting_second(&callback, first)),
            (None, Some(plan)) if callback.state == State::Queued => Some(self.why_queued(db, &callback, plan)?),
            _ => callback.reason.clone(),
        };
        let proof_row = |proof: &Proof| ProofRow {
            kind: proof.kind,
            subject: proof.subject.clone(),
            account: proof.account.clone(),
            known: types.known_accounts.is_known(proof),
        };
        let outline = outline.unwrap_or_default().after_gate(callback.consequence.as_deref());
        let is_open_call = callback.source.is_call() && callback.state.is_open();

        Ok(CallbackRow {
            id: callback.id,
            source: callback.source,
            state: callback.state,
            reason: with_stage(&callback, reason),
            server_type,
            facts: callback.claims.all_facts().into(),
            expected: callback.expected.as_deref().map(|found| ExpectedAs::from(found).into()),
            unexpected: self.has_expected_lists && is_open_call && callback.expected.is_none(),
            rule: callback.matched_rule().map(|rule| rule.name.clone()),
            approvals: approvals(&callback, first),
            proofs: callback.evidence.proofs.iter().map(proof_row).collect(),
            needs_second_approver: first.is_some(),
            reported_name: callback.claims.own_name().map(str::to_owned),
            ip: callback.address(),
            ip_claimed: !callback.claims.addresses.is_empty(),
            warnings: callback
                .warnings
                .iter()
                .cloned()
                .chain(types.warning_for(&callback))
                .collect(),
            plan: Some(outline.brief()).filter(|brief| !brief.is_empty()),
            steps: outline.steps(),
            stage: callback.plan().and_then(Plan::position),
            handover: handover.map(Box::new),
            workflow_step: callback.workflow_step,
            mac: callback.claims.mac,
            observed_ip: callback.evidence.observed_ip,
            via: callback.evidence.via,
            host_name: callback.host_name,
            notices: callback.notices,
            rule_reason: callback.ruling.map(|ruling| ruling.why),
            fingerprint: callback.claims.fingerprint,
            details: callback.claims.details,
            jobs: callback.jobs,
            token: callback.evidence.token,
            calls: callback.evidence.calls,
            first_seen: callback.evidence.first_seen,
            last_seen: callback.evidence.last_seen,
            closed_at: callback.closed_at,
            previous: callback.previous,
            auto_approval: callback.evidence.auto_approval,
            decided_by: callback.decision.map(|decision| decision.by),
            cleanup: callback.cleanup,
            acknowledged: callback.acknowledged,
            last_note: callback.last_note,
        })
    }

    fn intention(&self, callback: &Callback, first: Option<&PlanApproval>) -> Intention {
        let types = &self.config.types;
        let is_pending = callback.state == State::Pending;
        if let Some(PlanApproval { plan, .. }) = first.filter(|_| is_pending) {
            return Intention {
                server_type: Some(plan.server_type.clone()),
                outline: Some(plan.outline()),
                handover: plan.handover.as_deref().map(HandoverRow::planned),
            };
        }

        let proposed = types.proposed(callback).filter(|_| is_pending);
        let of_proposed = || {
            // Its row may give it a name and groups.
            let with_row = callback
                .expected_machine()
                .and_then(|_| proposed?.plan_for(callback, None).ok()?.handover);
            with_row
                .as_deref()
                .or(proposed?.handover.as_ref())
                .map(HandoverRow::planned)
        };
        let server_type = callback.server_type().or(proposed.map(|known| known.name.as_str()));

        Intention {
            server_type: server_type.map(|name| types.canonical(name).to_owned()),
            outline: callback
                .plan()
                .map(outline_with_name)
                .or_else(|| proposed.map(ServerType::outline)),
            handover: HandoverRow::of(callback).or_else(of_proposed),
        }
    }

    fn why_queued(&self, db: &Db, callback: &Callback, plan: &Plan) -> Result<String> {
        if let Some(pause) = self.pauses.iter().find(|pause| pause.covers(&plan.server_type))
            && db
                .attempts_of(callback.id)?
                .last()
                .is_none_or(|attempt| attempt.is_held_by(&self.pauses))
        {
            return Ok(pause.to_string());
        }
        if let Some(reason) = &callback.reason {
            return Ok(reason.clone());
        }
        if let Some((_, why)) = self
            .waiting_backends
            .iter()
            .find(|(backend, _)| *backend == plan.backend())
        {
            return Ok(why.clone());
        }

        Ok(match db.holding_host(&plan.host_name)? {
            Some(holder) if holder == callback.id => "starting".into(),
            Some(holder) => format!("waiting until callback {holder} is done with this host name"),
            None => self.why_not_started(db)?.into(),
        })
    }

    fn why_not_started(&self, db: &Db) -> Result<&'static str> {
        Ok(match self.scope {
            WorkScope::Nothing => "waiting for an engine; start `hostgate` or `hostgate serve`",
            // A command frees no slot but its own, so this wait may never end.
            WorkScope::Only(_) if db.slots_in_use()? >= self.config.jobs.slots() => {
                "waiting for one of the jobs.max_running slots; `hostgate serve` frees any that a stopped engine left"
            }
            WorkScope::Only(_) | WorkScope::Follower | WorkScope::Everything => "waiting for its turn",
        })
    }
}
