//! What an operator may choose for a machine from over the network.
//!
//! Variables and groups decide what code runs on the server and on the machine, and an adoption redirects an existing
//! host. So each is refused unless the type lists it.

use wildmatch::WildMatch;

use super::ServerType;
use crate::domain::checked::checked_text;
use crate::domain::provision::{Group, VariableName};
use crate::domain::text::quoted;
use crate::domain::{Code, Problem, Result};

checked_text!(
    /// A name, in which `*` stands for any text and `?` for any one character.
    NameGlob,
    check_glob
);

fn check_glob(text: &str) -> Result<String> {
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || "_.-*?".contains(c);
    if text.is_empty() || !text.chars().all(is_allowed) {
        return Err(Problem::invalid(format!(
            "{} is not a name or a glob; use letters, digits and _.-, with * and ? as wildcards",
            quoted(text)
        )));
    }
    Ok(text.into())
}

impl NameGlob {
    pub fn matches(&self, name: &str) -> bool {
        WildMatch::new(self).matches(name)
    }

    /// Ansible's own variables can run code on the server, so only a glob that names their prefix matches them.
    pub fn matches_variable(&self, name: &str) -> bool {
        const PREFIX: &str = "ansible_";
        self.matches(name) && (self.starts_with(PREFIX) || !name.starts_with(PREFIX))
    }
}

/// A type's `allow_vars`, `allow_groups` and `allow_adopt`.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct RemoteLimits {
    pub variables: Vec<NameGlob>,
    pub groups: Vec<NameGlob>,
    pub adoptions: Vec<NameGlob>,
}

impl ServerType {
    pub(super) fn check_remote_variables<'a>(&self, mut names: impl Iterator<Item = &'a VariableName>) -> Result<()> {
        let allowed = &self.remote_limits.variables;
        match names.find(|name| !allowed.iter().any(|glob| glob.matches_variable(name))) {
            Some(name) => Err(self.not_allowed(&format!("the variable {name}"), "allow_vars")),
            None => Ok(()),
        }
    }

    pub(super) fn check_remote_groups<'a>(&self, mut groups: impl Iterator<Item = &'a Group>) -> Result<()> {
        let allowed = &self.remote_limits.groups;
        match groups.find(|group| !allowed.iter().any(|glob| glob.matches(group))) {
            Some(group) => Err(self.not_allowed(&format!("the group {group}"), "allow_groups")),
            None => Ok(()),
        }
    }

    pub(super) fn check_remote_adoption(&self, name: &str) -> Result<()> {
        let matches = |glob: &NameGlob| WildMatch::new_case_insensitive(glob).matches(name);
        if self.remote_limits.adoptions.iter().any(matches) {
            return Ok(());
        }
        Err(self.not_allowed(&format!("adopting {name}"), "allow_adopt"))
    }

    fn not_allowed(&self, what: &str, key: &str) -> Problem {
        let message = format!(
            "{} does not allow {what}; add it to the type's `{key}` on the server",
            self.name
        );
        Problem::forbidden(message).with_code(Code::NotAllowedByType)
    }
}
