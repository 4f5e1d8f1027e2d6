//! Looks for the jobs of launches that got no answer, and cancels those that show up too late.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tracing::Instrument;

use super::Attempts;
use super::driver::attempt_span;
use crate::domain::Result;
use crate::domain::attempt::{Attempt, Ending, Event, Marker, Step};
use crate::domain::backoff::Backoff;
use crate::domain::job::JobId;
use crate::domain::time::elapsed;
use crate::store::Db;

/// A launch whose reply was lost may still be on its way into the controller, so the driver looks again a few times.
const FIRST_LOOKS: u32 = 3;
const FIRST_LOOKS_BACKOFF: Backoff = Backoff::seconds(1, 4);
/// Between rounds while no launch is lost, and after a round that failed.
const IDLE_PERIOD: Duration = Duration::from_secs(4);
const UNKNOWN_LOOK_PERIOD: Duration = Duration::from_secs(20);
const ABANDONED_LOOK_PERIOD: Duration = Duration::from_secs(120);
/// For this long the host's name stays reserved, and a job that shows up is followed.
const UNKNOWN_FOR: Duration = Duration::from_secs(15 * 60);
/// No controller takes this long to act on a request, so by then no job is coming.
const SEARCHED_FOR: Duration = Duration::from_secs(3600);

/// The last time that an attempt's job was looked for.
pub(super) struct Look {
    at: Instant,
    /// The newest job on the attempt's host that the polls had seen by then.
    newest_job: Option<JobId>,
}

impl Attempts {
    /// For a driver whose launch got no answer. If no job shows up soon, the attempt ends as of unknown outcome.
    pub(super) async fn find_job_or_give_up(&self, attempt: &Attempt) -> Result<()> {
        let mut looks = 0;
        while self.look_for_job(attempt).await?.is_none() {
            if looks == FIRST_LOOKS {
                return self.end(attempt, Ending::Unknown).await;
            }
            self.clock.sleep(FIRST_LOOKS_BACKOFF.delay(looks)).await;
            looks += 1;
        }
        Ok(())
    }

    /// Looks once for the job of a launch that may have been sent, and records it if there is one.
    pub(super) async fn look_for_job(&self, attempt: &Attempt) -> Result<Option<JobId>> {
        let config = self.config.get();
        if config.backends.require_same_backend(&attempt.plan).is_err() {
            return Ok(None);
        }

        let runner = config.backends.runner(attempt.plan.backend())?;
        let since = attempt.launched_at.unwrap_or(attempt.not_before);
        let found = match runner.find(&attempt.plan, &attempt.marker, since).await {
            Ok(Some(found)) => found,
            Err(problem) if problem.is_retryable() => return Err(problem),
            // A controller that refuses the search will never show the job.
            Ok(None) | Err(_) => return Ok(None),
        };

        let id = found.job.id;
        self.record_job(&attempt.marker, found).await?;
        Ok(Some(id))
    }

    /// Goes on looking after the drivers have given up.
    pub async fn run_lost_launch_search(self: Arc<Self>) {
        let mut looks = HashMap::new();
        loop {
            self.clock.next_second().await;

            let searched = self
                .alerts
                .watch("the search for lost launches", self.search_once(&mut looks))
                .await;
            if self.controller.is_answering() || searched.is_ok() {
                self.alerts.set_from(
                    "lost launches",
                    "a launch that got no answer cannot be looked into",
                    &searched,
                );
            }

            if searched.is_err() || looks.is_empty() {
                self.clock.sleep(IDLE_PERIOD).await;
            }
        }
    }

    pub(super) async fn search_once(&self, looks: &mut HashMap<Marker, Look>) -> Result<()> {
        let read = |db: &Db| Ok([db.attempts_at(Step::Unknown)?, db.attempts_at(Step::Abandoned)?].concat());
        let mut attempts = self.store.read(read).await?;
        attempts.retain(|attempt| self.scope.includes(attempt.callback));
        looks.retain(|marker, _| attempts.iter().any(|attempt| attempt.marker == *marker));

        let mut first_failure = Ok(());
        for attempt in &attempts {
            let newest_job = self.jobs.newest_on(&attempt.plan.host_name);
            if !self.is_due(attempt, looks.get(&attempt.marker), newest_job) {
                continue;
            }

            match self.look_into(attempt).instrument(attempt_span(attempt)).await {
                Ok(()) => {
                    looks.insert(
                        attempt.marker.clone(),
                        Look {
                            at: self.clock.instant(),
                            newest_job,
                        },
                    );
                }
                Err(problem) if self.controller.is_known_outage(attempt.plan.backend()) => return Err(problem),
                Err(problem) => first_failure = first_failure.and(Err(problem)),
            }
        }
        first_failure
    }

    /// A new job on the attempt's host is a reason to look at once.
    fn is_due(&self, attempt: &Attempt, last_look: Option<&Look>, newest_job: Option<JobId>) -> bool {
        let Some(look) = last_look else { return true };
        let period = if attempt.step == Step::Unknown {
            UNKNOWN_LOOK_PERIOD
        } else {
            ABANDONED_LOOK_PERIOD
        };

        attempt.job.is_some() || look.newest_job != newest_job || self.clock.elapsed(look.at) >= period
    }

    async fn look_into(&self, attempt: &Attempt) -> Result<()> {
        if let Some(late_job) = attempt.job {
            return match self.jobs.stop_again(late_job).await {
                Err(problem) if problem.is_retryable() => Err(problem),
                stopped => self.record(attempt, Event::LateJobCanceled(stopped)).await,
            };
        }
        if self.look_for_job(attempt).await?.is_some() {
            return Ok(());
        }

        let age = attempt
            .launched_at
            .map_or(Duration::MAX, |at| elapsed(at, self.clock.now()));
        match attempt.step {
            Step::Unknown if age > UNKNOWN_FOR => self.record(attempt, Event::Abandoned).await,
            Step::Abandoned if age > SEARCHED_FOR => self.record(attempt, Event::SearchEnded).await,
            _ => Ok(()),
        }
    }
}
