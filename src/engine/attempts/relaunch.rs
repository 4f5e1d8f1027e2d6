//! Runs a callback that has ended once more, as a new attempt.

use jiff::Timestamp;

use super::Attempts;
use super::transitions::{apply_unless_moved, enqueue};
use crate::config::Config;
use crate::domain::access::Actor;
use crate::domain::approvals::{Approval, PlanApproval, Proposal};
use crate::domain::attempt::{Attempt, Cause, Event};
use crate::domain::callback::{Callback, CallbackId, State};
use crate::domain::handover::HandoverProgress;
use crate::domain::plan::Plan;
use crate::domain::{Code, Problem, Result, is_default};
use crate::engine::approvers::{self, Approvals};
use crate::engine::callbacks::{self, recorded_reason, require_as_seen};
use crate::engine::names::{self, Lookup};
use crate::protocol::{Effect, Relaunch, Subject};
use crate::store::Db;

impl Attempts {
    pub async fn relaunch(&self, actor: Actor, request: Relaunch) -> Result<Effect> {
        let subject = request.subject;
        let failed_hosts = request.failed_hosts;

        let config = self.config.get();
        let Some(callback) = self
            .store
            .read(move |db| callbacks::of_subject(db, &config, subject))
            .await?
        else {
            return self.relaunch_other_job(&actor, &request).await;
        };
        let id = callback.id;
        let unanswered = self.require_no_job_from_unanswered_launch(id).await?;

        require_ended_run(&callback)?;

        let config = self.config.get();
        let (_, plan) = plan_again(&config, &callback, &actor, &request, self.clock.now())?;
        let lookup = self.names.look_up(&config, &plan).await?;
        let save = move |db: &Db| queue_again(db, &config, id, unanswered.as_ref(), &actor, &request, &lookup);
        let Some(plan) = self.store.write(save).await? else {
            return Ok(Effect {
                id: subject,
                callback: Some(id),
                job: None,
                message: "this is the first of two approvals; a second person must ask for the same relaunch".into(),
                needs_second_approver: true,
            });
        };

        let mut message = format!("{} is queued again, as callback {id}", callback.host_name);
        if let Some(step) = plan.goes_on_from() {
            message += &format!("; it goes on from {step}");
        }
        for note in callback
            .relaunch_note()
            .into_iter()
            .chain(host_left_behind(&callback, &plan))
        {
            message += &format!("; {note}");
        }
        if failed_hosts {
            message += "; it has one host, so choosing the failed ones changes nothing";
        }
        Ok(Effect {
            id: subject,
            needs_second_approver: false,
            callback: Some(id),
            job: None,
            message,
        })
    }

    /// For a job that hostgate did not start.
    async fn relaunch_other_job(&self, actor: &Actor, request: &Relaunch) -> Result<Effect> {
        let subject = request.subject;
        let (Subject::Job(old), None) = (subject, &request.server_type) else {
            return Err(Problem::refused(format!(
                "hostgate did not start {subject}, so it has no type to change"
            )));
        };

        if !is_default(&request.choices) {
            return Err(Problem::refused(format!(
                "hostgate did not start {subject}, and the controller relaunches a job with the inputs that it had; \
                 to change them, use `hostgate launch`"
            )));
        }

        let config = self.config.get();
        if old.backend.is_controller() && config.types.iter().any(|known| known.needs_two_approvers) {
            approvers::refuse_guarded_template(&config, &self.jobs.show(old).await?.job.name, None)?;
        }

        let reason = recorded_reason(request.reason.as_deref());
        let new = self
            .jobs
            .relaunch(old, request.failed_hosts, &actor.name, &reason)
            .await?;
        Ok(Effect {
            id: subject,
            needs_second_approver: false,
            callback: None,
            job: Some(new),
            message: format!("relaunched as {new}"),
        })
    }

