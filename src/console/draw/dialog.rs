//! What a dialog says: its targets, its settings and its progress.

use ratatui::text::{Line, Span};

use super::overlay::Contents;
use super::text::{facts, fit, wrapped};
use crate::console::app::App;
use crate::console::dialog::{Action, Dialog, Progress, Target};
use crate::console::keys;
use crate::console::style::{Fact, Text, Tone, fact, plain};
use crate::domain::job::JobInputs;
use crate::domain::text::{counted, joined};
use crate::domain::variables;

/// A longer list of targets is summed up, with those that need a look put first.
const MOST_LISTED: usize = 200;
const BAR_WIDTH: usize = 20;

fn plan_of(dialog: &Dialog, target: &Target) -> Text {
    match (&target.intent, &target.plan) {
        (Some(Ok(intent)), _) => plain(&intent.plan),
        (Some(Err(problem)), _) => Tone::Bad.text(problem),
        (None, Some(plan)) if dialog.server_type.is_none() => plain(plan),
        (None, _) => Tone::Quiet.text("…"),
    }
}

fn pairs(inputs: &JobInputs) -> impl Iterator<Item = String> {
    inputs
        .variables
        .iter()
        .map(|(name, value)| format!("{name}={}", variables::shown(value)))
}

fn cautions(target: &Target) -> Vec<Text> {
    let notes = target.intent.iter().flatten().flat_map(|intent| intent.notes.clone());
    let warnings = target
        .warnings
        .iter()
        .map(|warning| format!("{}: {}", warning.code.label(), warning.message));
    warnings.chain(notes).map(|text| Tone::Attention.text(text)).collect()
}

/// Everything about a dialog's only target.
fn in_full(dialog: &Dialog, target: &Target) -> Vec<Fact> {
    let mut all = vec![fact(
        "Target",
        Tone::Strong.text(joined(
            [&target.name, &target.detail]
                .into_iter()
                .filter(|part| !part.is_empty()),
            " · ",
        )),
    )];
    all.extend(target.identity.iter().cloned());
    all.extend(cautions(target).into_iter().map(|caution| fact("Warning", caution)));
    if dialog.action.has_plan() {
        all.push(fact("Plan", plan_of(dialog, target)));
    }
    if let Some(Ok(intent)) = &target.intent {
        let inputs = &intent.inputs;
        all.extend(
            (intent.callback.is_none() && inputs.limit.is_empty())
                .then(|| fact("Limit", Tone::Attention.text("none: every host of its inventory"))),
        );
        all.extend((!inputs.limit.is_empty()).then(|| fact("Limit", plain(&inputs.limit))));
        all.extend((!inputs.credentials.is_empty()).then(|| fact("Credentials", plain(inputs.credentials.join(", ")))));

        all.extend((!inputs.variables.is_empty()).then(|| fact("Variables", plain(joined(pairs(inputs), "  ")))));
    }
    all
}

/// One target among several: its result once it has one, and before that whatever needs a look.
fn in_brief(dialog: &Dialog, target: &Target, name_width: usize, width: usize) -> Vec<Line<'static>> {
    let (mark, text) = match &target.progress {
        Progress::NotStarted => (Tone::Quiet.span("   "), plain(&target.detail)),
        Progress::Sent => (Tone::Busy.span(" … "), Tone::Busy.text("working")),
        Progress::Done(message) => (Tone::Good.span(" ✓ "), Tone::Good.text(message)),
        Progress::Failed(message) => (Tone::Bad.span(" ✗ "), Tone::Bad.text(message)),
    };
    let mut lines = wrapped(Span::raw(" ".repeat(name_width + 5)), &text, width);
    if let Some(first) = lines.first_mut() {
        first.spans.splice(
            ..1,
            [mark, Tone::Plain.span(&format!("{}  ", fit(&target.name, name_width)))],
        );
    }
    if !dialog.confirmed {
        lines.extend(
            target
                .identity
                .iter()
                .flat_map(|(_, value)| wrapped("     ".into(), value, width)),
        );
        if let (Action::Relaunch, Some(Ok(intent))) = (&dialog.action, &target.intent) {
            let credentials = intent.inputs.credentials.iter().map(|name| format!("[{name}]"));
            let inputs = Tone::Quiet.text(joined(credentials.chain(pairs(&intent.inputs)), "  "));
            lines.extend(
                wrapped("     ".into(), &inputs, width)
                    .into_iter()
                    .filter(|_| !inputs.text.is_empty()),
            );
        }
        let fault = target
            .intent
            .iter()
            .filter_map(|intent| intent.as_ref().err())
            .map(|problem| Tone::Bad.text(problem));
        lines.extend(
            cautions(target)
                .into_iter()
                .chain(fault)
                .flat_map(|text| wrapped(text.tone.span("     ! "), &text, width)),
        );
    }
    lines
}

