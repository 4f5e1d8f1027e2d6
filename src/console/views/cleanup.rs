//! The Cleanup view: the temporary hosts, each with why it is stale or kept.

use super::prelude::*;
use crate::console::commands::Hint;
use crate::console::dialog::{Action, Selection, Target, TargetId};
use crate::console::table::{AnyTable, Table};
use crate::console::targets::MAX_MARKS_CHECKED;
use crate::domain::access::Role;
use crate::protocol::{PreviewPurge, PurgeAction, PurgeRow, Reply};

pub struct Cleanup;

const PURGE: Command = Command::Custom(CustomCommand {
    name: "purge",
    run: purge,
    is_useful: can_purge,
});

impl View for Cleanup {
    type Row = PurgeRow;
    type RowId = String;

    const TITLE: &str = "Cleanup";
    const COLUMNS: &[Column] = &[
        Column::new("STATE", 6),
        Column::new("HOST", 32),
        Column::new("INVENTORY", 24),
        Column::new("IDLE", 4),
        Column::last("REASON"),
    ];
    const COMMANDS: &[Command] = &[
        Command::Mark,
        Command::MarkAll,
        Command::Output,
        Command::Timeline,
        Command::Host,
    ];
    const KEYS: &[Binding] = &[Binding::new(Group::Act, &[Key::Char('p')], PURGE)
        .label("purge")
        .help("Purge the marked hosts, or all stale ones shown")
        .needs(Role::Operator)];
    const SHOWS_READ_TIME: bool = true;

    fn refresh(revisions: &Revisions) -> Refresh {
        Refresh::whole(revisions.hosts)
    }

    fn query(&self, options: FetchOptions) -> Query<PurgeRow> {
        Query::new(PreviewPurge {
            older_than: None,
            fresh: options.fresh,
        })
    }

    fn id(host: &PurgeRow) -> String {
        host.id.clone()
    }

    fn cells(host: &PurgeRow, clock: &DisplayClock) -> Vec<Text> {
        let state = if is_stale(host) {
            Tone::Attention.text("stale")
        } else {
            Tone::Quiet.text(host.action)
        };
        vec![
            state,
            plain(&host.name),
            plain(&host.inventory),
            clock.age(host.last_active),
            plain(&host.reason),
        ]
    }

    fn sort_key(host: &PurgeRow, column: Option<&str>) -> SortKey {
        match column {
            Some("HOST") => SortKey::text(&host.name),
            Some("INVENTORY") => SortKey::text(&host.inventory),
            Some("IDLE") => SortKey::newest_first(host.last_active),
            Some("REASON") => SortKey::text(&host.reason),
            _ => SortKey::ranked(host.action as u8, host.last_active.as_microsecond()),
        }
    }

    fn facts(host: &PurgeRow, clock: &DisplayClock) -> Vec<Fact> {
        let verdict = if is_stale(host) { "Stale" } else { "Kept" };
        let last_active = clock.format(host.last_active);
        let last_used = format!("{last_active} (when it was last created, changed or run on)");
        vec![
            fact(verdict, plain(&host.reason)),
            fact("Host", plain(format!("{} in {}", host.name, host.inventory))),
            fact("Last used", plain(last_used)),
        ]
    }

    fn copy_text(host: &PurgeRow) -> String {
        host.name.clone()
    }

    fn empty_text(&self, _: &App) -> Vec<Text> {
        advice(
            "No temporary hosts are left.",
            "When a job fails, its temporary host stays here until you purge it.",
        )
    }

    fn focus(host: &PurgeRow) -> Focus<'_> {
        Focus::on_host(&host.id, &host.name)
    }

    fn refetches_after(reply: &Reply) -> bool {
        matches!(reply, Reply::Purge(_))
    }
}

fn is_stale(host: &PurgeRow) -> bool {
    host.action == PurgeAction::WouldRemove
}

fn can_purge(app: &App) -> bool {
    let Some(list) = app.list_of::<Cleanup>() else {
        return false;
    };

    match list.table.counts().marked {
        0 => list.table.shown().any(is_stale),
        marked => marked > MAX_MARKS_CHECKED || list.table.chosen().into_iter().any(is_stale),
    }
}

fn purge(app: &mut App) -> CommandResult {
    let Some(list) = app.list_of::<Cleanup>() else {
        return Ok(());
    };

    let hosts = hosts_to_purge(&list.table);
    if hosts.is_empty() {
        return Err("no host here is stale; to remove newer ones, run `hostgate purge --older-than 0s`".into());
    }

    let selection = Selection::of_rows(Action::Purge, "host", hosts.into_iter().map(purge_target))?;
    app.open_dialog(selection);
    Ok(())
}

/// The marked hosts, or else all stale hosts that the filter shows.
fn hosts_to_purge(table: &Table<Cleanup>) -> Vec<&PurgeRow> {
    if table.counts().marked > 0 {
        return table.chosen();
    }
    table.shown().filter(|host| is_stale(host)).collect()
}

fn purge_target(host: &PurgeRow) -> Result<Target, Hint> {
    if !is_stale(host) {
        return Err(format!("{} is kept: {}", host.name, host.reason));
    }

    let detail = format!("{} · {}", host.inventory, host.reason);
    Ok(Target::new(TargetId::Row(host.id.clone()), host.name.clone(), detail))
}
