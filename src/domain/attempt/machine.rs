//! The state machine of an attempt, as one pure function.
//!
//! ```text
//! Waiting ─► Preparing ─► Launching ─► Following ─► Finished
//!    ▲           │          │   │          ▲           ▲
//!    └───────────┴──────────┘   └─► Unknown┴► Abandoned┘
//!      (certainly no job)      (the launch got no answer)
//! ```
//!
//! An attempt at a hand-over goes from `Waiting` to `HandingOver` to `Finished`. An attempt that has not ended can also
//! go straight to `Finished`: it fails, or is canceled.

use std::time::Duration;

use jiff::Timestamp;

use super::ending::{end, record_cancel_result};
use super::success::start_handover_if_due;
use super::{Attempt, Effect, Ending, Event, RetryPolicy, Step, Transition};
use crate::domain::audit::AuditAction;
use crate::domain::callback::{Callback, Cleanup, State};
use crate::domain::host::PendingRemoval;
use crate::domain::job::{JobId, Verdict};
use crate::domain::provision::HostName;
use crate::domain::time::later;
use crate::domain::{Problem, Result, warning};

const STARTED_LATE: &str = "it started late, after its launch had been given up, so it is canceled";

/// What becomes of `attempt` and its `callback` when `event` happens. An event that is not legal now is refused.
pub fn next(attempt: Attempt, callback: Callback, event: Event, now: Timestamp) -> Result<Transition> {
    if !event.is_possible_at(attempt.step) {
        let name: &str = event.into();
        return Err(Problem::refused(format!(
            "attempt {} is {}, so `{name}` cannot happen to it",
            attempt.marker, attempt.step
        )));
    }

    let mut next = Transition::new(attempt, callback);
    match event {
        Event::Claimed { owner } => claim(&mut next, owner, now)?,
        Event::TakenOver { owner } => next.attempt.owner = Some(owner),
        Event::AddingHost => next.attempt.may_have_host = true,
        Event::HostAdded { host_id } => record_host(&mut next, Some(host_id))?,
        Event::Prepared {
            host_id,
            revoked_token,
            is_paused,
        } => {
            record_host(&mut next, host_id)?;
            commit_to_launch(&mut next, revoked_token, is_paused, now)?;
        }
        Event::Postponed { reason, delay } => postpone(&mut next, reason, delay, now)?,
        Event::TokenRevoked { token } => take_back_approval(&mut next, &token, now)?,
        // Two processes may find the same job.
        Event::JobFound { .. } if next.attempt.job.is_some() => {}
        Event::JobFound {
            job,
            fault,
            earlier_jobs,
        } => match next.attempt.step {
            Step::Abandoned | Step::Finished => record_late_job(&mut next, job, earlier_jobs),
            _ => follow_job(&mut next, job, fault, now)?,
        },
        Event::Named(name) => record_name(&mut next, &name),
        Event::CancelRequested { by, reason } => request_cancel(&mut next, by, reason, now)?,
        Event::CancelAnswered(result) => record_cancel_result(&mut next, result),
        Event::CanceledUnrecorded { by, reason } => {
            next.audit_by(&by, AuditAction::Cancel, reason);
            stop_after_this_stage(&mut next, &by);
            next.attempt.canceled_by.get_or_insert(by);
        }
        Event::Ended { ending, retries } => end(&mut next, ending, retries, now)?,
        Event::Abandoned => {
            record_cancel_result(&mut next, Err(Problem::refused("no job was found")));
            next.attempt.step = Step::Abandoned;
        }
        // A job that showed up just now has yet to be canceled.
        Event::SearchEnded if next.attempt.job.is_some() => {}
        Event::SearchEnded => next.attempt.step = Step::Finished,
        Event::LateJobCanceled(result) => finish_late_job(&mut next, result),
        Event::Restored => return_to_queue(&mut next, now)?,
    }
    Ok(next)
}

fn claim(next: &mut Transition, owner: String, now: Timestamp) -> Result<()> {
    next.attempt.step = next.attempt.first_step();
    next.attempt.owner = Some(owner);

    if next.attempt.step == Step::HandingOver {
        let mut plan = next.attempt.plan.clone();
        start_handover_if_due(next, &mut plan, now)?;
        next.attempt.plan = plan;
    }
    Ok(())
}

fn record_host(next: &mut Transition, host_id: Option<String>) -> Result<()> {
    if next.attempt.host_id == host_id {
        return Ok(());
    }
    next.attempt.host_id = host_id;

    let plan = &next.attempt.plan;
    let place = format!(
        "to {}, at {}",
        plan.job_spec.require_inventory()?,
        plan.require_address()?
    );
    next.audit(AuditAction::AddHost, place);
    Ok(())
}

/// An attempt that is canceled or paused stays at `Preparing`, and its driver ends or postpones it.
fn commit_to_launch(
    next: &mut Transition,
    revoked_token: Option<String>,
    is_paused: bool,
    now: Timestamp,
) -> Result<()> {
    if next.attempt.canceled_by.is_some() {
        return Ok(());
    }
    if let Some(token) = revoked_token {
        return take_back_approval(next, &token, now);
    }

    if !is_paused {
        next.attempt.step = Step::Launching;
        next.attempt.launched_at = Some(now);
    }
    Ok(())
}

