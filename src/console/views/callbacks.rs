//! The Callbacks view: what needs a decision, then what is in progress, then history.

use super::prelude::*;
use super::refusals::Refusals;
use super::rules;
use crate::domain::callback::{CallbackId, State};
use crate::protocol::{CallbackRow, SearchCallbacks, Status};

#[derive(Default)]
pub struct Callbacks;

const SHOW_REFUSALS: Command = Command::Custom(CustomCommand {
    name: "show-refusals",
    run: |app| {
        app.open_view(Refusals);
        Ok(())
    },
    is_useful: |_| true,
});

impl View for Callbacks {
    type Row = CallbackRow;
    type RowId = CallbackId;

    const TITLE: &str = "Callbacks";
    const COLUMNS: &[Column] = &[
        Column::new("ID", 7),
        Column::new("STATE", 8),
        Column::new("HOST", 24),
        Column::new("ADDRESS", 24),
        Column::new("TYPE", 14),
        Column::new("KNOWN", 12).optional(),
        Column::new("MAC", 23).on_screens_from(140),
        Column::new("FROM", 12).on_screens_from(100),
        Column::new("TOKEN", 16).on_screens_from(160),
        Column::new("AGE", 4).yielding(),
        Column::last("NOTE"),
    ];
    const COMMANDS: &[Command] = &[
        Command::Approve,
        Command::Deny,
        Command::Relaunch,
        Command::Cancel,
        Command::Release,
        Command::Acknowledge,
        Command::Note,
        Command::StopType,
        Command::PauseType,
        Command::PauseAll,
        Command::Mark,
        Command::MarkAll,
        Command::Output,
        Command::Timeline,
        Command::Host,
        Command::Results,
        Command::JobDetails,
    ];
    const HELP_ONLY: &[Command] = &[
        Command::Release,
        Command::StopType,
        Command::PauseType,
        Command::Timeline,
        Command::Results,
        Command::JobDetails,
    ];
    const KEYS: &[Binding] = &[
        Binding::new(Group::GoTo, &[Key::Char('x')], SHOW_REFUSALS)
            .label("refused")
            .help("Show the calls that were refused")
            .needing_no_row(),
        rules::SHOW,
        super::replicas::SHOW,
    ];

    // Other views look up a host's callback in these rows.
    const REFRESHES_IN_BACKGROUND: bool = true;
    const SHOWS_ACTIVITY_CHART: bool = true;

    fn refresh(revisions: &Revisions) -> Refresh {
        Refresh::Searched(WholeRefresh::at_once(revisions.callbacks))
    }

    fn query(&self, options: FetchOptions) -> Query<CallbackRow> {
        Query::new(SearchCallbacks { search: options.search })
    }

    fn id(row: &CallbackRow) -> CallbackId {
        row.id
    }

    fn cells(row: &CallbackRow, clock: &DisplayClock) -> Vec<Text> {
        let note_tone = match row.state {
            State::Pending => Tone::Attention,
            State::Failed | State::Queued | State::Running => Tone::Plain,
            _ => Tone::Quiet,
        };
        vec![
            Tone::Quiet.text(row.id),
            state_tone(row.state).text(row.state),
            plain(row.best_name()),
            or_dash(row.ip),
            or_dash(row.server_type.as_ref()),
            known_cell(row),
            or_dash(row.mac.as_ref()),
            plain(row.source),
            or_dash(row.token.as_ref()),
            clock.age(row.first_seen),
            note_tone.text(row.note()),
        ]
    }

    fn number(id: &CallbackId) -> Option<u64> {
        Some(id.0.unsigned_abs())
    }

    fn facts(row: &CallbackRow, clock: &DisplayClock) -> Vec<Fact> {
        let mut facts = Vec::new();
        if let Some(reason) = &row.reason {
            let tone = if row.state == State::Failed {
                Tone::Bad
            } else {
                Tone::Plain
            };
            facts.push(fact("Status", tone.text(reason)));
        }

        let as_fact = |(label, text): (&str, String)| fact(label, plain(text));
        facts.extend(row.remarks_of_operators(clock.now).into_iter().map(as_fact));
        facts.extend(row.approvers(clock.now).into_iter().map(as_fact));

        let (label, evidence) = row.step_of().unwrap_or_else(|| row.evidence());
        facts.push(fact(label, plain(evidence)));
        // A small screen shows only the first few lines, so those are the ones that bear on a decision.
        let warnings = |tone: Tone| {
            row.warnings
                .iter()
                .map(move |warning| fact("Warning", tone.text(&warning.message)))
        };
        if row.state == State::Pending {
            facts.extend(warnings(Tone::Attention));
        }
        facts.extend(row.proved().map(as_fact));
        facts.extend(row.expectation().map(as_fact));
        facts.extend(row.claims().map(as_fact));
        if let Some(plan) = row.plan_in_words() {
            facts.push(fact("Plan", plain(plan)));
        }
        facts.extend(row.lasting_host().map(as_fact));

        if row.state != State::Pending {
            facts.extend(warnings(Tone::Quiet));
        }

        facts.extend(row.notices.iter().map(|notice| fact("Notice", plain(&notice.message))));
        facts.extend(row.asks_for().map(|detail| fact("Asks for", plain(detail))));
        if let Some(name) = &row.reported_name {
            facts.push(fact("Own name", plain(name)));
        }
        facts.push(match row.decider() {
            Some(actor) => fact("Decided", plain(format!("by {actor}"))),
            None => fact("Approval", Tone::Quiet.text(&row.auto_approval)),
        });
        facts.extend(row.ruling().map(as_fact));
        facts
    }

