//! Letting machines through a gate with no operator, and taking their keys back.

use std::time::Duration;

use jiff::Timestamp;

use super::Engine;
use super::decisions::{plan_if_any, recorded_reason};
use crate::backends::{Gate, Voucher};
use crate::domain::attempt::Marker;
use crate::domain::audit::{AuditAction, ENGINE};
use crate::domain::callback::{Callback, CallbackId, Decision, ExpectedKey, Source, State};
use crate::domain::pending::Action;
use crate::domain::text::quoted;
use crate::domain::warning::{self, Warning, WarningCode};
use crate::domain::{Problem, Result};
use crate::protocol::{Expect, FindAdmitted, Revoke};
use crate::store::Db;

/// Notes on a pending record whether what it brought lets it in, and spends that.
pub(super) fn weigh(db: &Db, callback: &mut Callback, voucher: Voucher) -> Result<()> {
    let evidence = &mut callback.evidence;
    evidence.voucher_unchecked = matches!(voucher, Voucher::Unchecked(_));
    let verdict = match voucher {
        Voucher::None(why) | Voucher::Unchecked(why) => Err(why),
        Voucher::SingleUse { id, why, attempt } => match db.spend_voucher(callback.source, &id, callback.id)? {
            Some(first) if first != callback.id => Err(format!("its token was already used, by callback {first}")),
            _ if callback.warnings.is_empty() => {
                evidence.vouched_by = attempt;
                Ok(why)
            }
            _ => Err("its token is good, but it has warnings".into()),
        },
    };
    evidence.auto_approval = match &verdict {
        Ok(why) => format!("a running engine approves it: {why}"),
        Err(why) => format!("not approved automatically: {why}"),
    };
    evidence.voucher = verdict.ok();
    Ok(())
}

/// It may have been decided while its gate was being asked.
fn change_if_pending(db: &Db, id: CallbackId, change: impl FnOnce(&mut Callback) -> Result<()>) -> Result<()> {
    match db.callback(id)? {
        mut callback if callback.state == State::Pending => {
            change(&mut callback)?;
            db.save_callback(&callback)
        }
        _ => Ok(()),
    }
}

/// What waits with no warning and may go in by itself, each with the reason.
fn vouched(db: &Db, source: Source, lifetime: Duration) -> Result<Vec<(Callback, String)>> {
    let mut found = Vec::new();
    for callback in db
        .pending_at_gate(source)?
        .into_iter()
        .filter(|callback| callback.warnings.is_empty())
    {
        let expected = db.expected_key(source, &callback.host_name)?;
        let expected =
            expected.filter(|key| !key.has_lapsed(lifetime, Timestamp::now()) && key.is_for(&callback.claims));
        let why = expected.map(|key| format!("{} made this key for it", key.by));
        found.extend(
            why.or_else(|| callback.evidence.voucher.clone())
                .map(|why| (callback, why)),
        );
    }
    Ok(found)
}

impl Engine {
    /// A verdict from an earlier look may have outlived its token, its secret or the setting that allowed it.
    async fn weigh_again(&self, gate: &dyn Gate, pending: Vec<Callback>, only: Option<&Marker>) -> Result<()> {
        let can_check = pending.iter().any(|each| each.evidence.voucher_unchecked) && gate.checks_vouchers().await;
        for Callback {
            id,
            key,
            evidence,
            warnings,
            ..
        } in pending
        {
            let is_ours = only.is_none() || evidence.vouched_by.as_ref() == only;
            let is_due = evidence.voucher.is_some() && warnings.is_empty() && is_ours;
            if !(is_due || evidence.voucher_unchecked && can_check) {
                continue;
            }
            let voucher = match gate.describe(&key).await {
                Err(problem) if !problem.is_retryable() => Voucher::Unchecked(problem.message),
                item => item?.voucher,
            };
            self.store
                .write(move |db| change_if_pending(db, id, |callback| weigh(db, callback, voucher)))
                .await?;
        }
        Ok(())
    }

