//! Saves what the state machine decides. Every change to an attempt is written here.

use jiff::Timestamp;

use super::Attempts;
use crate::config::Config;
use crate::domain::Result;
use crate::domain::attempt::{self, Attempt, Cause, Effect, Ending, Event, Marker, Pause, RetryPolicy, Step};
use crate::domain::audit::{AuditAction, ENGINE, NoticeKind};
use crate::domain::callback::{Callback, CallbackId, Decision, State};
use crate::domain::host::PendingRemoval;
use crate::domain::job::Verdict;
use crate::domain::plan::Plan;
use crate::engine::matching;
use crate::engine::notify::queue_notice;
use crate::engine::services::raise_incident;
use crate::secrets::masking::mask;
use crate::store::Db;

/// An attempt after an event.
pub(super) struct Applied {
    pub attempt: Attempt,
    /// Whether this event paused the attempt's server type.
    has_paused_type: bool,
}

/// Records an approval or a relaunch with its plan, and queues an attempt at that plan.
///
/// The commit wakes the scheduler, which starts the attempt once a slot is free.
pub fn enqueue(db: &Db, callback: &mut Callback, plan: Plan, cause: Cause, by: &str, reason: &str) -> Result<()> {
    let now = db.now();
    callback.move_to(State::Queued, None, now)?;
    matching::spend_row(db, callback, &plan)?;
    callback.deciding = None;
    callback.has_released_name = false;
    callback.warnings.retain(|warning| warning.code.can_be_accepted());
    if plan.stages_done() == 0 {
        callback.remarks.clear();
    }

    let action = if cause == Cause::Relaunch {
        AuditAction::Relaunch
    } else {
        AuditAction::Approve
    };
    db.audit_callback(by, action, callback, &format!("{}: {reason}", plan.particulars()))?;

    callback.decision = Some(Decision {
        approved: true,
        by: by.into(),
        at: now,
        reason: reason.into(),
        plan: Some(plan.clone()),
    });
    db.save_callback(callback)?;
    insert_attempt(db, callback.id, cause, plan, now)
}

fn insert_attempt(db: &Db, callback: CallbackId, cause: Cause, plan: Plan, not_before: Timestamp) -> Result<()> {
    db.save_attempt(&Attempt::new(Marker::random(), callback, cause, plan, not_before))
}

/// The successor takes the temporary host's name over in the same transaction, so no other callback gets in between.
fn start_successor(db: &Db, finished: &Attempt, plan: &Plan) -> Result<()> {
    let successor = finished.successor(Marker::random(), plan.clone(), db.now());
    db.save_attempt(&successor)?;

    db.release_all_of(finished.marker.as_str())?;
    db.reserve_for_attempt(&successor).map(drop)
}

/// Applies `event` to an attempt that was `seen` before this transaction.
///
/// Does nothing if its step or its owner has changed since, so that of two processes only one can make a move.
pub(super) fn apply_unless_moved(db: &Db, config: &Config, seen: &Attempt, event: Event) -> Result<Option<Applied>> {
    db.attempt_unless_moved(seen)?
        .map(|attempt| apply(db, config, attempt, event))
        .transpose()
}

/// Applies `event` to an attempt that was read in this transaction, and saves all that follows from it.
pub(super) fn apply(db: &Db, config: &Config, attempt: Attempt, event: Event) -> Result<Applied> {
    let callback = db.callback(attempt.callback)?;
    apply_with_callback(db, config, attempt, callback, event)
}

/// As `apply`, for a caller that has read the attempt's callback in this transaction too.
pub(super) fn apply_with_callback(
    db: &Db,
    config: &Config,
    attempt: Attempt,
    callback: Callback,
    event: Event,
) -> Result<Applied> {
    let event_name: &str = (&event).into();
    let step_before = attempt.step;

    let next = attempt::next(attempt, callback, event, db.now())?;

    let mut has_paused_type = false;
    for effect in &next.effects {
        has_paused_type |= save_effect(db, config, &next.attempt, next.callback(), effect)?;
    }
    if next.has_changed_callback() {
        db.save_callback(next.callback())?;
        matching::follow_state(db, config, next.callback())?;
    }

    let attempt = next.attempt;
    db.save_attempt(&attempt)?;
    tracing::debug!(
        callback = attempt.callback.0,
        attempt = %attempt.marker,
        job = attempt.job.map(tracing::field::display),
        event = event_name,
        from = %step_before,
        to = %attempt.step,
        "an attempt changed"
    );
    Ok(Applied {
        attempt,
        has_paused_type,
    })
}

/// Returns whether the effect paused the attempt's server type.
fn save_effect(db: &Db, config: &Config, attempt: &Attempt, callback: &Callback, effect: &Effect) -> Result<bool> {
    match effect {
        Effect::Audit { by, action, reason } => db.audit_callback(by, *action, callback, reason)?,
        Effect::RemoveHost(removal) => db.add_removal(removal)?,
        Effect::RemoveEarlierHosts => remove_earlier_hosts(db, attempt)?,
        Effect::Retry { cause, not_before } => {
            insert_attempt(db, callback.id, *cause, attempt.plan.clone(), *not_before)?;
        }
        Effect::TakeNextStep(plan) => start_successor(db, attempt, plan)?,
        Effect::MarkNameAsUsed => db.mark_lasting_name_as_used(callback.id)?,
        Effect::ReleaseName => drop(db.release_lasting_name(callback.id)?),
        Effect::NotifyFailure(why) => {
            queue_notice(
                db,
                config,
                NoticeKind::JobFailed,
                Some(callback.id),
                &callback.host_name,
                why,
            )?;
        }
        Effect::CountFailure => return count_failure(db, config, attempt),
        Effect::ResetFailureCount => db.end_failure_streak(&attempt.plan.server_type)?,
        Effect::RaiseIncident(alert) => raise_incident(db, alert)?,
    }
    Ok(false)
}

