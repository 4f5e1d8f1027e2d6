//! The launch of a template that an operator asks for, and the rules that it must pass before anything is sent.

mod host_pattern;
mod reach;
mod survey;
mod template;
mod variables;

use std::collections::BTreeMap;
use std::fmt;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

pub use self::host_pattern::{HostPattern, limit_naming};
pub use self::reach::{Reach, Run, reach};
pub use self::survey::{Question, QuestionKind};
pub use self::template::{InventoryLink, Prompt, Settings, Step, Template, TemplateKind};
pub use self::variables::{LaunchVariables, launch_variables};
use super::attempt::Marker;
use super::job::JobId;

/// What the operator asked for. Whatever is left out stays as the template has it.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct LaunchSpec {
    /// A name, or an id such as `awx:8`.
    pub template: String,
    /// A name, or an id such as `awx:3`.
    pub inventory: Option<String>,
    pub limit: Option<String>,
    pub tags: Option<String>,
    pub check: bool,
    /// Accepts a run with no limit. It never removes a limit that the template has.
    pub all_hosts: bool,
    /// As typed. The survey gives them their types.
    pub variables: BTreeMap<String, String>,
    pub secrets: BTreeMap<String, SecretAnswer>,
}

/// A secret on its way to the controller. It is sent to the engine, and never stored or printed.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct SecretAnswer(String);

impl SecretAnswer {
    pub fn new(secret: &str) -> Self {
        Self(secret.into())
    }

    pub fn expose(&self) -> &str {
        &self.0
    }
}

impl fmt::Debug for SecretAnswer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(super::variables::HIDDEN)
    }
}

/// What is saved before a launch is sent, so that its job can be found if the answer is lost.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct SentLaunch {
    pub marker: Marker,
    /// False if the template takes neither variables nor a limit, so that the job cannot carry the marker.
    pub is_marked: bool,
    pub template_name: String,
    pub template_number: u64,
    /// The template's newest job before the launch. Ours has a higher number.
    pub after_job: u64,
    /// What the job must have.
    pub inventory_number: Option<u64>,
    pub limit: String,
    pub at: Timestamp,
    /// Whether the audit trail already says that the launch was not confirmed.
    pub is_reported: bool,
}

/// Who asked for a launch, and the job that came of it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct LaunchRecord {
    pub by: String,
    pub at: Timestamp,
    /// The controller that `job` belongs to.
    pub controller: Option<String>,
    /// None while the launch has no answer.
    pub job: Option<JobId>,
}
