//! Sends a launch once, and finds out what came of it.

use super::Launches;
use crate::backends::{LaunchFailure, Launched};
use crate::domain::access::Actor;
use crate::domain::attempt::Marker;
use crate::domain::backoff::Backoff;
use crate::domain::launch::{LaunchRecord, SentLaunch};
use crate::domain::pending::PendingActionId;
use crate::domain::text::{clipped, joined};
use crate::domain::{Code, Problem, Result, variables};
use crate::engine::actions::LaunchIntent;
use crate::engine::callbacks::recorded_reason;
use crate::protocol::{JobRow, Launch, LaunchPreview, LaunchTarget};
use crate::secrets::hashing::marker_for;
use crate::secrets::masking;

/// A launch whose answer was lost may still be on its way into the controller, so its job is looked for a few times.
const LOOKS: u32 = 4;
const LOOK_BACKOFF: Backoff = Backoff::seconds(1, 4);
/// In the audit trail, in characters.
const MAX_VALUE_LENGTH: usize = 200;
const MAX_DETAILS_LENGTH: usize = 4000;

/// The same operator and key always give the same marker, and a client cannot choose that of another job.
fn marker_of(actor: &Actor, key: Option<&str>) -> Marker {
    match key {
        Some(key) => marker_for(&format!("launch\n{}\n{key}", actor.name)),
        None => Marker::random(),
    }
}

/// What the audit trail says that the job was given.
fn details(preview: &LaunchPreview) -> String {
    let mut parts: Vec<String> = preview.targets.iter().map(LaunchTarget::size).collect();
    parts.extend(
        preview
            .limit
            .as_ref()
            .map(|limit| format!("limit {}", clipped(limit, MAX_VALUE_LENGTH))),
    );
    parts.extend(preview.tags.as_ref().map(|tags| format!("tags {tags}")));
    parts.extend(preview.check.then(|| "check mode".into()));

    let assignment = |(name, value)| format!("{name}={}", clipped(&variables::shown(value), MAX_VALUE_LENGTH));
    parts.extend((!preview.variables.is_empty()).then(|| joined(preview.variables.iter().map(assignment), " ")));
    clipped(&masking::mask(&parts.join("; ")), MAX_DETAILS_LENGTH)
}

fn unknown_outcome(cause: &str) -> Problem {
    let message = format!(
        "the launch got no answer ({cause}), and may have started a job; look at `hostgate jobs` before you launch again"
    );
    Problem::unavailable(message).with_code(Code::LaunchUnknown)
}

impl Launches {
    pub async fn launch(&self, actor: &Actor, request: Launch) -> Result<JobRow> {
        // With no leader, nothing else would look for the job of a launch whose command was killed.
        if let Err(problem) = self.actions.finish_interrupted_launches(&*self.cleaner).await {
            tracing::warn!(%problem, "an interrupted launch is not finished yet");
        }

        let marker = marker_of(actor, request.key.as_deref());
        let wanted = marker.clone();
        if let Some(earlier) = self.store.read(move |db| db.launch(&wanted)).await? {
            return self.answer_again(earlier).await;
        }

        let config = self.config.get();
        let checked = self.check(&config, actor, &request.spec).await?;
        if request.seen.is_some_and(|seen| seen != checked.preview.seen) {
            let why = "the template or its hosts changed after you looked; nothing was launched, so look again";
            return Err(Problem::refused(why).with_code(Code::PlanChanged));
        }
        for secret in request.spec.secrets.values() {
            masking::remember_answer(secret.expose());
        }

        let launcher = config.backends.launcher()?;
        let prepared = launcher.prepare(
            &checked.template,
            &checked.reach,
            checked.variables.sent,
            &marker,
            self.clock.now(),
        );
        let prepared = prepared.await?;

        let reason = format!(
            "{} ({})",
            recorded_reason(request.reason.as_deref()),
            details(&checked.preview)
        );
        let id = match self
            .actions
            .save_launch_intent(&actor.name, &reason, prepared.record.clone())
            .await?
        {
            LaunchIntent::Saved(id) => id,
            LaunchIntent::Repeated(earlier) => return self.answer_again(earlier).await,
        };

        let launched = match prepared.send.await {
            Ok(launched) => launched,
            Err(LaunchFailure::Unknown(problem)) => self.find_job(id, &prepared.record, problem).await?,
            Err(LaunchFailure::NotLaunched(problem)) => {
                self.actions.save_launch_refusal(id, problem.clone()).await?;
                return Err(problem);
            }
        };
        let job = self.actions.save_launched(id, launched).await?;
        self.jobs.row_of_launched(job).await
    }

    /// For a client that did not get the first answer.
    async fn answer_again(&self, earlier: LaunchRecord) -> Result<JobRow> {
        match earlier.job {
            Some(job) => self.jobs.show(job).await,
            None => Err(unknown_outcome("it was sent before, and is not sent again")),
        }
    }

    async fn find_job(&self, id: PendingActionId, launch: &SentLaunch, cause: Problem) -> Result<Launched> {
        for look in 0..LOOKS {
            if let Some(earlier_looks) = look.checked_sub(1) {
                self.clock.sleep(LOOK_BACKOFF.delay(earlier_looks)).await;
            }
            match self.actions.look_for_launch(id, launch).await {
                Ok(Some(launched)) => return Ok(launched),
                Ok(None) => {}
                Err(problem) => tracing::debug!(%problem, "the job of a launch could not be looked for"),
            }
        }

        self.actions.save_launch_unconfirmed(id, cause.message.clone()).await?;
        Err(unknown_outcome(&cause.message).caused_by(cause))
    }
}
