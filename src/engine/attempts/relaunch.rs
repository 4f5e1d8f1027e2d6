//! Runs a callback that has ended once more, as a new attempt.

use super::Attempts;
use super::transitions::{apply_unless_moved, enqueue};
use crate::config::Config;
use crate::domain::access::Actor;
use crate::domain::attempt::{Attempt, Cause, Event, Step};
use crate::domain::callback::{Callback, CallbackId, State};
use crate::domain::handover::HandoverProgress;
use crate::domain::plan::Plan;
use crate::domain::{Code, Problem, Result, is_default};
use crate::engine::callbacks::{self, recorded_reason, require_as_seen};
use crate::engine::names::{self, Lookup};
use crate::planning::Operator;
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
        let lookup = self
            .names
            .look_up(&config, &plan_again(&config, &callback, &actor, &request)?)
            .await?;
        let save = move |db: &Db| queue_again(db, &config, id, unanswered.as_ref(), &actor, &request, &lookup);
        let plan = self.store.write(save).await?;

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

        let reason = recorded_reason(request.reason.as_deref());
        let new = self
            .jobs
            .relaunch(old, request.failed_hosts, &actor.name, &reason)
            .await?;
        Ok(Effect {
            id: subject,
            callback: None,
            job: Some(new),
            message: format!("relaunched as {new}"),
        })
    }

    /// If the callback's last launch got no answer, looks once more for its job. Returns that attempt.
    async fn require_no_job_from_unanswered_launch(&self, id: CallbackId) -> Result<Option<Attempt>> {
        let Some(attempt) = self.store.read(move |db| unanswered_attempt(db, id)).await? else {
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

fn unanswered_attempt(db: &Db, id: CallbackId) -> Result<Option<Attempt>> {
    Ok(db.attempts_of(id)?.pop().filter(|last| last.step == Step::Unknown))
}

fn plan_again(config: &Config, callback: &Callback, actor: &Actor, request: &Relaunch) -> Result<Plan> {
    let chosen = request.server_type.as_deref();
    let operator = Operator {
        actor,
        choices: &request.choices,
    };

    let types = &config.types;
    types.plan(&types.as_acted_on_by(actor, callback, chosen), chosen, Some(operator))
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

/// `unanswered` is the attempt whose job has just been looked for in vain. Returns the plan that is queued.
fn queue_again(
    db: &Db,
    config: &Config,
    id: CallbackId,
    unanswered: Option<&Attempt>,
    actor: &Actor,
    request: &Relaunch,
    lookup: &Lookup,
) -> Result<Plan> {
    let mut callback = db.callback(id)?;
    require_ended_run(&callback)?;

    if let Some(attempt) = unanswered {
        apply_unless_moved(db, config, attempt, Event::Abandoned)?;
    }
    if unanswered_attempt(db, id)?.is_some() {
        let why = format!(
            "the last launch of callback {id} got no answer and may have started a job; \
             run `hostgate relaunch {id}` again, which looks for that job first"
        );
        return Err(Problem::refused(why).with_code(Code::LaunchUnknown));
    }

    let mut plan = plan_again(config, &callback, actor, request)?;
    names::settle_and_reserve(db, config, id, &mut plan, lookup)?;
    require_as_seen(request.seen.as_ref(), Some(&plan), &callback)?;

    let reason = recorded_reason(request.reason.as_deref());
    enqueue(db, &mut callback, plan.clone(), Cause::Relaunch, &actor.name, &reason)?;
    Ok(plan)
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