    /// If the callback's last launch got no answer, looks once more for its job. Returns that attempt.
    async fn require_no_job_from_unanswered_launch(&self, id: CallbackId) -> Result<Option<Attempt>> {
        let Some(attempt) = self.store.read(move |db| db.unanswered_attempt(id)).await? else {
            return Ok(None);
        };

        match self.look_for_job(&attempt).await? {
            None => Ok(Some(attempt)),
            Some(job) => {
                let why = format!("its last launch did start {job}, which is now followed; nothing new was started");
                Err(Problem::refused(why).with_code(Code::WrongState))
            }
        }
    }
}

fn plan_again(
    config: &Config,
    callback: &Callback,
    actor: &Actor,
    request: &Relaunch,
    now: Timestamp,
) -> Result<(Proposal, Plan)> {
    let asked = approvers::Request {
        actor,
        server_type: request.server_type.as_deref(),
        choices: &request.choices,
        has_seen_plan: request.seen.is_some(),
    };
    let (proposal, plan) = approvers::proposal_and_plan(config, callback, asked, now)?;
    Ok((
        proposal,
        plan.ok_or_else(|| Problem::refused("no job has run for this callback"))?,
    ))
}

/// A note if an unfinished hand-over may have made a host that the new `plan` no longer has.
fn host_left_behind(callback: &Callback, plan: &Plan) -> Option<String> {
    let last = callback
        .handover()
        .filter(|last| last.progress == HandoverProgress::Tried)?;
    let is_kept = plan
        .handover
        .as_ref()
        .is_some_and(|handover| handover.place() == last.place());
    (!is_kept && last.name.finished().is_some()).then(|| format!("an earlier try may have left {}", last.place()))
}

/// `unanswered` is the attempt whose job has just been looked for in vain. Returns the plan that is queued, or none if
/// that needs a second person.
fn queue_again(
    db: &Db,
    config: &Config,
    id: CallbackId,
    unanswered: Option<&Attempt>,
    actor: &Actor,
    request: &Relaunch,
    lookup: &Lookup,
) -> Result<Option<Plan>> {
    let mut callback = db.callback(id)?;
    require_ended_run(&callback)?;

    if let Some(attempt) = unanswered {
        apply_unless_moved(db, config, attempt, Event::Abandoned)?;
    }
    if db.unanswered_attempt(id)?.is_some() {
        let why = format!(
            "the last launch of callback {id} got no answer and may have started a job; \
             run `hostgate relaunch {id}` again, which looks for that job first"
        );
        return Err(Problem::refused(why).with_code(Code::LaunchUnknown));
    }

    let (proposal, plan) = plan_again(config, &callback, actor, request, db.now())?;
    let mut settled = plan.clone();
    names::settle(db, config, id, &mut settled, lookup, 0)?;
    require_as_seen(request.seen.as_ref(), Some(&settled), &callback)?;

    let reason = recorded_reason(request.reason.as_deref());
    let approval = PlanApproval {
        approval: Approval::new(&actor.name, db.now(), &reason),
        proposal,
        plan,
    };
    if approvers::count(db, config, &mut callback, approval, &mut settled)? == Approvals::SecondNeeded {
        return Ok(None);
    }

    names::reserve(db, id, &settled)?;
    enqueue(
        db,
        &mut callback,
        settled.clone(),
        Cause::Relaunch,
        &actor.name,
        &reason,
    )?;
    Ok(Some(settled))
}

fn require_ended_run(callback: &Callback) -> Result<()> {
    if callback.plan().is_some() && !callback.state.is_open() {
        return Ok(());
    }

    let fix = match callback.state {
        State::Pending => "approve it instead",
        _ => callback
            .advice_after_denial()
            .unwrap_or("only a run that has ended can be"),
    };
    let why = format!(
        "callback {} is {} and cannot be relaunched; {fix}",
        callback.id, callback.state
    );
    Err(Problem::refused(why).with_code(Code::WrongState))
}
