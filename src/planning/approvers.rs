//! Says when a plan needs two people, and which plan a first approval still stands for.

use std::time::Duration;

use jiff::Timestamp;

use super::{Operator, Types};
use crate::domain::Result;
use crate::domain::approvals::{PlanApproval, Proposal};
use crate::domain::callback::{Callback, State};
use crate::domain::handover::Handover;
use crate::domain::plan::{Action, Plan};
use crate::domain::time::elapsed;

/// A pending callback expires by itself. One that has ended stays, so a first approval of its relaunch must not.
const RELAUNCH_APPROVAL_LIFETIME: Duration = Duration::from_secs(24 * 3600);

impl Types {
    /// None for a request at a gate that is only to be let in.
    pub fn plan_of(&self, callback: &Callback, proposal: &Proposal) -> Result<Option<Plan>> {
        let actor = proposal.actor();
        let chosen = proposal.server_type.as_deref();
        let operator = Operator {
            actor: &actor,
            choices: &proposal.choices,
        };

        self.optional_plan(&self.as_acted_on_by(&actor, callback, chosen), chosen, Some(operator))
    }

    /// The callback's first approval, unless the config or its expected row has changed the plan since.
    pub fn standing_approval<'a>(&self, callback: &'a Callback, now: Timestamp) -> Option<&'a PlanApproval> {
        let first = callback.first_approval.as_deref()?;
        let has_lapsed =
            callback.state != State::Pending && elapsed(first.approval.at, now) > RELAUNCH_APPROVAL_LIFETIME;
        let plan = self.plan_of(callback, &first.proposal).ok()??;

        (!has_lapsed && plan.has_same_terms_as(&first.plan)).then_some(first)
    }

    /// Someone who chooses nothing asks for what the first approver asked for.
    pub fn effective_proposal(&self, callback: &Callback, own: Proposal, now: Timestamp) -> Proposal {
        match self.standing_approval(callback, now) {
            Some(first) if !own.has_choices() => first.proposal.clone(),
            _ => own,
        }
    }

    /// `plan` has its name settled, so that it is known whether it adopts a host.
    pub fn needs_two_approvers(&self, callback: &Callback, plan: &Plan) -> bool {
        let last = callback.plan();
        let goes_on_with_last = |last: &Plan| {
            callback.state != State::Done && plan.does_same_as(last) && plan.stages_done() == last.stages_done()
        };
        if last.is_some_and(goes_on_with_last) {
            return false;
        }

        let is_of_such_a_type = |plan: &Plan| {
            self.find(&plan.server_type)
                .is_some_and(|known| known.needs_two_approvers)
        };
        let adoption = plan.handover.as_deref().filter(|handover| handover.adopts());

        is_of_such_a_type(plan)
            || last.is_some_and(is_of_such_a_type)
            || adoption.is_some_and(|handover| self.is_into_guarded_inventory(handover))
    }

    fn is_into_guarded_inventory(&self, handover: &Handover) -> bool {
        let guarded = self.iter().filter(|known| known.needs_two_approvers);
        let mut handovers = guarded.filter_map(|known| known.handover.as_ref());
        handovers.any(|theirs| theirs.inventory.may_be(&handover.inventory))
    }

    /// The name of a type that needs two approvers and runs the controller's template or workflow of this name.
    pub fn guarding_template(&self, name: &str, organization: Option<&str>) -> Option<&str> {
        let runs_it = |action: &Action| match action {
            Action::Template { template: named, .. } | Action::Workflow { workflow: named, .. } => {
                let organizations = named.organization.as_deref().zip(organization);
                named.name == name && organizations.is_none_or(|(ours, its)| ours == its)
            }
            _ => false,
        };

        let mut guarded = self.iter().filter(|known| known.needs_two_approvers);
        let found = guarded.find(|known| known.stages().any(|stage| runs_it(&stage.action)))?;
        Some(&found.name)
    }
}