/// Earlier stages, and attempts that failed as another type, kept their hosts, maybe in other inventories. Now that the
/// callback is `done`, those hosts can go.
fn remove_earlier_hosts(db: &Db, done: &Attempt) -> Result<()> {
    let own_removal = PendingRemoval::of(done, db.now());
    let mut handled_inventories = Vec::from_iter(own_removal.map(|removal| removal.inventory));

    let attempts = db.attempts_of(done.callback)?;
    let of_this_run = attempts.iter().rev().take_while(|earlier| !earlier.has_completed_plan);
    // A later stage that did not get as far as taking the host over has left it to the stage before.
    let had_host = |earlier: &&Attempt| match earlier.plan.stages_done() {
        0 => earlier.may_have_host,
        _ => earlier.host_id.is_some(),
    };

    for earlier in of_this_run.filter(had_host) {
        let Some(removal) = PendingRemoval::of(earlier, db.now()) else {
            continue;
        };
        if handled_inventories
            .iter()
            .any(|handled| handled.may_be(&removal.inventory))
        {
            continue;
        }

        if earlier.has_kept_host() {
            db.add_removal(&removal)?;
        }
        handled_inventories.push(removal.inventory);
    }
    Ok(())
}

/// Returns whether this failure paused the type.
fn count_failure(db: &Db, config: &Config, failed: &Attempt) -> Result<bool> {
    let name = &failed.plan.server_type;
    let failures = db.count_failure(name)?;
    let Some(reason) = attempt::automatic_pause_reason(failed, failures, config.jobs.pause_after_failures) else {
        return Ok(false);
    };

    let has_own_pause = db
        .pauses()?
        .iter()
        .any(|pause| pause.server_type.is_some() && pause.covers(name));
    if has_own_pause {
        return Ok(false);
    }

    db.audit(ENGINE, AuditAction::Pause, name, &reason)?;
    queue_notice(db, config, NoticeKind::TypePaused, None, name, &reason)?;
    db.set_pause(&Pause {
        server_type: Some(name.clone()),
        by: ENGINE.into(),
        at: db.now(),
        reason,
        automatic: true,
    })?;
    Ok(true)
}

/// A job's own words may hold one of our secrets.
fn masked(ending: Ending) -> Ending {
    let hide = |text: String| mask(&text).into_owned();

    match ending {
        Ending::Verdict(Verdict::Interrupted(why)) => Ending::Verdict(Verdict::Interrupted(hide(why))),
        Ending::Verdict(Verdict::Unreachable(why)) => Ending::Verdict(Verdict::Unreachable(hide(why))),
        Ending::Verdict(Verdict::Failed(why)) => Ending::Verdict(Verdict::Failed(hide(why))),
        Ending::Done { remarks, artifacts } => Ending::Done {
            remarks: remarks.into_iter().map(hide).collect(),
            artifacts,
        },
        Ending::NameRefused(why) => Ending::NameRefused(hide(why)),
        Ending::Verdict(Verdict::Done | Verdict::Canceled) | Ending::HandedOver(_) | Ending::Unknown => ending,
    }
}

impl Attempts {
    /// Records an event that has already happened, unless the attempt has moved on since it was `seen`.
    pub(super) async fn record(&self, seen: &Attempt, event: Event) -> Result<()> {
        let config = self.config.get();
        let seen = seen.clone();

        let applied = self
            .writer
            .write(move |db| apply_unless_moved(db, &config, &seen, event))
            .await?;
        if let Some(applied) = &applied {
            self.announce(applied);
        }
        Ok(())
    }

    pub(super) async fn end(&self, seen: &Attempt, ending: Ending) -> Result<()> {
        let config = self.config.get();
        let retries = RetryPolicy {
            max_retries: config.jobs.unreachable_retries,
            first_delay: config.jobs.retry_delay,
        };
        self.record(
            seen,
            Event::Ended {
                ending: masked(ending),
                retries,
            },
        )
        .await
    }

    pub(super) async fn end_with(&self, seen: &Attempt, verdict: Verdict) -> Result<()> {
        self.end(seen, Ending::Verdict(verdict)).await
    }

    /// Tells clients and clean-up about a change that has been committed.
    pub(super) fn announce(
        &self,
        Applied {
            attempt,
            has_paused_type,
        }: &Applied,
    ) {
        // The note on every queued row depends on the pauses.
        if *has_paused_type {
            self.revisions.all_rows_changed();
        }

        if matches!(attempt.step, Step::Finished | Step::Unknown) {
            if let Some(job) = attempt.job {
                self.jobs.row_changed(job);
            }
            self.revisions.hosts_changed();
            attempt
                .plan
                .stage_backends()
                .for_each(|backend| self.cleaner.wake(backend));
        }
    }

    pub(super) async fn read_attempt(&self, marker: &Marker) -> Result<Attempt> {
        let marker = marker.clone();
        self.store.read(move |db| db.attempt(&marker)).await
    }

    /// Says on the callback's row what the attempt is doing, unless it has moved on since it was `seen`.
    pub(super) async fn show_progress(&self, seen: &Attempt, note: String) -> Result<()> {
        let seen = seen.clone();
        let save = move |db: &Db| match db.attempt_unless_moved(&seen)? {
            Some(_) => db.set_reason(seen.callback, note),
            None => Ok(()),
        };
        self.store.write(save).await
    }
}
