//! Relaunch, pause and resume.

use jiff::Timestamp;

use super::Engine;
use super::decisions::{as_acted_on_by, enqueue, plan_for, recorded_reason, require_as_seen};
use super::lost_launches::abandon;
use crate::domain::access::Actor;
use crate::domain::attempt::{Cause, Pause, Step};
use crate::domain::audit::AuditAction;
use crate::domain::callback::{Callback, State};
use crate::domain::job::JobId;
use crate::domain::pending::Action;
use crate::domain::text::joined;
use crate::domain::{Problem, Result};
use crate::protocol::{Effect, PauseChange, Relaunch, SetPause, Subject};

impl Engine {
    /// None for a job that hostgate did not start.
    pub(super) async fn callback_behind(&self, subject: Subject) -> Result<Option<Callback>> {
        let setup = self.setup();
        self.store
            .read(move |db| match subject {
                Subject::Callback(id) => db
                    .callback(id)
                    .map(Some)
                    .map_err(|problem| Subject::or_a_job(id, problem)),
                Subject::Job(job) => setup
                    .attempt_behind(db, job)?
                    .map(|attempt| db.callback(attempt.callback))
                    .transpose(),
            })
            .await
    }

    /// The backend's own relaunch of a job that hostgate did not start.
    async fn relaunch_other_job(&self, old: JobId, failed_hosts: bool, by: &str, reason: &str) -> Result<JobId> {
        let setup = self.setup();
        let runner = setup.runner(old.backend)?;
        let id = self
            .save_intent(self.pending_action(by, reason, Action::Relaunch { job: old }))
            .await?;

        let relaunched = runner.relaunch(old.number, failed_hosts).await;
        self.save_result(id, relaunched.clone().map(|job| format!("as {}: {reason}", job.id)))
            .await?;

        let job = relaunched?;
        let new = job.id;
        self.update_board(|board| board.put(job));
        Ok(new)
    }

    pub(super) async fn relaunch(&self, actor: Actor, ask: Relaunch) -> Result<Effect> {
        let (subject, reason, setup) = (ask.subject, recorded_reason(ask.reason), self.setup());
        let Some(callback) = self.callback_behind(subject).await? else {
            let (Subject::Job(old), None) = (subject, &ask.server_type) else {
                return Err(Problem::refused(format!(
                    "hostgate did not start {subject}, so it has no type to change"
                )));
            };
            let new = self
                .relaunch_other_job(old, ask.failed_hosts, &actor.name, &reason)
                .await?;
            return Ok(Effect {
                id: subject,
                callback: None,
                job: Some(new),
                message: format!("relaunched as {new}"),
            });
        };
        let id = callback.id;
        let last = self.store.read(move |db| Ok(db.attempts_of(id)?.pop())).await?;
        let unknown = last.filter(|attempt| attempt.step == Step::Unknown);
        if let Some(unknown) = &unknown
            && let Some(job) = self.look_for_job(unknown).await?
        {
            return Err(Problem::refused(format!(
                "its last launch did start {job}, which is now followed; nothing new was started"
            )));
        }
        self.store
            .write(move |db| {
                let mut callback = db.callback(id)?;
                if callback.plan().is_none() || callback.state.is_open() {
                    let fix = if callback.state == State::Pending {
                        "approve it instead"
                    } else {
                        callback.way_past_denial().unwrap_or("only a run that has ended can be")
                    };
                    return Err(Problem::refused(format!(
                        "callback {id} is {} and cannot be relaunched; {fix}",
                        callback.state
                    )));
                }
                unknown.iter().try_for_each(|unknown| abandon(db, unknown))?;
                if db.attempts_of(id)?.pop().is_some_and(|last| last.step == Step::Unknown) {
                    return Err(Problem::refused(
                        "its last launch has only just ended as unknown; relaunch it again",
                    ));
                }
                let chosen = ask.server_type.as_deref();
                let plan = plan_for(
                    &setup.config,
                    &as_acted_on_by(&actor, &setup.config, &callback, chosen),
                    chosen,
                )?;
                require_as_seen(ask.seen.as_ref(), Some(&plan), &callback)?;
                enqueue(db, &mut callback, plan, Cause::Relaunch, &actor.name, &reason)
            })
            .await?;
        self.wake.scheduler.notify_one();
        let mut message = format!("{} is queued again, as callback {id}", callback.host_name);
        message.extend(callback.done_already().map(|note| format!("; {note}")));
        if ask.failed_hosts {
            message += "; it has one host, so choosing the failed ones changes nothing";
        }
        Ok(Effect {
            id: subject,
            callback: Some(id),
            job: None,
            message,
        })
    }

    pub(super) async fn set_pause(&self, by: String, ask: SetPause) -> Result<PauseChange> {
        let (setup, reason) = (self.setup(), recorded_reason(ask.reason));
        let change = self
            .store
            .write(move |db| {
                let types = &setup.config.types;
                let name = ask.server_type.as_deref().map(|name| types.canonical(name));
                // A type that has left the config can still be resumed.
                let lifted = if ask.paused { Vec::new() } else { db.lift_pauses(name)? };
                if let (Some(name), true) = (name, lifted.is_empty()) {
                    types.require(name)?;
                }
                let target = name.unwrap_or("all types");
                let mut message = if ask.paused {
                    let (server_type, at) = (name.map(str::to_owned), Timestamp::now());
                    db.set_pause(&Pause {
                        server_type,
                        by: by.clone(),
                        at,
                        reason: reason.clone(),
                        automatic: false,
                    })?;
                    db.audit(&by, AuditAction::Pause, target, &reason)?;
                    format!("paused {target}; callbacks are still taken, and running jobs go on")
                } else if lifted.is_empty() {
                    name.map_or("nothing was paused".into(), |name| {
                        format!("{name} had no pause of its own")
                    })
                } else {
                    db.audit(&by, AuditAction::Resume, target, &reason)?;
                    format!(
                        "resumed {}",
                        joined(
                            lifted
                                .iter()
                                .map(|pause| pause.server_type.as_deref().unwrap_or("all types")),
                            ", "
                        )
                    )
                };
                let pauses = db.pauses()?;
                if !ask.paused && pauses.iter().any(|pause| pause.server_type.is_none()) {
                    message += "; all launches are still paused until `hostgate resume`";
                }
                Ok(PauseChange { message, pauses })
            })
            .await?;
        // The note on every queued row depends on the pauses.
        self.new_epoch();
        self.wake.scheduler.notify_one();
        Ok(change)
    }
}
