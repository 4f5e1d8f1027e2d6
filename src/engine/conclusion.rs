//! The transactions that give an attempt its job and its end, with all that follows from them.

use jiff::Timestamp;

use super::cancel::settle_cancel;
use super::decisions::new_attempt;
use super::webhook::post;
use crate::config::Config;
use crate::domain::attempt::{Attempt, Cause, Marker, Pause, Step};
use crate::domain::audit::{AuditAction, ENGINE, NoticeKind};
use crate::domain::callback::{Callback, Cleanup, State};
use crate::domain::host::PendingRemoval;
use crate::domain::job::{JobId, Verdict};
use crate::domain::provision::KEYS_GONE;
use crate::domain::text::{counted, joined};
use crate::domain::time::{brief, later};
use crate::domain::{Problem, Result};
use crate::secrets::masking::mask;
use crate::store::Db;

const UNKNOWN: &str = "unknown outcome: the launch got no answer, and no job with its marker has shown up; \
                       relaunch looks once more before it starts another";
const LATE: &str = "it started late, after its launch had been given up, so it is canceled";

#[derive(Debug, Clone)]
pub enum Ending {
    Judged(Verdict),
    /// The verdict `Done`, with what an operator should know about the job all the same.
    Done {
        remarks: Vec<String>,
    },
    /// The launch may have been sent, and no job was found.
    Unknown,
}

pub fn record_job(db: &Db, marker: &Marker, job: JobId, fault: Option<String>) -> Result<()> {
    let attempt = db.attempt(marker)?;
    match attempt.step {
        _ if attempt.job.is_some() => return Ok(()),
        Step::Launching | Step::Unknown => {}
        Step::Abandoned | Step::Finished => return record_late_job(db, attempt, job),
        step => {
            return Err(Problem::refused(format!(
                "{job} belongs to attempt {marker}, which is still {step}"
            )));
        }
    }
    // An attempt that had ended has no driver, so whichever engine is in charge takes it.
    let owner = attempt.owner.clone().filter(|_| attempt.step == Step::Launching);
    let mut callback = db.callback(attempt.callback)?;
    callback.move_to(State::Running, Some(format!("{job} is starting")), Timestamp::now())?;
    callback.jobs.push(job);
    callback.cleanup = None;
    db.save_callback(&callback)?;
    db.audit_callback(
        ENGINE,
        AuditAction::Launch,
        &callback,
        &format!("{job}: {}", attempt.plan.job_spec.action),
    )?;
    db.save_attempt(&Attempt {
        step: Step::Following,
        job: Some(job),
        fault,
        owner,
        result: None,
        ..attempt
    })
}

/// The callback has gone on without this job, which is put on its timeline and left to be canceled.
fn record_late_job(db: &Db, attempt: Attempt, job: JobId) -> Result<()> {
    let mut callback = db.callback(attempt.callback)?;
    let earlier = db
        .attempts_of(callback.id)?
        .into_iter()
        .take_while(|other| other.marker != attempt.marker);
    let place = earlier
        .filter(|other| other.job.is_some())
        .count()
        .min(callback.jobs.len());
    callback.jobs.insert(place, job);
    db.save_callback(&callback)?;

    db.audit_callback(
        ENGINE,
        AuditAction::Launch,
        &callback,
        &format!("{job}: {}; {LATE}", attempt.plan.job_spec.action),
    )?;
    db.save_attempt(&Attempt {
        step: Step::Abandoned,
        job: Some(job),
        result: Some(LATE.into()),
        ..attempt
    })
}

/// A job's own words may hold one of our secrets.
fn masked(verdict: Verdict) -> Verdict {
    match verdict {
        Verdict::Interrupted(why) => Verdict::Interrupted(mask(&why).into_owned()),
        Verdict::Unreachable(why) => Verdict::Unreachable(mask(&why).into_owned()),
        Verdict::Failed(why) => Verdict::Failed(mask(&why).into_owned()),
        Verdict::Done | Verdict::Canceled => verdict,
    }
}