fn target_lines(dialog: &Dialog, width: u16) -> Vec<Line<'static>> {
    match dialog.targets.as_slice() {
        [only] if matches!(dialog.action, Action::Leave(_) | Action::Pause { .. }) && !dialog.confirmed => {
            return wrapped(" ".into(), &plain(&only.detail), width.into());
        }
        [only] if !dialog.confirmed => return facts(&in_full(dialog, only), width),
        _ => {}
    }
    let mut plans: Vec<&str> = dialog
        .targets
        .iter()
        .filter_map(|target| Some(target.intent.as_ref()?.as_ref().ok()?.plan.as_str()))
        .collect();
    plans.sort_unstable();
    plans.dedup();
    let mut lines = facts(
        &plans
            .iter()
            .filter(|_| !dialog.confirmed)
            .map(|plan| fact("Plan", plain(plan)))
            .collect::<Vec<_>>(),
        width,
    );
    let needs_a_look = |target: &&Target| match &target.progress {
        Progress::NotStarted => {
            !dialog.confirmed && (!target.warnings.is_empty() || matches!(target.intent, Some(Err(_))))
        }
        progress => matches!(progress, Progress::Failed(_)),
    };
    let (first, rest): (Vec<&Target>, Vec<&Target>) = dialog.targets.iter().partition(needs_a_look);
    let listed: Vec<&Target> = first.into_iter().chain(rest).take(MOST_LISTED).collect();
    let name_width = listed
        .iter()
        .map(|target| target.name.len())
        .max()
        .unwrap_or_default()
        .min(30);
    lines.extend(
        listed
            .iter()
            .flat_map(|target| in_brief(dialog, target, name_width, width.into())),
    );
    let unlisted = dialog.targets.len() - listed.len();
    lines.extend((unlisted > 0).then(|| Tone::Quiet.span(&format!("   and {unlisted} more")).into()));
    lines
}

fn footer(dialog: &Dialog, width: u16) -> Vec<Line<'static>> {
    let total = dialog.targets.len();
    if dialog.confirmed {
        let (ended, failures) = (dialog.ended(), dialog.failures());
        let bar = "█".repeat(ended * BAR_WIDTH / total) + &"░".repeat(BAR_WIDTH - ended * BAR_WIDTH / total);
        let failed = if failures > 0 {
            format!(", {failures} not done")
        } else {
            String::new()
        };
        return vec![Line::from(vec![
            Tone::Busy.span(&format!(" {bar} ")),
            Tone::Plain.span(&format!("{ended} of {total}")),
            Tone::Bad.span(&failed),
        ])];
    }
    let mut all = Vec::new();
    all.extend((dialog.left_out > 0).then(|| {
        fact(
            "Left out",
            Tone::Attention.text(format!(
                "{} that this cannot be done to",
                counted(dialog.left_out, "marked row")
            )),
        )
    }));
    if dialog.hidden > 0 {
        all.push(fact(
            "Hidden",
            Tone::Attention.text(format!("the filter hides {}", counted(dialog.hidden, "marked row"))),
        ));
    }
    let warned = dialog
        .targets
        .iter()
        .filter(|target| !target.warnings.is_empty())
        .count();
    all.extend((warned > 0 && total > 1).then(|| {
        fact(
            "Warnings",
            Tone::Attention.text(format!("{warned} of {total} have some, and y accepts them")),
        )
    }));
    if dialog.offers(keys::Command::ChooseType { backwards: false }) {
        all.push(fact(
            "Type",
            dialog
                .server_type
                .as_ref()
                .map_or(Tone::Quiet.text("as asked for"), |name| {
                    Tone::Attention.text(format!("◂ {name} ▸"))
                }),
        ));
    }
    if dialog.action == Action::Deny && dialog.targets.iter().any(|target| target.gate.is_none()) {
        all.push(fact("Repeats", plain("the same call is denied for a day")));
    }
    if dialog.offers(keys::Command::FailedHosts) {
        all.push(fact(
            "Hosts",
            if dialog.failed_hosts {
                Tone::Attention.text("only those that failed")
            } else {
                plain("the same as before")
            },
        ));
    }
    all.extend(dialog.count_to_type().map(|count| {
        fact(
            "Count",
            Tone::Attention.text(format!("type {count}, then y:  {}_", dialog.typed_count)),
        )
    }));
    if dialog.offers(keys::Command::Reason) {
        let reason = if dialog.editing_reason {
            ""
        } else {
            dialog.reason.value()
        };
        all.push(fact(
            "Reason",
            if reason.is_empty() {
                Tone::Quiet.text("none")
            } else {
                plain(reason)
            },
        ));
    }
    facts(&all, width)
}

pub fn contents(app: &App, dialog: &Dialog, width: u16) -> Contents {
    let noun = match (&dialog.action, app.place()) {
        (Action::Purge, _) => "host",
        (_, keys::Place::Jobs | keys::Place::Output) => "job",
        _ => "callback",
    };
    let object = match (&dialog.action, dialog.targets.as_slice()) {
        (Action::Leave(_) | Action::Pause { .. }, [only]) => only.name.clone(),
        (_, all) => counted(all.len(), noun),
    };
    let tone = if matches!(dialog.action, Action::Approve | Action::Relaunch | Action::Pause { .. }) {
        Tone::Busy
    } else {
        Tone::Bad
    };
    let title = format!(
        "{} {object} on {}{}",
        dialog.action.verb(),
        app.site_name(),
        if dialog.confirmed { "" } else { "?" }
    );
    Contents {
        title,
        tone,
        lines: target_lines(dialog, width),
        footer: footer(dialog, width),
        scroll: dialog.scroll,
    }
}
