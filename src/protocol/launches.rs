//! The rows of templates, and what a launch would do.

use serde::{Deserialize, Serialize};

use super::filter::Searchable;
use crate::domain::launch::Template;
use crate::domain::text::{counted, joined};
use crate::domain::variables::Variables;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct TemplateRow {
    #[serde(flatten)]
    pub template: Template,
    /// Why the one who asks cannot launch it, whatever the launch would say. Roles are not considered.
    pub refusal: Option<String>,
}

impl TemplateRow {
    /// The ASKS column: its prompts, and the size of its survey.
    pub fn asks(&self) -> String {
        let template = &self.template;
        let survey = (!template.survey.is_empty()).then(|| counted(template.survey.len(), "question"));
        joined(
            survey
                .into_iter()
                .chain(template.prompts.iter().map(ToString::to_string)),
            ", ",
        )
    }

    /// All that an operator needs to know in order to launch it, each with its label.
    pub fn facts(&self) -> Vec<(&str, String)> {
        let template = &self.template;
        let mut facts = Vec::new();
        facts.extend(self.refusal.clone().map(|why| ("Refused", why)));
        facts.push((
            "Template",
            format!("{} · {} · {}", template.name, template.kind, template.id),
        ));

        let defaults = &template.defaults;
        let others = [
            ("About", template.description.clone()),
            ("Inventory", self.inventory_name().unwrap_or_default().into()),
            ("Limit", defaults.limit.clone().unwrap_or_default()),
            ("Tags", defaults.tags.clone().unwrap_or_default()),
            ("Prompts", joined(&template.prompts, ", ")),
        ];
        facts.extend(others.into_iter().filter(|(_, text)| !text.is_empty()));

        for question in &template.survey {
            let mut text = format!("{}: {}", question.label, question.allows());
            match question.default_text() {
                Some(default) => text += &format!("; by default {default}"),
                None if question.required => text += "; required",
                None => {}
            }
            facts.push((&question.variable, text));
        }
        facts
    }

    pub fn inventory_name(&self) -> Option<&str> {
        let inventory = self.template.defaults.inventory.as_ref();
        inventory.map(|inventory| inventory.name.as_str())
    }
}

impl Searchable for TemplateRow {
    const FIELDS: &[&str] = &["name", "kind", "inventory", "org", "id", "asks"];

    fn values(&self) -> Vec<String> {
        let template = &self.template;
        vec![
            template.name.clone(),
            template.kind.to_string(),
            self.inventory_name().unwrap_or_default().into(),
            template.organization.clone().unwrap_or_default(),
            template.id.clone(),
            self.asks(),
        ]
    }
}

/// The hosts of one inventory that a launch would run on. A workflow can have several targets.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct LaunchTarget {
    pub inventory: String,
    pub limit: Option<String>,
    /// None if the account cannot read the inventory, or a node's own limit cannot be worked out.
    pub hosts: Option<usize>,
    /// The names of the first few.
    pub examples: Vec<String>,
}

impl LaunchTarget {
    /// Such as "2 hosts in Production".
    pub fn size(&self) -> String {
        let hosts = match (self.hosts, &self.limit) {
            (Some(count), Some(_)) => counted(count, "host"),
            (Some(count), None) => format!("every host ({count})"),
            (None, Some(_)) => "an unknown number of hosts".into(),
            (None, None) => "every host".into(),
        };
        format!("{hosts} in {}", self.inventory)
    }

    /// The same, followed by the first few names.
    pub fn sentence(&self) -> String {
        let more = if self.hosts > Some(self.examples.len()) {
            ", …"
        } else {
            ""
        };
        match self.examples.as_slice() {
            [] => self.size(),
            names => format!("{}: {}{more}", self.size(), names.join(", ")),
        }
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct LaunchPreview {
    pub targets: Vec<LaunchTarget>,
    pub limit: Option<String>,
    pub tags: Option<String>,
    pub check: bool,
    /// With secrets hidden.
    pub variables: Variables,
    /// Stands for all of the above. A launch that sends it is refused if any of that has changed.
    pub seen: String,
    /// A fresh value for the launch's `key`.
    pub key: String,
}
