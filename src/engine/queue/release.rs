//! Frees the lasting name of a callback that will not be relaunched.

use super::Queue;
use crate::domain::attempt::Step;
use crate::domain::audit::AuditAction;
use crate::domain::callback::{CallbackId, State};
use crate::domain::{Code, Problem, Result};
use crate::engine::callbacks::recorded_reason;
use crate::protocol::{Effect, Release, Subject};
use crate::store::Db;

impl Queue {
    pub async fn release(&self, by: String, Release { id, reason }: Release) -> Result<Effect> {
        let reason = recorded_reason(reason.as_deref());
        let place = self.store.write(move |db| release(db, id, &by, &reason)).await?;

        Ok(Effect {
            id: Subject::Callback(id),
            callback: Some(id),
            job: None,
            message: format!("{place} is no longer reserved"),
        })
    }
}

/// Returns the name with its inventory.
fn release(db: &Db, id: CallbackId, by: &str, reason: &str) -> Result<String> {
    let refuse = |why: String| Err(Problem::refused(why).with_code(Code::WrongState));
    let mut callback = db.callback(id)?;

    if !matches!(callback.state, State::Failed | State::Canceled) {
        return refuse(format!(
            "callback {id} is {}; only one that failed or was canceled can release its name",
            callback.state
        ));
    }
    if db
        .attempts_of(id)?
        .last()
        .is_some_and(|last| last.step == Step::Unknown)
    {
        return refuse(format!(
            "the last launch of callback {id} got no answer, so it may yet go on; release it 15 minutes after that launch"
        ));
    }

    let place = callback.handover().map(|handover| handover.place());
    let (true, Some(place)) = (db.release_lasting_name(id)?, place) else {
        return refuse(format!(
            "callback {id} holds no lasting name, so there is nothing to release"
        ));
    };

    callback.has_released_name = true;
    db.audit_callback(by, AuditAction::Release, &callback, &format!("{place}: {reason}"))?;
    db.save_callback(&callback)?;
    Ok(place)
}
