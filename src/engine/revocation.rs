//! What revoking a caller's token means for the calls that it has made: a warning, and no launch without a person.

use jiff::Timestamp;

use crate::domain::Result;
use crate::domain::access::Token;
use crate::domain::attempt::{Attempt, Step};
use crate::domain::audit::{AuditAction, ENGINE};
use crate::domain::callback::{Callback, CallbackId, Cleanup, Decision, State};
use crate::domain::host::PendingRemoval;
use crate::domain::warning::{self, Warning, WarningCode};
use crate::store::Db;

fn warn(callback: &mut Callback, token: &Token) -> bool {
    let message = format!("its token, {}, was revoked after it called", token.name);
    warning::add(&mut callback.warnings, Warning::new(WarningCode::TokenRevoked, message))
}

/// Sends the attempt's callback back to pending if its token has been revoked and no person approved it.
/// Returns whether it did. The attempt must not have been launched.
pub(super) fn hold_if_token_revoked(db: &Db, attempt: &Attempt) -> Result<bool> {
    let mut callback = db.callback(attempt.callback)?;
    // By its reason too, since the service's user often has the engine's name.
    let is_automatic =
        |decision: &Decision| decision.by == ENGINE && decision.reason == callback.evidence.auto_approval;
    let is_automatic = callback.decision.as_ref().is_some_and(is_automatic);
    let token = callback
        .evidence
        .token_id
        .filter(|_| is_automatic)
        .map(|id| db.token(id))
        .transpose()?;
    let Some(token) = token.filter(|token| token.revoked_at.is_some()) else {
        return Ok(false);
    };

    let now = Timestamp::now();
    if let Some(duty) = PendingRemoval::of(attempt, now).filter(|_| attempt.may_have_host) {
        db.add_removal(&duty)?;
        callback.cleanup = Some(Cleanup::Pending);
    } else if attempt.retries_so_far() > 0 {
        callback.cleanup = Some(Cleanup::Kept);
    }
    db.save_attempt(&Attempt {
        step: Step::Finished,
        ..attempt.clone()
    })?;

    let why = format!("token {} was revoked before the launch", token.name);
    warn(&mut callback, &token);
    callback.move_to(State::Pending, None, now)?;
    callback.decision = None;
    callback.evidence.auto_approval = format!("its automatic approval was taken back: {why}");
    db.save_callback(&callback)?;
    db.audit_callback(ENGINE, AuditAction::Hold, &callback, &why)
        .map(|()| true)
}

/// Gives the warning to every call of a revoked token that has not launched. Returns those calls.
pub(super) fn warn_calls_of_revoked_tokens(db: &Db) -> Result<Vec<CallbackId>> {
    let mut calls = Vec::new();
    for (id, token) in db.revoked_tokens_with_open_calls()? {
        for mut callback in db.unlaunched_calls_of(id)? {
            if warn(&mut callback, &token) {
                db.save_callback(&callback)?;
            }
            calls.push(callback.id);
        }
    }
    Ok(calls)
}

/// Warns of the calls of revoked tokens, and holds those that are queued with no person's approval.
///
/// An attempt that is being prepared is held by its own driver, just before the launch.
pub(super) fn apply_revocations(db: &Db) -> Result<()> {
    for callback in warn_calls_of_revoked_tokens(db)? {
        if let Some(attempt) = db
            .attempts_of(callback)?
            .pop()
            .filter(|attempt| attempt.step == Step::Waiting)
        {
            hold_if_token_revoked(db, &attempt)?;
        }
    }
    Ok(())
}
