//! When a caller's token is revoked, its calls get a warning, and none of them launches unless a person approved it.

use super::transitions::apply;
use crate::config::Config;
use crate::domain::attempt::{Event, Step};
use crate::domain::audit::ENGINE;
use crate::domain::callback::{Callback, CallbackId};
use crate::domain::{Result, warning};
use crate::store::Db;

/// The name of the callback's token, if that has been revoked and no person approved the callback.
pub(super) fn revoked_token_of(db: &Db, callback: &Callback) -> Result<Option<String>> {
    let Some(token_id) = callback
        .evidence
        .token_id
        .filter(|_| was_approved_automatically(callback))
    else {
        return Ok(None);
    };

    let token = db.token(token_id)?;
    Ok(token.revoked_at.is_some().then_some(token.name))
}

fn was_approved_automatically(callback: &Callback) -> bool {
    // The reason is compared too, since the service's user often has the engine's name.
    let decision = callback.decision.as_ref();
    decision.is_some_and(|decision| decision.by == ENGINE && decision.reason == callback.evidence.auto_approval)
}

/// Gives the warning to every call of a revoked token that has not launched. Returns those calls.
pub fn warn_calls_of_revoked_tokens(db: &Db) -> Result<Vec<CallbackId>> {
    let mut calls = Vec::new();

    for (token_id, token) in db.revoked_tokens_with_open_calls()? {
        for mut callback in db.unlaunched_calls_of(token_id)? {
            if callback.add_warning(warning::token_revoked(&token.name)) {
                db.save_callback(&callback)?;
            }
            calls.push(callback.id);
        }
    }
    Ok(calls)
}

/// Warns as above, and sends the calls that are queued by an automatic approval back to pending.
///
/// An attempt that is already being prepared is stopped by its own driver, just before the launch.
pub fn hold_calls_of_revoked_tokens(db: &Db, config: &Config) -> Result<()> {
    for callback in warn_calls_of_revoked_tokens(db)? {
        let queued = db
            .attempts_of(callback)?
            .pop()
            .filter(|attempt| attempt.step == Step::Waiting);

        if let Some(attempt) = queued
            && let Some(token) = revoked_token_of(db, &db.callback(callback)?)?
        {
            apply(db, config, attempt, Event::TokenRevoked { token })?;
        }
    }
    Ok(())
}
