//! Launches a template. Its secrets are read here, so that an engine never follows a reference from a request.

use std::collections::BTreeMap;
use std::path::Path;

use super::Session;
use crate::domain::launch::{LaunchSpec, SecretAnswer};
use crate::domain::text::quoted;
use crate::domain::variables::Assignment;
use crate::domain::{Code, Problem, Result};
use crate::protocol::{JobRow, Launch};
use crate::secrets::{ExposeSecret, SecretRef};

/// Refuses a name that is given twice, since one of the two values would be dropped.
pub fn by_name(assignments: Vec<Assignment>) -> Result<BTreeMap<String, String>> {
    let mut values = BTreeMap::new();
    for Assignment { name, value } in assignments {
        if values.insert(name.clone(), value).is_some() {
            let fix = "give it once, with commas between several choices";
            return Err(Problem::invalid(format!("{} is given twice; {fix}", quoted(&name))));
        }
    }
    Ok(values)
}

/// `references` has the reference to each secret variable, by the variable's name.
pub async fn launch(
    session: &Session,
    mut spec: LaunchSpec,
    references: BTreeMap<String, String>,
    reason: Option<String>,
) -> Result<JobRow> {
    // A reference can run a command, which a read-only session must not do for a launch that it cannot make.
    session.context.require_writable()?;

    for (name, reference) in references {
        let secret = async { reference.parse::<SecretRef>()?.resolve(Path::new(".")).await };
        let secret = secret
            .await
            .map_err(|problem| problem.about(format!("--secret-var {}", quoted(&name))))?;
        spec.secrets.insert(name, SecretAnswer::new(secret.expose_secret()));
    }

    let request = Launch {
        spec: spec.into(),
        reason,
        seen: None,
        key: None,
    };
    session
        .ask_slow("launching", request)
        .await
        .map_err(|problem| match problem.code {
            Code::ServerUnreachable | Code::ServerUnexpectedReply => {
                let advice = "if the launch arrived, it may have started a job, so look at `hostgate audit` first";
                let message = format!("{problem}; {advice}");
                problem.with_message(message)
            }
            _ => problem,
        })
}
