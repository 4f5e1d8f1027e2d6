//! Acknowledges failures, and keeps operators' notes.

use super::Queue;
use crate::domain::audit::AuditAction;
use crate::domain::callback::{CallbackId, State};
use crate::domain::shift::{Acknowledgement, Note};
use crate::domain::{Code, Problem, Result};
use crate::engine::callbacks::{self, MAX_REASON_LENGTH, given_reason};
use crate::protocol::{Acknowledge, AddNote, Effect, Subject};
use crate::store::Db;

/// A note is refused where a reason would be cut short, since its end may be the part that matters.
fn checked_note(text: Option<&str>) -> Result<Option<String>> {
    if text.is_some_and(|text| text.trim().chars().count() > MAX_REASON_LENGTH) {
        return Err(Problem::invalid(format!(
            "a note holds at most {MAX_REASON_LENGTH} characters; split it into several"
        )));
    }
    Ok(given_reason(text))
}

impl Queue {
    pub async fn acknowledge(&self, by: String, Acknowledge { subject, note }: Acknowledge) -> Result<CallbackId> {
        let config = self.config.get();
        let note = checked_note(note.as_deref())?;
        let refused = |why: String| Problem::refused(why).with_code(Code::WrongState);

        let save = move |db: &Db| {
            let mut callback = callbacks::of_subject(db, &config, subject)?.ok_or_else(|| {
                refused(format!(
                    "{subject} belongs to no callback, so its failure is not counted; `hostgate note` can remark on it"
                ))
            })?;
            if callback.state != State::Failed {
                return Err(refused(format!(
                    "callback {} is {}; only a failure can be acknowledged",
                    callback.id, callback.state
                )));
            }
            if callback.acknowledged.is_some() && note.is_none() {
                return Ok(callback.id);
            }

            db.audit_callback(
                &by,
                AuditAction::Acknowledge,
                &callback,
                note.as_deref().unwrap_or("no note"),
            )?;
            callback.acknowledged = Some(Acknowledgement { by, at: db.now(), note }.into());
            db.save_callback(&callback).map(|()| callback.id)
        };
        self.store.write(save).await
    }

    pub async fn add_note(&self, by: String, AddNote { subject, text }: AddNote) -> Result<Effect> {
        let config = self.config.get();
        let text = checked_note(Some(&text))?.ok_or_else(|| Problem::invalid("the note is empty; give its text"))?;

        let reader = config.clone();
        let callback = self
            .store
            .read(move |db| callbacks::of_subject(db, &reader, subject))
            .await?;
        let callback = callback.map(|callback| callback.id);
        let job = match subject {
            Subject::Job(job) => Some(job),
            Subject::Callback(_) => None,
        };
        if let (None, Some(job)) = (callback, job) {
            config.backends.runner(job.backend)?.job(job.number).await?;
        }

        let save = move |db: &Db| {
            let Some(id) = callback else {
                return db.audit(&by, AuditAction::Note, &subject.to_string(), &text);
            };
            let mut callback = db.callback(id)?;
            db.audit_callback(&by, AuditAction::Note, &callback, &text)?;
            callback.last_note = Some(Note { by, at: db.now(), text }.into());
            db.save_callback(&callback)
        };
        self.store.write(save).await?;

        Ok(Effect {
            id: subject,
            callback,
            job,
            message: "noted".into(),
            needs_second_approver: false,
        })
    }
}
