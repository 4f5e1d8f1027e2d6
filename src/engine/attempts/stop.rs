//! The second half of an emergency stop: cancels all of a paused type that is queued or running.

use std::sync::Arc;

use futures_util::{StreamExt, stream};

use super::Attempts;
use crate::domain::attempt::Step;
use crate::domain::callback::CallbackId;
use crate::domain::text::counted;
use crate::domain::{Code, Result};
use crate::protocol::{Cancel, NotCanceled, PauseChange, Stop, Stopped, Subject};
use crate::store::Db;

/// The controller can take seconds over one cancel.
const CANCELS_AT_ONCE: usize = 8;

/// Those that are under way come first, since they do the harm.
fn open_callbacks_of(db: &Db, server_type: &str) -> Result<Vec<CallbackId>> {
    let mut attempts = db.attempts_under_way()?;
    attempts.extend(db.attempts_at(Step::Waiting)?);
    attempts.retain(|attempt| attempt.plan.server_type.to_lowercase() == server_type.to_lowercase());
    Ok(attempts.iter().map(|attempt| attempt.callback).collect())
}

impl Attempts {
    /// `pause` must be on record already, so that nothing of the type starts meanwhile.
    pub async fn stop_type(self: &Arc<Self>, by: String, request: Stop, pause: PauseChange) -> Result<Stopped> {
        let name = self.config.get().types.canonical(&request.server_type).to_owned();
        let server_type = name.clone();
        let ids = self.store.read(move |db| open_callbacks_of(db, &server_type)).await?;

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
        for (id, result) in results {
            match result {
                Ok(effect) => canceled.push(effect),
                Err(problem) if problem.code == Code::WrongState => {}
                // Its next stage may have been queued since, and is canceled in the job's place.
                Err(problem) if problem.code == Code::JobEnded => canceled.extend(cancel(id).await.1),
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
