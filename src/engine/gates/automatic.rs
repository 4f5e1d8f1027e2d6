//! Approves and denies requests at a gate with no operator. `planning::approval` decides; this gathers its facts and acts.

use super::Gates;
use crate::backends::{Gate, Voucher};
use crate::config::Config;
use crate::domain::approvals::Proposal;
use crate::domain::attempt::Marker;
use crate::domain::audit::ENGINE;
use crate::domain::callback::{Callback, CallbackId, Decision, Source, State};
use crate::domain::warning::{Warning, WarningCode};
use crate::domain::{Problem, Result};
use crate::engine::rules;
use crate::planning::approval::{self, Expectation, Facts, HoldReason, Verdict, VoucherState};
use crate::store::Db;

fn verdict(db: &Db, config: &Config, callback: &mut Callback, voucher: Option<VoucherState>) -> Result<Verdict> {
    if config.rules.need_notices() && callback.id > db.noticed_up_to()? {
        return Ok(Verdict::Hold(HoldReason::Evidence(
            "the rules decide once its notices have been looked up".into(),
        )));
    }
    rules::apply_rules(db, config, callback, None)?;

    let key = db.expected_key(callback.source, &callback.host_name)?;
    let expected_key = key.map(|key| Expectation {
        key,
        lifetime: config.listener.expire_after,
    });

    Ok(approval::decide(&Facts {
        voucher,
        expected_key,
        ..Facts::about(callback, &config.types, db.now())
    }))
}

/// Spends the voucher that a request carries, and notes on its callback whether that lets it in. The caller saves it.
pub(super) fn check_voucher(db: &Db, config: &Config, callback: &mut Callback, voucher: Voucher) -> Result<()> {
    callback.evidence.voucher = None;
    callback.evidence.voucher_unchecked = matches!(voucher, Voucher::Unchecked(_));

    let state = match voucher {
        Voucher::None(why) | Voucher::Unchecked(why) => VoucherState::NotValid(why),
        Voucher::SingleUse { id, why, attempt } => match db.spend_voucher(callback.source, &id, callback.id)? {
            Some(first) if first != callback.id => VoucherState::UsedBy(first),
            _ => {
                if callback.warnings.is_empty() {
                    callback.evidence.voucher = Some(why.clone());
                    callback.evidence.vouched_by = attempt;
                }
                VoucherState::Valid(why)
            }
        },
    };

    callback.evidence.auto_approval = verdict(db, config, callback, Some(state))?.sentence_at_gate();
    Ok(())
}

/// The verdict on a pending callback, if the engine can act on it. The callback then has its ruling.
fn actionable(db: &Db, config: &Config, callback: &mut Callback) -> Result<Option<Verdict>> {
    let voucher = callback.evidence.voucher.clone().map(VoucherState::Valid);
    let verdict = verdict(db, config, callback, voucher)?;
    // The engine's approval counts once, and does not take the place of a person's approval of another plan.
    let first = config.types.standing_approval(callback, db.now());
    let may_approve = first.is_none_or(|first| first.approval.by != ENGINE && !first.proposal.has_choices());

    Ok(match verdict {
        _ if callback.state != State::Pending => None,
        Verdict::Approve(_) if may_approve => Some(verdict),
        Verdict::Deny(_)
            if callback
                .warnings
                .iter()
                .all(|warning| warning.code != WarningCode::CannotPass) =>
        {
            Some(verdict)
        }
        _ => None,
    })
}

fn actionable_ids(db: &Db, config: &Config, source: Source) -> Result<Vec<CallbackId>> {
    let mut ids = Vec::new();
    for mut callback in db.pending_at_gate(source)? {
        ids.extend(actionable(db, config, &mut callback)?.map(|_| callback.id));
    }
    Ok(ids)
}

/// Judges it once more, since the approvals before it count against its rule's `max_per_hour`, and saves its ruling.
fn prepare(db: &Db, config: &Config, id: CallbackId, only: Option<&Marker>) -> Result<Option<(Callback, Verdict)>> {
    let mut callback = db.callback(id)?;
    let ruling = callback.ruling.clone();
    let Some(verdict) = actionable(db, config, &mut callback)?.filter(|_| is_in_scope(&callback, only)) else {
        return Ok(None);
    };

    if callback.ruling != ruling {
        db.save_callback(&callback)?;
    }
    Ok(Some((callback, verdict)))
}

