//! Works out where a launch would run, and refuses a field that the template or one of its nodes would ignore.

use super::{HostPattern, InventoryLink, LaunchSpec, Prompt, Settings, Step, Template, TemplateKind};
use crate::domain::text::{is_unprintable, quoted};
use crate::domain::{Code, Problem, Result};

const MAX_TAGS_LENGTH: usize = 1024;

pub struct Reach {
    /// What the launch must send. A field that the template has no prompt for is never among them.
    pub sent: Settings,
    pub sends_check: bool,
    /// What the job or the workflow then has.
    pub settings: Settings,
    pub runs: Vec<Run>,
}

/// One playbook's inventory and limit.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Run {
    /// The template or the node, as a message names it.
    pub subject: String,
    pub inventory: InventoryLink,
    pub limit: Option<String>,
}

/// `inventory` is the one that `spec` names.
pub fn reach(root: &Step, spec: &LaunchSpec, inventory: Option<InventoryLink>) -> Result<Reach> {
    let template = &root.template;
    let asked = Settings {
        inventory,
        limit: spec.limit.as_deref().and_then(real_limit),
        tags: spec
            .tags
            .as_deref()
            .map(str::trim)
            .filter(|tags| !tags.is_empty())
            .map(str::to_owned),
    };
    check_form(&asked)?;

    let sends_check = spec.check && !template.check;
    if sends_check && template.kind == TemplateKind::Workflow {
        let message = format!("{template} would make its changes, because a workflow has no check mode");
        return Err(Problem::refused(message).with_code(Code::FieldIgnored));
    }
    if sends_check && !template.asks(Prompt::Check) {
        return Err(ignored(&template.to_string(), Prompt::Check));
    }

    let mut runs = Vec::new();
    let settings = add_runs(root, template.to_string(), &Settings::default(), &asked, &mut runs)?;
    Ok(Reach {
        sent: prompted(template, &asked),
        sends_check,
        settings,
        runs,
    })
}

/// A limit of only spaces and separators is no limit to Ansible.
fn real_limit(limit: &str) -> Option<String> {
    (!HostPattern::terms(limit).is_empty()).then(|| limit.trim().to_owned())
}

fn check_form(asked: &Settings) -> Result<()> {
    if let Some(limit) = &asked.limit {
        HostPattern::parse(limit)?;
    }
    if let Some(tags) = &asked.tags
        && (tags.len() > MAX_TAGS_LENGTH || tags.contains(is_unprintable))
    {
        let message = format!("the tags are one line of at most {MAX_TAGS_LENGTH} bytes, with commas between them");
        return Err(Problem::invalid(message));
    }
    Ok(())
}

/// The part of `offered` that the template takes.
fn prompted(template: &Template, offered: &Settings) -> Settings {
    Settings {
        inventory: offered.inventory.clone().filter(|_| template.asks(Prompt::Inventory)),
        limit: offered.limit.clone().filter(|_| template.asks(Prompt::Limit)),
        tags: offered.tags.clone().filter(|_| template.asks(Prompt::Tags)),
    }
}

fn over(first: &Settings, second: &Settings) -> Settings {
    Settings {
        inventory: first.inventory.clone().or_else(|| second.inventory.clone()),
        limit: first.limit.clone().or_else(|| second.limit.clone()),
        tags: first.tags.clone().or_else(|| second.tags.clone()),
    }
}

/// Adds the runs of `step`, and returns its settings. A workflow's settings win over a node's, and a node's over its
/// template's, but only for the fields that the template prompts for.
fn add_runs(
    step: &Step,
    subject: String,
    parent: &Settings,
    asked: &Settings,
    runs: &mut Vec<Run>,
) -> Result<Settings> {
    let template = &step.template;
    let offered = over(asked, &over(parent, &step.node_settings));
    let settings = over(&prompted(template, &offered), &template.defaults);

    for (prompt, is_ignored) in [
        (
            Prompt::Inventory,
            asked.inventory.is_some() && asked.inventory != settings.inventory,
        ),
        (Prompt::Limit, asked.limit.is_some() && asked.limit != settings.limit),
        (Prompt::Tags, asked.tags.is_some() && asked.tags != settings.tags),
    ] {
        if is_ignored {
            return Err(ignored(&subject, prompt));
        }
    }

    if template.kind == TemplateKind::Workflow {
        for node in &step.nodes {
            let subject = format!("node {} of {subject}", quoted(&node.template.name));
            add_runs(node, subject, &settings, asked, runs)?;
        }
        return Ok(settings);
    }

    let Some(inventory) = settings.inventory.clone() else {
        return Err(Problem::invalid(format!(
            "{subject} has no inventory; name one with --inventory"
        )));
    };
    runs.push(Run {
        subject,
        inventory,
        limit: settings.limit.as_deref().and_then(real_limit),
    });
    Ok(settings)
}

fn ignored(subject: &str, prompt: Prompt) -> Problem {
    let field = match prompt {
        Prompt::Check => "check mode".into(),
        other => format!("the {other}"),
    };
    let message = format!(
        "{subject} would ignore {field} and run anyway; leave that out, or {}",
        prompt.fix()
    );
    Problem::refused(message).with_code(Code::FieldIgnored)
}
