//! Whether the account and the master's settings allow all that hostgate does.

use regex::bytes::Regex;
use serde_json::{Value, json};

use super::Salt;
use crate::domain::health::{Finding, Level};
use crate::domain::{Problem, Result};

const KEY_FUNCTIONS: [&str; 5] = [
    "key.list_all",
    "key.print",
    "key.accept_dict",
    "key.reject_dict",
    "key.delete_dict",
];
const MINION_FUNCTIONS: [&str; 4] = ["test.ping", "state.apply", "saltutil.find_job", "saltutil.kill_job"];
/// Aimed at this, a call shows that its client is switched on and reaches no machine.
const NO_MINION: &str = "hostgate-doctor.invalid";

#[derive(Clone, Copy)]
enum Scope {
    Wheel,
    Runner,
    Minions,
}

/// Salt takes each name as a regular expression that is anchored at its start.
fn names(rule: &Value, function: &str) -> bool {
    match rule {
        Value::String(pattern) => {
            Regex::new(&format!("(?-u)^(?:{pattern})")).is_ok_and(|regex| regex.is_match(function.as_bytes()))
        }
        Value::Array(rules) => rules.iter().any(|rule| names(rule, function)),
        // Conditions on its arguments, which are not judged here.
        Value::Object(rules) => rules.keys().any(|pattern| names(&pattern.as_str().into(), function)),
        _ => false,
    }
}

/// Trying the functions would be surer, but rejecting or deleting even nothing makes every minion log in again.
fn allows(permissions: &Value, scope: Scope, function: &str) -> bool {
    let (module, short) = function.split_once('.').unwrap_or_default();
    let grants = |subject: &str, rules: Option<&Value>| {
        let named = |name| rules.is_none_or(|rules| names(rules, name));
        match (scope, subject.strip_prefix('@')) {
            (Scope::Wheel, Some("wheel" | "wheels")) | (Scope::Runner, Some("runner" | "runners")) => named(function),
            (Scope::Wheel | Scope::Runner, Some(name)) => name == module && named(short),
            (Scope::Minions, None) => names(rules.unwrap_or(&subject.into()), function),
            _ => false,
        }
    };
    permissions.as_array().into_iter().flatten().any(|entry| match entry {
        Value::String(subject) => grants(subject, None),
        entry => entry
            .as_object()
            .into_iter()
            .flatten()
            .any(|(subject, rules)| grants(subject, Some(rules))),
    })
}

impl Salt {
    fn require(&self, permissions: &Value, scope: Scope, functions: &[&str]) -> Result<()> {
        let missing: Vec<_> = functions
            .iter()
            .copied()
            .filter(|name| !allows(permissions, scope, name))
            .collect();
        if missing.is_empty() {
            return Ok(());
        }
        let subject = match scope {
            Scope::Wheel => "@wheel",
            Scope::Runner => "@runner",
            Scope::Minions => "*",
        };
        let (username, missing) = (&self.http.settings.username, missing.join(", "));
        Err(Problem::refused(format!(
            "{username} lacks '{subject}': [{missing}] in the master's external_auth; add it"
        )))
    }

    pub(super) async fn check_key_access(&self) -> Vec<Finding> {
        let settings = &self.http.settings;
        let permissions = match self.http.permissions().await {
            Ok(permissions) => permissions,
            Err(problem) => return vec![Finding::new(Level::Error, "salt login", problem.message)],
        };
        let keys = async {
            self.require(&permissions, Scope::Wheel, &KEY_FUNCTIONS)?;
            self.undecided().await?;
            Ok(if allows(&permissions, Scope::Wheel, "key.gen_accept") {
                "they can be listed, decided and made".to_owned()
            } else {
                "they can be listed and decided; without key.gen_accept, `salt keygen` needs its local mode".to_owned()
            })
        };
        vec![
            Finding::new(
                Level::Ok,
                "salt login",
                format!("{} at {}", settings.username, settings.url),
            ),
            Finding::from_result("salt keys", keys.await),
        ]
    }

    pub(super) async fn check_job_access(&self) -> Result<()> {
        let permissions = self.http.permissions().await?;
        self.require(&permissions, Scope::Minions, &MINION_FUNCTIONS)?;
        self.require(&permissions, Scope::Runner, &["jobs.list_job"])?;
        let probes = tokio::join!(
            self.http.runner("jobs.list_job", json!({"jid": "0".repeat(20)})),
            self.http.ask(NO_MINION, "test.ping", &[]),
            self.http.publish(NO_MINION, "test.ping", json!({})),
        );
        // An account that is kept to some minions is rightly refused this one.
        let problems = [probes.0.err(), probes.1.err(), probes.2.err()].into_iter().flatten();
        problems
            .into_iter()
            .find(|problem| !problem.message.contains("may not call test.ping"))
            .map_or(Ok(()), Err)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn permissions_are_read_in_each_form_that_salt_takes() {
        for (permissions, wheel, runner, minions) in [
            (json!({}), false, false, false),
            (json!(["@wheel"]), true, false, false),
            (json!([".*"]), false, false, true),
            (json!(["@jobs", {"@key": [r"pri\w+"]}]), true, true, false),
            (
                json!([{"@wheel": ["key.list_all"]}, {"@runner": ["jobs.*"]}, {"web*": ["test.*"]}]),
                false,
                true,
                false,
            ),
            (json!([{"*": [{"state.apply": {"args": ["web"]}}]}]), false, false, true),
        ] {
            let found = (
                allows(&permissions, Scope::Wheel, "key.print"),
                allows(&permissions, Scope::Runner, "jobs.list_job"),
                allows(&permissions, Scope::Minions, "state.apply"),
            );
            assert_eq!(found, (wheel, runner, minions), "{permissions}");
        }
    }
}
