//! Adds a server type to the config, has the engine load it, and checks it.
//!
//! This process writes the file, since a service may not write its own config. The engine talks to the controller,
//! since only it may have the credential.

mod names;
mod table;

use std::path::{Path, PathBuf};

use super::Session;
use super::store::config_for_store;
use crate::api::Client;
use crate::config::Home;
use crate::config::edit::{self, Draft};
use crate::domain::audit::{AuditAction, not_done};
use crate::domain::new_type::{NewType, Runs};
use crate::domain::type_choices::Choice;
use crate::domain::{Code, Problem, Result};
use crate::engine::{CommandAction, IfUnreachable, open_store};
use crate::protocol::{AddedType, CheckType, ListGroups, ListTypeChoices, ReloadConfig};
use crate::secrets::SecretRef;

/// Refuses a session that may not change the config, before anyone is asked a question.
pub fn require_allowed(session: &Session) -> Result<()> {
    session.client.require_local_admin()?;
    Draft::open(&session.home)?.require_writable()
}

/// The configured spelling of the type that has this name, if there is one. It fails for a name that no type can have.
pub fn existing_type(home: &Home, name: &str) -> Result<Option<String>> {
    let trial = NewType {
        replace: true,
        ..NewType::new(name, Runs::Command(vec!["true".into()]))
    };
    let mut draft = Draft::open(home)?;
    let existing = table::replaced_type(&draft.check()?, &trial)?;

    if existing.is_none() {
        table::write(&mut draft, &trial)?;
    }
    Ok(existing)
}

/// Fails if the config would not load with this type in it. Nothing is written.
pub fn check(home: &Home, new_type: &NewType) -> Result<()> {
    table::write(&mut Draft::open(home)?, new_type).map(drop)
}

/// Finds a playbook from the current folder or else the config's, and returns its path as the config should have it.
pub fn find_playbook(home: &Home, typed: &Path) -> Result<PathBuf> {
    let absolute = |path: &Path| std::path::absolute(path).map_err(|error| Problem::io("find", path, error));
    let folder = absolute(&home.config_dir())?;

    let places = [absolute(typed)?, folder.join(typed)];
    let Some(found) = places.iter().find(|path| path.is_file()) else {
        let message = format!(
            "there is no playbook {}, here or in {}; check the path",
            typed.display(),
            folder.display()
        );
        return Err(Problem::invalid(message).with_code(Code::JobProgramNotFound));
    };
    Ok(found.strip_prefix(&folder).unwrap_or(found).into())
}

/// The groups of the lasting inventory that this type would find under this name.
pub async fn groups_of(client: &Client, new_type: &NewType, inventory: &str) -> Result<Vec<String>> {
    let request = ListGroups {
        inventory: inventory.into(),
        organization: new_type.organization.clone(),
    };
    client.ask(request).await
}

/// A name that the controller does not know stops this before anything is changed. A type whose checks fail is added
/// all the same, because the fix, such as a box to tick on its template, is not in the config.
pub async fn add(client: &Client, home: &Home, mut new_type: NewType) -> Result<AddedType> {
    client.require_local_admin()?;
    if let Runs::Playbook(path) = &mut new_type.runs {
        *path = find_playbook(home, path)?;
    }
    if let Some(reference) = &new_type.private_key {
        // The config's own error would quote the line, and a key may have been pasted here.
        reference
            .parse::<SecretRef>()
            .map_err(|problem| problem.about("the SSH key"))?;
    }
    let mut draft = Draft::open(home)?;
    table::write(&mut draft, &new_type)?;
    draft.require_writable()?;

    let Prepared {
        created_inventory,
        lacks_default_inventory,
    } = prepare_controller(client, &new_type).await?;
    let replaced = save_and_audit(home, &new_type, lacks_default_inventory)
        .await
        .map_err(|problem| match &created_inventory {
            Some(inventory) => problem.about(format!(
                "the inventory {inventory} was created, but the type was not added"
            )),
            None => problem,
        })?;

    let name = new_type.name;
    let load_and_check = async {
        client.ask(ReloadConfig {}).await?;
        client.ask(CheckType { name: name.clone() }).await
    };
    let unchecked = |problem: Problem| problem.about(format!("type {name} is in the config, but was not checked"));
    Ok(AddedType {
        row: load_and_check.await.map_err(unchecked)?,
        replaced,
        created_inventory,
        config: home.config_file(),
    })
}

#[derive(Default)]
struct Prepared {
    /// The name of the provisioning inventory, if that was created.
    created_inventory: Option<String>,
    /// Whether the controller had no inventory with the name that `[awx]` gives.
    lacks_default_inventory: bool,
}

/// Checks the type's names on the controller, and creates its provisioning inventory if it may.
async fn prepare_controller(client: &Client, new_type: &NewType) -> Result<Prepared> {
    if !new_type.runs.is_on_controller() && new_type.handover_to_controller().is_none() {
        return Ok(Prepared::default());
    }
    let Some(choices) = client.ask(ListTypeChoices { check_templates: false }).await? else {
        let message = "the engine has no controller; run `hostgate login URL` first";
        return Err(Problem::invalid(message).with_code(Code::BackendNotSetUp));
    };

    let creation = names::check(&choices, new_type)?;
    if let Some(handover) = new_type.handover_to_controller()
        && !handover.missing_groups(&[]).is_empty()
    {
        names::check_groups(handover, &groups_of(client, new_type, &handover.inventory).await?)?;
    }

    let is_default = |inventory: &Choice| inventory.name == choices.default_inventory;
    let prepared = Prepared {
        created_inventory: creation.as_ref().map(|request| request.name.clone()),
        lacks_default_inventory: !choices.inventories.iter().any(is_default),
    };
    if let Some(request) = creation {
        client.ask(request).await?;
    }
    Ok(prepared)
}

/// Returns whether a type was overwritten.
async fn save_and_audit(home: &Home, new_type: &NewType, lacks_default_inventory: bool) -> Result<bool> {
    let summary = new_type.summary();
    let store = open_store(home, &config_for_store(home)?, IfUnreachable::Fail).await?;
    let intent = (AuditAction::Intent, format!("{}: {summary}", AuditAction::AddType));
    let audit = CommandAction::begin(home, store, new_type.name.clone(), intent, AuditAction::Error).await?;

    match save(home, new_type, lacks_default_inventory).await {
        Ok(replaced) => {
            let lead = if replaced { "replaced, and now " } else { "" };
            audit.end(AuditAction::AddType, format!("{lead}{summary}")).await?;
            Ok(replaced)
        }
        Err(problem) => {
            // If this entry cannot be written, the first one still shows the try, and `problem` matters more.
            let _ = audit
                .end(AuditAction::Error, not_done(AuditAction::AddType, &problem))
                .await;
            Err(problem)
        }
    }
}

/// Reads the file again, because it may have been edited while the controller answered.
async fn save(home: &Home, new_type: &NewType, lacks_default_inventory: bool) -> Result<bool> {
    let _lock = edit::lock(home).await?;

    let mut draft = Draft::open(home)?;
    if lacks_default_inventory {
        table::replace_unused_default_inventory(&mut draft, new_type)?;
    }
    let replaced = table::write(&mut draft, new_type)?;
    draft.save()?;
    Ok(replaced)
}
