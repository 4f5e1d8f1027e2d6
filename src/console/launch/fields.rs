//! Builds a template's form from its prompts and its survey, and reads the launch out of that form.

use crate::console::commands::Hint;
use crate::console::form::{Field, Form, Labelled};
use crate::console::style::{fact, plain};
use crate::domain::Problem;
use crate::domain::launch::{
    HostPattern, InventoryLink, LaunchSpec, Prompt, Question, QuestionKind, SecretAnswer, Template, TemplateKind,
};
use crate::domain::text::{joined, quoted};
use crate::domain::variables::Assignment;

pub const INVENTORY: &str = "inventory";
pub const LIMIT: &str = "limit";
pub const ALL_HOSTS: &str = "all hosts";
pub const REASON: &str = "reason";
const TAGS: &str = "tags";
const CHECK: &str = "check";
const VARIABLES: &str = "variables";

/// Where the marked hosts are, and the limit that names them.
pub struct Preset<'a> {
    pub inventory: &'a InventoryLink,
    pub limit: &'a str,
}

/// A survey may have a variable named like one of the keys above.
fn key_of(question: &Question) -> String {
    format!("survey {}", question.variable)
}

pub fn form_for(template: &Template, inventories: &Labelled<InventoryLink>, preset: Option<Preset>) -> Form {
    let defaults = &template.defaults;
    let own_limit = defaults.limit.as_deref().unwrap_or_default();
    let mut fields = Vec::new();

    if template.asks(Prompt::Inventory) {
        let wanted = preset
            .as_ref()
            .map(|preset| preset.inventory)
            .or(defaults.inventory.as_ref());
        let label = inventories.label_of(|inventory| Some(inventory) == wanted);
        let field = Field::choice(INVENTORY, "Inventory", inventories.labels()).placeholder("the template's own");
        fields.push(field.with_value(label.unwrap_or_default()));
    }
    if template.asks(Prompt::Limit) {
        let field = Field::text(LIMIT, "Limit")
            .hint("hosts and groups, such as web,db01 or web*,!web03")
            .placeholder(own_limit)
            .check(|limit| HostPattern::parse(limit).map(drop).map_err(|problem| problem.message));
        fields.push(match &preset {
            Some(preset) => field.with_value(preset.limit).required(),
            None => field,
        });
    }
    if preset.is_none() && (own_limit.is_empty() || template.kind == TemplateKind::Workflow) {
        fields.push(Field::yes_no(ALL_HOSTS, "All hosts", false).hint("accept a run that has no limit"));
    }

    fields.extend(template.survey.iter().map(question_field));

    if template.asks(Prompt::Variables) {
        let field = Field::text(VARIABLES, "Variables").hint("NAME=VALUE, with spaces between several");
        fields.push(field.check(|text| assignments(text).map(drop)));
    }
    if template.asks(Prompt::Tags) {
        let field = Field::text(TAGS, "Tags").hint("run only the tasks with these tags, such as dns,ntp");
        fields.push(field.placeholder(defaults.tags.clone().unwrap_or_default()));
    }
    if template.asks(Prompt::Check) && !template.check {
        fields.push(Field::yes_no(CHECK, "Check mode", false).hint("show what would change, and change nothing"));
    }
    fields.push(Field::text(REASON, "Reason").hint("for the audit trail"));

    let mut form = Form::new(format!("Launch {}", template.name), "review", fields);
    if !template.description.is_empty() {
        form.intro.push(fact("About", plain(&template.description)));
    }
    form
}

fn question_field(question: &Question) -> Field {
    let (key, label) = (&key_of(question), &question.label);
    let default = question.default_text();
    let choices = || question.choices.clone();

    let mut field = match question.kind {
        QuestionKind::Text | QuestionKind::Textarea => Field::text(key, label),
        QuestionKind::Integer | QuestionKind::Float => Field::number(key, label),
        QuestionKind::Password => Field::password(key, label),
        QuestionKind::MultipleChoice => Field::choice(key, label, choices()),
        QuestionKind::MultiSelect => Field::multiple_choice(key, label, choices()),
    };

    let keeps_stored_password = question.kind == QuestionKind::Password && default.is_some();
    if question.required && !keeps_stored_password {
        field = field.required();
    }
    field = match (question.kind, default) {
        (_, None) => field,
        (QuestionKind::Password, Some(_)) => field.placeholder("the template's own"),
        (QuestionKind::MultiSelect, Some(default)) => {
            let chosen = question.selection(&default).unwrap_or_default();
            chosen.into_iter().fold(field, Field::with_value)
        }
        (QuestionKind::Text | QuestionKind::Textarea, Some(default)) => field.with_value(&default),
        // The controller uses the default for these if they are left blank.
        (_, Some(default)) => field.with_value(&default).placeholder(default),
    };

    // A list shows by itself what it allows.
    let allows = question.choices.is_empty().then(|| question.allows());
    let description = Some(question.description.clone()).filter(|text| !text.is_empty());
    let own_question = question.clone();
    field
        .hint(joined(description.into_iter().chain(allows), " · "))
        .check(move |text| own_question.typed(text).map(drop))
}

fn assignments(text: &str) -> Result<Vec<Assignment>, Hint> {
    let words = shell_words::split(text).map_err(|_| "a quote is not closed")?;
    let parse = |word: &String| word.parse().map_err(|problem: Problem| problem.message);
    words.iter().map(parse).collect()
}

/// The launch without its variables, which is enough to count its hosts.
pub fn target_spec(template: &Template, inventories: &Labelled<InventoryLink>, form: &Form) -> LaunchSpec {
    let typed = |key| Some(form.text(key).to_owned()).filter(|text| !text.is_empty());
    LaunchSpec {
        template: template.id.clone(),
        inventory: inventories
            .get(form.text(INVENTORY))
            .map(|inventory| inventory.id.clone()),
        limit: typed(LIMIT),
        tags: typed(TAGS),
        check: form.is_yes(CHECK),
        all_hosts: form.is_yes(ALL_HOSTS),
        ..LaunchSpec::default()
    }
}

/// Adds the answers and the other variables. A mistake is shown on its field.
pub fn with_variables(mut spec: LaunchSpec, template: &Template, form: &mut Form) -> Option<LaunchSpec> {
    for question in &template.survey {
        let (key, name) = (key_of(question), question.variable.clone());
        let text = form.text(&key);

        match question.kind {
            QuestionKind::Password if text.is_empty() => {}
            QuestionKind::Password => drop(spec.secrets.insert(name, SecretAnswer::new(text))),
            QuestionKind::MultiSelect if !text.is_empty() => {
                spec.variables
                    .insert(name, serde_json::json!(form.chosen(&key)).to_string());
            }
            // A field drops the spaces and line ends around a default, which an unchanged answer must keep.
            _ if question.default_text().is_some_and(|default| default.trim() == text) => {}
            _ => drop(spec.variables.insert(name, text.into())),
        }
    }

    for Assignment { name, value } in assignments(form.text(VARIABLES)).unwrap_or_default() {
        if template.question(&name).is_some() || spec.variables.contains_key(&name) {
            form.set_error(
                VARIABLES,
                format!("{} is given twice, or has a field of its own", quoted(&name)),
            );
            return None;
        }
        spec.variables.insert(name, value);
    }
    Some(spec)
}