/// The verdict on the attempt, given the one on its job. Records what came of a cancel that was still open.
fn allow_for_cancel(db: &Db, attempt: &mut Attempt, callback: &Callback, verdict: Verdict) -> Result<Verdict> {
    let was_asked_to_stop = attempt.canceled_by.is_some() || attempt.maybe_canceled_by.is_some();
    let has_stopped = verdict == Verdict::Canceled || attempt.job.is_none();
    let result = if has_stopped {
        Ok(())
    } else {
        Err(Problem::refused("the job ended first"))
    };
    settle_cancel(db, attempt, callback, result)?;

    Ok(match (verdict, &attempt.fault) {
        (_, Some(fault)) => Verdict::Failed(format!(
            "{fault}; the job was told to stop at once, but check what it touched"
        )),
        (Verdict::Done, _) => Verdict::Done,
        // A job that is canceled just as it starts can end as failed.
        _ if attempt.canceled_by.is_some() => Verdict::Canceled,
        // Whoever wanted it stopped wants no retry either.
        (Verdict::Unreachable(why), _) if was_asked_to_stop => Verdict::Failed(why),
        (verdict, _) => verdict,
    })
}

/// Does nothing if the attempt is no longer as it was `seen`. Returns whether this ending set the brake.
pub fn conclude(db: &Db, config: &Config, seen: &Attempt, ending: Ending) -> Result<bool> {
    let Some(mut attempt) = db.attempt_unless_moved(seen)? else {
        return Ok(false);
    };
    let now = Timestamp::now();
    let mut callback = db.callback(attempt.callback)?;
    attempt.step = if matches!(ending, Ending::Unknown) {
        Step::Unknown
    } else {
        Step::Finished
    };
    let verdict = match ending {
        Ending::Unknown => Verdict::Interrupted(UNKNOWN.into()),
        Ending::Judged(verdict) => allow_for_cancel(db, &mut attempt, &callback, masked(verdict))?,
        Ending::Done { remarks } => {
            callback.remarks = remarks.iter().map(|remark| mask(remark).into_owned()).collect();
            allow_for_cancel(db, &mut attempt, &callback, Verdict::Done)?
        }
    };

    // A failed host stays for inspection, unless no job ever ran on it.
    let never_ran = attempt.step == Step::Finished && attempt.job.is_none();
    let is_done_with_host = verdict == Verdict::Done || (never_ran && attempt.may_have_host);
    let duty = PendingRemoval::of(&attempt, now);
    if let (Some(duty), true) = (&duty, is_done_with_host) {
        db.add_removal(duty)?;
        callback.cleanup = Some(Cleanup::Pending);
    } else if duty.is_some() && (attempt.may_have_host || attempt.retries_so_far() > 0) {
        callback.cleanup = Some(Cleanup::Kept);
    }
    let (retries, mut braked) = (attempt.retries_so_far(), false);
    match verdict {
        Verdict::Done => {
            callback.move_to(
                State::Done,
                callback.with_remarks(duty.map(|_| "cleanup pending".into())),
                now,
            )?;
            remove_hosts_left_elsewhere(db, &attempt, now)?;
            db.end_failure_streak(&attempt.plan.server_type)?;
            let provisioned = format!("provisioned as {}", attempt.plan.server_type);
            db.audit_callback(
                ENGINE,
                AuditAction::Done,
                &callback,
                &joined([&provisioned].into_iter().chain(&callback.remarks), "; "),
            )?;
        }
        Verdict::Canceled => {
            let why = match (&attempt.canceled_by, &attempt.maybe_canceled_by) {
                (Some(by), _) => format!("by {by}"),
                (None, Some(by)) => format!("by the cancel of {by} that got no answer, or else outside hostgate"),
                (None, None) => "canceled outside hostgate".into(),
            };
            if attempt.canceled_by.is_none() {
                db.audit_callback(ENGINE, AuditAction::Cancel, &callback, &why)?;
            }
            callback.move_to(State::Canceled, Some(why), now)?;
        }
        Verdict::Unreachable(why) if retries < config.jobs.unreachable_retries => {
            let (delay, most) = (
                config.jobs.retry_delay.saturating_mul(1 << retries.min(6)),
                config.jobs.unreachable_retries,
            );
            let note = format!("retry {} of {most} after {}: {why}", retries + 1, brief(delay));
            db.save_attempt(&new_attempt(
                callback.id,
                Cause::Retry(retries + 1),
                attempt.plan.clone(),
                later(now, delay),
            ))?;
            db.audit_callback(ENGINE, AuditAction::Retry, &callback, &note)?;
            // A machine that never answered its backend had no job, so its callback is still queued.
            if callback.state != State::Queued {
                callback.move_to(State::Queued, None, now)?;
            }
            callback.reason = Some(note);
            callback.cleanup = None;
            attempt.result = Some(why);
        }
        Verdict::Interrupted(_) if attempt.plan.needs_brought_keys() => {
            fail(
                db,
                config,
                &mut callback,
                &mut attempt,
                format!("interrupted, and {KEYS_GONE}"),
            )?;
        }
        Verdict::Interrupted(why) => fail(db, config, &mut callback, &mut attempt, why)?,
        Verdict::Unreachable(why) | Verdict::Failed(why) => {
            fail(db, config, &mut callback, &mut attempt, why)?;
            braked = count_towards_brake(db, config, &attempt)?;
        }
    }
    db.save_callback(&callback)?;
    db.save_attempt(&attempt)?;
    Ok(braked)
}

