//! The things that a site holds, as tests describe them.
//!
//! Fields are public so that a test names only what it cares about:
//! `Template { ask_limit: false, ..Template::new("X") }`.

use std::time::Duration;

use jiff::Timestamp;
use serde_json::{Map, Value};

use super::Behavior;

const DEFAULT_ORGANIZATION: &str = "Default";

/// The account's role on an object. On a template, `Use` stands for Execute, and for Approve on its approvals.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Access {
    None,
    Read,
    Use,
    Admin,
}

#[derive(Clone, Debug)]
pub struct Inventory {
    pub name: String,
    /// An organization exists as soon as something names it.
    pub organization: String,
    /// Empty, `smart` or `constructed`. Only the first takes new hosts.
    pub kind: &'static str,
    pub access: Access,
    /// Pairs of a parent group and its child.
    pub nested_groups: Vec<(String, String)>,
    pub sources: Vec<InventorySource>,
}

/// Where an inventory is synced from. It is listed, but never run.
#[derive(Clone, Debug)]
pub struct InventorySource {
    pub name: &'static str,
    pub overwrite: bool,
    pub overwrite_vars: bool,
}

/// A group exists from the moment that anything names it, and stays when its last host has gone.
#[derive(Clone, Debug, PartialEq)]
pub struct Group {
    pub inventory: u64,
    pub name: String,
}

