//! What follows an attempt that succeeded: the plan's next step, or the end of the whole plan.

use jiff::Timestamp;

use super::{Effect, Transition};
use crate::domain::Result;
use crate::domain::audit::AuditAction;
use crate::domain::callback::{Cleanup, State};
use crate::domain::handover::HandoverProgress;
use crate::domain::host::PendingRemoval;
use crate::domain::lasting_host::HandedOver;
use crate::domain::plan::Plan;
use crate::domain::text::joined;
use crate::domain::variables::Variables;

pub(super) fn succeed(next: &mut Transition, artifacts: Variables, now: Timestamp) -> Result<()> {
    let mut plan = next.attempt.plan.clone();
    let step = plan.step_name().unwrap_or_else(|| plan.job_spec.action.to_string());
    if !plan.advance() {
        return complete_plan(next, now);
    }
    plan.stages.artifacts.extend(artifacts);
    next.audit(AuditAction::Stage, format!("{step} is done"));

    match next.attempt.stopped_by.clone() {
        Some(by) => stop_before(next, plan, &by, now),
        None => go_on_with(next, plan, now),
    }
}

/// The cancel came too late for the job, and in time for the rest of the plan.
fn stop_before(next: &mut Transition, plan: Plan, by: &str, now: Timestamp) -> Result<()> {
    let step = plan.goes_on_from().unwrap_or_default();
    next.audit_by(by, AuditAction::Cancel, format!("{step} was not started"));

    let has_host = has_temporary_host(&plan);
    let callback = next.callback_mut();
    callback.cleanup = has_host.then_some(Cleanup::Kept);
    callback.set_plan(plan);
    callback.move_to(State::Canceled, Some(format!("by {by}")), now)
}

fn go_on_with(next: &mut Transition, mut plan: Plan, now: Timestamp) -> Result<()> {
    let callback = next.callback_mut();
    callback.move_to(State::Queued, None, now)?;
    callback.set_plan(plan.clone());

    start_handover_if_due(next, &mut plan, now)?;
    next.effects.push(Effect::TakeNextStep(plan.into()));
    Ok(())
}

/// From here on, a host of the lasting name may be the callback's own.
pub(super) fn start_handover_if_due(next: &mut Transition, plan: &mut Plan, now: Timestamp) -> Result<()> {
    let Some(handover) = plan.handover.as_mut().filter(|_| plan.stages.are_all_done) else {
        return Ok(());
    };

    if handover.progress == HandoverProgress::NotTried {
        handover.progress = HandoverProgress::Tried;
    }
    let note = format!("handing over to {}", handover.inventory);

    let callback = next.callback_mut();
    callback.set_plan(plan.clone());
    callback.cleanup = None;
    callback.move_to(State::Running, Some(note), now)
}

pub(super) fn record_handover(next: &mut Transition, HandedOver { host_id, remarks }: HandedOver) {
    let mut plan = next.attempt.plan.clone();
    let Some(handover) = &mut plan.handover else { return };

    let verb = if handover.adopts() { "adopted" } else { "as" };
    let mut entry = format!("{verb} {}", handover.place());
    let groups = handover.groups();
    if !groups.is_empty() {
        entry += &format!(", groups {}", joined(groups, ", "));
    }
    next.audit(AuditAction::HandOver, entry);
    next.effects.push(Effect::MarkNameAsUsed);

    handover.host_id = Some(host_id);
    handover.progress = HandoverProgress::Made;
    let callback = next.callback_mut();
    callback.set_plan(plan);
    callback.remarks.extend(remarks);
}

fn complete_plan(next: &mut Transition, now: Timestamp) -> Result<()> {
    next.attempt.has_completed_plan = true;
    if let Some(removal) = PendingRemoval::of(&next.attempt, now) {
        next.effects.push(Effect::RemoveHost(removal.into()));
    }

    let has_host = has_temporary_host(&next.attempt.plan);
    let callback = next.callback_mut();
    if has_host {
        callback.cleanup = Some(Cleanup::Pending);
    }
    let reason = callback.with_remarks(has_host.then(|| "cleanup pending".into()));
    callback.move_to(State::Done, reason, now)?;

    next.effects.push(Effect::RemoveEarlierHosts);
    next.effects.push(Effect::ResetFailureCount);

    let provisioned = format!("provisioned as {}", next.attempt.plan.server_type);
    let summary = joined([&provisioned].into_iter().chain(&next.callback().remarks), "; ");
    next.audit(AuditAction::Done, summary);
    Ok(())
}

pub(super) fn has_temporary_host(plan: &Plan) -> bool {
    plan.all_stages().any(|stage| stage.inventory.is_some())
}