/// A run that failed as another type kept its host for inspection, maybe in another inventory. That need is over.
fn remove_hosts_left_elsewhere(db: &Db, done: &Attempt, now: Timestamp) -> Result<()> {
    let mut seen = Vec::from_iter(done.plan.job_spec.inventory.clone());
    for earlier in db
        .attempts_of(done.callback)?
        .iter()
        .rev()
        .filter(|earlier| earlier.may_have_host)
    {
        let Some(duty) = PendingRemoval::of(earlier, now) else {
            continue;
        };
        if !seen.iter().any(|known| known.may_be(&duty.inventory)) {
            seen.push(duty.inventory.clone());
            if earlier.job.is_some() && (earlier.result.is_some() || earlier.canceled_by.is_some()) {
                db.add_removal(&duty)?;
            }
        }
    }
    Ok(())
}

fn fail(db: &Db, config: &Config, callback: &mut Callback, attempt: &mut Attempt, why: String) -> Result<()> {
    db.audit_callback(ENGINE, AuditAction::Fail, callback, &why)?;
    post(
        db,
        config,
        NoticeKind::JobFailed,
        Some(callback.id),
        &callback.host_name,
        &why,
    )?;
    attempt.result = Some(why.clone());
    callback.move_to(State::Failed, Some(why), Timestamp::now())
}

fn count_towards_brake(db: &Db, config: &Config, attempt: &Attempt) -> Result<bool> {
    let (name, most) = (&attempt.plan.server_type, config.jobs.pause_after_failures);
    // Whoever gave an order sees it fail, and their wrong key or address must not hold up the machines that call.
    if attempt.plan.provision_spec.is_some() && attempt.fault.is_none() {
        return Ok(false);
    }
    let failures = db.count_failure(name)?;
    // A template that drops our limit must not get a second chance at the whole inventory.
    let reason = match &attempt.fault {
        Some(fault) => fault.clone(),
        None if most > 0 && failures >= most.into() => format!("{} failed in a row", counted(failures as usize, "job")),
        None => return Ok(false),
    };
    if db
        .pauses()?
        .iter()
        .any(|pause| pause.server_type.is_some() && pause.covers(name))
    {
        return Ok(false);
    }
    let reason = format!("{reason}; fix the cause, then `hostgate resume {name}`");
    db.audit(ENGINE, AuditAction::Pause, name, &reason)?;
    post(db, config, NoticeKind::TypePaused, None, name, &reason)?;
    db.set_pause(&Pause {
        server_type: Some(name.clone()),
        by: ENGINE.into(),
        at: Timestamp::now(),
        reason,
        automatic: true,
    })?;
    Ok(true)
}
