//! Counts the approvals of a plan that needs two people.

use jiff::Timestamp;

use crate::config::Config;
use crate::domain::access::Actor;
use crate::domain::approvals::{PlanApproval, Proposal};
use crate::domain::audit::AuditAction;
use crate::domain::callback::{Callback, State};
use crate::domain::choices::Choices;
use crate::domain::health::{Finding, Level};
use crate::domain::plan::Plan;
use crate::domain::provision::SUPPLIED_SECRETS_GONE;
use crate::domain::text::quoted;
use crate::domain::{Code, Problem, Result};
use crate::planning::ServerType;
use crate::store::Db;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Approvals {
    Enough,
    /// The callback has been saved with its first approval.
    SecondNeeded,
}

/// What an operator asks for with an approval or a relaunch.
pub struct Request<'a> {
    pub actor: &'a Actor,
    pub server_type: Option<&'a str>,
    pub choices: &'a Choices,
    /// Whether they were shown the plan first.
    pub has_seen_plan: bool,
}

/// A second approver who chooses nothing approves what the first one chose, but never without having seen it.
pub fn proposal_and_plan(
    config: &Config,
    callback: &Callback,
    request: Request,
    now: Timestamp,
) -> Result<(Proposal, Option<Plan>)> {
    let own = Proposal::new(request.actor, request.server_type, request.choices);
    let has_own_choices = own.has_choices();
    let proposal = config.types.effective_proposal(callback, own, now);

    if proposal.has_choices() && !has_own_choices && !request.has_seen_plan {
        return Err(Problem::refused(format!(
            "{} approved it with `{}`; to approve the same plan, repeat those flags or use the console",
            proposal.by,
            proposal.as_flags()
        ))
        .with_code(Code::SecondApproverNeeded));
    }

    let plan = config.types.plan_of(callback, &proposal)?;
    Ok((proposal, plan))
}

/// Counts one approval. `settled` is its plan with the name settled, which is what gets queued if that is enough.
pub fn count(
    db: &Db,
    config: &Config,
    callback: &mut Callback,
    new: PlanApproval,
    settled: &mut Plan,
) -> Result<Approvals> {
    if !config.types.needs_two_approvers(callback, settled) {
        callback.approvals.clear();
        return Ok(Approvals::Enough);
    }

    let standing = config.types.standing_approval(callback, db.now());
    let Some(first) = standing.filter(|first| first.plan.has_same_terms_as(&new.plan)) else {
        require_supplied_secrets_at_hand(&new.plan)?;
        return save_as_first(db, callback, new, settled);
    };

    if first.approval.is_by_same_person_as(&new.approval) {
        let message = format!(
            "{} has approved this plan already, and the second approval must be another person's",
            first.approval.by
        );
        return Err(Problem::refused(message).with_code(Code::SecondApproverNeeded));
    }
    settled.pinned_process.clone_from(&first.plan.pinned_process);
    callback.approvals = vec![first.approval.clone(), new.approval];
    Ok(Approvals::Enough)
}

/// Only the approval that `hostgate provision` itself gave knows which process has the keys.
fn require_supplied_secrets_at_hand(plan: &Plan) -> Result<()> {
    if plan.needs_supplied_secrets() && plan.pinned_process.is_none() {
        return Err(Problem::refused(SUPPLIED_SECRETS_GONE));
    }
    Ok(())
}

fn save_as_first(db: &Db, callback: &mut Callback, first: PlanApproval, settled: &Plan) -> Result<Approvals> {
    let what = if callback.state == State::Pending {
        ""
    } else {
        "a relaunch "
    };
    let entry = format!(
        "first of two approvals, {what}{}: {}",
        settled.particulars(),
        first.approval.reason
    );

    db.audit_callback(&first.approval.by, AuditAction::Approve, callback, &entry)?;
    callback.first_approval = Some(first.into());
    db.save_callback(callback)?;
    Ok(Approvals::SecondNeeded)
}

/// Launching such a template, or relaunching someone else's job of it, would be a way round the second person.
pub fn refuse_guarded_template(config: &Config, name: &str, organization: Option<&str>) -> Result<()> {
    let Some(server_type) = config.types.guarding_template(name, organization) else {
        return Ok(());
    };

    let message = format!(
        "{} is run by the type {server_type}, which needs two approvers; use `hostgate provision --type {server_type}`",
        quoted(name)
    );
    Err(Problem::refused(message).with_code(Code::SecondApproverNeeded))
}

/// Warns if one person could run the same job by choosing another type.
pub fn diagnose(config: &Config, server_type: &ServerType) -> Option<Finding> {
    let shares_a_job = |other: &&ServerType| {
        !other.needs_two_approvers
            && other
                .stages()
                .any(|theirs| server_type.stages().any(|own| own.action == theirs.action))
    };

    server_type
        .needs_two_approvers
        .then(|| match config.types.iter().find(shares_a_job) {
            Some(other) => {
                let message = format!(
                    "the type {} runs the same job with one approver; give it `approvers = 2` too",
                    other.name
                );
                Finding::new(Level::Warning, "approvers", message)
            }
            None => Finding::new(Level::Ok, "approvers", "no other type runs its jobs with one approver"),
        })
}