    fn copy_text(row: &CallbackRow) -> String {
        row.ip.map_or_else(|| row.host_name.clone(), |ip| ip.to_string())
    }

    fn empty_text(&self, app: &App) -> Vec<Text> {
        let Some(status) = &app.status else { return Vec::new() };

        let mut lines = vec![Tone::Strong.text("No machine has called in yet.")];
        if app.site.is_demo {
            lines.push(plain("The sample machines will call in a moment."));
        } else {
            lines.extend(how_to_send_a_callback(status, &app.site.profile));
        }

        if status.counts.refused > 0 {
            lines.push(Tone::Attention.text(format!(
                "Some calls were refused: press {} to see why.",
                app.key_for(SHOW_REFUSALS)
            )));
        }
        lines.push(plain(match &status.controller {
            Some(controller) => format!(
                "The types are in view 4, and the jobs of {} in view 2.",
                controller.name
            ),
            None => "To provision through AWX or AAP, run `hostgate login URL`.".into(),
        }));
        lines
    }

    fn focus(row: &CallbackRow) -> Focus<'_> {
        Focus::on_callback(row)
    }

    fn open(app: &mut App) -> CommandResult {
        app.open_timeline()
    }
}

/// Its proof if it has one, and otherwise its list.
fn known_cell(row: &CallbackRow) -> Text {
    if let Some(word) = row.proof_word() {
        return if row.is_proved() { Tone::Good } else { Tone::Attention }.text(word);
    }
    match &row.expected {
        Some(found) => Tone::Good.text(&found.list),
        None if row.unexpected => Tone::Attention.text("unexpected"),
        None => plain(""),
    }
}

pub fn state_tone(state: State) -> Tone {
    match state {
        State::Pending => Tone::Attention,
        State::Queued | State::Running => Tone::Busy,
        State::Done => Tone::Good,
        State::Failed => Tone::Bad,
        State::Canceled | State::Denied | State::Expired => Tone::Quiet,
    }
}

fn how_to_send_a_callback(status: &Status, profile: &str) -> Vec<Text> {
    let Some(listener) = &status.listener else {
        return vec![plain(
            "No listener is running. Start `hostgate serve`, or a console without --read-only.",
        )];
    };

    let profile_flag = match profile {
        "default" => String::new(),
        name => format!(" --profile {name}"),
    };
    let server_type = shell_words::quote(example_type(status));
    let script = match listener.fingerprint {
        Some(_) => vec![
            format!("  hostgate token create first{profile_flag} |"),
            format!("    hostgate snippet curl --token-stdin --type {server_type}{profile_flag} | sh"),
        ],
        None => vec![
            format!("  TOKEN=$(hostgate token create first{profile_flag})"),
            format!("  curl {}/v1/callbacks \\", listener.url),
            "    -H \"Authorization: Bearer $TOKEN\" \\".into(),
            format!("    -d server_type={server_type} -d macaddress=52:54:00:ab:cd:ef"),
        ],
    };

    let mut lines = vec![
        plain("To send a first callback, run this in another terminal:"),
        plain(""),
    ];
    lines.extend(script.into_iter().map(|line| Tone::Busy.text(line)));
    lines.push(plain(""));
    lines.push(plain(
        "For real machines, `hostgate snippet` prints what to put on an image.",
    ));
    lines
}

/// A type that a callback can name. The starter config's `hello` is preferred, because its job is harmless.
fn example_type(status: &Status) -> &str {
    let mut callable = status
        .types
        .iter()
        .filter(|name| !status.type_gates.contains_key(*name));
    if callable.clone().any(|name| name == "hello") {
        return "hello";
    }
    callable.next().map_or("RHEL", String::as_str)
}
