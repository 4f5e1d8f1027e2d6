//! The second half of an emergency stop: cancels all of a paused type that is queued or running.

use std::sync::Arc;

use futures_util::{StreamExt, stream};

use super::Attempts;
use crate::domain::attempt::{Attempt, Event, Step};
use crate::domain::callback::CallbackId;
use crate::domain::text::counted;
use crate::domain::{Code, Result};
use crate::protocol::{Cancel, NotCanceled, PauseChange, Stop, Stopped, Subject};
use crate::store::Db;

/// The controller can take seconds over one cancel.
const CANCELS_AT_ONCE: usize = 8;

/// Those that are under way come first, since they do the harm.
fn attempts_of_type(db: &Db, server_type: &str) -> Result<Vec<Attempt>> {
    let mut attempts = [
        db.attempts_under_way()?,
        db.attempts_at(Step::Waiting)?,
        db.attempts_at(Step::Unknown)?,
    ]
    .concat();
    attempts.retain(|attempt| attempt.plan.server_type.to_lowercase() == server_type.to_lowercase());
    Ok(attempts)
}

impl Attempts {
    async fn has_more_steps(&self, id: CallbackId) -> Result<bool> {
        let last = self.store.read(move |db| db.attempts_of(id)).await?.pop();
        Ok(last.is_some_and(|attempt| attempt.plan.has_next_step()))
    }

    /// `pause` must be on record already, so that nothing of the type starts meanwhile.
    pub async fn stop_type(self: &Arc<Self>, by: String, request: Stop, pause: PauseChange) -> Result<Stopped> {
        let name = self.config.get().types.canonical(&request.server_type).to_owned();
        let server_type = name.clone();
        let attempts = self.store.read(move |db| attempts_of_type(db, &server_type)).await?;

        // A launch that got no answer may still make a job. Once it is abandoned, that job is canceled as it shows up.
        for attempt in attempts.iter().filter(|attempt| attempt.step == Step::Unknown) {
            self.record(attempt, Event::Abandoned).await?;
        }
        let ids = Vec::from_iter(attempts.iter().map(|attempt| attempt.callback));

        let cancel = |id| {
            let cancel = Cancel {
                subject: Subject::Callback(id),
                reason: request.reason.clone(),
            };
            let by = by.clone();
            async move { (id, self.cancel(by, cancel).await) }
        };
        let results: Vec<_> = stream::iter(ids).map(cancel).buffered(CANCELS_AT_ONCE).collect().await;

        let (mut canceled, mut not_canceled) = (Vec::new(), Vec::new());
        for (id, mut result) in results {
            // Its next stage may have been queued since, and is canceled in the job's place.
            if result.as_ref().is_err_and(|problem| problem.code == Code::JobEnded) {
                result = cancel(id).await.1;
            }
            match result {
                Ok(effect) => canceled.push(effect),
                Err(problem) if problem.code == Code::WrongState => {}
                Err(problem) if problem.code == Code::JobEnded && !self.has_more_steps(id).await? => {}
                Err(problem) => not_canceled.push(NotCanceled { id, problem }),
            }
        }

        let mut message = format!("paused {name}, and canceled {}", counted(canceled.len(), "callback"));
        if let Some(first) = not_canceled.first() {
            message += &format!(
                "; {} may still run, so stop it again: {}",
                not_canceled.len(),
                first.problem
            );
        }
        Ok(Stopped {
            message,
            pauses: pause.pauses,
            canceled,
            not_canceled,
        })
    }
}
