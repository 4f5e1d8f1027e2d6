//! The transactions that give an attempt its job and its end, with all that follows from them.

use jiff::Timestamp;

use super::decisions::new_attempt;
use super::webhook::post;
use crate::config::Config;
use crate::domain::Result;
use crate::domain::attempt::{Attempt, Cause, Marker, Pause, Step};
use crate::domain::audit::{Deed, ENGINE, NoticeKind};
use crate::domain::callback::{Callback, Cleanup, State};
use crate::domain::host::RemovalDuty;
use crate::domain::job::{JobId, Verdict};
use crate::domain::order::KEYS_GONE;
use crate::domain::text::counted;
use crate::domain::time::{brief, later};
use crate::store::Db;

const UNKNOWN: &str = "unknown outcome: the launch got no answer, and no job with its marker has shown up; \
                       relaunch looks once more before it starts another";

#[derive(Debug, Clone)]
pub enum Ending {
    Judged(Verdict),
    /// The launch may have been sent, and no job was found.
    Unknown,
}

pub fn record_job(db: &Db, marker: &Marker, job: JobId, fault: Option<String>) -> Result<()> {
    let attempt = db.attempt(marker)?;
    if !matches!(attempt.step, Step::Launching | Step::Unknown) {
        return Ok(());
    }
    // An attempt that had ended has no driver, so whichever engine is in charge takes it.
    let owner = attempt.owner.clone().filter(|_| attempt.step == Step::Launching);
    let mut callback = db.callback(attempt.callback)?;
    callback.move_to(State::Running, Some(format!("{job} is starting")), Timestamp::now())?;
    callback.jobs.push(job);
    callback.cleanup = None;
    db.save_callback(&callback)?;
    db.chronicle(ENGINE, Deed::Launch, &callback, &format!("{job}: {}", attempt.plan.recipe.action))?;
    db.save_attempt(&Attempt { step: Step::Following, job: Some(job), fault, owner, result: None, ..attempt })
}

/// Returns whether this ending set the brake.
pub fn conclude(db: &Db, config: &Config, marker: &Marker, ending: Ending) -> Result<bool> {
    let (mut attempt, now) = (db.attempt(marker)?, Timestamp::now());
    // Several engines may find at once that its keeper has gone.
    if attempt.step == Step::Finished {
        return Ok(false);
    }
    let mut callback = db.callback(attempt.callback)?;
    attempt.step = if matches!(ending, Ending::Unknown) { Step::Unknown } else { Step::Finished };
    let verdict = match (ending, &attempt.fault) {
        (Ending::Unknown, _) => Verdict::Interrupted(UNKNOWN.into()),
        (_, Some(fault)) => {
            Verdict::Failed(format!("{fault}; the job was told to stop at once, but check what it touched"))
        }
        (Ending::Judged(Verdict::Done), _) => Verdict::Done,
        // A job that is canceled just as it starts can end as failed.
        _ if attempt.canceled_by.is_some() => Verdict::Canceled,
        (Ending::Judged(verdict), _) => verdict,
    };
    // A failed host stays for inspection, unless no job ever ran on it.
    let never_ran = attempt.step == Step::Finished && attempt.job.is_none();
    let is_done_with_host = verdict == Verdict::Done || (never_ran && attempt.may_have_host);
    let duty = RemovalDuty::of(&attempt, now);
    if let (Some(duty), true) = (&duty, is_done_with_host) {
        db.add_duty(duty)?;
        callback.cleanup = Some(Cleanup::Pending);
    } else if duty.is_some() && (attempt.may_have_host || attempt.retries_so_far() > 0) {
        callback.cleanup = Some(Cleanup::Kept);
    }
    let (retries, mut braked) = (attempt.retries_so_far(), false);
    match verdict {
        Verdict::Done => {
            callback.move_to(State::Done, duty.map(|_| "cleanup pending".into()), now)?;
            remove_hosts_left_elsewhere(db, &attempt, now)?;
            db.end_failure_streak(&attempt.plan.server_type)?;
            db.chronicle(ENGINE, Deed::Done, &callback, &format!("provisioned as {}", attempt.plan.server_type))?;
        }
        Verdict::Canceled => {
            let why = attempt.canceled_by.as_ref().map_or("canceled outside hostgate".into(), |by| format!("by {by}"));
            if attempt.canceled_by.is_none() {
                db.chronicle(ENGINE, Deed::Cancel, &callback, &why)?;
            }
            callback.move_to(State::Canceled, Some(why), now)?;
        }
        Verdict::Unreachable(why) if retries < config.jobs.unreachable_retries => {
            let (delay, most) =
                (config.jobs.retry_delay.saturating_mul(1 << retries.min(6)), config.jobs.unreachable_retries);
            let note = format!("retry {} of {most} after {}: {why}", retries + 1, brief(delay));
            db.save_attempt(&new_attempt(
                callback.id,
                Cause::Retry(retries + 1),
                attempt.plan.clone(),
                later(now, delay),
            ))?;
            db.chronicle(ENGINE, Deed::Retry, &callback, &note)?;
            callback.move_to(State::Queued, Some(note), now)?;
            callback.cleanup = None;
            attempt.result = Some(why);
        }
        Verdict::Interrupted(_) if attempt.plan.needs_brought_keys() => {
            fail(db, config, &mut callback, &mut attempt, format!("interrupted, and {KEYS_GONE}"))?;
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
    let mut seen = Vec::from_iter(done.plan.recipe.inventory.clone());
    for earlier in db.attempts_of(done.callback)?.iter().rev().filter(|earlier| earlier.may_have_host) {
        let Some(duty) = RemovalDuty::of(earlier, now) else { continue };
        if !seen.iter().any(|known| known.may_be(&duty.inventory)) {
            seen.push(duty.inventory.clone());
            if earlier.job.is_some() && (earlier.result.is_some() || earlier.canceled_by.is_some()) {
                db.add_duty(&duty)?;
            }
        }
    }
    Ok(())
}

fn fail(db: &Db, config: &Config, callback: &mut Callback, attempt: &mut Attempt, why: String) -> Result<()> {
    db.chronicle(ENGINE, Deed::Fail, callback, &why)?;
    post(db, config, NoticeKind::JobFailed, Some(callback.id), &callback.host_name, &why)?;
    attempt.result = Some(why.clone());
    callback.move_to(State::Failed, Some(why), Timestamp::now())
}

fn count_towards_brake(db: &Db, config: &Config, attempt: &Attempt) -> Result<bool> {
    let (name, most) = (&attempt.plan.server_type, config.jobs.pause_after_failures);
    // Whoever gave an order sees it fail, and their wrong key or address must not hold up the machines that call.
    if attempt.plan.order.is_some() && attempt.fault.is_none() {
        return Ok(false);
    }
    let failures = db.count_failure(name)?;
    // A template that drops our limit must not get a second chance at the whole inventory.
    let reason = match &attempt.fault {
        Some(fault) => fault.clone(),
        None if most > 0 && failures >= most.into() => format!("{} failed in a row", counted(failures as usize, "job")),
        None => return Ok(false),
    };
    if db.pauses()?.iter().any(|pause| pause.server_type.is_some() && pause.covers(name)) {
        return Ok(false);
    }
    let reason = format!("{reason}; fix the cause, then `hostgate resume {name}`");
    db.audit(ENGINE, Deed::Pause, name, &reason)?;
    post(db, config, NoticeKind::TypePaused, None, name, &reason)?;
    db.set_pause(&Pause {
        server_type: Some(name.clone()),
        by: ENGINE.into(),
        at: Timestamp::now(),
        reason,
        brake: true,
    })?;
    Ok(true)
}