fn postpone(next: &mut Transition, reason: Option<String>, delay: Duration, now: Timestamp) -> Result<()> {
    // In the queue, a cancel that came meanwhile would have to wait for the outage or the pause to end.
    if next.attempt.canceled_by.is_some() {
        return end_as_canceled(next, now);
    }

    return_to_queue(next, now)?;
    next.attempt.not_before = later(now, delay);
    next.attempt.launched_at = None;
    next.callback_mut().reason = reason;
    Ok(())
}

fn return_to_queue(next: &mut Transition, now: Timestamp) -> Result<()> {
    if next.attempt.step == Step::HandingOver {
        next.callback_mut().move_to(State::Queued, None, now)?;
    }
    next.attempt.step = Step::Waiting;
    Ok(())
}

fn record_name(next: &mut Transition, name: &HostName) {
    if let Some(handover) = &mut next.attempt.plan.handover {
        handover.name = name.into();
        handover.is_named_by_job = true;
    }

    let plan = next.attempt.plan.clone();
    next.callback_mut().set_plan(plan);
}

/// Sends the callback back to pending, where a person must decide it.
fn take_back_approval(next: &mut Transition, token: &str, now: Timestamp) -> Result<()> {
    return_to_queue(next, now)?;
    next.attempt.step = Step::Finished;
    if next.attempt.plan.handover.is_some() {
        next.effects.push(Effect::ReleaseName);
    }

    let removal = PendingRemoval::of(&next.attempt, now).filter(|_| next.attempt.may_have_host);
    if let Some(removal) = removal {
        next.effects.push(Effect::RemoveHost(removal.into()));
        next.callback_mut().cleanup = Some(Cleanup::Pending);
    } else if next.attempt.retries_so_far() > 0 || next.attempt.plan.stages_done() > 0 {
        next.callback_mut().cleanup = Some(Cleanup::Kept);
    }

    let step = next.attempt.plan.goes_on_from().unwrap_or_else(|| "the launch".into());
    let why = format!("token {token} was revoked before {step}");
    let callback = next.callback_mut();
    callback.add_warning(warning::token_revoked(token));
    callback.move_to(State::Pending, None, now)?;
    callback.decision = None;
    callback.evidence.auto_approval = format!("its automatic approval was taken back: {why}");

    next.audit(AuditAction::Hold, why);
    Ok(())
}

fn follow_job(next: &mut Transition, job: JobId, fault: Option<String>, now: Timestamp) -> Result<()> {
    // An attempt that had ended has no driver, so it is left for the leader to take.
    if next.attempt.step == Step::Unknown {
        next.attempt.owner = None;
    }
    next.attempt.step = Step::Following;
    next.attempt.job = Some(job);
    next.attempt.fault = fault;
    next.attempt.result = None;

    let callback = next.callback_mut();
    callback.move_to(State::Running, Some(format!("{job} is starting")), now)?;
    callback.jobs.push(job);
    callback.cleanup = None;

    let launch = format!("{job}: {}", next.attempt.plan.job_spec.action);
    next.audit(AuditAction::Launch, launch);
    Ok(())
}

/// The callback has gone on without this job, so the job only goes on its timeline, and is then canceled.
fn record_late_job(next: &mut Transition, job: JobId, earlier_jobs: usize) {
    next.attempt.step = Step::Abandoned;
    next.attempt.job = Some(job);
    next.attempt.result = Some(STARTED_LATE.into());

    let jobs = &mut next.callback_mut().jobs;
    jobs.insert(earlier_jobs.min(jobs.len()), job);

    let launch = format!("{job}: {}; {STARTED_LATE}", next.attempt.plan.job_spec.action);
    next.audit(AuditAction::Launch, launch);
}

fn finish_late_job(next: &mut Transition, canceled: Result<()>) {
    let Some(job) = next.attempt.job else { return };
    next.attempt.step = Step::Finished;

    match canceled {
        Ok(()) => next.audit(AuditAction::Cancel, format!("{job}, which was launched too late")),
        Err(problem) => {
            let id = next.attempt.callback;
            let why = format!("the late job of callback {id} was not canceled: {problem}; check the machine");
            next.audit(AuditAction::Error, &why);
            next.effects.push(Effect::RaiseIncident(why));
        }
    }
}

/// Only the first request counts. The audit trail says `cancel` once the backend has accepted it.
fn request_cancel(next: &mut Transition, by: String, reason: String, now: Timestamp) -> Result<()> {
    let is_first = next.attempt.canceled_by.is_none();
    if is_first {
        next.attempt.canceled_by = Some(by.clone());
        next.attempt.unconfirmed_cancel = Some(reason.clone());
        stop_after_this_stage(next, &by);
    }

    if next.attempt.step == Step::Waiting {
        return end_as_canceled(next, now);
    }
    if is_first {
        next.audit_by(&by, AuditAction::Intent, format!("{}: {reason}", AuditAction::Cancel));
    }
    Ok(())
}

fn stop_after_this_stage(next: &mut Transition, by: &str) {
    if next.attempt.plan.has_next_step() {
        next.attempt.stopped_by.get_or_insert_with(|| by.into());
    }
}

fn end_as_canceled(next: &mut Transition, now: Timestamp) -> Result<()> {
    end(next, Ending::Verdict(Verdict::Canceled), RetryPolicy::NEVER, now)
}
