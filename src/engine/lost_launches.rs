//! Going on looking for the jobs of launches that got no answer, and canceling those that show up too late.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;

use super::alerts::raise_incident;
use super::cancel::settle_cancel;
use super::{Engine, next_second};
use crate::domain::attempt::{Attempt, Marker, Step};
use crate::domain::audit::{AuditAction, ENGINE};
use crate::domain::job::{JobId, JobStatus};
use crate::domain::time::elapsed;
use crate::domain::{Problem, Result};
use crate::store::Db;

/// Between rounds while no launch is lost, and after a round that failed.
const IDLE: Duration = Duration::from_secs(4);
const LOOK_AGAIN_EVERY: Duration = Duration::from_secs(20);
const LOOK_FOR_ABANDONED_EVERY: Duration = Duration::from_secs(120);
/// How long the host's name stays reserved, and a job that shows up is followed.
const UNKNOWN_FOR: Duration = Duration::from_secs(15 * 60);
/// No controller takes this long to act on a request, so by then no job is coming.
const SEARCHED_FOR: Duration = Duration::from_secs(3600);

struct Look {
    at: Instant,
    /// The newest job on the attempt's host that the polls had seen by then.
    newest_job: Option<JobId>,
}

/// Stops waiting for the job of an attempt of unknown outcome, and frees its host's name. The search goes on.
pub(super) fn abandon(db: &Db, seen: &Attempt) -> Result<()> {
    let Some(mut attempt) = db.attempt_unless_moved(seen)? else {
        return Ok(());
    };
    let callback = db.callback(attempt.callback)?;
    settle_cancel(db, &mut attempt, &callback, Err(Problem::refused("no job was found")))?;
    db.save_attempt(&Attempt {
        step: Step::Abandoned,
        ..attempt
    })
}

fn finish(db: &Db, seen: &Attempt) -> Result<bool> {
    let Some(attempt) = db.attempt_unless_moved(seen)?.filter(|attempt| attempt.job == seen.job) else {
        return Ok(false);
    };
    db.save_attempt(&Attempt {
        step: Step::Finished,
        ..attempt
    })
    .map(|()| true)
}

impl Engine {
    pub(super) async fn search_for_lost_launches(self: Arc<Self>) {
        let mut looks = HashMap::new();
        loop {
            next_second().await;
            let searched = self
                .watched("the search for lost launches", self.search_once(&mut looks))
                .await;
            if self.controller_is_answering() || searched.is_ok() {
                self.report_failure(
                    "lost launches",
                    "a launch that got no answer cannot be looked into",
                    &searched,
                );
            }
            if searched.is_err() || looks.is_empty() {
                tokio::time::sleep(IDLE).await;
            }
        }
    }

    async fn search_once(&self, looks: &mut HashMap<Marker, Look>) -> Result<()> {
        let read = |db: &Db| Ok([db.attempts_at(Step::Unknown)?, db.attempts_at(Step::Abandoned)?].concat());
        let mut attempts = self.store.read(read).await?;
        attempts.retain(|attempt| self.drives(attempt.callback));
        looks.retain(|marker, _| attempts.iter().any(|attempt| attempt.marker == *marker));

        let mut first_failure = Ok(());
        for attempt in &attempts {
            // A new job on its host is a reason to look at once.
            let newest_job = self.board.lock().newest_on(&attempt.plan.host_name);
            let period = if attempt.step == Step::Unknown {
                LOOK_AGAIN_EVERY
            } else {
                LOOK_FOR_ABANDONED_EVERY
            };
            let is_recent = |look: &Look| look.at.elapsed() < period && look.newest_job == newest_job;
            if attempt.job.is_none() && looks.get(&attempt.marker).is_some_and(is_recent) {
                continue;
            }

            match self.look_into(attempt).await {
                Ok(()) => drop(looks.insert(
                    attempt.marker.clone(),
                    Look {
                        at: Instant::now(),
                        newest_job,
                    },
                )),
                Err(problem) if self.is_known_outage(attempt.plan.backend()) => return Err(problem),
                Err(problem) => first_failure = first_failure.and(Err(problem)),
            }
        }
        first_failure
    }

    async fn look_into(&self, attempt: &Attempt) -> Result<()> {
        if let Some(job) = attempt.job {
            return self.cancel_late_job(attempt, job).await;
        }
        if self.look_for_job(attempt).await?.is_some() {
            return Ok(());
        }

        let age = attempt
            .launched_at
            .map_or(Duration::MAX, |at| elapsed(at, Timestamp::now()));
        let seen = attempt.clone();
        match attempt.step {
            Step::Unknown if age > UNKNOWN_FOR => self.store.write(move |db| abandon(db, &seen)).await?,
            Step::Abandoned if age > SEARCHED_FOR => drop(self.store.write(move |db| finish(db, &seen)).await?),
            _ => return Ok(()),
        }
        self.wake.scheduler.notify_one();
        Ok(())
    }

    async fn cancel_late_job(&self, attempt: &Attempt, job: JobId) -> Result<()> {
        let stopped = match self.stop_job(job).await {
            Err(problem) if problem.is_retryable() => return Err(problem),
            // An earlier try got through, and its result was not saved.
            Err(_)
                if self
                    .board
                    .lock()
                    .live(job)
                    .is_some_and(|(job, _)| job.status == JobStatus::Canceled) =>
            {
                Ok(())
            }
            stopped => stopped,
        };

        let seen = attempt.clone();
        let save = move |db: &Db| {
            if !finish(db, &seen)? {
                return Ok(());
            }
            let callback = db.callback(seen.callback)?;
            let Err(problem) = stopped else {
                return db.audit_callback(
                    ENGINE,
                    AuditAction::Cancel,
                    &callback,
                    &format!("{job}, which was launched too late"),
                );
            };
            let why = format!(
                "the late job of callback {} was not canceled: {problem}; check the machine",
                callback.id
            );
            db.audit_callback(ENGINE, AuditAction::Error, &callback, &why)?;
            raise_incident(db, &why)
        };
        self.persist(save).await
    }
}
