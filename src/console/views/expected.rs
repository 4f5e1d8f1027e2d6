//! The Expected view: each list with its progress, and the machines that it still awaits.

use super::expected_rows::ExpectedRows;
use super::prelude::*;
use super::rules;
use crate::console::dialog::{Action, Selection, SimpleAction, Target, TargetId};
use crate::console::import_list;
use crate::domain::access::Role;
use crate::domain::expected::{ListName, ListSource};
use crate::protocol::{ListExpectedLists, ListSummary, RemoveExpected, Reply};

#[derive(Default)]
pub struct Expected;

const IMPORT: Command = Command::Custom(CustomCommand {
    name: "import-list",
    run: |app| {
        import_list::open(app);
        Ok(())
    },
    is_useful: |_| true,
});

const REMOVE: Command = Command::Custom(CustomCommand {
    name: "remove-list",
    run: remove,
    is_useful: |app| current(app).is_some(),
});

const REMOVAL: SimpleAction = SimpleAction {
    verb: "Remove",
    max_in_flight: 1,
    request: |target, reason| {
        let list = target.row()?.parse().ok()?;
        Some(RemoveExpected { list, reason }.into())
    },
};

fn current(app: &App) -> Option<&ListSummary> {
    app.list_of::<Expected>()?.table.current()
}

fn remove(app: &mut App) -> CommandResult {
    let target = |list: &ListSummary| {
        let name = list.name.to_string();
        Ok(Target::new(TargetId::Row(name.clone()), name, list.progress()))
    };

    let selection = Selection::of_rows(Action::Simple(REMOVAL), "list", current(app).into_iter().map(target))?;
    app.open_dialog(selection);
    Ok(())
}

impl View for Expected {
    type Row = ListSummary;
    type RowId = ListName;

    const TITLE: &str = "Expected";
    const COLUMNS: &[Column] = &[
        Column::new("LIST", 24),
        Column::new("FROM", 9).on_screens_from(100),
        Column::new("PROGRESS", 26),
        Column::new("DONE", 6),
        Column::new("READ", 4),
        Column::last("NOTE"),
    ];
    const KEYS: &[Binding] = &[
        Binding::new(Group::Act, &[Key::Char('a')], IMPORT)
            .label("import")
            .help("Import a list from a CSV file")
            .needs(Role::Admin)
            .needing_no_row(),
        Binding::new(Group::Act, &[Key::Char('d')], REMOVE)
            .label("remove")
            .help("Remove this list with its rows")
            .needs(Role::Admin),
        rules::SHOW.label("rules"),
    ];

    fn refresh(revisions: &Revisions) -> Refresh {
        // Each of them only grows. A source's outage changes the status, and a write-back the audit trail.
        let parts = [
            revisions.expected,
            revisions.callbacks,
            revisions.audit,
            revisions.status,
        ];
        Refresh::whole(parts.into_iter().fold(0, u64::wrapping_add))
    }

    fn query(&self, options: FetchOptions) -> Query<ListSummary> {
        Query::new(ListExpectedLists { fresh: options.fresh })
    }

    fn id(list: &ListSummary) -> ListName {
        list.name.clone()
    }

    fn cells(list: &ListSummary, clock: &DisplayClock) -> Vec<Text> {
        let progress_tone = if list.arrived < list.rows {
            Tone::Attention
        } else {
            Tone::Good
        };
        let note_tone = if list.faults().is_empty() {
            Tone::Plain
        } else {
            Tone::Bad
        };

        vec![
            plain(&list.name),
            plain(list.source),
            progress_tone.text(list.progress()),
            plain(list.done),
            list.read_at.map_or_else(|| plain("-"), |at| clock.age(at)),
            note_tone.text(list.note()),
        ]
    }

    fn sort_key(list: &ListSummary, column: Option<&str>) -> SortKey {
        let by_name = SortKey::text(&list.name);

        match column {
            Some("LIST") => by_name,
            Some("FROM") => SortKey::number(list.source as i64),
            Some("PROGRESS") => SortKey::count(list.rows.saturating_sub(list.arrived)),
            Some("DONE") => SortKey::count(list.done),
            Some("READ") => SortKey::newest_first(list.read_at.unwrap_or_default()),
            Some(_) => SortKey::text(&list.note()),
            None => by_name.within_rank(usize::from(list.arrived == list.rows)),
        }
    }

    fn facts(list: &ListSummary, _: &DisplayClock) -> Vec<Fact> {
        let mut facts = Vec::from_iter(
            list.faults()
                .into_iter()
                .map(|fault| fact("Fault", Tone::Bad.text(fault))),
        );
        let source = match list.source {
            ListSource::Csv => "the file",
            ListSource::Netbox => "NetBox at",
            ListSource::Inventory => "the inventory",
        };

        facts.push(fact(
            "Progress",
            plain(format!("{}, {} done", list.progress(), list.done)),
        ));
        facts.extend(
            list.still_awaited()
                .map(|names| fact("Awaited", Tone::Attention.text(names))),
        );
        facts.push(fact("From", plain(format!("{source} {}", list.origin))));
        facts
    }

    fn copy_text(list: &ListSummary) -> String {
        list.name.to_string()
    }

    fn empty_text(&self, app: &App) -> Vec<Text> {
        advice(
            "No machine is expected yet.",
            &format!(
                "Press {} to import a vendor's CSV file, or name NetBox or an inventory in an [expected.NAME] table.",
                app.key_for(IMPORT)
            ),
        )
    }

    fn open(app: &mut App) -> CommandResult {
        if let Some(list) = current(app) {
            app.open_view(ExpectedRows {
                list: list.name.clone(),
            });
        }
        Ok(())
    }

    fn refetches_after(reply: &Reply) -> bool {
        matches!(reply, Reply::RemoveExpected(_))
    }
}
