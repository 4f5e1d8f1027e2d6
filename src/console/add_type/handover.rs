//! The field and the form that ask where a new type's machines go once they are provisioned.

use super::offers::Offers;
use super::{Draft, message};
use crate::console::commands::{CommandResult, Hint};
use crate::console::form::{Field, Form};
use crate::domain::host::LOCAL_PREFIX;
use crate::domain::name_pattern::NamePattern;
use crate::domain::new_type::{NewHandover, NewType, parse_groups};
use crate::domain::provision::Group;
use crate::domain::type_choices::{Choice, Kind, TypeChoices};

const DESTINATION: &str = "destination";
const LOCAL_NAME: &str = "local name";
const GROUPS: &str = "groups";
const NEW_GROUPS: &str = "new groups";
const PATTERN: &str = "pattern";

const DEFAULT_LOCAL_NAME: &str = "fleet";

/// None stands for a local inventory.
fn destinations(choices: Option<&TypeChoices>) -> Offers<Option<Choice>> {
    let mut offers = Offers::new();
    if let Some(all) = choices {
        for choice in &all.inventories {
            let fault = all.handover_fault(choice, None);
            offers.add_choice(all, Kind::Inventory, choice, fault, Some(choice.clone()));
        }
    }
    offers.add("a local inventory, which hostgate keeps", None);
    offers
}

pub fn destination_field(choices: Option<&TypeChoices>) -> Field {
    let field = destinations(choices).field(DESTINATION, "Hand over to");
    field
        .hint("the inventory in which a provisioned machine stays")
        .placeholder("nowhere")
}

pub fn read_destination(draft: &mut Draft, form: &Form, choices: Option<&TypeChoices>) -> CommandResult {
    if form.text(DESTINATION).is_empty() {
        return Ok(());
    }

    let inventory = match destinations(choices).get(form.text(DESTINATION))?.zip(choices) {
        Some((inventory, all)) => {
            if let Some(fault) = all.handover_fault(&inventory, draft.new_type.inventory.as_deref()) {
                return Err(format!("{} cannot take the hand-over: {fault}", inventory.name));
            }
            draft.pick(all, Kind::Inventory, &inventory)?;
            inventory.name
        }
        None => format!("{LOCAL_PREFIX}{DEFAULT_LOCAL_NAME}"),
    };
    draft.new_type.handover = Some(NewHandover::new(&draft.new_type.name, &inventory));
    Ok(())
}

pub fn form(new_type: &NewType, known_groups: &[String]) -> Form {
    let mut fields = Vec::new();
    let mut title = "Hand-over".to_owned();

    if let Some(handover) = &new_type.handover {
        if handover.is_local() {
            let field = Field::text(LOCAL_NAME, "Inventory").hint(format!("it is called {LOCAL_PREFIX}NAME"));
            fields.push(field.with_value(DEFAULT_LOCAL_NAME).required());
        } else {
            title += &format!(" to {}", handover.inventory);
        }

        if !known_groups.is_empty() {
            fields.push(Field::multiple_choice(GROUPS, "Groups", known_groups.to_vec()).placeholder("none"));
        }
        let new_groups = Field::text(NEW_GROUPS, "New groups").hint("the first hand-over makes them");
        fields.push(
            new_groups
                .placeholder("none")
                .check(|text| parse_groups(text).map(drop).map_err(message)),
        );

        let pattern = Field::text(PATTERN, "Host names")
            .hint("{n:02} is the next free number, and {hostname} the machine's own name")
            .check(|text| text.parse::<NamePattern>().map(drop).map_err(message));
        fields.push(pattern.with_value(&handover.name_pattern).required());
    }
    Form::new(title, "review", fields)
}

pub fn read_form(mut new_type: NewType, known_groups: &[String], form: &Form) -> Result<NewType, Hint> {
    if let Some(handover) = &mut new_type.handover {
        if handover.is_local() {
            handover.inventory = format!(
                "{LOCAL_PREFIX}{}",
                form.text(LOCAL_NAME).trim_start_matches(LOCAL_PREFIX)
            );
        }

        let chosen: Result<Vec<Group>, _> = form.chosen(GROUPS).into_iter().map(str::parse).collect();
        handover.groups = chosen.map_err(message)?;
        handover
            .groups
            .extend(parse_groups(form.text(NEW_GROUPS)).map_err(message)?);
        handover.create_groups = !handover.missing_groups(known_groups).is_empty();
        handover.name_pattern = form.text(PATTERN).into();
    }
    Ok(new_type)
}
