//! Carries out an automatic approval or denial of a call. Each function runs inside its caller's transaction.

use crate::config::Config;
use crate::domain::Result;
use crate::domain::approvals::{Approval, PlanApproval, Proposal};
use crate::domain::attempt::Cause;
use crate::domain::audit::ENGINE;
use crate::domain::callback::Callback;
use crate::domain::plan::Plan;
use crate::engine::approvers::{self, Approvals};
use crate::engine::attempts::enqueue;
use crate::engine::callbacks::close_by_decision;
use crate::engine::{names, rules};
use crate::planning::approval::{HoldReason, Verdict};
use crate::store::Db;

/// A callback's own plan, before and after its name is settled.
pub(super) struct Planned {
    pub plan: Plan,
    pub settled: Plan,
}

/// Acts on the verdict, and saves the callback. An approval that cannot be planned leaves it pending, with the reason.
pub(super) fn carry_out(
    db: &Db,
    config: &Config,
    callback: &mut Callback,
    verdict: &Verdict,
    planned: Result<Planned>,
) -> Result<()> {
    let reason = verdict.to_string();

    match (verdict, planned) {
        (Verdict::Approve(_), Ok(planned)) => return approve(db, config, callback, planned, reason),
        (Verdict::Approve(_), Err(problem)) => {
            callback.evidence.auto_approval = Verdict::Hold(HoldReason::Evidence(problem.message)).to_string();
        }
        _ => callback.evidence.auto_approval.clone_from(&reason),
    }
    db.save_callback(callback)?;

    if let Verdict::Deny(why) = verdict {
        close_by_decision(db, callback.id, false, ENGINE, why)?;
        *callback = db.callback(callback.id)?;
    }
    Ok(())
}

fn approve(db: &Db, config: &Config, callback: &mut Callback, planned: Planned, reason: String) -> Result<()> {
    let Planned { plan, mut settled } = planned;
    let approval = Approval::new(ENGINE, db.now(), &reason);

    // It neither counts twice, nor takes the place of a person's approval of another plan.
    if let Some(first) = config.types.standing_approval(callback, db.now())
        && (first.approval.is_by_same_person_as(&approval) || !first.plan.has_same_terms_as(&plan))
    {
        return db.save_callback(callback);
    }

    callback.evidence.auto_approval.clone_from(&reason);
    rules::count_approval(db, config, callback)?;
    let proposal = Proposal::automatic();
    if approvers::count(
        db,
        config,
        callback,
        PlanApproval {
            approval,
            proposal,
            plan,
        },
        &mut settled,
    )? == Approvals::SecondNeeded
    {
        return Ok(());
    }

    if settled.handover.is_some() {
        names::reserve(db, callback.id, &settled)?;
    }
    enqueue(db, callback, settled, Cause::Approval, ENGINE, &reason)
}
