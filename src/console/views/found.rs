//! What a search for one machine finds: its hosts in all inventories, and its callbacks.

use super::callbacks::{Callbacks, state_tone};
use super::hosts::{Hosts, hosts_to_launch_on};
use super::prelude::*;
use crate::console::launch;
use crate::domain::access::Role;
use crate::protocol::filter::Searchable;
use crate::protocol::{FindMachines, FoundMachine};

/// Holds part of a name, address or MAC.
pub struct Found(pub String);

const LAUNCH: Command = Command::Custom(CustomCommand {
    name: "launch-on-found",
    run: |app| {
        let rows = app
            .list_of::<Found>()
            .map(|list| list.table.chosen())
            .unwrap_or_default();
        let hosts = Vec::from_iter(rows.into_iter().filter_map(|row| match row {
            FoundMachine::Host(host) => Some(host.as_ref()),
            FoundMachine::Callback(_) => None,
        }));
        let chosen = hosts_to_launch_on(&hosts, None)?;
        launch::open_for_hosts(app, chosen);
        Ok(())
    },
    is_useful: |app| app.focus().host_id.is_some_and(launch::is_on_controller),
});

fn cells_of(found: &FoundMachine) -> Vec<Text> {
    match found {
        FoundMachine::Host(host) => Hosts::cells_of(host),
        FoundMachine::Callback(row) => vec![
            plain(row.best_name()),
            or_dash(row.ip),
            state_tone(row.state).text(row.state),
            plain(format!("callback {}", row.id)),
            plain(row.note()),
        ],
    }
}

impl Searchable for FoundMachine {
    const FIELDS: &[&str] = &["name", "ip", "state", "where", "note"];

    fn values(&self) -> Vec<String> {
        cells_of(self).into_iter().map(|cell| cell.text).collect()
    }
}

impl View for Found {
    type Row = FoundMachine;
    type RowId = (String, String);

    const TITLE: &str = "Found";
    const COLUMNS: &[Column] = &[
        Column::new("NAME", 40),
        Column::new("ADDRESS", 30),
        Column::new("STATE", 8),
        Column::new("WHERE", 24),
        Column::last("GROUPS OR NOTE"),
    ];
    const COMMANDS: &[Command] = &[
        Command::Approve,
        Command::Deny,
        Command::Output,
        Command::Timeline,
        Command::Mark,
        Command::MarkAll,
    ];
    const KEYS: &[Binding] = &[Binding::new(Group::Act, &[launch::KEY], LAUNCH)
        .label("launch")
        .help("Launch a template on this or the marked hosts")
        .needs(Role::Operator)];
    const SHOWS_READ_TIME: bool = true;

    fn refresh(revisions: &Revisions) -> Refresh {
        Refresh::whole(revisions.hosts + revisions.callbacks)
    }

    fn query(&self, _: FetchOptions) -> Query<FoundMachine> {
        Query::new(FindMachines { text: self.0.clone() })
    }

    fn id(found: &FoundMachine) -> Self::RowId {
        match found {
            FoundMachine::Host(host) => Hosts::id(host),
            FoundMachine::Callback(row) => (row.id.to_string(), String::new()),
        }
    }

    fn cells(found: &FoundMachine, _: &DisplayClock) -> Vec<Text> {
        cells_of(found)
    }

    fn sort_key(found: &FoundMachine, column: Option<&str>) -> SortKey {
        let index = Self::COLUMNS.iter().position(|known| Some(known.title) == column);
        index
            .map(|index| SortKey::text(&cells_of(found)[index].text))
            .unwrap_or_default()
    }

    fn facts(found: &FoundMachine, clock: &DisplayClock) -> Vec<Fact> {
        match found {
            FoundMachine::Host(host) => Hosts::facts(host, clock),
            FoundMachine::Callback(row) => Callbacks::facts(row, clock),
        }
    }

    fn copy_text(found: &FoundMachine) -> String {
        match found {
            FoundMachine::Host(host) => Hosts::copy_text(host),
            FoundMachine::Callback(row) => Callbacks::copy_text(row),
        }
    }

    fn empty_text(&self, _: &App) -> Vec<Text> {
        advice(
            "No inventory has such a host, and no such machine has called.",
            "Press esc to go back. A refused call makes no callback.",
        )
    }

    fn focus(found: &FoundMachine) -> Focus<'_> {
        match found {
            FoundMachine::Host(host) => Hosts::focus(host),
            FoundMachine::Callback(row) => Focus::on_callback(row),
        }
    }

    fn open(app: &mut App) -> CommandResult {
        if app.focus().callback.is_some() {
            return app.open_timeline();
        }
        app.open_details();
        Ok(())
    }

    fn heading(&self) -> String {
        format!("hosts and callbacks matching {}", self.0)
    }
}
