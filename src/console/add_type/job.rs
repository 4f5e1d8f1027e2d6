//! The forms that ask what a new type runs, and with which settings.

use super::offers::Offers;
use super::{Draft, message};
use crate::console::commands::{CommandResult, Hint};
use crate::console::form::{Field, Form};
use crate::console::style::{Tone, fact};
use crate::domain::connection::User;
use crate::domain::new_type::{NewType, Runs, parse_variables};
use crate::domain::type_choices::{Choice, Kind, TemplateChoice, TypeChoices};
use crate::domain::variables::Assignment;
use crate::platform::split_command_line;

const NAME: &str = "name";
const RUNS: &str = "runs";
const PROGRAM: &str = "program";
const USER: &str = "user";
const PRIVATE_KEY: &str = "private key";
const CREDENTIALS: &str = "credentials";
const INVENTORY: &str = "inventory";

#[derive(Clone)]
pub enum Job {
    Template(Box<TemplateChoice>),
    Playbook,
    Command,
}

/// A survey may have a variable named like one of the keys above.
fn key_of(variable: &str) -> String {
    format!("survey {variable}")
}

fn jobs(choices: Option<&TypeChoices>) -> Offers<Job> {
    let mut offers = Offers::new();
    if let Some(all) = choices {
        for template in &all.templates {
            let (choice, job) = (&template.choice, Job::Template(template.clone().into()));
            offers.add_choice(all, template.into(), choice, choice.fault.clone(), job);
        }
    }
    offers.add("a playbook on this machine", Job::Playbook);
    offers.add("a command on this machine", Job::Command);
    offers
}

fn credentials(all: &TypeChoices) -> Offers<Choice> {
    let mut offers = Offers::new();
    for choice in &all.credentials {
        offers.add_choice(all, Kind::Credential, choice, choice.fault.clone(), choice.clone());
    }
    offers
}

/// None stands for the default inventory, which has to be created.
fn inventories(all: &TypeChoices) -> Offers<Option<Choice>> {
    let mut offers = Offers::new();
    if all.find(Kind::Inventory, &all.default_inventory, None) == Ok(None) {
        offers.add(&format!("create {}", all.default_inventory), None);
    }
    for choice in &all.inventories {
        offers.add_choice(all, Kind::Inventory, choice, choice.fault.clone(), Some(choice.clone()));
    }
    offers
}

pub fn first_form(choices: Option<&TypeChoices>) -> Form {
    let name = Field::text(NAME, "Name").hint("what machines send as their server type, such as web");
    let runs = jobs(choices).field(RUNS, "Runs").placeholder("type to narrow the list");

    let mut form = Form::new("Add a type", "go on", vec![name.required(), runs.required()]);
    if choices.is_none() {
        let advice = "for the templates of AWX or AAP, run `hostgate login URL` first";
        form.intro.push(fact("Note", Tone::Quiet.text(advice)));
    }
    form
}

pub fn read_first_form(form: &Form, choices: Option<&TypeChoices>) -> Result<(String, Job), Hint> {
    Ok((form.text(NAME).into(), jobs(choices).get(form.text(RUNS))?))
}

pub fn settings_fields(job: &Job, choices: Option<&TypeChoices>) -> Vec<Field> {
    match (job, choices) {
        (Job::Template(template), Some(all)) => template_fields(template, all),
        (Job::Playbook, _) => vec![
            Field::text(PROGRAM, "Playbook")
                .hint("a path from this folder, or from the config's")
                .required(),
            Field::text(USER, "User")
                .placeholder("Ansible's own setting")
                .check(|user| user.parse::<User>().map(drop).map_err(message)),
            Field::text(PRIVATE_KEY, "SSH key")
                .placeholder("Ansible's own setting")
                .hint("a reference, such as keyring:NAME, file:PATH or env:NAME"),
        ],
        _ => vec![
            Field::text(PROGRAM, "Command")
                .hint("a program and its arguments; no shell runs it")
                .check(|line| Runs::command(split_command_line(line)).map(drop).map_err(message))
                .required(),
        ],
    }
}

fn template_fields(template: &TemplateChoice, all: &TypeChoices) -> Vec<Field> {
    let needs = template.needs();
    let mut fields = Vec::new();

    if needs.takes_credentials && !all.credentials.is_empty() {
        let own = match needs.own_credentials.as_slice() {
            [] => "none; the template has none of its own".into(),
            own => format!("the template's own: {}", own.join(", ")),
        };
        fields.push(Field::multiple_choice(CREDENTIALS, "Credentials", credentials(all).options()).placeholder(own));
    }
    for variable in &needs.required_variables {
        let field = Field::text(&key_of(variable), variable).hint("the survey requires it; every machine gets this");
        fields.push(field.required());
    }

    if needs.fixed_inventory.is_none() {
        let offers = inventories(all);
        let is_default = |choice: &Option<Choice>| choice.as_ref().is_none_or(|own| own.name == all.default_inventory);
        let default = offers.option_of(is_default).unwrap_or_default().to_owned();

        let field = offers
            .field(INVENTORY, "Provision in")
            .hint("an inventory for temporary hosts alone");
        fields.push(field.required().with_value(&default));
    }
    fields
}

pub fn read_settings(name: &str, job: &Job, form: &Form, choices: Option<&TypeChoices>) -> Result<Draft, Hint> {
    let typed = |key| Some(form.text(key)).filter(|text| !text.is_empty());
    let runs = match job {
        Job::Template(template) => template.runs(),
        Job::Playbook => Runs::Playbook(form.text(PROGRAM).into()),
        Job::Command => Runs::command(split_command_line(form.text(PROGRAM))).map_err(message)?,
    };

    let mut draft = Draft {
        new_type: NewType {
            user: typed(USER).map(str::parse).transpose().map_err(message)?,
            private_key: typed(PRIVATE_KEY).map(str::to_owned),
            ..NewType::new(name, runs)
        },
        picked: Vec::new(),
    };
    if let (Job::Template(template), Some(all)) = (job, choices) {
        read_template_settings(&mut draft, template, form, all)?;
    }
    Ok(draft)
}

fn read_template_settings(
    draft: &mut Draft,
    template: &TemplateChoice,
    form: &Form,
    all: &TypeChoices,
) -> CommandResult {
    let needs = template.needs();
    draft.pick(all, template.into(), &template.choice)?;

    let offers = credentials(all);
    for option in form.chosen(CREDENTIALS) {
        let credential = offers.get(option).map_err(|fault| format!("{option}: {fault}"))?;
        draft.pick(all, Kind::Credential, &credential)?;
        draft.new_type.credentials.push(credential.name);
    }

    let answer = |name: String| Assignment {
        value: form.text(&key_of(&name)).into(),
        name,
    };
    draft.new_type.extra_vars = parse_variables(needs.required_variables.into_iter().map(answer)).map_err(message)?;

    let inventory = match needs.fixed_inventory {
        Some(fixed) => Some(fixed),
        None => read_inventory(draft, form, all)?,
    };
    draft.new_type.inventory = inventory.filter(|name| *name != all.default_inventory);
    Ok(())
}

fn read_inventory(draft: &mut Draft, form: &Form, all: &TypeChoices) -> Result<Option<String>, Hint> {
    let Some(inventory) = inventories(all).get(form.text(INVENTORY))? else {
        draft.new_type.create_inventory = true;
        return Ok(None);
    };

    draft.pick(all, Kind::Inventory, &inventory)?;
    Ok(Some(inventory.name))
}
