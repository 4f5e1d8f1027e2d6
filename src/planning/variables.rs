//! Gives the variables that an operator chose to every stage of a plan.

use std::collections::BTreeMap;

use serde_json::Value;

use super::connection::refuse_conflicting_variables;
use crate::domain::choices::GivenValue;
use crate::domain::job::Backend;
use crate::domain::plan::{Action, JobSpec, Plan};
use crate::domain::provision::VariableName;
use crate::domain::text::quoted;
use crate::domain::{Problem, Result, variables};

/// Lays `given` over the stage's own variables.
pub(super) fn give_to(stage: &mut JobSpec, given: &BTreeMap<VariableName, Value>) -> Result<()> {
    if stage.action.backend() == Backend::Awx
        && let Some((variable, _)) = given.iter().find(|(_, value)| variables::holds_template(value))
    {
        return Err(Problem::invalid(format!(
            "{variable} holds Jinja's braces, which AWX may be set to evaluate; leave them out"
        )));
    }
    refuse_conflicting_variables(&stage.connection, given)?;

    for (name, value) in given {
        stage.extra_vars.insert(name.to_string(), value.clone());
    }
    if let Action::Puppet { agent, .. } = &mut stage.action {
        agent.adopt(&stage.extra_vars)?;
    }
    Ok(())
}

/// Checks a `--var` of an approval or a relaunch, and gives it the type that the plan's own value for it has.
pub(super) fn given_value(plan: &Plan, name: &VariableName, text: &str, by: &str) -> Result<GivenValue> {
    let refuse = |why: &str| Err(Problem::invalid(format!("{name} {why}")));
    let as_boolean = text.to_lowercase().parse::<bool>().ok();

    if name.starts_with("hostgate_") {
        return refuse("is for hostgate to set; choose the lasting name with --name");
    }
    if variables::looks_secret(name) && as_boolean.is_none() {
        return refuse("looks like a secret, and would be stored unencrypted; give it to the job as a credential");
    }

    let value = match plan.all_stages().find_map(|stage| stage.extra_vars.get(&**name)) {
        Some(Value::Bool(_)) => as_boolean.map(Value::Bool).ok_or("true or false"),
        Some(Value::Number(_)) => text.trim().parse().map(Value::Number).map_err(|_| "a number"),
        Some(Value::Array(_)) => parse_json(text, Value::is_array).ok_or("a JSON list, such as [\"a\", \"b\"]"),
        Some(Value::Object(_)) => parse_json(text, Value::is_object).ok_or("a JSON object, such as {\"a\": 1}"),
        _ => Ok(text.into()),
    };
    match value {
        Ok(value) => Ok(GivenValue { value, by: by.into() }),
        Err(wanted) => refuse(&format!("takes {wanted}, as in its type, and {} is not", quoted(text))),
    }
}

fn parse_json(text: &str, has_wanted_type: fn(&Value) -> bool) -> Option<Value> {
    serde_json::from_str(text).ok().filter(has_wanted_type)
}
