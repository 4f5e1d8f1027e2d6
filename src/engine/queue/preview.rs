//! Shows what an approval or a relaunch would do, without doing it.

use std::time::Duration;

use super::Queue;
use crate::backends::Selection;
use crate::domain::access::Actor;
use crate::domain::approvals::Proposal;
use crate::domain::attempt::Marker;
use crate::domain::callback::{Callback, CallbackId, State};
use crate::domain::host::HostRecord;
use crate::domain::job::JobInputs;
use crate::domain::plan::Plan;
use crate::domain::{Problem, Result, variables};
use crate::engine::callbacks::{self, seen};
use crate::engine::names::{self, Lookup};
use crate::engine::services::LoadedConfig;
use crate::protocol::{DecisionPreview, HandoverRow, Preview, Subject};
use crate::secrets::commands;
use crate::store::Db;

/// A preview is still useful without the backend's part.
const BACKEND_TIMEOUT: Duration = Duration::from_secs(3);

impl Queue {
    pub async fn preview(&self, actor: &Actor, request: Preview) -> Result<DecisionPreview> {
        let config = self.config.get();
        let subject = request.subject;
        let reader = config.clone();
        let Some(callback) = self
            .store
            .read(move |db| callbacks::of_subject(db, &reader, subject))
            .await?
        else {
            return preview_other_job(&config, subject).await;
        };

        let now = self.clock.now();
        let own = Proposal::new(actor, request.server_type.as_deref(), &request.choices);
        let proposal = config.types.effective_proposal(&callback, own, now);
        let Some(plan) = config.types.plan_of(&callback, &proposal)? else {
            return Ok(preview_without_plan(&callback));
        };

        let first = config.types.standing_approval(&callback, now);
        let first = first.map(|first| (&first.approval.by, first.plan.has_same_terms_as(&plan)));
        let lookup = self.names.look_up(&config, &plan).await?;
        let plan = self.with_name(callback.id, plan, lookup.clone(), request.ahead).await?;

        let mut preview = preview_of_plan(&callback, &plan);
        preview.notes.extend(note_on_handover(&plan, &lookup));
        if config.types.needs_two_approvers(&callback, &plan) {
            preview.notes.extend(note_on_approvers(first, &actor.name));
        }
        if request.consult_backend && plan.due_handover().is_none() {
            let consulted = self.add_backend_notes(&config, callback.id, &plan, &mut preview);
            if self.clock.timeout(BACKEND_TIMEOUT, consulted).await.is_none() {
                preview
                    .notes
                    .push("its backend is slow, so it is checked only at its launch".into());
            }
        }

        let is_relaunch = callback.state != State::Pending;
        for pause in self.store.read(|db| db.pauses()).await? {
            if pause.holds(&plan.server_type, is_relaunch) {
                preview.notes.push(format!("it will wait: {pause}"));
            }
        }
        Ok(preview)
    }

    async fn with_name(&self, id: CallbackId, mut plan: Plan, lookup: Lookup, ahead: u32) -> Result<Plan> {
        if plan.handover.is_none() {
            return Ok(plan);
        }

        let config = self.config.get();
        let settle = move |db: &Db| names::settle(db, &config, id, &mut plan, &lookup, ahead).map(|()| plan);
        self.store.read(settle).await
    }

    /// Runs the launch's own check, which changes nothing, and looks for a host that is in the way.
    async fn add_backend_notes(
        &self,
        config: &LoadedConfig,
        id: CallbackId,
        plan: &Plan,
        preview: &mut DecisionPreview,
    ) -> Result<()> {
        let runner = config.backends.runner(plan.backend())?;
        let unused_marker = Marker::from_random(0);
        let check = commands::unless_skipped(runner.check(plan, &unused_marker));
        let (checked, hosts) = tokio::join!(check, hosts_of_same_name(config, plan));

        match checked {
            None => {}
            Some(Ok(checked)) => preview.inputs.credentials = checked.inputs.credentials,
            Some(Err(problem)) if problem.is_retryable() => preview.notes.push(format!("it will wait: {problem}")),
            Some(Err(problem)) => preview.notes.push(format!("it will fail: {problem}")),
        }

        let attempts = self.store.read(move |db| db.attempts_of(id)).await?;
        let is_own = |host: &HostRecord| attempts.iter().any(|attempt| host.has_marker(&attempt.marker));
        if !hosts?.iter().all(is_own) {
            let inventory = plan.job_spec.require_inventory()?;
            preview.notes.push(format!(
                "{inventory} already holds a host of this name, which will be replaced"
            ));
        }
        Ok(())
    }
}

