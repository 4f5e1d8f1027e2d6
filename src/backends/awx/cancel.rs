//! Cancels a job on the controller, and works out whether the cancel arrived.

use reqwest::StatusCode;
use serde_json::json;

use super::Awx;
use super::answer::Answer;
use super::jobs::route;
use super::wire::JobRow;
use crate::backends::Cancellation;
use crate::domain::job::JobStatus;
use crate::domain::{Problem, Result};

impl Awx {
    pub(super) async fn cancel_job(&self, number: u64) -> Result<Cancellation> {
        let before = self.job_row(number).await?;
        let cancel_route = route(&before.kind, number) + "cancel/";

        let answer = match self.http.post(&cancel_route, &json!({})).await {
            Ok(answer) => answer,
            Err(no_reply) if no_reply.maybe_sent() => return self.confirm_cancel(&before, no_reply.into()).await,
            Err(no_reply) => return Err(no_reply.into()),
        };
        if answer.refusal().is_some() {
            return self.explain_refused_cancel(&before, &answer).await;
        }
        if let Err(problem) = answer.empty(StatusCode::ACCEPTED) {
            return self.confirm_cancel(&before, problem).await;
        }

        // The cancel was accepted, whether or not the job can be read again now.
        let after = self.detail(&before.kind, number).await.unwrap_or(before);
        Ok(Cancellation {
            accepted: true,
            job: self.to_job(&after),
        })
    }

    /// Reads the job after a cancel whose answer was lost. Returns `problem` unless the job shows that it arrived.
    async fn confirm_cancel(&self, job: &JobRow, problem: Problem) -> Result<Cancellation> {
        match self.detail(&job.kind, job.id).await {
            Ok(after) if after.canceled_on.is_some() || after.status() == JobStatus::Canceled => Ok(Cancellation {
                accepted: true,
                job: self.to_job(&after),
            }),
            _ => Err(problem),
        }
    }

    /// For a job that has already ended, a superuser gets 405 and anyone else gets 403. So the job is read again.
    async fn explain_refused_cancel(&self, job: &JobRow, answer: &Answer) -> Result<Cancellation> {
        let number = job.id;
        let status = answer.reply.status;

        match self.detail(&job.kind, number).await {
            Ok(after) if !after.status().is_active() => Ok(Cancellation {
                accepted: false,
                job: self.to_job(&after),
            }),
            Ok(_) if status == StatusCode::FORBIDDEN => Err(answer.forbidden(&format!(
                "the controller's account may not cancel awx:{number}; \
                 canceling someone else's job needs the Admin role on its template"
            ))),
            Err(_) if status == StatusCode::METHOD_NOT_ALLOWED => {
                Err(Problem::refused(format!("job awx:{number} had already ended")))
            }
            _ => Err(answer.problem()),
        }
    }
}
