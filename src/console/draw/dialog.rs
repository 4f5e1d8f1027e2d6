//! Builds what a dialog says: its title, its targets, and its settings or its progress.

use ratatui::text::{Line, Span};

use super::overlay::BoxContents;
use super::text::{fact_lines, fit, wrapped};
use crate::console::app::App;
use crate::console::dialog::{Action, Dialog, Progress, Target};
use crate::console::keys::Field;
use crate::console::style::{Fact, Text, Tone, fact, plain};
use crate::domain::job::JobInputs;
use crate::domain::text::{counted, joined};
use crate::domain::variables;
use crate::protocol::{DecisionPreview, HandoverRow, Subject};

/// Any further targets are only counted. Those that need attention are listed first.
const MAX_LISTED_TARGETS: usize = 200;
const MAX_NAME_WIDTH: usize = 30;
const PROGRESS_BAR_WIDTH: usize = 20;
/// Starts the lines under a listed target.
const INDENT: &str = "     ";

pub fn contents(app: &App, dialog: &Dialog, width: u16) -> BoxContents {
    let tone = match dialog.action {
        Action::Approve | Action::Relaunch | Action::Acknowledge | Action::Pause { .. } => Tone::Busy,
        _ => Tone::Bad,
    };
    let footer = if dialog.is_confirmed {
        vec![progress_bar(dialog)]
    } else {
        fact_lines(&[bulk_notices(dialog), settings(dialog)].concat(), width)
    };

    BoxContents {
        title: title(app, dialog),
        tone,
        lines: body(dialog, width),
        footer,
        scroll: dialog.scroll,
    }
}

fn title(app: &App, dialog: &Dialog) -> String {
    let object = match dialog.only_target() {
        Some(target) if !dialog.action.acts_on_rows() => target.name.clone(),
        _ => counted(dialog.targets.len(), dialog.noun),
    };
    let question_mark = if dialog.is_confirmed { "" } else { "?" };
    if matches!(dialog.action, Action::Leave(_)) {
        return format!("{} {object}{question_mark}", dialog.action.verb());
    }
    format!(
        "{} {object} on {}{question_mark}",
        dialog.action.verb(),
        app.site_name()
    )
}

fn body(dialog: &Dialog, width: u16) -> Vec<Line<'static>> {
    if dialog.is_confirmed {
        return target_list(dialog, width);
    }

    match dialog.only_target() {
        Some(target) if dialog.action.acts_on_rows() => fact_lines(&target_facts(dialog, target), width),
        Some(target) => wrapped(" ".into(), &plain(&target.detail), width.into()),
        None => [fact_lines(&distinct_plans(dialog), width), target_list(dialog, width)].concat(),
    }
}

/// Everything about a dialog's only target.
fn target_facts(dialog: &Dialog, target: &Target) -> Vec<Fact> {
    let parts = [&target.name, &target.detail].into_iter();
    let name = joined(parts.filter(|part| !part.is_empty()), " · ");

    let mut facts = vec![fact("Target", Tone::Strong.text(name))];
    facts.extend(target.identity.iter().cloned());
    facts.extend(warnings(target).into_iter().map(|warning| fact("Warning", warning)));
    if dialog.action.has_plan() {
        facts.push(fact("Plan", plan_text(dialog, target)));
    }
    if let Some(preview) = target.loaded_preview() {
        facts.extend(
            preview
                .goes_on_from
                .iter()
                .map(|step| fact("Starts at", Tone::Strong.text(step))),
        );
        facts.extend(preview.handover.iter().flat_map(handover_facts));
        facts.extend(input_facts(preview));
    }
    facts
}

/// The callback's own warnings, and then the notes from its preview.
fn warnings(target: &Target) -> Vec<Text> {
    let mut texts = Vec::new();
    for warning in &target.warnings {
        texts.push(Tone::Attention.text(format!("{}: {}", warning.code.label(), warning.message)));
    }
    if let Some(preview) = target.loaded_preview() {
        texts.extend(preview.notes.iter().map(|note| Tone::Attention.text(note)));
    }
    texts
}

fn plan_text(dialog: &Dialog, target: &Target) -> Text {
    match &target.preview {
        Some(Ok(preview)) => plain(preview.plan_in_words()),
        Some(Err(problem)) => Tone::Bad.text(problem),
        // The row's plan is for its own type, so it is wrong once another type is chosen.
        None => match &target.plan {
            Some(plan) if dialog.server_type.is_none() => plain(plan),
            _ => Tone::Quiet.text("…"),
        },
    }
}

fn handover_facts(handover: &HandoverRow) -> [Fact; 3] {
    let name = handover.name_or_pattern().unwrap_or_default();
    let name = if handover.adopts {
        Tone::Attention.text(format!("{name}, whose existing host it takes over"))
    } else {
        Tone::Strong.text(name)
    };
    let groups = match handover.groups.as_slice() {
        [] => Tone::Quiet.text("none"),
        groups => plain(groups.join(", ")),
    };

    [
        fact("Name", name),
        fact("Inventory", plain(&handover.inventory)),
        fact("Groups", groups),
    ]
}

