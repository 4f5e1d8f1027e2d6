//! The end of an attempt: its verdict, and what becomes of its callback and its temporary host.

use jiff::Timestamp;

use super::success::{has_temporary_host, record_handover, succeed};
use super::{Cause, Effect, Ending, RetryPolicy, Step, Transition};
use crate::domain::audit::{AuditAction, not_done};
use crate::domain::callback::{Cleanup, State};
use crate::domain::handover::HandoverProgress;
use crate::domain::host::PendingRemoval;
use crate::domain::job::Verdict;
use crate::domain::provision::SUPPLIED_SECRETS_GONE;
use crate::domain::time::{brief, later};
use crate::domain::variables::Variables;
use crate::domain::{Problem, ProblemKind, Result};

const UNKNOWN_OUTCOME: &str = "unknown outcome: the launch got no answer, and no job with its marker has shown up; \
                               relaunch looks once more before it starts another";

pub(super) fn end(next: &mut Transition, ending: Ending, retries: RetryPolicy, now: Timestamp) -> Result<()> {
    next.attempt.step = match ending {
        Ending::Unknown => Step::Unknown,
        _ => Step::Finished,
    };

    let mut published = Variables::new();
    let verdict = match ending {
        Ending::Unknown => Verdict::Interrupted(UNKNOWN_OUTCOME.into()),
        Ending::Verdict(verdict) => final_verdict(next, verdict),
        Ending::Done { remarks, artifacts } => {
            next.callback_mut().remarks.extend(remarks);
            published = artifacts;
            final_verdict(next, Verdict::Done)
        }
        Ending::HandedOver(handed_over) => {
            record_handover(next, handed_over);
            final_verdict(next, Verdict::Done)
        }
        Ending::NameRefused(why) => {
            forget_try_under_name(next);
            final_verdict(next, Verdict::Interrupted(why))
        }
    };

    if verdict != Verdict::Done {
        remove_or_keep_host(next, now);
    }

    match verdict {
        Verdict::Done => succeed(next, published, now),
        Verdict::Canceled => cancel(next, now),
        Verdict::Unreachable(why) if next.attempt.retries_so_far() < retries.max_retries => {
            retry(next, why, retries, now)
        }
        Verdict::Interrupted(_) if next.attempt.plan.needs_supplied_secrets() => {
            fail(next, format!("interrupted, and {SUPPLIED_SECRETS_GONE}"), now)
        }
        Verdict::Interrupted(why) => fail(next, why, now),
        Verdict::Unreachable(why) | Verdict::Failed(why) => {
            fail(next, why, now)?;
            count_failure(next);
            Ok(())
        }
    }
}

/// The host that has the name is not the callback's own, so a relaunch must not take it for that.
fn forget_try_under_name(next: &mut Transition) {
    let mut plan = next.attempt.plan.clone();
    if let Some(handover) = &mut plan.handover {
        handover.progress = HandoverProgress::NotTried;
        handover.host_id = None;
    }
    next.callback_mut().set_plan(plan);
}

/// Records what came of a request to cancel, unless that is on record already.
pub(super) fn record_cancel_result(next: &mut Transition, result: Result<()>) {
    let Some(reason) = next.attempt.unconfirmed_cancel.take() else {
        return;
    };
    let Some(by) = next.attempt.canceled_by.clone() else {
        return;
    };

    let Err(problem) = result else {
        return next.audit_by(&by, AuditAction::Cancel, reason);
    };
    next.audit_by(&by, AuditAction::Error, not_done(AuditAction::Cancel, &problem));

    // The job goes on, or ended by itself, so its result is not a cancellation.
    next.attempt.canceled_by = None;
    if problem.kind == ProblemKind::Unavailable {
        next.attempt.maybe_canceled_by = Some(by);
    }
}

