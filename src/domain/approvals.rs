//! Two-person approval: the first approval of a plan waits on its callback until another person approves the same plan.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::access::{Actor, Role};
use super::audit::ENGINE;
use super::choices::Choices;
use super::handover::Handover;
use super::is_default;
use super::plan::Plan;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Approval {
    pub by: String,
    pub at: Timestamp,
    pub reason: String,
}

impl Approval {
    pub fn new(by: &str, at: Timestamp, reason: &str) -> Self {
        Self {
            by: by.into(),
            at,
            reason: reason.into(),
        }
    }

    /// A person is known by the name of their token, or on the server by their login name. All automatic approvals have
    /// the engine's name, and so count as one person.
    pub fn is_by_same_person_as(&self, other: &Self) -> bool {
        self.by.trim().to_lowercase() == other.by.trim().to_lowercase()
    }
}

/// What someone asks for with an approval or a relaunch. The plan follows from this and the config.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Proposal {
    pub by: String,
    pub is_remote: bool,
    pub server_type: Option<String>,
    pub choices: Choices,
}

impl Proposal {
    pub fn new(actor: &Actor, server_type: Option<&str>, choices: &Choices) -> Self {
        Self {
            by: actor.name.clone(),
            is_remote: actor.remote,
            server_type: server_type.map(str::to_owned),
            choices: choices.clone(),
        }
    }

    /// The engine never chooses anything.
    pub fn automatic() -> Self {
        Self {
            by: ENGINE.into(),
            is_remote: false,
            server_type: None,
            choices: Choices::default(),
        }
    }

    pub fn has_choices(&self) -> bool {
        self.server_type.is_some() || !is_default(&self.choices)
    }

    /// The same choices as flags of `approve` or `relaunch`.
    pub fn as_flags(&self) -> String {
        let Choices {
            name,
            groups,
            adopt,
            variables,
            from_start,
        } = &self.choices;
        let mut flags = Vec::new();

        flags.extend(
            self.server_type
                .iter()
                .map(|name| format!("--type {}", shell_words::quote(name))),
        );
        flags.extend(name.iter().map(|name| format!("--name {name}")));
        flags.extend(groups.add.iter().map(|group| format!("--group {group}")));
        flags.extend(groups.remove.iter().map(|group| format!("--without-group {group}")));
        flags.extend(
            variables
                .iter()
                .map(|(name, value)| format!("--var {name}={}", shell_words::quote(value))),
        );
        flags.extend(adopt.then(|| "--adopt".into()));
        flags.extend(from_start.then(|| "--from-start".into()));
        flags.join(" ")
    }

    pub fn actor(&self) -> Actor {
        Actor {
            name: self.by.clone(),
            role: Role::Operator,
            read_only: false,
            remote: self.is_remote,
        }
    }
}

/// An approval with what it is an approval of.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct PlanApproval {
    pub approval: Approval,
    pub proposal: Proposal,
    /// Before a `{n}` in its name is filled in, since other machines may take numbers until the second approval.
    pub plan: Plan,
}

impl Plan {
    /// Whether both run the same jobs on the same machine and make the same host, whichever step each is at.
    pub fn does_same_as(&self, other: &Self) -> bool {
        let has_same_handover = match (&self.handover, &other.handover) {
            (Some(own), Some(other)) => own.makes_same_host_as(other),
            (own, other) => own == other,
        };

        has_same_handover
            && self.server_type == other.server_type
            && self.address == other.address
            && self.ssh_host_keys == other.ssh_host_keys
            && self.all_stages().eq(other.all_stages())
    }

    /// Whether an approval of one is an approval of the other.
    pub fn has_same_terms_as(&self, other: &Self) -> bool {
        let may_adopt = |plan: &Self| plan.handover.as_ref().is_some_and(|handover| handover.may_adopt);
        self.does_same_as(other) && self.stages_done() == other.stages_done() && may_adopt(self) == may_adopt(other)
    }
}

impl Handover {
    fn makes_same_host_as(&self, other: &Self) -> bool {
        self.inventory == other.inventory
            && self.controller == other.controller
            && self.name == other.name
            && self.host_id == other.host_id
            && self.variables == other.variables
            && self.groups() == other.groups()
    }
}