impl Inventory {
    pub fn new(name: &str) -> Self {
        Self {
            name: name.into(),
            organization: DEFAULT_ORGANIZATION.into(),
            kind: "",
            access: Access::Admin,
            nested_groups: Vec::new(),
            sources: Vec::new(),
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Host {
    /// Set when the host is added, as is `inventory`.
    pub id: u64,
    pub inventory: u64,
    pub name: String,
    pub description: String,
    pub enabled: bool,
    /// JSON or YAML, kept as text like the real field.
    pub variables: String,
    pub groups: Vec<String>,
    pub created: Timestamp,
    pub modified: Timestamp,
    pub last_job: Option<u64>,
}

impl Host {
    pub fn new(name: &str) -> Self {
        let now = Timestamp::now();
        Self {
            id: 0,
            inventory: 0,
            name: name.into(),
            description: String::new(),
            enabled: true,
            variables: String::new(),
            groups: Vec::new(),
            created: now,
            modified: now,
            last_job: None,
        }
    }

    /// Created and last changed this long ago.
    pub fn aged(self, age: Duration) -> Self {
        let then = Timestamp::now() - age;
        Self {
            created: then,
            modified: then,
            ..self
        }
    }

    pub fn with_variables(self, variables: Value) -> Self {
        Self {
            variables: variables.to_string(),
            ..self
        }
    }

    pub fn with_yaml(self, variables: &str) -> Self {
        Self {
            variables: variables.into(),
            ..self
        }
    }

    pub fn with_description(self, description: &str) -> Self {
        Self {
            description: description.into(),
            ..self
        }
    }

    pub fn in_group(mut self, group: &str) -> Self {
        self.groups.push(group.into());
        self
    }

    pub fn disabled(self) -> Self {
        Self { enabled: false, ..self }
    }

    /// One parsed variable, or null.
    pub fn variable(&self, name: &str) -> Value {
        parse_variables(&self.variables)
            .and_then(|mut all| all.remove(name))
            .unwrap_or_default()
    }
}

/// Reads a mapping from JSON or YAML, as AWX does wherever it takes variables.
pub(super) fn parse_variables(text: &str) -> Option<Map<String, Value>> {
    if matches!(text.trim(), "" | "---") {
        return Some(Map::new());
    }
    serde_json::from_str(text)
        .ok()
        .or_else(|| serde_saphyr::from_str(text).ok())
}

#[derive(Clone, Debug)]
pub struct Credential {
    pub name: String,
    pub organization: String,
    /// `ssh`, `vault` or `aws`.
    pub kind: &'static str,
    pub vault_id: Option<String>,
    /// The password is "ASK": it must be typed at each launch.
    pub asks_password: bool,
    pub access: Access,
}

impl Credential {
    pub fn machine(name: &str) -> Self {
        Self {
            name: name.into(),
            organization: DEFAULT_ORGANIZATION.into(),
            kind: "ssh",
            vault_id: None,
            asks_password: false,
            access: Access::Admin,
        }
    }

    pub fn vault(name: &str, vault_id: Option<&str>) -> Self {
        Self {
            kind: "vault",
            vault_id: vault_id.map(Into::into),
            ..Self::machine(name)
        }
    }

    pub(super) fn credential_type(&self) -> (u64, &'static str) {
        match self.kind {
            "ssh" => (1, "Machine"),
            "vault" => (3, "Vault"),
            "aws" => (5, "Amazon Web Services"),
            other => panic!("the stand-in has no credential kind {other:?}"),
        }
    }

    /// A job holds one credential in each slot: one of each type, except that vaults differ by their id.
    pub(super) fn slot(&self) -> String {
        let (_, name) = self.credential_type();
        self.vault_id
            .as_ref()
            .map_or_else(|| name.into(), |id| format!("{name} (id={id})"))
    }

    pub(super) fn password_needed(&self) -> Option<String> {
        let field = format!("{}_password", self.kind);
        self.asks_password.then(|| {
            self.vault_id
                .as_ref()
                .map_or(field.clone(), |id| format!("{field}.{id}"))
        })
    }
}

/// A step of a workflow. Steps run in order, each on the success of the one before.
#[derive(Clone, Debug)]
pub enum Node {
    /// A job template, or another workflow.
    Template(u64),
    /// A template that runs only if the step before it fails. The workflow then ends, with this one's result.
    OnFailure(u64),
    Approval(&'static str),
    /// A project update. It is listed, but passed over when the workflow runs.
    ProjectSync(&'static str),
}

/// A job template, or a workflow if it has `nodes`.
#[derive(Clone, Debug)]
pub struct Template {
    pub name: String,
    pub organization: String,
    pub inventory: Option<u64>,
    pub limit: String,
    pub credentials: Vec<u64>,
    pub ask_inventory: bool,
    pub ask_limit: bool,
    pub ask_variables: bool,
    pub ask_credential: bool,
    pub ask_tags: bool,
    pub ask_job_type: bool,
    /// Reads report every prompt as on while a launch obeys the real flags, as if edited between the two.
    pub claims_all_prompts: bool,
    pub allow_simultaneous: bool,
    pub check_mode: bool,
    pub slices: usize,
    /// Questions in AWX's own form, such as `{"variable": "disks", "type": "integer", "required": true}`.
    pub survey: Vec<Value>,
    pub nodes: Option<Vec<Node>>,
    pub access: Access,
    pub behavior: Behavior,
}

impl Template {
    /// The prompts that provisioning needs are on, and jobs succeed at once. It points at Production, so an ignored prompt does visible harm.
    pub fn new(name: &str) -> Self {
        Self {
            name: name.into(),
            organization: DEFAULT_ORGANIZATION.into(),
            inventory: Some(super::PRODUCTION),
            limit: String::new(),
            credentials: Vec::new(),
            ask_inventory: true,
            ask_limit: true,
            ask_variables: true,
            ask_credential: true,
            ask_tags: false,
            ask_job_type: false,
            claims_all_prompts: false,
            allow_simultaneous: true,
            check_mode: false,
            slices: 1,
            survey: Vec::new(),
            nodes: None,
            access: Access::Admin,
            behavior: Behavior::succeed(),
        }
    }

    pub fn workflow(name: &str, nodes: impl Into<Vec<Node>>) -> Self {
        Self {
            inventory: None,
            nodes: Some(nodes.into()),
            ask_credential: false,
            ..Self::new(name)
        }
    }

    pub fn without_prompts(self) -> Self {
        Self {
            ask_inventory: false,
            ask_limit: false,
            ask_variables: false,
            ask_credential: false,
            ..self
        }
    }

    pub(super) fn is_workflow(&self) -> bool {
        self.nodes.is_some()
    }
}