/// What the job would be launched with.
fn input_facts(preview: &DecisionPreview) -> Vec<Fact> {
    let inputs = &preview.inputs;
    let mut facts = Vec::new();

    if !inputs.limit.is_empty() {
        facts.push(fact("Limit", plain(&inputs.limit)));
    } else if preview.callback.is_none() {
        facts.push(fact(
            "Limit",
            Tone::Attention.text("none, so it runs on every host in its inventory"),
        ));
    }
    if !inputs.credentials.is_empty() {
        facts.push(fact("Credentials", plain(inputs.credentials.join(", "))));
    }
    if !inputs.variables.is_empty() {
        facts.push(fact("Variables", plain(joined(variable_assignments(inputs), "  "))));
    }
    for variable in preview.job_variables.iter().filter(|variable| variable.by.is_some()) {
        facts.push(fact("Given", Tone::Strong.text(variable)));
    }
    facts
}

fn variable_assignments(inputs: &JobInputs) -> impl Iterator<Item = String> {
    let variables = inputs.variables.iter();
    variables.map(|(name, value)| format!("{name}={}", variables::shown(value)))
}

fn distinct_plans(dialog: &Dialog) -> Vec<Fact> {
    let previews = dialog.targets.iter().filter_map(Target::loaded_preview);
    let mut plans = Vec::from_iter(previews.map(DecisionPreview::plan_in_words));
    plans.sort_unstable();
    plans.dedup();
    plans.into_iter().map(|plan| fact("Plan", plain(plan))).collect()
}

fn target_list(dialog: &Dialog, width: u16) -> Vec<Line<'static>> {
    let mut listed = Vec::from_iter(&dialog.targets);
    listed.sort_by_key(|target| (!needs_attention(dialog, target), !target.is_unexpected));
    listed.truncate(MAX_LISTED_TARGETS);

    let longest_name = listed.iter().map(|target| listed_name(target).len()).max().unwrap_or(0);
    let name_width = longest_name.min(MAX_NAME_WIDTH);

    let mut lines = Vec::new();
    for target in &listed {
        lines.extend(target_summary(target, name_width, width.into()));
        if !dialog.is_confirmed {
            lines.extend(target_notes(dialog, target, width.into()));
        }
    }

    let unlisted = dialog.targets.len() - listed.len();
    if unlisted > 0 {
        lines.push(Tone::Quiet.span(&format!("   and {unlisted} more")).into());
    }
    lines
}

/// Clones have the same name, so a callback's id is given too.
fn listed_name(target: &Target) -> String {
    match target.id.subject() {
        Some(Subject::Callback(id)) => format!("{id} {}", target.name),
        _ => target.name.clone(),
    }
}

fn needs_attention(dialog: &Dialog, target: &Target) -> bool {
    if dialog.is_confirmed {
        return matches!(target.progress, Progress::Failed(_) | Progress::LeftOut(_));
    }
    !target.warnings.is_empty() || target.preview_problem().is_some()
}

/// The target's name, with its detail until it starts and with its result after that.
fn target_summary(target: &Target, name_width: usize, width: usize) -> Vec<Line<'static>> {
    let (symbol, text) = match &target.progress {
        Progress::NotStarted => (' ', plain(&target.detail)),
        Progress::Sent => ('…', Tone::Busy.text("working")),
        Progress::Done(message) => ('✓', Tone::Good.text(message)),
        Progress::Failed(message) => ('✗', Tone::Bad.text(message)),
        Progress::LeftOut(why) => ('-', Tone::Attention.text(why)),
    };
    let symbol = text.tone.span(&format!(" {symbol} "));
    let name = Tone::Plain.span(&format!("{}  ", fit(&listed_name(target), name_width)));

    // The text is wrapped behind blanks, and the first line's blanks are then swapped for the symbol and the name.
    let blanks = Span::raw(" ".repeat(symbol.width() + name.width()));
    let mut lines = wrapped(blanks, &text, width);
    if let Some(first) = lines.first_mut() {
        first.spans.splice(..1, [symbol, name]);
    }
    lines
}

