//! Carries into a relaunch what the callback's last run had chosen and had finished.

use super::{Operator, ServerType};
use crate::domain::callback::{Callback, State};
use crate::domain::handover::{Handover, HandoverProgress};
use crate::domain::plan::Plan;
use crate::domain::{Code, Problem, Result};

/// Keeps the operators' variables, the groups and the lasting name.
pub(super) fn keep_choices(
    server_type: &ServerType,
    callback: &Callback,
    by: Option<Operator>,
    plan: &mut Plan,
) -> Result<()> {
    let Some(last) = callback.plan() else { return Ok(()) };
    let is_same_type = last.server_type == plan.server_type;

    // What was allowed for one type may do something else in another.
    if !is_same_type && by.is_some_and(|operator| operator.actor.remote) {
        server_type.check_remote_variables(last.given_variables.keys())?;
    }
    plan.given_variables.clone_from(&last.given_variables);

    // A name that was released is given up, unless a stage that is done was given it.
    let wants_same_name = is_same_type && (!callback.has_released_name || last.stages_done() > 0);
    if let Some((last, handover)) = last.handover.as_ref().zip(plan.handover.as_mut())
        && last.inventory.may_be(&handover.inventory)
        && last.controller == handover.controller
    {
        keep_name(last, wants_same_name, handover);
        if is_same_type {
            handover.group_changes.clone_from(&last.group_changes);
        }
    }
    Ok(())
}

/// The stages that are done were given the name, and a host may have it already.
fn keep_name(last: &Handover, wants_same_name: bool, handover: &mut Handover) {
    let may_have_host = last.progress != HandoverProgress::NotTried;
    let was_set_at_approval = last.name.finished().is_some() && !last.is_named_by_job;

    if may_have_host || (wants_same_name && was_set_at_approval) {
        handover.name = last.name.clone();
        handover.host_id.clone_from(&last.host_id);
        handover.is_named_by_job = last.is_named_by_job;
        handover.progress = last.progress;
        // The host to adopt, if any, is known by now.
        handover.may_adopt = false;
    }
}

/// Moves `plan` past the stages that are done. A callback that is done, or that gets another type, starts again.
pub(super) fn skip_finished_stages(callback: &Callback, last: &Plan, plan: &mut Plan) -> Result<()> {
    if callback.state == State::Done || last.server_type != plan.server_type {
        return Ok(());
    }

    for finished in last.all_stages().take(last.stages_done()) {
        let is_same_stage = plan.due_handover().is_none() && plan.job_spec.action == finished.action;
        if !is_same_stage || !plan.advance() {
            let why = format!(
                "the stages of {} have changed since {} ran, so there is no step to go on from; \
                 relaunch with --from-start, or with s in the console's dialog",
                plan.server_type, finished.action
            );
            return Err(Problem::refused(why).with_code(Code::PlanChanged));
        }
    }
    plan.stages.artifacts.clone_from(&last.stages.artifacts);
    Ok(())
}
