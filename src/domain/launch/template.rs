//! A job template or a workflow template of the controller.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::Question;
use crate::domain::host::InventoryRef;
use crate::domain::job::Backend;
use crate::domain::text::quoted;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum TemplateKind {
    Job,
    Workflow,
}

/// A field that a template lets a launch set. The controller ignores any other, and starts the job anyway.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Prompt {
    Inventory,
    Limit,
    Tags,
    Check,
    Variables,
}

impl Prompt {
    /// How an administrator of the controller turns it on.
    pub fn fix(self) -> String {
        let field = match self {
            Self::Inventory => "Inventory",
            Self::Limit => "Limit",
            Self::Tags => "Job Tags",
            Self::Check => "Job Type",
            Self::Variables => "Variables",
        };
        format!("tick \"Prompt on launch\" beside {field}")
    }
}

/// An inventory, as a template refers to it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct InventoryLink {
    /// Such as `awx:3`.
    pub id: String,
    pub name: String,
}

impl InventoryLink {
    /// The controller's inventory of this name, in whichever organization.
    pub fn by_name(&self) -> InventoryRef {
        InventoryRef {
            backend: Backend::Awx,
            name: self.name.clone(),
            organization: None,
        }
    }
}

/// What a launch, a workflow or one of its nodes passes down. `None` leaves a field as it is.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Settings {
    pub inventory: Option<InventoryLink>,
    pub limit: Option<String>,
    pub tags: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Template {
    /// Such as `awx:8`.
    pub id: String,
    pub name: String,
    pub kind: TemplateKind,
    pub organization: Option<String>,
    pub description: String,
    /// Its own inventory, limit and tags.
    #[serde(flatten)]
    pub defaults: Settings,
    /// Whether it runs in check mode by itself.
    pub check: bool,
    pub prompts: Vec<Prompt>,
    pub survey: Vec<Question>,
    /// Whether hostgate's account on the controller may start it.
    pub executable: bool,
}

impl Template {
    pub fn asks(&self, prompt: Prompt) -> bool {
        self.prompts.contains(&prompt)
    }

    pub fn question(&self, variable: &str) -> Option<&Question> {
        self.survey.iter().find(|question| question.variable == variable)
    }
}

impl fmt::Display for Template {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.kind {
            TemplateKind::Job => write!(f, "template {}", quoted(&self.name)),
            TemplateKind::Workflow => write!(f, "workflow {}", quoted(&self.name)),
        }
    }
}

/// A template with all that it runs. Nodes that run on no host, such as approvals, are left out.
#[derive(Debug, Clone)]
pub struct Step {
    pub template: Template,
    /// What its node in the parent workflow sets.
    pub node_settings: Settings,
    pub nodes: Vec<Step>,
}
