//! The Types view: each server type, with the health of its mapping.

use super::prelude::*;
use crate::console::add_type;
use crate::console::event::Effect;
use crate::domain::access::Role;
use crate::domain::health::Level;
use crate::domain::outline::{Outline, numbered};
use crate::protocol::{ListTypes, TypeRow};

/// Checking a type takes several requests to the controller, and mappings seldom change.
const RECHECK_SECONDS: u64 = 300;

#[derive(Default)]
pub struct Types;

const EDIT_CONFIG: Command = Command::Custom(CustomCommand {
    name: "edit-config",
    run: |app| {
        app.effects.push(Effect::EditConfig);
        Ok(())
    },
    is_useful: |_| true,
});

const ADD_TYPE: Command = Command::Custom(CustomCommand {
    name: "add-type",
    run: |app| {
        add_type::open(app);
        Ok(())
    },
    is_useful: |_| true,
});

impl View for Types {
    type Row = TypeRow;
    type RowId = String;

    const TITLE: &str = "Types";
    const COLUMNS: &[Column] = &[
        Column::new("TYPE", 20),
        Column::new("HEALTH", 7),
        Column::new("RUNS", 48),
        Column::new("INVENTORY", 24).on_screens_from(120),
        Column::new("AUTO-APPROVE", 32).on_screens_from(100),
        Column::last("NOTE"),
    ];
    const COMMANDS: &[Command] = &[Command::StopType, Command::PauseType, Command::PauseAll];
    const KEYS: &[Binding] = &[
        Binding::new(Group::Act, &[Key::Char('a')], ADD_TYPE)
            .label("add type")
            .help("Add a server type, from what the controller has")
            .needs(Role::Admin)
            .local_only()
            .needing_no_row(),
        Binding::new(Group::Act, &[Key::Char('e')], EDIT_CONFIG)
            .label("edit config")
            .help("Edit the config in $EDITOR")
            .needs(Role::Admin)
            .local_only()
            .needing_no_row(),
    ];
    const SHOWS_READ_TIME: bool = true;

    fn refresh(_: &Revisions) -> Refresh {
        Refresh::every(RECHECK_SECONDS)
    }

    fn query(&self, options: FetchOptions) -> Query<TypeRow> {
        Query::new(ListTypes { fresh: options.fresh })
    }

    fn id(row: &TypeRow) -> String {
        row.name.clone()
    }

    fn cells(row: &TypeRow, _: &DisplayClock) -> Vec<Text> {
        let health = match row.paused {
            Some(_) => Tone::Attention.text("paused"),
            None => level_tone(row.health).text(row.health),
        };
        vec![
            plain(&row.name),
            health,
            plain(row.stages()),
            plain(&row.inventory),
            or_dash(Some(row.auto_approve.join(" "))),
            plain(row.note()),
        ]
    }

    fn sort_key(row: &TypeRow, column: Option<&str>) -> SortKey {
        match column {
            // Paused types come first, and then the least healthy.
            Some("HEALTH") => SortKey::ranked(row.paused.is_none().into(), -(row.health as i64)),
            Some("RUNS") => SortKey::text(&row.action),
            Some("INVENTORY") => SortKey::text(&row.inventory),
            Some("AUTO-APPROVE") => SortKey::text(&row.auto_approve.concat()),
            Some("NOTE") => SortKey::text(&row.note()),
            _ => SortKey::text(&row.name),
        }
    }

    fn facts(row: &TypeRow, _: &DisplayClock) -> Vec<Fact> {
        let mut facts = Vec::new();
        if let Some(pause) = &row.paused {
            facts.push(fact("Paused", Tone::Attention.text(pause)));
        }
        for finding in row.findings.iter().filter(|finding| finding.status != Level::Ok) {
            facts.push(fact("Fix", level_tone(finding.status).text(&finding.message)));
        }

        facts.push(fact("Plan", plain(outline(row))));
        if let Some(handover) = &row.handover {
            facts.push(fact("Becomes", plain(handover)));
        }
        facts.push(fact("Approval", plain(approval(row))));
        facts.push(fact("Time-out", plain(&row.timeout)));
        if !row.aliases.is_empty() {
            facts.push(fact("Aliases", plain(row.aliases.join(", "))));
        }

        for finding in row.findings.iter().filter(|finding| finding.status == Level::Ok) {
            let text = format!("{}: {}", finding.check, finding.message);
            facts.push(fact(
                if finding.advice { "Advice" } else { "Checked" },
                Tone::Quiet.text(text),
            ));
        }
        facts
    }

    fn copy_text(row: &TypeRow) -> String {
        row.name.clone()
    }

    fn empty_text(&self, app: &App) -> Vec<Text> {
        advice(
            "No server types yet.",
            &format!(
                "Press {} to add one, or run `hostgate types import provision.yml`.",
                app.key_for(ADD_TYPE)
            ),
        )
    }

    fn focus(row: &TypeRow) -> Focus<'_> {
        Focus {
            server_type: Some(&row.name),
            ..Focus::default()
        }
    }

    /// An operator who comes back to a broken type has probably just fixed it.
    fn refetches_on_return(rows: &[TypeRow]) -> bool {
        rows.iter().any(|row| row.health != Level::Ok)
    }
}

fn level_tone(level: Level) -> Tone {
    match level {
        Level::Ok => Tone::Good,
        Level::Warning => Tone::Attention,
        Level::Error => Tone::Bad,
    }
}

fn outline(row: &TypeRow) -> String {
    let outline = Outline::new(
        Some(row.inventory.clone()).filter(|name| !name.is_empty()),
        [&row.action].into_iter().chain(&row.then).cloned(),
        row.handover.as_ref().map(|handover| handover.inventory.clone()),
    );
    numbered(&outline.steps()).unwrap_or_default()
}

fn approval(row: &TypeRow) -> String {
    let networks = row.auto_approve.join(", ");

    let who = match (row.needs_two_approvers, networks.is_empty()) {
        (false, true) => "by an operator".into(),
        (false, false) => format!("automatic from {networks}"),
        (true, true) => "by two people".into(),
        (true, false) => format!("by two people, or from {networks} by one"),
    };
    if row.require_proof.is_empty() {
        return who;
    }
    format!(
        "{who}, and only with a known {} proof",
        crate::domain::text::joined(&row.require_proof, " or ")
    )
}
