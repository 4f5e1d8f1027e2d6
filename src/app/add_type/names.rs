//! Holds the names in a new type to what the controller has, so that a misspelt one never reaches the config.

use crate::domain::new_type::{NewHandover, NewType, Runs};
use crate::domain::text::{nearest, quoted};
use crate::domain::type_choices::{Choice, Kind, TypeChoices, not_found};
use crate::domain::{Code, Problem, Result};
use crate::protocol::CreateInventory;

/// Returns the request that creates the provisioning inventory, if that is missing and may be created.
pub fn check(choices: &TypeChoices, new_type: &NewType) -> Result<Option<CreateInventory>> {
    let organization = new_type.organization.as_deref();
    let template = match &new_type.runs {
        Runs::Template(name) => Some(choices.require(Kind::Template, name, organization)?),
        Runs::Workflow(name) => Some(choices.require(Kind::Workflow, name, organization)?),
        Runs::Playbook(_) | Runs::Command(_) => None,
    };
    for name in &new_type.credentials {
        let credential = choices.require(Kind::Credential, name, organization)?;
        refuse_fault(Kind::Credential, credential, credential.fault.clone())?;
    }

    let provisioning = new_type.inventory.as_ref().unwrap_or(&choices.default_inventory);
    if let Some(handover) = new_type.handover_to_controller() {
        let lasting = choices.require(Kind::Inventory, &handover.inventory, organization)?;
        refuse_fault(
            Kind::Inventory,
            lasting,
            choices.handover_fault(lasting, Some(provisioning)),
        )?;
    }

    match template {
        Some(template) => check_provisioning_inventory(choices, new_type, provisioning, template),
        None => Ok(None),
    }
}

pub fn check_groups(handover: &NewHandover, known: &[String]) -> Result<()> {
    let Some(&missing) = handover.missing_groups(known).first() else {
        return Ok(());
    };

    let advice = match nearest(missing, known.iter().map(String::as_str)) {
        Some(group) => format!("did you mean {}? If not, give", quoted(group)),
        None => "give".into(),
    };
    let message = format!(
        "{} has no group {missing}; {advice} --create-groups",
        handover.inventory
    );
    Err(Problem::not_found(message).with_code(Code::ControllerObjectNotFound))
}

fn refuse_fault(kind: Kind, choice: &Choice, fault: Option<String>) -> Result<()> {
    let Some(fault) = fault else { return Ok(()) };
    Err(Problem::refused(format!(
        "{kind} {} cannot be used: {fault}",
        quoted(&choice.name)
    )))
}

fn check_provisioning_inventory(
    choices: &TypeChoices,
    new_type: &NewType,
    name: &str,
    template: &Choice,
) -> Result<Option<CreateInventory>> {
    let organization = new_type.organization.as_deref();
    if let Some(inventory) = choices.find(Kind::Inventory, name, organization)? {
        refuse_fault(Kind::Inventory, inventory, inventory.fault.clone())?;
        return Ok(None);
    }

    if !new_type.create_inventory {
        let hint = "give --create-inventory to create it, or name another with --inventory";
        return Err(not_found(Kind::Inventory, name, choices.place(organization), hint));
    }

    let Some(organization) = choices
        .place(organization)
        .or(template.organization.as_deref())
        .or_else(|| choices.only_organization())
    else {
        return Err(Problem::invalid(format!(
            "{} is in no organization; say with --organization where to create the inventory",
            quoted(&template.name)
        )));
    };
    Ok(Some(CreateInventory {
        name: name.into(),
        organization: organization.into(),
        server_type: new_type.name.clone(),
    }))
}
