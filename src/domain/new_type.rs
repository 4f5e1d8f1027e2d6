//! A server type as an operator describes it to `hostgate types add`, before it is in the config.

use std::fmt;
use std::path::PathBuf;
use std::time::Duration;

use ipnet::IpNet;
use serde_json::Value;

use super::connection::User;
use super::host::LOCAL_PREFIX;
use super::provision::{Group, VariableName};
use super::text::{joined, quoted};
use super::variables::{self, Assignment, Variables};
use super::{Problem, Result};

/// What a new type runs.
#[derive(Debug, Clone, PartialEq)]
pub enum Runs {
    Template(String),
    Workflow(String),
    Playbook(PathBuf),
    Command(Vec<String>),
}

impl Runs {
    /// Takes a command line once it has been split into words. No shell ever runs it.
    pub fn command(words: Result<Vec<String>, shell_words::ParseError>) -> Result<Self> {
        // The line is not repeated, because people put secrets in arguments.
        match words {
            Ok(argv) if argv.is_empty() => Err(Problem::invalid("the command is empty; name a program")),
            Ok(argv) => Ok(Self::Command(argv)),
            Err(_) => Err(Problem::invalid("the command has a quote that is not closed; close it")),
        }
    }

    pub fn is_on_controller(&self) -> bool {
        matches!(self, Self::Template(_) | Self::Workflow(_))
    }
}

impl fmt::Display for Runs {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Template(name) => write!(f, "template {name}"),
            Self::Workflow(name) => write!(f, "workflow {name}"),
            Self::Playbook(path) => write!(f, "playbook {}", path.display()),
            Self::Command(argv) => write!(f, "command {}", argv.first().map_or("", String::as_str)),
        }
    }
}

#[derive(Debug, Clone, PartialEq)]
pub struct NewType {
    pub name: String,
    pub runs: Runs,
    pub credentials: Vec<String>,
    /// The provisioning inventory, in place of that in `[awx]`.
    pub inventory: Option<String>,
    /// Whether to create the provisioning inventory if the controller does not have it.
    pub create_inventory: bool,
    pub organization: Option<String>,
    pub extra_vars: Variables,
    pub aliases: Vec<String>,
    pub auto_approve: Vec<IpNet>,
    pub timeout: Option<Duration>,
    pub user: Option<User>,
    /// A reference to the secret, never the key itself.
    pub private_key: Option<String>,
    pub handover: Option<NewHandover>,
    /// Whether a type of this name may be overwritten.
    pub replace: bool,
}

#[derive(Debug, Clone, PartialEq)]
pub struct NewHandover {
    /// An inventory of the controller, or `local:NAME`.
    pub inventory: String,
    pub groups: Vec<Group>,
    pub create_groups: bool,
    pub name_pattern: String,
    pub vars: Variables,
    pub trust_claims: bool,
}

impl NewType {
    /// A type with every other setting at its default.
    pub fn new(name: &str, runs: Runs) -> Self {
        Self {
            name: name.trim().into(),
            runs,
            credentials: Vec::new(),
            inventory: None,
            create_inventory: false,
            organization: None,
            extra_vars: Variables::new(),
            aliases: Vec::new(),
            auto_approve: Vec::new(),
            timeout: None,
            user: None,
            private_key: None,
            handover: None,
            replace: false,
        }
    }

    /// The lasting inventory, if it is one of the controller's.
    pub fn handover_to_controller(&self) -> Option<&NewHandover> {
        self.handover.as_ref().filter(|handover| !handover.is_local())
    }

    /// One line for a confirmation and for the audit trail. It leaves out values that may be secret.
    pub fn summary(&self) -> String {
        let mut text = format!("runs {}", self.runs);
        if !self.credentials.is_empty() {
            text += &format!(" with {}", self.credentials.join(", "));
        }
        if let Some(inventory) = &self.inventory {
            text += &format!(" in {inventory}");
        }

        if let Some(handover) = &self.handover {
            text += &format!("; hands over to {} as {}", handover.inventory, handover.name_pattern);
            if !handover.groups.is_empty() {
                text += &format!(", in {}", joined(&handover.groups, ", "));
            }
        }
        if !self.auto_approve.is_empty() {
            text += &format!("; approves calls from {}", joined(&self.auto_approve, ", "));
        }
        text
    }
}