    /// With an attempt, only what its job vouched for.
    pub(super) async fn approve_vouched(&self, source: Source, only: Option<&Marker>) -> Result<()> {
        let pending = self.store.read(move |db| db.pending_at_gate(source)).await?;
        if pending.is_empty() {
            return Ok(());
        }
        self.weigh_again(self.setup().gate(source)?, pending, only).await?;
        let lifetime = self.setup().config.listener.expire_after;
        let mut found = self.store.read(move |db| vouched(db, source, lifetime)).await?;
        found.retain(|(callback, _)| only.is_none() || callback.evidence.vouched_by.as_ref() == only);
        for (callback, why) in found {
            let approved = async {
                let (plan, at) = (plan_if_any(&self.setup().config, &callback, None)?, Timestamp::now());
                let reason = format!("approved automatically: {why}");
                self.decide_at_gate(
                    &callback,
                    Decision {
                        approved: true,
                        by: ENGINE.into(),
                        at,
                        reason,
                        plan,
                    },
                )
                .await
            };
            let (refusal, id) = match approved.await {
                Err(problem) if !problem.is_retryable() => (problem.message, callback.id),
                result => {
                    result?;
                    continue;
                }
            };
            // The warning also keeps it from being tried at every poll.
            let refuse = |callback: &mut Callback| {
                if !callback.warnings.is_empty() {
                    callback.evidence.auto_approval = "not approved automatically: it has warnings".into();
                    return Ok(());
                }
                callback.evidence.auto_approval = "not approved automatically: its gate refused".into();
                warning::add(&mut callback.warnings, Warning::new(WarningCode::CannotPass, refusal));
                Ok(())
            };
            self.store.write(move |db| change_if_pending(db, id, refuse)).await?;
        }
        Ok(())
    }

    pub(super) async fn expect(
        &self,
        by: String,
        Expect {
            source,
            name,
            fingerprint,
        }: Expect,
    ) -> Result<()> {
        self.setup().gate(source)?;
        self.store
            .write(move |db| {
                if db.expected_key(source, &name)?.map(|known| known.fingerprint) == fingerprint {
                    return Ok(());
                }
                let key = fingerprint.as_deref().unwrap_or("none any more");
                db.audit(&by, AuditAction::Expect, &name, &format!("{source} key: {key}"))?;
                let expected = fingerprint.map(|fingerprint| ExpectedKey {
                    fingerprint,
                    by,
                    since: Timestamp::now(),
                });
                db.set_expected_key(source, &name, expected.as_ref())
            })
            .await
    }

    pub(super) async fn find_admitted(&self, FindAdmitted { source, name }: FindAdmitted) -> Result<Option<String>> {
        self.setup().gate(source)?.admitted(&name).await
    }

    pub(super) async fn revoke(&self, by: String, ask: Revoke) -> Result<Option<String>> {
        let (
            setup,
            Revoke {
                source,
                name,
                fingerprint: shown,
                reason,
            },
        ) = (self.setup(), ask);
        let gate = setup.gate(source)?;
        let _one_at_a_time = self.lock_gate(source).await;
        self.revoke_and_record(gate, &by, &name, shown, recorded_reason(reason))
            .await
    }

    /// The caller holds the gate's lock. With a `shown` fingerprint, nothing else is taken back.
    pub(super) async fn revoke_and_record(
        &self,
        gate: &dyn Gate,
        by: &str,
        name: &str,
        shown: Option<String>,
        reason: String,
    ) -> Result<Option<String>> {
        let Some(held) = gate.admitted(name).await? else {
            return Ok(None);
        };
        if shown.is_some_and(|shown| shown != held) {
            return Err(Problem::refused(format!(
                "{} now has the fingerprint {held}; look again",
                quoted(name)
            )));
        }

        let source = gate.source();
        let action = Action::Revoke {
            source,
            name: name.into(),
            fingerprint: held.clone(),
        };
        let id = self.save_intent(self.pending_action(by, &reason, action)).await?;

        // A lost reply may hide that it was done, so only the read-back counts.
        let told = gate.revoke(name).await;
        let result = match gate.admitted(name).await {
            Err(problem) => return self.give_up_ownership(id).await.and(Err(problem)),
            Ok(still) if still.as_ref() == Some(&held) => Err(told
                .err()
                .unwrap_or_else(|| Problem::refused(format!("{source} changed nothing; try again")))),
            Ok(_) => Ok(format!("{source} {held}: {reason}")),
        };
        self.save_result(id, result.clone()).await?;
        result.map(|_| Some(held))
    }
}
