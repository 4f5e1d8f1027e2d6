//! The controller's JSON for templates, their surveys and their nodes, and how it becomes the domain's.

use serde::Deserialize;
use serde_json::{Number, Value};

use super::wire::Summary;
use crate::domain::job::Backend;
use crate::domain::launch::{InventoryLink, Prompt, Question, QuestionKind, Settings, Template, TemplateKind};
use crate::domain::variables::{self, HIDDEN};

/// The id by which hostgate names one of the controller's objects.
pub fn public_id(number: u64) -> String {
    format!("{}:{number}", Backend::Awx)
}

/// The number in an id such as `awx:8`.
pub fn number_of(id: &str) -> Option<u64> {
    id.strip_prefix(&format!("{}:", Backend::Awx))?.parse().ok()
}

/// The fields that a template and a workflow's node share.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct SettingsRow {
    inventory: Option<u64>,
    limit: Option<String>,
    job_tags: Option<String>,
    pub summary_fields: Summary,
}

impl SettingsRow {
    /// An empty limit on a node or a workflow is passed down, and removes the limit of the template under it.
    pub fn settings(&self) -> Settings {
        let name = &self.summary_fields.inventory.name;
        Settings {
            inventory: self.inventory.map(|number| InventoryLink {
                id: public_id(number),
                name: name.clone().unwrap_or_else(|| public_id(number)),
            }),
            limit: self.limit.clone(),
            tags: self.job_tags.clone(),
        }
    }
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct Flags {
    ask_inventory_on_launch: bool,
    ask_limit_on_launch: bool,
    ask_tags_on_launch: bool,
    ask_job_type_on_launch: bool,
    ask_variables_on_launch: bool,
}

#[derive(Debug, Deserialize)]
pub struct TemplateRow {
    pub id: u64,
    pub name: String,
    description: Option<String>,
    job_type: Option<String>,
    #[serde(default)]
    pub survey_enabled: bool,
    #[serde(flatten)]
    flags: Flags,
    #[serde(flatten)]
    own: SettingsRow,
}

impl TemplateRow {
    pub fn organization(&self) -> Option<&str> {
        self.own.summary_fields.organization.name.as_deref()
    }

    pub fn into_template(self, kind: TemplateKind, survey: SurveySpec) -> Template {
        let flags = &self.flags;
        let prompts = [
            (Prompt::Inventory, flags.ask_inventory_on_launch),
            (Prompt::Limit, flags.ask_limit_on_launch),
            (Prompt::Tags, flags.ask_tags_on_launch),
            (Prompt::Check, flags.ask_job_type_on_launch),
            (Prompt::Variables, flags.ask_variables_on_launch),
        ];

        let mut defaults = self.own.settings();
        if kind == TemplateKind::Job {
            defaults.limit.take_if(|limit| limit.is_empty());
            defaults.tags.take_if(|tags| tags.is_empty());
        }

        Template {
            id: public_id(self.id),
            kind,
            organization: self.organization().map(str::to_owned),
            defaults,
            check: self.job_type.as_deref() == Some("check"),
            prompts: prompts
                .into_iter()
                .filter_map(|(prompt, is_on)| is_on.then_some(prompt))
                .collect(),
            survey: survey.spec.into_iter().map(QuestionRow::into_question).collect(),
            executable: self.own.summary_fields.user_capabilities.start != Some(false),
            description: self.description.unwrap_or_default(),
            name: self.name,
        }
    }
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct SurveySpec {
    spec: Vec<QuestionRow>,
}

/// The controller stores a survey as its author's client sent it, so most fields come in several forms.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct QuestionRow {
    variable: String,
    question_name: Option<String>,
    question_description: Option<String>,
    #[serde(rename = "type")]
    kind: String,
    required: bool,
    default: Value,
    min: Value,
    max: Value,
    choices: Value,
}

impl QuestionRow {
    fn into_question(self) -> Question {
        let kind = self.kind.parse().unwrap_or(QuestionKind::Text);
        let default = match self.default {
            Value::Null => None,
            Value::String(text) if text.is_empty() => None,
            Value::Array(items) if items.is_empty() => None,
            _ if kind == QuestionKind::Password => Some(HIDDEN.into()),
            default if kind == QuestionKind::MultiSelect => Some(items_of(&default).into()),
            default => Some(default),
        };

        // The controller's own UI stores bounds for a choice too, which mean nothing.
        let has_choices = matches!(kind, QuestionKind::MultipleChoice | QuestionKind::MultiSelect);
        Question {
            label: self
                .question_name
                .filter(|name| !name.is_empty())
                .unwrap_or_else(|| self.variable.clone()),
            variable: self.variable,
            description: self.question_description.unwrap_or_default(),
            kind,
            required: self.required,
            default,
            min: bound(&self.min).filter(|_| !has_choices),
            max: bound(&self.max).filter(|_| !has_choices),
            choices: if has_choices {
                items_of(&self.choices)
            } else {
                Vec::new()
            },
        }
    }
}

fn bound(value: &Value) -> Option<Number> {
    variables::shown(value).trim().parse().ok()
}

/// A list, or one text with an item on each line.
fn items_of(value: &Value) -> Vec<String> {
    match value {
        Value::Array(items) => items.iter().map(variables::shown).collect(),
        Value::String(text) => text
            .lines()
            .filter(|line| !line.trim().is_empty())
            .map(str::to_owned)
            .collect(),
        _ => Vec::new(),
    }
}
