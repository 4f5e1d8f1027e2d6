//! Changes to a callback, and checks on it, that several parts make. Each runs inside its caller's transaction.

use std::borrow::Cow;

use super::matching;
use super::services::LoadedConfig;
use crate::domain::audit::{AuditAction, ENGINE, NO_REASON};
use crate::domain::callback::{Callback, CallbackId, Decision, State};
use crate::domain::name_pattern::NamePattern;
use crate::domain::plan::Plan;
use crate::domain::text::{clipped, joined};
use crate::domain::warning::{self, Warning};
use crate::domain::{Code, Problem, Result};
use crate::planning::evidence;
use crate::protocol::{Seen, Subject};
use crate::secrets::hashing::sha256;
use crate::store::Db;

pub const MAX_REASON_LENGTH: usize = 1000;

/// Inserts a callback. Adds warnings to it, and to open callbacks with the same MAC or address.
///
/// `before_saving` sees the callback with its warnings, and its result is returned.
pub fn insert_with_warnings<T>(
    db: &Db,
    callback: &mut Callback,
    before_saving: impl FnOnce(&mut Callback) -> T,
) -> Result<T> {
    let related = db.related_callbacks(callback)?;

    callback.warnings = evidence::warnings(callback);
    for other in &related {
        if let Some(found) = warning::from_related(callback, other) {
            callback.previous.get_or_insert(other.id);
            callback.add_warning(found);
        }
    }
    let result = before_saving(callback);
    db.insert_callback(callback)?;

    // Either of two clones may be the impostor, so the earlier one gets the warning too.
    for mut other in related.into_iter().filter(|other| other.state.is_open()) {
        if let Some(found) = warning::from_related(&other, callback)
            && other.add_warning(found)
        {
            db.save_callback(&other)?;
        }
    }
    Ok(result)
}

/// Records a decision after which nothing is left to run: a denial, or an approval at a gate with no type.
pub fn close_by_decision(db: &Db, id: CallbackId, approved: bool, by: &str, reason: &str) -> Result<()> {
    let now = db.now();
    let mut callback = db.callback(id)?;
    callback.require_pending()?;

    let action = if approved {
        callback.move_to(State::Queued, None, now)?;
        callback.move_to(State::Done, Some(format!("approved by {by}")), now)?;
        AuditAction::Approve
    } else {
        callback.move_to(State::Denied, Some(format!("by {by}: {reason}")), now)?;
        AuditAction::Deny
    };
    callback.decision = Some(Decision {
        approved,
        by: by.into(),
        at: now,
        reason: reason.into(),
        plan: None,
    });
    callback.deciding = None;

    matching::set_rows_of(db, id, &[])?;
    db.audit_callback(by, action, &callback, reason)?;
    db.save_callback(&callback)
}

pub fn expire(db: &Db, mut callback: Callback, why: String) -> Result<()> {
    db.audit_callback(ENGINE, AuditAction::Expire, &callback, &why)?;
    callback.move_to(State::Expired, Some(why), db.now())?;
    matching::set_rows_of(db, callback.id, &[])?;
    db.save_callback(&callback)
}

/// The callback that `subject` names, or whose job it names. `None` for a job that hostgate did not start.
pub fn of_subject(db: &Db, config: &LoadedConfig, subject: Subject) -> Result<Option<Callback>> {
    match subject {
        Subject::Callback(id) => db
            .callback(id)
            .map(Some)
            .map_err(|problem| Subject::or_a_job(id, problem)),
        Subject::Job(job) => config
            .attempt_of_job(db, job)?
            .map(|attempt| db.callback(attempt.callback))
            .transpose(),
    }
}

/// An operator's reason, as the audit trail keeps it.
pub fn recorded_reason(given: Option<&str>) -> String {
    given_reason(given).unwrap_or_else(|| NO_REASON.into())
}

/// None if the operator gave no reason.
pub fn given_reason(given: Option<&str>) -> Option<String> {
    let reason = given.map(str::trim).filter(|reason| !reason.is_empty())?;
    Some(clipped(reason, MAX_REASON_LENGTH))
}

/// Stands for what a preview shows, so that the decision can be held to it.
pub fn seen(plan: Option<&Plan>, warnings: &[Warning]) -> Seen {
    let codes = warnings.iter().map(|warning| warning.code);
    Seen {
        plan: plan.map(hash_without_name),
        warnings: codes.filter(|code| code.can_be_accepted()).collect(),
        name: plan.and_then(|plan| plan.handover.as_ref()?.name.finished()),
    }
}

/// When several machines are approved together, each one's number depends on how the others fare.
fn hash_without_name(plan: &Plan) -> String {
    let mut plan = Cow::Borrowed(plan);
    if plan.handover.is_some()
        && let Some(handover) = &mut plan.to_mut().handover
    {
        handover.name = NamePattern::own_hostname();
    }
    sha256(&serde_json::to_vec(&plan).unwrap_or_default())
}

/// Refuses a decision whose plan or warnings differ from what the operator was `shown`.
pub fn require_as_seen(shown: Option<&Seen>, plan: Option<&Plan>, callback: &Callback) -> Result<()> {
    let Some(shown) = shown else { return Ok(()) };
    let current = seen(plan, &callback.warnings);

    let why = if shown.plan != current.plan || shown.warnings != current.warnings {
        "its plan or its warnings changed after you looked; look again"
    } else if shown.name.is_some() && shown.name != current.name {
        "another machine took its name after you looked; look again"
    } else {
        return Ok(());
    };
    Err(Problem::refused(why).with_code(Code::PlanChanged))
}

/// A name that is taken is left to `names`, which looks at the inventory as it is now.
pub fn require_no_warnings(callback: &Callback) -> Result<()> {
    if callback.warnings_to_accept().next().is_none() {
        return Ok(());
    }

    let warnings = callback
        .warnings_to_accept()
        .map(|warning| format!("{}: {}", warning.code, warning.message));
    let why = format!("callback {} has warnings ({})", callback.id, joined(warnings, "; "));
    Err(Problem::refused(format!("{why}; approve with --force to accept them")).with_code(Code::HasWarnings))
}
