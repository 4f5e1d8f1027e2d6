//! Applies what an operator chose for one machine to its plan.

use super::{ServerType, variables};
use crate::domain::access::Actor;
use crate::domain::choices::Choices;
use crate::domain::handover::{Handover, HandoverProgress};
use crate::domain::plan::Plan;
use crate::domain::{Problem, Result};

/// The person who approves or relaunches, with their choices.
#[derive(Clone, Copy)]
pub struct Operator<'a> {
    pub actor: &'a Actor,
    pub choices: &'a Choices,
}

pub(super) fn apply(server_type: &ServerType, Operator { actor, choices }: Operator, plan: &mut Plan) -> Result<()> {
    choices.check_limits()?;
    if actor.remote {
        server_type.check_remote_variables(choices.variables.keys())?;
        server_type.check_remote_groups(choices.groups.all())?;
    }

    for (name, text) in &choices.variables {
        let given = variables::given_value(plan, name, text, &actor.name)?;
        plan.given_variables.insert(name.clone(), given);
    }

    match &mut plan.handover {
        Some(handover) => apply_to_handover(choices, handover),
        None if choices.is_about_handover() => Err(no_handover(server_type)),
        None => Ok(()),
    }
}

pub(super) fn no_handover(ServerType { name, .. }: &ServerType) -> Problem {
    Problem::invalid(format!(
        "{name} has no hand-over, so there is no lasting host to name, group or adopt; add [types.{name}.handover]"
    ))
}

fn apply_to_handover(choices: &Choices, handover: &mut Handover) -> Result<()> {
    handover.group_changes.extend(&choices.groups);

    let Some(name) = &choices.name else {
        handover.may_adopt |= choices.adopt;
        return Ok(());
    };
    // Leave to adopt one host is no leave to adopt another.
    handover.may_adopt = choices.adopt;
    handover.is_named_by_job = false;

    let is_same_name = handover.name.to_string().eq_ignore_ascii_case(name);
    if is_same_name && handover.progress != HandoverProgress::NotTried {
        return Ok(());
    }
    if handover.progress == HandoverProgress::Made {
        return Err(Problem::refused(format!(
            "it is {} already, and another name would make a second host; rename that host instead",
            handover.place()
        )));
    }

    handover.name = name.into();
    handover.progress = HandoverProgress::NotTried;
    handover.host_id = handover.host_id.take().filter(|_| is_same_name);
    Ok(())
}
