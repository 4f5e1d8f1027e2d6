//! An operator pauses or resumes the launches of one server type, or of all.

use super::Queue;
use crate::domain::Result;
use crate::domain::attempt::Pause;
use crate::domain::audit::AuditAction;
use crate::domain::text::joined;
use crate::engine::callbacks::recorded_reason;
use crate::planning::Types;
use crate::protocol::{PauseChange, SetPause};
use crate::store::Db;

const ALL_TYPES: &str = "all types";

impl Queue {
    pub async fn set_pause(&self, by: String, request: SetPause) -> Result<PauseChange> {
        let config = self.config.get();
        let reason = recorded_reason(request.reason.as_deref());

        let save = move |db: &Db| {
            let name = request.server_type.as_deref().map(|name| config.types.canonical(name));
            let message = if request.paused {
                pause(db, &config.types, name, &by, &reason)?
            } else {
                resume(db, &config.types, name, &by, &reason)?
            };
            Ok(PauseChange {
                message,
                pauses: db.pauses()?,
            })
        };
        let change = self.store.write(save).await?;

        // The note on every queued row depends on the pauses.
        self.revisions.all_rows_changed();
        Ok(change)
    }
}

/// Returns what to tell the operator.
fn pause(db: &Db, types: &Types, name: Option<&str>, by: &str, reason: &str) -> Result<String> {
    if let Some(name) = name {
        types.require(name)?;
    }

    let server_type = name.map(str::to_owned);
    db.set_pause(&Pause {
        server_type,
        by: by.into(),
        at: db.now(),
        reason: reason.into(),
        automatic: false,
    })?;

    let target = name.unwrap_or(ALL_TYPES);
    db.audit(by, AuditAction::Pause, target, reason)?;
    Ok(format!(
        "paused {target}; callbacks are still taken, and running jobs go on"
    ))
}

/// Returns what to tell the operator.
fn resume(db: &Db, types: &Types, name: Option<&str>, by: &str, reason: &str) -> Result<String> {
    // The name is checked only if nothing was lifted, so that a type that has left the config can still be resumed.
    let lifted = db.lift_pauses(name)?;

    let mut message = if !lifted.is_empty() {
        db.audit(by, AuditAction::Resume, name.unwrap_or(ALL_TYPES), reason)?;
        let names = lifted
            .iter()
            .map(|pause| pause.server_type.as_deref().unwrap_or(ALL_TYPES));
        format!("resumed {}", joined(names, ", "))
    } else if let Some(name) = name {
        types.require(name)?;
        format!("{name} had no pause of its own")
    } else {
        "nothing was paused".into()
    };

    if db.pauses()?.iter().any(|pause| pause.server_type.is_none()) {
        message += "; all launches are still paused until `hostgate resume`";
    }
    Ok(message)
}
