//! The Cleanup view: the temporary hosts, each with why it is stale or kept.

use std::time::Duration;

use super::prelude::*;
use crate::console::commands::Hint;
use crate::console::dialog::{Action, Selection, Target, TargetId};
use crate::console::keep_host;
use crate::console::table::{AnyTable, Table};
use crate::console::targets::MAX_MARKS_CHECKED;
use crate::domain::access::Role;
use crate::domain::time::brief;
use crate::domain::time::parse_duration;
use crate::protocol::{PreviewPurge, PurgeAction, PurgeRow, Reply};

#[derive(Default)]
pub struct Cleanup {
    /// The operator's choice, in place of `cleanup.stale_after`.
    older_than: Option<Duration>,
}

const PURGE: Command = Command::Custom(CustomCommand {
    name: "purge",
    run: purge,
    is_useful: can_purge,
});

const REMOVE: Command = Command::Custom(CustomCommand {
    name: "remove-host",
    run: remove_now,
    is_useful: |app| current(app).is_some_and(|host| host.kept.is_none()),
});

const KEEP: Command = Command::Custom(CustomCommand {
    name: "keep-host",
    run: |app| {
        let host = current(app).ok_or("there is no host to keep")?.clone();
        keep_host::open(app, &host)
    },
    is_useful: |app| current(app).is_some(),
});

const STALE_AFTER: Command = Command::Custom(CustomCommand {
    name: "stale-after",
    run: |app| {
        app.ask_question(
            "stale after",
            "how long a host must be idle, such as 30m or 7d",
            |app, text| {
                let older_than = parse_duration(text).map_err(|problem| problem.message)?;
                if let Some(list) = app.shown_list_mut::<Cleanup>() {
                    list.view.older_than = Some(older_than);
                    list.fetch.force();
                }
                Ok(())
            },
        );
        Ok(())
    },
    is_useful: |_| true,
});

impl View for Cleanup {
    type Row = PurgeRow;
    type RowId = String;

    const TITLE: &str = "Cleanup";
    const COLUMNS: &[Column] = &[
        Column::new("STATE", 9),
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
    const KEYS: &[Binding] = &[
        Binding::new(Group::Act, &[Key::Char('p')], PURGE)
            .label("purge")
            .help("Purge the marked hosts, or all stale ones shown")
            .needs(Role::Operator),
        Binding::new(Group::Act, &[Key::Char('D')], REMOVE)
            .label("remove now")
            .help("Remove this or the marked hosts, even if not stale")
            .needs(Role::Operator),
        Binding::new(Group::Act, &[Key::Char('K')], KEEP)
            .label("keep")
            .help("Spare this host from purges, or lift that")
            .needs(Role::Operator),
        Binding::new(Group::Act, &[Key::Char('o')], STALE_AFTER)
            .label("age")
            .help("Choose the age at which a host is stale")
            .needing_no_row(),
    ];
    const SHOWS_READ_TIME: bool = true;

    fn refresh(revisions: &Revisions) -> Refresh {
        Refresh::whole(revisions.hosts)
    }

    fn query(&self, options: FetchOptions) -> Query<PurgeRow> {
        Query::new(PreviewPurge {
            older_than: self.older_than,
            fresh: options.fresh,
        })
    }

    fn id(host: &PurgeRow) -> String {
        host.id.clone()
    }

    fn cells(host: &PurgeRow, clock: &DisplayClock) -> Vec<Text> {
        let state = if is_stale(host) {
            Tone::Attention.text("stale")
        } else if host.kept.is_some() {
            plain("kept")
        } else {
            Tone::Quiet.text("not stale")
        };
        vec![
            state,
            plain(&host.name),
            plain(&host.inventory),
            clock.age(host.last_active),
            plain(reason_beside_idle_time(host)),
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
        let verdict = if is_stale(host) { "Stale" } else { "Stays" };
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
        Focus {
            callback_id: host.callback,
            ..Focus::on_host(&host.id, &host.name)
        }
    }

    fn summary(_: &[PurgeRow], app: &App) -> Vec<Text> {
        let chosen = app.list_of::<Cleanup>().and_then(|list| list.view.older_than);
        Vec::from_iter(chosen.map(|age| Tone::Attention.text(format!("stale after {}", brief(age)))))
    }

    fn refetches_after(reply: &Reply) -> bool {
        matches!(reply, Reply::Purge(_) | Reply::KeepHost(_))
    }
}

fn reason_beside_idle_time(host: &PurgeRow) -> &str {
    match host.callback {
        None if is_stale(host) => "no callback on record added it",
        _ => &host.reason,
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
        return Err(format!(
            "no host here is stale; {} removes one early, and {} changes the age",
            app.key_for(REMOVE),
            app.key_for(STALE_AFTER)
        ));
    }

    let selection = Selection::of_rows(
        Action::Purge {
            older_than: list.view.older_than,
        },
        "host",
        hosts.into_iter().map(purge_target),
    )?;
    app.open_dialog(selection);
    Ok(())
}

fn current(app: &App) -> Option<&PurgeRow> {
    app.list_of::<Cleanup>()?.table.current()
}

/// The engine still spares a host that a job or a callback needs.
fn remove_now(app: &mut App) -> CommandResult {
    let hosts = app
        .list_of::<Cleanup>()
        .map(|list| list.table.chosen())
        .unwrap_or_default();
    let target = |host: &PurgeRow| match host.kept {
        Some(_) => Err(format!("{}; {} lifts that", host.keeping_sentence(), app.key_for(KEEP))),
        None => Ok(target_of(host)),
    };

    let action = Action::Purge {
        older_than: Some(Duration::ZERO),
    };
    let selection = Selection::of_rows(action, "host", hosts.into_iter().map(target))?;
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
    Ok(target_of(host))
}

fn target_of(host: &PurgeRow) -> Target {
    let detail = format!("{} · {}", host.inventory, host.reason);
    Target::new(TargetId::Row(host.id.clone()), host.name.clone(), detail)
}