/// The verdict on the attempt, given the one on its job. A cancel or a wrong launch can change it.
fn final_verdict(next: &mut Transition, on_job: Verdict) -> Verdict {
    let was_asked_to_stop = next.attempt.canceled_by.is_some() || next.attempt.maybe_canceled_by.is_some();

    let has_stopped = on_job == Verdict::Canceled || (next.attempt.job.is_none() && on_job != Verdict::Done);
    let cancel_result = if has_stopped {
        Ok(())
    } else {
        let what = next.attempt.job.map_or("the hand-over", |_| "the job");
        Err(Problem::refused(format!("{what} ended first")))
    };
    record_cancel_result(next, cancel_result);

    if let Some(fault) = &next.attempt.fault {
        return Verdict::Failed(format!(
            "{fault}; the job was told to stop at once, but check what it touched"
        ));
    }
    match on_job {
        Verdict::Done => Verdict::Done,
        // A job that is canceled just as it starts can end as failed.
        _ if next.attempt.canceled_by.is_some() => Verdict::Canceled,
        // Whoever wanted it stopped wants no retry either.
        Verdict::Unreachable(why) if was_asked_to_stop => Verdict::Failed(why),
        other => other,
    }
}

/// The host of a job that did not succeed is kept for inspection. One that no job ever ran on is removed.
fn remove_or_keep_host(next: &mut Transition, now: Timestamp) {
    let attempt = &next.attempt;
    if attempt.plan.stages_done() > 0 {
        next.callback_mut().cleanup = has_temporary_host(&attempt.plan).then_some(Cleanup::Kept);
        return;
    }

    let Some(removal) = PendingRemoval::of(attempt, now) else {
        return;
    };
    let never_ran = attempt.step == Step::Finished && attempt.job.is_none();

    if never_ran && attempt.may_have_host {
        next.effects.push(Effect::RemoveHost(removal.into()));
        next.callback_mut().cleanup = Some(Cleanup::Pending);
    } else if attempt.may_have_host || attempt.retries_so_far() > 0 {
        next.callback_mut().cleanup = Some(Cleanup::Kept);
    }
}

fn cancel(next: &mut Transition, now: Timestamp) -> Result<()> {
    if let Some(by) = &next.attempt.canceled_by {
        // The operator's own `cancel` entry is already in the audit trail.
        let why = format!("by {by}");
        return next.callback_mut().move_to(State::Canceled, Some(why), now);
    }

    let why = match &next.attempt.maybe_canceled_by {
        Some(by) => format!("by the cancel of {by} that got no answer, or else outside hostgate"),
        None => "canceled outside hostgate".into(),
    };
    next.audit(AuditAction::Cancel, &why);
    next.callback_mut().move_to(State::Canceled, Some(why), now)
}

fn retry(next: &mut Transition, why: String, policy: RetryPolicy, now: Timestamp) -> Result<()> {
    let delay = policy.delay(next.attempt.retries_so_far());
    let number = next.attempt.retries_so_far() + 1;
    let note = format!("retry {number} of {} after {}: {why}", policy.max_retries, brief(delay));

    next.attempt.result = Some(why);
    next.effects.push(Effect::Retry {
        cause: Cause::Retry(number),
        not_before: later(now, delay),
    });
    next.audit(AuditAction::Retry, &note);

    let callback = next.callback_mut();
    // A machine that never answered its backend had no job, so its callback is still queued.
    if callback.state != State::Queued {
        callback.move_to(State::Queued, None, now)?;
    }
    callback.reason = Some(note);
    callback.cleanup = None;
    Ok(())
}

fn fail(next: &mut Transition, why: String, now: Timestamp) -> Result<()> {
    let why = match next.attempt.plan.step_name() {
        Some(step) => format!("{step}: {why}"),
        None => why,
    };

    next.audit(AuditAction::Fail, &why);
    next.effects.push(Effect::NotifyFailure(why.clone()));
    next.attempt.result = Some(why.clone());
    next.callback_mut().move_to(State::Failed, Some(why), now)
}

fn count_failure(next: &mut Transition) {
    // Whoever ran `hostgate provision` sees it fail, and their wrong key or address must not pause the type for the
    // machines that call in.
    let is_operators_own = next.attempt.plan.provision_spec.is_some() && next.attempt.fault.is_none();
    if !is_operators_own {
        next.effects.push(Effect::CountFailure);
    }
}
