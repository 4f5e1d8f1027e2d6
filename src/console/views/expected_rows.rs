//! The rows of one expected list, those that are still awaited first. It opens from the Expected view.

use super::prelude::*;
use crate::console::commands::Hint;
use crate::console::dialog::{Action, Selection, SimpleAction, Target, TargetId};
use crate::domain::access::Role;
use crate::domain::expected::{ListName, RowId, RowState};
use crate::domain::text::joined;
use crate::protocol::{ListedMachine, ResetExpected, SearchExpectedRows};

pub struct ExpectedRows {
    pub list: ListName,
}

const RESET: Command = Command::Custom(CustomCommand {
    name: "reset-row",
    run: |app| reset_selection(app).map(|selection| app.open_dialog(selection)),
    is_useful: |app| {
        app.list_of::<ExpectedRows>()
            .and_then(|list| list.table.current())
            .is_some_and(|row| row.spent)
    },
});

/// A target's id is the list's name, which has no space, and then the row's label.
const RESETTING: SimpleAction = SimpleAction {
    verb: "Reset",
    max_in_flight: 1,
    request: |target, reason| {
        let (list, name) = target.row()?.split_once(' ')?;
        Some(
            ResetExpected {
                list: list.parse().ok()?,
                name: name.into(),
                reason,
            }
            .into(),
        )
    },
};

fn reset_selection(app: &App) -> Result<Selection, Hint> {
    let list = app
        .list_of::<ExpectedRows>()
        .ok_or("this screen has no expected rows")?;
    let target = |row: &ListedMachine| {
        if !row.spent {
            return Err(format!("{} is not spent, so it needs no reset", row.label));
        }
        let id = TargetId::Row(format!("{} {}", row.list, row.label));
        Ok(Target::new(
            id,
            row.label.clone(),
            "it will let in one more machine".into(),
        ))
    };

    Selection::of_rows(
        Action::Simple(RESETTING),
        "row",
        list.table.chosen().into_iter().map(target),
    )
}

impl View for ExpectedRows {
    type Row = ListedMachine;
    type RowId = RowId;

    const TITLE: &str = "Expected rows";
    const COLUMNS: &[Column] = &[
        Column::new("STATE", 7),
        Column::new("NAME", 28),
        Column::new("SERIAL", 20),
        Column::new("TYPE", 14),
        Column::new("CALLBACK", 8),
        Column::last("MACS"),
    ];
    const COMMANDS: &[Command] = &[Command::Mark, Command::MarkAll, Command::Timeline];
    const KEYS: &[Binding] = &[Binding::new(Group::Act, &[Key::Char('R')], RESET)
        .label("reset")
        .help("Await this or the marked machines again")
        .needs(Role::Admin)];

    fn refresh(revisions: &Revisions) -> Refresh {
        Refresh::Searched(WholeRefresh::at_once(revisions.callbacks + revisions.expected))
    }

    fn query(&self, options: FetchOptions) -> Query<ListedMachine> {
        Query::new(SearchExpectedRows {
            list: self.list.clone(),
            search: options.search,
        })
    }

    fn id(row: &ListedMachine) -> RowId {
        row.id
    }

    fn cells(row: &ListedMachine, _: &DisplayClock) -> Vec<Text> {
        let tone = match row.state {
            RowState::Awaited => Tone::Attention,
            RowState::Arrived => Tone::Busy,
            RowState::Done => Tone::Good,
        };

        vec![
            tone.text(row.state),
            or_dash(row.name.as_ref()),
            or_dash(row.serial.as_ref()),
            or_dash(row.server_type.as_ref()),
            or_dash(row.callback),
            plain(joined(&row.macs, " ")),
        ]
    }

    fn number(id: &RowId) -> Option<u64> {
        Some(id.0.unsigned_abs())
    }

    fn facts(row: &ListedMachine, _: &DisplayClock) -> Vec<Fact> {
        let state = match (row.callback, row.spent) {
            (None, _) => "no machine that fits it has called".into(),
            (Some(id), false) => format!("callback {id} fits it, and waits for a decision"),
            (Some(id), true) => format!("spent on callback {id}"),
        };
        let variables = row.variables.iter().map(|(name, value)| format!("{name}={value}"));
        let lines = [
            ("Status", state),
            ("MACs", joined(&row.macs, ", ")),
            ("Serial", row.serial.clone().unwrap_or_default()),
            ("UUID", row.uuid.clone().unwrap_or_default()),
            ("TPM key", row.tpm_key.clone().unwrap_or_default()),
            ("Host key", row.ssh_host_key.clone().unwrap_or_default()),
            ("Groups", row.groups.join(", ")),
            ("Variables", joined(variables, "  ")),
        ];

        let filled = lines.into_iter().filter(|(_, text)| !text.is_empty());
        filled.map(|(label, text)| fact(label, plain(text))).collect()
    }

    fn copy_text(row: &ListedMachine) -> String {
        row.label.clone()
    }

    fn empty_text(&self, _: &App) -> Vec<Text> {
        advice(
            "This list has no rows.",
            "Press esc to go back, where its note says if its source could not be read.",
        )
    }

    fn focus(row: &ListedMachine) -> Focus<'_> {
        Focus {
            callback_id: row.callback,
            ..Focus::default()
        }
    }

    fn heading(&self) -> String {
        format!("rows of {}", self.list)
    }
}