/// What the operator should read about a listed target before confirming.
fn target_notes(dialog: &Dialog, target: &Target, width: usize) -> Vec<Line<'static>> {
    let mut lines = Vec::new();
    for identity in &target.identity {
        let label = Tone::Quiet.span(&format!("{INDENT}{} ", identity.label));
        lines.extend(wrapped(label, &identity.value, width));
    }

    if let Some(handover) = target.loaded_preview().and_then(|preview| preview.handover.as_ref()) {
        lines.extend(wrapped(INDENT.into(), &plain(format!("becomes {handover}")), width));
    }

    if matches!(dialog.action, Action::Relaunch)
        && let Some(preview) = target.loaded_preview()
    {
        let credentials = preview.inputs.credentials.iter().map(|name| format!("[{name}]"));
        let inputs = joined(credentials.chain(variable_assignments(&preview.inputs)), "  ");
        if !inputs.is_empty() {
            lines.extend(wrapped(INDENT.into(), &Tone::Quiet.text(inputs), width));
        }
    }

    let problem = target.preview_problem().map(|problem| Tone::Bad.text(problem));
    for text in warnings(target).into_iter().chain(problem) {
        lines.extend(wrapped(text.tone.span(&format!("{INDENT}! ")), &text, width));
    }
    lines
}

fn progress_bar(dialog: &Dialog) -> Line<'static> {
    let total = dialog.targets.len();
    let ended = dialog.count_targets(Target::has_ended);
    let filled = ended * PROGRESS_BAR_WIDTH / total;
    let bar = "█".repeat(filled) + &"░".repeat(PROGRESS_BAR_WIDTH - filled);

    let mut line = Line::from(Tone::Busy.span(&format!(" {bar} ")));
    line.push_span(Tone::Plain.span(&format!("{ended} of {total}")));

    let failed = dialog.count_targets(Target::has_failed);
    if failed > 0 {
        line.push_span(Tone::Bad.span(&format!(", {failed} not done")));
    }
    line
}

/// What an operator who marked many rows could easily miss.
fn bulk_notices(dialog: &Dialog) -> Vec<Fact> {
    let mut facts = Vec::new();
    if let Some(reason) = dialog.skipped.first() {
        let notice = match dialog.skipped.len() {
            1 => format!("1 marked row is skipped: {reason}"),
            count => format!("{count} marked rows are skipped. For example, {reason}"),
        };
        facts.push(fact("Skipped", Tone::Attention.text(notice)));
    }
    if dialog.hidden_marks > 0 {
        let notice = format!("the filter hides {}", counted(dialog.hidden_marks, "marked row"));
        facts.push(fact("Hidden", Tone::Attention.text(notice)));
    }

    facts.extend(doubts(dialog).map(|notice| fact("Warnings", Tone::Attention.text(notice))));
    facts
}

fn doubts(dialog: &Dialog) -> Option<String> {
    let total = dialog.targets.len();
    let warned = dialog.count_targets(|target| !target.warnings.is_empty());
    let doubtful = dialog.count_targets(Target::is_doubtful);
    if doubtful == 0 || total == 1 {
        return None;
    }

    let kinds = [
        (warned, "has warnings", "have warnings"),
        (doubtful - warned, "is on no list", "are on no list"),
    ];
    let counts = kinds.into_iter().filter(|(count, ..)| *count > 0);
    let counts = counts.map(|(count, one, many)| format!("{count} of {total} {}", if count == 1 { one } else { many }));

    let mut notice = format!("{}. y approves all {total}", joined(counts, ", and "));
    if doubtful < total {
        notice += &format!("; w only the other {}", total - doubtful);
    }
    Some(notice)
}

/// The choices that the operator can change before confirming. The reason must come last: see `draw_edited_field`.
fn settings(dialog: &Dialog) -> Vec<Fact> {
    let mut facts = Vec::new();
    if dialog.can_choose_type() {
        let choice = match &dialog.server_type {
            Some(name) => Tone::Attention.text(format!("◂ {name} ▸")),
            None => Tone::Quiet.text("as requested"),
        };
        facts.push(fact("Type", choice));
    }

    if dialog.choices.from_start {
        facts.push(fact("Stages", Tone::Attention.text("all of them run again")));
    }
    if dialog.only_target().is_none() && !dialog.choices.variables.is_empty() {
        facts.push(fact("Given", Tone::Attention.text(dialog.text_of(Field::Variables))));
    }

    if matches!(dialog.action, Action::Deny) && dialog.targets.iter().any(|target| target.gate.is_none()) {
        facts.push(fact("Repeats", plain("the same call will be denied for 24 hours")));
    }

    if dialog.can_limit_to_failed_hosts() {
        let choice = if dialog.only_failed_hosts {
            Tone::Attention.text("only those that failed")
        } else {
            plain("the same as before")
        };
        facts.push(fact("Hosts", choice));
    }

    if let Some(count) = dialog.count_to_type() {
        let prompt = format!("type {count}, then y:  {}_", dialog.typed_count);
        facts.push(fact("Count", Tone::Attention.text(prompt)));
    }

    if dialog.offers_field(Field::Reason) {
        let reason = &dialog.reason;
        let text = if reason.is_empty() || dialog.editing.is_some() {
            Tone::Quiet.text("none")
        } else {
            plain(reason)
        };
        facts.push(fact(dialog.action.reason_label(), text));
    }
    facts
}