/// `first` is who has approved the callback already, and whether that was the same plan.
fn note_on_approvers(first: Option<(&String, bool)>, own_name: &str) -> Option<String> {
    match first {
        None => Some("it needs two people, so it starts only once a second has approved".into()),
        Some((by, false)) => Some(format!(
            "this is not the plan that {by} approved, so it needs a second person again"
        )),
        Some((by, true)) => by
            .eq_ignore_ascii_case(own_name)
            .then(|| "you gave its first approval, so another person must give the second".into()),
    }
}

fn note_on_handover(plan: &Plan, lookup: &Lookup) -> Option<String> {
    let handover = plan.handover.as_ref()?;
    match lookup {
        Lookup::Known(snapshot) => {
            let problem = snapshot.names.require_groups(handover, &handover.groups()).err()?;
            Some(format!("its hand-over will fail: {problem}"))
        }
        Lookup::Unavailable(problem) => Some(format!("its name is checked only at its hand-over: {problem}")),
        Lookup::NotNeeded => None,
    }
}

async fn hosts_of_same_name(config: &LoadedConfig, plan: &Plan) -> Result<Vec<HostRecord>> {
    let Some(inventory) = &plan.job_spec.inventory else {
        return Ok(Vec::new());
    };

    let names = std::slice::from_ref(&plan.host_name);
    config
        .backends
        .inventory(plan.backend())?
        .records(inventory, Selection::Names(names))
        .await
}

/// For a request at a gate that is only to be let in.
fn preview_without_plan(callback: &Callback) -> DecisionPreview {
    DecisionPreview {
        callback: Some(callback.id),
        plan: callback.consequence.clone().unwrap_or_default(),
        inputs: JobInputs {
            variables: callback.claims.variables.clone(),
            ..JobInputs::default()
        },
        warnings: callback.warnings.clone(),
        notes: Vec::from_iter(callback.relaunch_note()),
        seen: seen(None, &callback.warnings),
        ..DecisionPreview::default()
    }
}

fn preview_of_plan(callback: &Callback, plan: &Plan) -> DecisionPreview {
    // A relaunch does not pass the gate again, so only an approval shows the gate's step.
    let at_gate = callback
        .consequence
        .as_deref()
        .filter(|_| callback.state == State::Pending);
    let outline = plan.outline().after_gate(at_gate);

    DecisionPreview {
        server_type: Some(plan.server_type.clone()),
        plan: outline.brief(),
        steps: outline.steps(),
        inputs: JobInputs {
            limit: plan.host_name.clone(),
            credentials: plan.job_spec.action.credential_names(),
            variables: variables::redacted(plan.variables()),
        },
        seen: seen(Some(plan), &callback.warnings),
        job_variables: plan.job_variables(),
        handover: plan.handover.as_deref().map(HandoverRow::planned),
        goes_on_from: plan.goes_on_from(),
        ..preview_without_plan(callback)
    }
}

/// For a job that hostgate did not start.
async fn preview_other_job(config: &LoadedConfig, subject: Subject) -> Result<DecisionPreview> {
    let Subject::Job(job) = subject else {
        return Err(Problem::not_found("there is no such callback"));
    };

    let mut inputs = config.backends.runner(job.backend)?.inputs(job.number).await?;
    inputs.variables = variables::redacted(inputs.variables);

    Ok(DecisionPreview {
        plan: "the controller's own relaunch, with the same inputs".into(),
        inputs,
        ..DecisionPreview::default()
    })
}
