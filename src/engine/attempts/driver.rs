//! Takes one attempt through its steps. It can pick the attempt up at any step, as after a crash.

use tracing::{Instrument, Span};

use super::Attempts;
use crate::domain::Result;
use crate::domain::attempt::{Attempt, Marker, Step};
use crate::domain::backoff::Backoff;
use crate::domain::callback::CallbackId;
use crate::engine::services::FAILURES_BEFORE_ALERT;

const BACKOFF: Backoff = Backoff::seconds(1, 15);
pub(super) const ALERT_TOPIC: &str = "attempts";

#[derive(PartialEq)]
enum Progress {
    GoOn,
    /// The attempt has ended, is back in the queue, or is another process's.
    Stop,
}

/// Everything that is logged within it names the callback and the attempt, and the job if there is one.
pub(super) fn attempt_span(attempt: &Attempt) -> Span {
    let job = attempt.job.map(tracing::field::display);
    tracing::info_span!("attempt", callback = attempt.callback.0, attempt = %attempt.marker, job)
}

impl Attempts {
    /// Returns when the attempt has ended or gone back to the queue.
    pub(in crate::engine) async fn drive(&self, marker: &Marker, callback: CallbackId) {
        let mut failures = 0;
        loop {
            let problem = match self.take_step(marker).await {
                Ok(progress) => {
                    self.alerts.clear_for(ALERT_TOPIC, marker.as_str());
                    if progress == Progress::Stop {
                        return;
                    }
                    failures = 0;
                    continue;
                }
                Err(problem) => problem,
            };

            failures += 1;
            let needs_alert = failures >= FAILURES_BEFORE_ALERT && self.controller.is_answering();
            let alert = needs_alert.then(|| format!("callback {callback} is held up: {problem}"));
            self.alerts.set_for(ALERT_TOPIC, marker.as_str(), alert);

            tracing::warn!(callback = callback.0, %marker, %problem, "an attempt is held up");
            self.clock.sleep(BACKOFF.delay(failures - 1)).await;
        }
    }

    async fn take_step(&self, marker: &Marker) -> Result<Progress> {
        let attempt = self.read_attempt(marker).await?;
        if attempt.owner != Some(self.processes.own_id()) {
            return Ok(Progress::Stop);
        }

        let span = attempt_span(&attempt);
        match attempt.step {
            Step::Preparing | Step::HandingOver if self.tasks.is_closing() => return Ok(Progress::Stop),
            Step::Preparing => {
                let launch = self
                    .alerts
                    .watch("preparing a launch", self.prepare_and_launch(attempt));
                self.tasks.in_flight.track_future(launch).instrument(span).await?;
            }
            Step::HandingOver => {
                let handover = self.alerts.watch("a hand-over", self.hand_over(attempt));
                self.tasks.in_flight.track_future(handover).instrument(span).await?;
            }
            Step::Launching => self.find_job_or_give_up(&attempt).instrument(span).await?,
            Step::Following => self.follow(&attempt).instrument(span).await?,
            Step::Waiting | Step::Unknown | Step::Abandoned | Step::Finished => return Ok(Progress::Stop),
        }
        Ok(Progress::GoOn)
    }
}
