//! The groups of one inventory that have hosts. It opens from the Inventories view, and from that inventory's hosts.

use std::collections::BTreeMap;

use super::prelude::*;
use crate::console::launch::{self, ChosenHosts};
use crate::domain::access::Role;
use crate::domain::host::Host;
use crate::protocol::filter::Searchable;
use crate::protocol::{Ask, ListHosts};

/// The key that opens this view.
pub const KEY: Key = Key::Char('o');
/// A row names no more hosts than the widest screen can show.
const MAX_NAMED_HOSTS: usize = 50;

pub struct Groups {
    pub inventory_id: String,
    pub inventory_name: String,
}

pub struct GroupRow {
    name: String,
    /// Its own hosts, and those of the groups inside it.
    hosts: Vec<String>,
}

impl GroupRow {
    fn host_names(&self) -> String {
        let more = if self.hosts.len() > MAX_NAMED_HOSTS {
            ", …"
        } else {
            ""
        };
        self.hosts[..self.hosts.len().min(MAX_NAMED_HOSTS)].join(", ") + more
    }
}

impl Searchable for GroupRow {
    const FIELDS: &[&str] = &["name", "members"];

    fn values(&self) -> Vec<String> {
        vec![self.name.clone(), self.hosts.join(" ")]
    }
}

fn groups_of(hosts: Vec<Host>) -> Vec<GroupRow> {
    let mut groups: BTreeMap<String, Vec<String>> = BTreeMap::new();
    for host in hosts {
        for group in host.groups {
            groups.entry(group).or_default().push(host.name.clone());
        }
    }
    groups
        .into_iter()
        .map(|(name, hosts)| GroupRow { name, hosts })
        .collect()
}

const LAUNCH: Command = Command::Custom(CustomCommand {
    name: "launch-on-groups",
    run: launch_on_chosen,
    is_useful: |app| {
        let list = app.list_of::<Groups>();
        list.is_some_and(|list| list.table.current().is_some() && launch::is_on_controller(&list.view.inventory_id))
    },
});

impl View for Groups {
    type Row = GroupRow;
    type RowId = String;

    const TITLE: &str = "Groups";
    const COLUMNS: &[Column] = &[
        Column::new("NAME", 40),
        Column::new("HOSTS", 7),
        Column::last("MEMBERS"),
    ];
    const COMMANDS: &[Command] = &[Command::Mark, Command::MarkAll];
    const KEYS: &[Binding] = &[Binding::new(Group::Act, &[launch::KEY], LAUNCH)
        .label("launch")
        .help("Launch a template on this or the marked groups")
        .needs(Role::Operator)];
    const SHOWS_READ_TIME: bool = true;

    fn refresh(revisions: &Revisions) -> Refresh {
        Refresh::whole(revisions.hosts)
    }

    fn query(&self, options: FetchOptions) -> Query<GroupRow> {
        let request = ListHosts {
            inventory: self.inventory_id.clone(),
            fresh: options.fresh,
        };
        Query {
            request: request.into(),
            read_reply: |reply| ListHosts::extract(reply).map(|hosts| groups_of(hosts).into()),
        }
    }

    fn id(group: &GroupRow) -> String {
        group.name.clone()
    }

    fn cells(group: &GroupRow, _: &DisplayClock) -> Vec<Text> {
        vec![plain(&group.name), plain(group.hosts.len()), plain(group.host_names())]
    }

    fn sort_key(group: &GroupRow, column: Option<&str>) -> SortKey {
        match column {
            Some("HOSTS") => SortKey::count(group.hosts.len() as u64),
            Some("MEMBERS") => SortKey::optional_text(group.hosts.first().map(String::as_str)),
            _ => SortKey::text(&group.name),
        }
    }

    fn facts(group: &GroupRow, _: &DisplayClock) -> Vec<Fact> {
        vec![
            fact("Group", plain(&group.name)),
            fact("Hosts", plain(group.host_names())),
        ]
    }

    fn copy_text(group: &GroupRow) -> String {
        group.name.clone()
    }

    fn empty_text(&self, _: &App) -> Vec<Text> {
        advice("No host of this inventory is in a group.", "Press esc to go back.")
    }

    fn heading(&self) -> String {
        format!("groups of {}", self.inventory_name)
    }
}

fn launch_on_chosen(app: &mut App) -> CommandResult {
    let list = app.list_of::<Groups>().ok_or("this screen has no groups")?;
    let names: Vec<&str> = list
        .table
        .chosen()
        .into_iter()
        .map(|group| group.name.as_str())
        .collect();

    let chosen = ChosenHosts::new(&list.view.inventory_id, &list.view.inventory_name, &names)?;
    launch::open_for_hosts(app, chosen);
    Ok(())
}
