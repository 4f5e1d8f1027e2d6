//! The hosts of one inventory, or those that a search finds in all inventories.

use super::groups::{self, Groups};
use super::prelude::*;
use crate::console::commands::Hint;
use crate::console::launch::{self, ChosenHosts};
use crate::domain::access::Role;
use crate::domain::host::Host;
use crate::domain::{address, variables};
use crate::protocol::{FindHosts, ListHosts};

pub enum Hosts {
    InInventory {
        id: String,
        name: String,
    },
    /// Holds part of a name, address or MAC.
    Matching(String),
    /// The one host that a machine was handed over as.
    Lasting {
        inventory: String,
        name: String,
    },
}

const LAUNCH: Command = Command::Custom(CustomCommand {
    name: "launch-on-hosts",
    run: launch_on_chosen,
    is_useful: |app| app.focus().host_id.is_some_and(launch::is_on_controller),
});

const SHOW_GROUPS: Command = Command::Custom(CustomCommand {
    name: "groups-of-hosts",
    run: |app| {
        let groups = groups_view(app).ok_or("open an inventory in view 3 to see its groups")?;
        app.open_view(groups);
        Ok(())
    },
    is_useful: |app| groups_view(app).is_some(),
});

impl Hosts {
    pub(super) fn cells_of(host: &Host) -> Vec<Text> {
        let state = if host.enabled {
            plain("enabled")
        } else {
            Tone::Attention.text("disabled")
        };
        vec![
            plain(&host.name),
            or_dash(host.address.as_ref()),
            state,
            plain(&host.inventory),
            plain(host.groups.join(", ")),
        ]
    }
}

impl View for Hosts {
    type Row = Host;
    type RowId = (String, String);

    const TITLE: &str = "Hosts";
    const COLUMNS: &[Column] = &[
        Column::new("NAME", 40),
        Column::new("ADDRESS", 30),
        Column::new("STATE", 8),
        Column::new("INVENTORY", 24),
        Column::last("GROUPS"),
    ];
    const COMMANDS: &[Command] = &[Command::Output, Command::Timeline, Command::Mark, Command::MarkAll];
    const KEYS: &[Binding] = &[
        Binding::new(Group::Act, &[launch::KEY], LAUNCH)
            .label("launch")
            .help("Launch a template on this or the marked hosts")
            .needs(Role::Operator),
        Binding::new(Group::GoTo, &[groups::KEY], SHOW_GROUPS)
            .label("groups")
            .help("Show this inventory's groups"),
    ];
    const SHOWS_READ_TIME: bool = true;

    fn refresh(revisions: &Revisions) -> Refresh {
        Refresh::whole(revisions.hosts)
    }

    fn query(&self, options: FetchOptions) -> Query<Host> {
        match self {
            Self::InInventory { id, .. } => Query::new(ListHosts {
                inventory: id.clone(),
                fresh: options.fresh,
            }),
            Self::Matching(text) => Query::new(FindHosts {
                text: text.clone(),
                named_in: None,
            }),
            Self::Lasting { inventory, name } => Query::new(FindHosts {
                text: name.clone(),
                named_in: Some(inventory.clone()),
            }),
        }
    }

    fn id(host: &Host) -> Self::RowId {
        (host.id.clone(), host.name.clone())
    }

    fn cells(host: &Host, _: &DisplayClock) -> Vec<Text> {
        Self::cells_of(host)
    }

    fn sort_key(host: &Host, column: Option<&str>) -> SortKey {
        match column {
            Some("ADDRESS") => SortKey::address(host.address.as_deref().and_then(address::parse)),
            Some("STATE") => SortKey::number(host.enabled.into()),
            Some("INVENTORY") => SortKey::text(&host.inventory),
            Some("GROUPS") => SortKey::optional_text(host.groups.first().map(String::as_str)),
            _ => SortKey::text(&host.name),
        }
    }

    fn facts(host: &Host, _: &DisplayClock) -> Vec<Fact> {
        if host.variables.is_empty() {
            return vec![fact("Variables", Tone::Quiet.text("this host has none of its own"))];
        }

        host.variables
            .iter()
            .map(|(name, value)| fact(name, plain(variables::shown(value))))
            .collect()
    }

    fn copy_text(host: &Host) -> String {
        host.address.clone().unwrap_or_else(|| host.name.clone())
    }

    fn empty_text(&self, app: &App) -> Vec<Text> {
        match self {
            Self::InInventory { .. } => advice("This inventory has no hosts.", "Press esc to go back."),
            Self::Lasting { .. } => advice(
                "The inventory no longer has this host.",
                &format!(
                    "It was renamed or removed after its hand-over. Press {} to look for its address.",
                    app.key_for(Command::FindHost)
                ),
            ),
            Self::Matching(_) => advice(
                "No inventory has such a host.",
                "A temporary host is there only from its launch until it is cleaned up. Press esc to go back.",
            ),
        }
    }

    fn focus(host: &Host) -> Focus<'_> {
        Focus::on_host(&host.id, &host.name)
    }

    fn heading(&self) -> String {
        match self {
            Self::InInventory { name, .. } => name.clone(),
            Self::Matching(text) => format!("hosts matching {text}"),
            Self::Lasting { inventory, name } => format!("{name} in {inventory}"),
        }
    }
}

fn groups_view(app: &App) -> Option<Groups> {
    match &app.list_of::<Hosts>()?.view {
        Hosts::InInventory { id, name } => Some(Groups {
            inventory_id: id.clone(),
            inventory_name: name.clone(),
        }),
        _ => None,
    }
}

fn launch_on_chosen(app: &mut App) -> CommandResult {
    let list = app.list_of::<Hosts>().ok_or("this screen has no hosts")?;
    let inventory = match &list.view {
        Hosts::InInventory { id, name } => Some((id.as_str(), name.as_str())),
        _ => None,
    };
    let chosen = hosts_to_launch_on(&list.table.chosen(), inventory)?;
    launch::open_for_hosts(app, chosen);
    Ok(())
}

/// `inventory` is the id and the name of the hosts' inventory, unless a search found them.
pub(super) fn hosts_to_launch_on(hosts: &[&Host], inventory: Option<(&str, &str)>) -> Result<ChosenHosts, Hint> {
    let first = hosts.first().ok_or("there is no host to launch on")?;

    if let Some(other) = hosts.iter().find(|host| host.inventory != first.inventory) {
        let (one, another) = (&first.inventory, &other.inventory);
        return Err(format!(
            "a job runs in one inventory, and the marked hosts are in {one} and {another}"
        ));
    }
    if let Some(disabled) = hosts.iter().find(|host| !host.enabled) {
        return Err(format!("{} is disabled, so no job would run on it", disabled.name));
    }

    let names: Vec<&str> = hosts.iter().map(|host| host.name.as_str()).collect();
    match inventory {
        Some((id, name)) => ChosenHosts::new(id, name, &names),
        None => ChosenHosts::found_by_search(first, &names),
    }
}