/// The callback may have been decided while its gate was being asked.
fn change_if_pending(db: &Db, id: CallbackId, change: impl FnOnce(&mut Callback) -> Result<()>) -> Result<()> {
    let mut callback = db.callback(id)?;
    if callback.state != State::Pending {
        return Ok(());
    }

    change(&mut callback)?;
    db.save_callback(&callback)
}

/// Leaves the callback with a warning, which also keeps it from being tried again at every poll.
fn note_failed_approval(callback: &mut Callback, problem: Problem) {
    let reason = if callback.warnings.is_empty() {
        callback.add_warning(Warning::new(WarningCode::CannotPass, problem.message));
        HoldReason::GateRefused
    } else {
        HoldReason::Warnings(callback.warnings.iter().map(|warning| warning.code).collect())
    };
    callback.evidence.auto_approval = Verdict::Hold(reason).to_string();
}

fn is_in_scope(callback: &Callback, only: Option<&Marker>) -> bool {
    only.is_none() || callback.evidence.vouched_by.as_ref() == only
}

impl Gates {
    /// With `only`, approves nothing but what that attempt's job vouched for.
    pub(super) async fn approve_automatically(&self, source: Source, only: Option<&Marker>) -> Result<()> {
        let pending = self.store.read(move |db| db.pending_at_gate(source)).await?;
        if pending.is_empty() {
            return Ok(());
        }
        self.signals.arrival.notify_one();
        self.check_vouchers_again(self.config.get().backends.gate(source)?, pending, only)
            .await?;

        let config = self.config.get();
        for id in self.store.read(move |db| actionable_ids(db, &config, source)).await? {
            let (config, only) = (self.config.get(), only.cloned());
            if let Some((callback, verdict)) = self
                .store
                .write(move |db| prepare(db, &config, id, only.as_ref()))
                .await?
            {
                self.carry_out(&callback, &verdict).await?;
            }
        }
        Ok(())
    }

    /// A verdict from an earlier look may have outlived its token, its secret or the setting that allowed it.
    async fn check_vouchers_again(&self, gate: &dyn Gate, pending: Vec<Callback>, only: Option<&Marker>) -> Result<()> {
        let is_any_unchecked = pending.iter().any(|callback| callback.evidence.voucher_unchecked);
        let can_check_now = is_any_unchecked && gate.checks_vouchers().await;

        for callback in pending {
            let is_about_to_be_approved =
                callback.evidence.voucher.is_some() && callback.warnings.is_empty() && is_in_scope(&callback, only);
            let is_newly_checkable = callback.evidence.voucher_unchecked && can_check_now;
            if !is_about_to_be_approved && !is_newly_checkable {
                continue;
            }

            let voucher = match gate.describe(&callback.key).await {
                Err(problem) if !problem.is_retryable() => Voucher::Unchecked(problem.message),
                request => request?.voucher,
            };
            let config = self.config.get();
            let save = move |db: &Db| {
                change_if_pending(db, callback.id, |current| check_voucher(db, &config, current, voucher))
            };
            self.store.write(save).await?;
        }
        Ok(())
    }

    /// Fails only if the gate is down. A refusal is noted on the callback.
    async fn carry_out(&self, callback: &Callback, verdict: &Verdict) -> Result<()> {
        let decided = async {
            let mut decision = Decision {
                approved: matches!(verdict, Verdict::Approve(_)),
                by: ENGINE.into(),
                at: self.clock.now(),
                reason: verdict.to_string(),
                plan: None,
            };
            if !decision.approved {
                return self.decide(callback, decision).await;
            }

            let config = self.config.get();
            decision.plan = config.types.optional_plan(callback, None, None)?;
            self.approve_if_enough(callback, decision, Proposal::automatic())
                .await?;
            if callback.matched_rule().is_none() {
                return Ok(());
            }
            let callback = callback.clone();
            self.writer
                .write(move |db| rules::count_approval(db, &config, &callback))
                .await
        };

        let problem = match decided.await {
            Err(problem) if !problem.is_retryable() => problem,
            result => return result,
        };

        let id = callback.id;
        let note = |callback: &mut Callback| {
            note_failed_approval(callback, problem);
            Ok(())
        };
        self.store.write(move |db| change_if_pending(db, id, note)).await
    }
}
