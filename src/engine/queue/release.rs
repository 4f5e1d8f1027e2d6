//! Frees the lasting name and the expected row of a callback that will not be relaunched.

use super::Queue;
use crate::domain::audit::AuditAction;
use crate::domain::callback::{CallbackId, State};
use crate::domain::{Code, Problem, Result};
use crate::engine::callbacks::recorded_reason;
use crate::engine::matching;
use crate::protocol::{Effect, Release, Subject};
use crate::store::Db;

impl Queue {
    pub async fn release(&self, by: String, Release { id, reason }: Release) -> Result<Effect> {
        let reason = recorded_reason(reason.as_deref());
        let place = self.store.write(move |db| release(db, id, &by, &reason)).await?;

        Ok(Effect {
            id: Subject::Callback(id),
            needs_second_approver: false,
            callback: Some(id),
            job: None,
            message: format!("{place} is no longer reserved"),
        })
    }
}

/// Returns what was freed, in words.
fn release(db: &Db, id: CallbackId, by: &str, reason: &str) -> Result<String> {
    let refuse = |why: String| Err(Problem::refused(why).with_code(Code::WrongState));
    let mut callback = db.callback(id)?;

    if !matches!(callback.state, State::Failed | State::Canceled) {
        return refuse(format!(
            "callback {id} is {}; only one that failed or was canceled can release its name",
            callback.state
        ));
    }
    if db.unanswered_attempt(id)?.is_some() {
        return refuse(format!(
            "the last launch of callback {id} got no answer, so it may yet go on; release it 15 minutes after that launch"
        ));
    }

    let mut freed = Vec::new();
    if db.release_lasting_name(id)? {
        freed.extend(callback.handover().map(|handover| handover.place()));
        callback.has_released_name = true;
    }
    if let Some(row) = db.row_spent_by(id)? {
        freed.push(format!("row {}", row.label()));
        matching::free_row(db, row)?;
    }
    if freed.is_empty() {
        return refuse(format!(
            "callback {id} holds no lasting name and no expected row, so there is nothing to release"
        ));
    }

    let place = freed.join(", with ");
    db.audit_callback(by, AuditAction::Release, &callback, &format!("{place}: {reason}"))?;
    db.save_callback(&callback)?;
    Ok(place)
}