impl NewHandover {
    /// A hand-over with no groups, whose hosts are named after the type.
    pub fn new(type_name: &str, inventory: &str) -> Self {
        Self {
            inventory: inventory.trim().into(),
            groups: Vec::new(),
            create_groups: false,
            name_pattern: default_name_pattern(type_name),
            vars: Variables::new(),
            trust_claims: false,
        }
    }

    pub fn is_local(&self) -> bool {
        self.inventory.starts_with(LOCAL_PREFIX)
    }

    /// Its groups that are not `known`, and that a hand-over would not create.
    pub fn missing_groups(&self, known: &[String]) -> Vec<&Group> {
        let is_created = self.create_groups || self.is_local();
        let is_missing = |group: &&Group| !is_created && !known.iter().any(|name| name.eq_ignore_ascii_case(group));
        self.groups.iter().filter(is_missing).collect()
    }
}

/// The type's name as a host name may spell it, and then a number: `rhel{n:02}`, or `rhel-9-{n:02}`.
pub fn default_name_pattern(type_name: &str) -> String {
    const LONGEST_STEM: usize = 40;

    let lower: String = type_name.to_ascii_lowercase().chars().take(LONGEST_STEM).collect();
    let words = lower.split(|c: char| !c.is_ascii_alphanumeric());
    let stem = joined(words.filter(|word| !word.is_empty()), "-");

    match stem.chars().last() {
        None => "host{n:02}".into(),
        // Without the dash, the first machine of type `rhel9` would be `rhel901`.
        Some('0'..='9') => format!("{stem}-{{n:02}}"),
        Some(_) => format!("{stem}{{n:02}}"),
    }
}

/// Groups that are separated by commas or spaces.
pub fn parse_groups(text: &str) -> Result<Vec<Group>> {
    super::text::list_items(text).map(str::parse).collect()
}

/// Variables for the config, which must hold no secret.
pub fn parse_variables(assignments: impl IntoIterator<Item = Assignment>) -> Result<Variables> {
    let mut all = Variables::new();
    for Assignment { name, value } in assignments {
        let one = Variables::from_iter([(name.clone(), typed_value(&value))]);
        if variables::redacted(one.clone()) != one {
            return Err(Problem::invalid(format!(
                "{} looks like a secret, which the config must not hold; keep it in a credential or a vault",
                quoted(&name)
            )));
        }

        name.parse::<VariableName>()?;
        all.extend(one);
    }
    Ok(all)
}

/// A survey refuses text where it wants a number or a list. A decimal stays text, or version 9.10 would become 9.1.
fn typed_value(text: &str) -> Value {
    match serde_json::from_str(text) {
        Ok(Value::Number(number)) if number.is_i64() => number.into(),
        Ok(value @ (Value::Bool(_) | Value::String(_) | Value::Array(_) | Value::Object(_))) => value,
        _ => text.into(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_default_pattern_is_a_host_name_whatever_the_type_is_called() {
        for (type_name, pattern) in [
            ("Web", "web{n:02}"),
            ("RHEL 9", "rhel-9-{n:02}"),
            ("_db.main_", "db-main{n:02}"),
            ("сервер", "host{n:02}"),
        ] {
            assert_eq!(default_name_pattern(type_name), pattern);
        }
    }

    #[test]
    fn only_values_that_lose_nothing_by_it_get_a_type() {
        for (text, value) in [
            ("2", json!(2)),
            ("true", json!(true)),
            ("[\"dns\"]", json!(["dns"])),
            ("\"2\"", json!("2")),
            ("9.10", json!("9.10")),
            ("007", json!("007")),
            ("null", json!("null")),
        ] {
            assert_eq!(typed_value(text), value);
        }
    }
}
