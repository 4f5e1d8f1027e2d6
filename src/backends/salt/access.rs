//! Checks that the account and the master's settings allow all that hostgate does.

use regex::bytes::Regex;
use serde_json::{Value, json};

use super::Salt;
use crate::domain::health::{Finding, Level};
use crate::domain::{Code, Problem, Result};

const KEY_FUNCTIONS: [&str; 5] = [
    "key.list_all",
    "key.print",
    "key.accept_dict",
    "key.reject_dict",
    "key.delete_dict",
];
const MINION_FUNCTIONS: [&str; 4] = ["test.ping", "state.apply", "saltutil.find_job", "saltutil.kill_job"];
/// A call to this minion shows that its client is switched on, and reaches no machine.
const NO_MINION: &str = "hostgate-doctor.invalid";

/// Where a function runs.
#[derive(Clone, Copy)]
enum Scope {
    Wheel,
    Runner,
    Minions,
}

/// Salt reads each name as a regular expression that is anchored at its start.
fn pattern_matches(pattern: &str, function: &str) -> bool {
    Regex::new(&format!("(?-u)^(?:{pattern})")).is_ok_and(|regex| regex.is_match(function.as_bytes()))
}

fn rule_matches(rule: &Value, function: &str) -> bool {
    match rule {
        Value::String(pattern) => pattern_matches(pattern, function),
        Value::Array(rules) => rules.iter().any(|rule| rule_matches(rule, function)),
        // The values are conditions on the function's arguments, which are not checked here.
        Value::Object(rules) => rules.keys().any(|pattern| pattern_matches(pattern, function)),
        _ => false,
    }
}

/// Whether one entry of `external_auth`, which is `subject` alone or `subject: rules`, allows the function.
fn entry_allows(subject: &str, rules: Option<&Value>, scope: Scope, function: &str) -> bool {
    let rules_allow = |name| rules.is_none_or(|rules| rule_matches(rules, name));

    match (scope, subject.strip_prefix('@')) {
        (Scope::Wheel, Some("wheel" | "wheels")) | (Scope::Runner, Some("runner" | "runners")) => rules_allow(function),
        (Scope::Wheel | Scope::Runner, Some(allowed_module)) => {
            let (module, short_name) = function.split_once('.').unwrap_or_default();
            allowed_module == module && rules_allow(short_name)
        }
        // With rules, the subject names minions. Alone, it names functions.
        (Scope::Minions, None) => match rules {
            Some(rules) => rule_matches(rules, function),
            None => pattern_matches(subject, function),
        },
        _ => false,
    }
}

/// Trying the functions would be surer, but rejecting or deleting even no key makes every minion log in again.
fn allows(permissions: &Value, scope: Scope, function: &str) -> bool {
    permissions.as_array().into_iter().flatten().any(|entry| match entry {
        Value::String(subject) => entry_allows(subject, None, scope, function),
        Value::Object(subjects) => subjects
            .iter()
            .any(|(subject, rules)| entry_allows(subject, Some(rules), scope, function)),
        _ => false,
    })
}

/// An account that is limited to some minions is rightly refused a call to [`NO_MINION`].
fn ignoring_missing_permission<T>(probe: Result<T>) -> Result<()> {
    match probe {
        Err(problem) if problem.code != Code::BackendPermissionMissing => Err(problem),
        _ => Ok(()),
    }
}

impl Salt {
    fn require(&self, permissions: &Value, scope: Scope, functions: &[&str]) -> Result<()> {
        let mut missing = functions.to_vec();
        missing.retain(|function| !allows(permissions, scope, function));
        if missing.is_empty() {
            return Ok(());
        }

        let username = &self.http.settings.username;
        let missing = missing.join(", ");
        let subject = match scope {
            Scope::Wheel => "@wheel",
            Scope::Runner => "@runner",
            Scope::Minions => "*",
        };
        let message = format!("{username} lacks '{subject}': [{missing}] in the master's external_auth; add it");
        Err(Problem::refused(message).with_code(Code::BackendPermissionMissing))
    }

    pub(super) async fn check_key_access(&self) -> Vec<Finding> {
        let permissions = match self.http.permissions().await {
            Ok(permissions) => permissions,
            Err(problem) => return vec![Finding::from_result("salt login", Err(problem))],
        };

        let settings = &self.http.settings;
        vec![
            Finding::new(
                Level::Ok,
                "salt login",
                format!("{} at {}", settings.username, settings.url),
            ),
            Finding::from_result("salt keys", self.check_key_functions(&permissions).await),
        ]
    }

    /// Says what the account can do with keys.
    async fn check_key_functions(&self, permissions: &Value) -> Result<String> {
        self.require(permissions, Scope::Wheel, &KEY_FUNCTIONS)?;
        self.undecided().await?;

        let abilities = if allows(permissions, Scope::Wheel, "key.gen_accept") {
            "the account can list, accept, reject and generate keys"
        } else {
            "the account can list, accept and reject keys; \
             without key.gen_accept, `salt keygen` needs its local mode"
        };
        Ok(abilities.into())
    }

    pub(super) async fn check_job_access(&self) -> Result<()> {
        let permissions = self.http.permissions().await?;
        self.require(&permissions, Scope::Minions, &MINION_FUNCTIONS)?;
        self.require(&permissions, Scope::Runner, &["jobs.list_job"])?;

        // One call through each of the three clients that a job needs shows whether the master has them switched on.
        let (looked_up, asked, published) = tokio::join!(
            self.http.runner("jobs.list_job", json!({"jid": "0".repeat(20)})),
            self.http.ask(NO_MINION, "test.ping", &[]),
            self.http.publish(NO_MINION, "test.ping", json!({})),
        );
        looked_up?;
        ignoring_missing_permission(asked)?;
        ignoring_missing_permission(published)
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
