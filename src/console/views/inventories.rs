//! The Inventories view: every inventory that the account can read.

use super::groups::{self, Groups};
use super::hosts::Hosts;
use super::prelude::*;
use crate::console::links::WebPage;
use crate::domain::text::counted;
use crate::protocol::{InventoryRow, ListInventories};

#[derive(Default)]
pub struct Inventories;

const SHOW_GROUPS: Command = Command::Custom(CustomCommand {
    name: "groups-of-inventory",
    run: |app| {
        let summary = &current(app).ok_or("there is no inventory to open")?.summary;
        app.open_view(Groups {
            inventory_id: summary.id.clone(),
            inventory_name: summary.inventory.name.clone(),
        });
        Ok(())
    },
    is_useful: |app| current(app).is_some(),
});

fn current(app: &App) -> Option<&InventoryRow> {
    app.list_of::<Inventories>()?.table.current()
}

impl View for Inventories {
    type Row = InventoryRow;
    type RowId = String;

    const TITLE: &str = "Inventories";
    const COLUMNS: &[Column] = &[
        Column::new("ID", 10),
        Column::new("NAME", 40),
        Column::new("ORGANIZATION", 24),
        Column::new("HOSTS", 7),
        Column::last("USE"),
    ];
    const KEYS: &[Binding] = &[Binding::new(Group::GoTo, &[groups::KEY], SHOW_GROUPS)
        .label("groups")
        .help("Show this inventory's groups")];
    const SHOWS_READ_TIME: bool = true;

    fn refresh(revisions: &Revisions) -> Refresh {
        Refresh::whole(revisions.hosts)
    }

    fn query(&self, options: FetchOptions) -> Query<InventoryRow> {
        Query::new(ListInventories { fresh: options.fresh })
    }

    fn id(row: &InventoryRow) -> String {
        row.summary.id.clone()
    }

    fn cells(row: &InventoryRow, _: &DisplayClock) -> Vec<Text> {
        let summary = &row.summary;
        vec![
            Tone::Quiet.text(&summary.id),
            plain(&summary.inventory.name),
            or_dash(summary.inventory.organization.as_ref()),
            plain(summary.hosts),
            Tone::Busy.text(row.purpose()),
        ]
    }

    fn sort_key(row: &InventoryRow, column: Option<&str>) -> SortKey {
        let summary = &row.summary;
        let by_name = SortKey::text(&summary.inventory.name);
        match column {
            // Shorter ids come first, so that `awx:9` is before `awx:10`.
            Some("ID") => SortKey::text(&summary.id).within_rank(summary.id.len()),
            Some("NAME") => by_name,
            Some("ORGANIZATION") => SortKey::optional_text(summary.inventory.organization.as_deref()),
            Some("HOSTS") => SortKey::count(summary.hosts),
            _ => by_name.within_rank(if row.provisioning { 0 } else { 1 }),
        }
    }

    fn facts(row: &InventoryRow, _: &DisplayClock) -> Vec<Fact> {
        let purpose = if row.provisioning {
            "hostgate adds temporary hosts here, and lists them in Cleanup"
        } else {
            "hostgate changes nothing here"
        };
        let hosts = counted(usize::try_from(row.summary.hosts).unwrap_or(usize::MAX), "host");
        vec![
            fact("Inventory", plain(format!("{} · {hosts}", row.summary.inventory.name))),
            fact("Use", plain(purpose)),
        ]
    }

    fn copy_text(row: &InventoryRow) -> String {
        row.summary.inventory.name.clone()
    }

    fn empty_text(&self, _: &App) -> Vec<Text> {
        advice(
            "There are no inventories to show.",
            "Run `hostgate login URL` to connect AWX or AAP, with an account that can read an inventory.",
        )
    }

    fn focus(row: &InventoryRow) -> Focus<'_> {
        Focus {
            web_page: Some(WebPage::Inventory(&row.summary.id)),
            ..Focus::default()
        }
    }

    fn open(app: &mut App) -> CommandResult {
        if let Some(row) = current(app) {
            app.open_view(Hosts::InInventory {
                id: row.summary.id.clone(),
                name: row.summary.inventory.name.clone(),
            });
        }
        Ok(())
    }
}
