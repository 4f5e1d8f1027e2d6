//! The boxes that open over a screen: dialogs, the help and the list of profiles.

use ratatui::Frame;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::Stylize;
use ratatui::text::{Line, Span};
use ratatui::widgets::{Block, BorderType, Clear, Paragraph};

use super::chrome::{draw_field, hint};
use super::text::{draw_scrolled, facts, fit, wrapped};
use crate::console::app::{App, Overlay};
use crate::console::dialog::{Action, Dialog, Progress, Target};
use crate::console::keys;
use crate::console::style::{Fact, Text, Tone, fact, plain};
use crate::domain::job::JobInputs;
use crate::domain::text::{counted, joined};
use crate::domain::variables;

const WIDEST: u16 = 100;
/// The header stays in view above a box, and the rule and key bar below it.
const ROWS_AROUND: u16 = 3;
/// A longer list of targets is summed up, with those that need a look put first.
const MOST_LISTED: usize = 200;
const BAR_WIDTH: usize = 20;

/// A box's contents. The footer does not scroll.
struct Contents {
    title: String,
    tone: Tone,
    lines: Vec<Line<'static>>,
    footer: Vec<Line<'static>>,
    scroll: usize,
}

fn plan_of(dialog: &Dialog, target: &Target) -> Text {
    match (&target.intent, &target.plan) {
        (Some(Ok(intent)), _) => plain(&intent.plan),
        (Some(Err(problem)), _) => Tone::Bad.text(problem),
        (None, Some(plan)) if dialog.server_type.is_none() => plain(plan),
        (None, _) => Tone::Quiet.text("…"),
    }
}

fn pairs(inputs: &JobInputs) -> impl Iterator<Item = String> {
    inputs.variables.iter().map(|(name, value)| format!("{name}={}", variables::shown(value)))
}

fn cautions(target: &Target) -> Vec<Text> {
    let notes = target.intent.iter().flatten().flat_map(|intent| intent.notes.clone());
    let warnings = target.warnings.iter().map(|warning| format!("{}: {}", warning.code.label(), warning.message));
    warnings.chain(notes).map(|text| Tone::Attention.text(text)).collect()
}

/// Everything about a dialog's only target.
fn in_full(dialog: &Dialog, target: &Target) -> Vec<Fact> {
    let mut all = vec![fact(
        "Target",
        Tone::Strong.text(joined([&target.name, &target.detail].into_iter().filter(|part| !part.is_empty()), " · ")),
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
        first.spans.splice(..1, [mark, Tone::Plain.span(&format!("{}  ", fit(&target.name, name_width)))]);
    }
    if !dialog.confirmed {
        lines.extend(target.identity.iter().flat_map(|(_, value)| wrapped("     ".into(), value, width)));
        if let (Action::Relaunch, Some(Ok(intent))) = (&dialog.action, &target.intent) {
            let credentials = intent.inputs.credentials.iter().map(|name| format!("[{name}]"));
            let inputs = Tone::Quiet.text(joined(credentials.chain(pairs(&intent.inputs)), "  "));
            lines.extend(wrapped("     ".into(), &inputs, width).into_iter().filter(|_| !inputs.text.is_empty()));
        }
        let fault =
            target.intent.iter().filter_map(|intent| intent.as_ref().err()).map(|problem| Tone::Bad.text(problem));
        lines.extend(
            cautions(target).into_iter().chain(fault).flat_map(|text| wrapped(text.tone.span("     ! "), &text, width)),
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
    let mut plans: Vec<&str> =
        dialog.targets.iter().filter_map(|target| Some(target.intent.as_ref()?.as_ref().ok()?.plan.as_str())).collect();
    plans.sort_unstable();
    plans.dedup();
    let mut lines = facts(
        &plans.iter().filter(|_| !dialog.confirmed).map(|plan| fact("Plan", plain(plan))).collect::<Vec<_>>(),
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
    let name_width = listed.iter().map(|target| target.name.len()).max().unwrap_or_default().min(30);
    lines.extend(listed.iter().flat_map(|target| in_brief(dialog, target, name_width, width.into())));
    let unlisted = dialog.targets.len() - listed.len();
    lines.extend((unlisted > 0).then(|| Tone::Quiet.span(&format!("   and {unlisted} more")).into()));
    lines
}

fn footer(dialog: &Dialog, width: u16) -> Vec<Line<'static>> {
    let total = dialog.targets.len();
    if dialog.confirmed {
        let (ended, failures) = (dialog.ended(), dialog.failures());
        let bar = "█".repeat(ended * BAR_WIDTH / total) + &"░".repeat(BAR_WIDTH - ended * BAR_WIDTH / total);
        let failed = if failures > 0 { format!(", {failures} not done") } else { String::new() };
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
            Tone::Attention.text(format!("{} that this cannot be done to", counted(dialog.left_out, "marked row"))),
        )
    }));
    if dialog.hidden > 0 {
        all.push(fact(
            "Hidden",
            Tone::Attention.text(format!("the filter hides {}", counted(dialog.hidden, "marked row"))),
        ));
    }
    let warned = dialog.targets.iter().filter(|target| !target.warnings.is_empty()).count();
    all.extend(
        (warned > 0 && total > 1).then(|| {
            fact("Warnings", Tone::Attention.text(format!("{warned} of {total} have some, and y accepts them")))
        }),
    );
    if dialog.offers(keys::Command::ChooseType { backwards: false }) {
        all.push(fact(
            "Type",
            dialog
                .server_type
                .as_ref()
                .map_or(Tone::Quiet.text("as asked for"), |name| Tone::Attention.text(format!("◂ {name} ▸"))),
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
    all.extend(
        dialog.count_to_type().map(|count| {
            fact("Count", Tone::Attention.text(format!("type {count}, then y:  {}_", dialog.typed_count)))
        }),
    );
    if dialog.offers(keys::Command::Reason) {
        let reason = if dialog.editing_reason { "" } else { dialog.reason.value() };
        all.push(fact("Reason", if reason.is_empty() { Tone::Quiet.text("none") } else { plain(reason) }));
    }
    facts(&all, width)
}

fn dialog_contents(app: &App, dialog: &Dialog, width: u16) -> Contents {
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
    let title =
        format!("{} {object} on {}{}", dialog.action.verb(), app.site_name(), if dialog.confirmed { "" } else { "?" });
    Contents { title, tone, lines: target_lines(dialog, width), footer: footer(dialog, width), scroll: dialog.scroll }
}

fn help_lines(app: &App) -> Vec<Line<'static>> {
    let mut lines = Vec::new();
    for (group, bindings) in keys::groups(app.place()) {
        for (at, binding) in bindings.into_iter().enumerate() {
            let (tone, aside) =
                if app.permission(binding).is_ok() { (Tone::Plain, "") } else { (Tone::Quiet, " (not allowed)") };
            let group = Tone::Quiet.span(&format!(" {}", fit(if at == 0 { group } else { "" }, 8)));
            lines.push(Line::from(vec![
                group,
                Tone::Busy.span(&fit(&binding.names(), 19)).bold(),
                tone.span(&format!("{}{aside}", binding.help)),
            ]));
        }
    }
    lines
}

fn contents(app: &App, width: u16) -> Option<Contents> {
    let menu = |title: &str, lines, scroll| {
        Some(Contents { title: title.into(), tone: Tone::Busy, lines, footer: Vec::new(), scroll })
    };
    match app.overlay.as_ref()? {
        Overlay::Dialog(dialog) => Some(dialog_contents(app, dialog, width)),
        Overlay::Help { scroll } => menu("Keys", help_lines(app), *scroll),
        Overlay::Profiles { cursor } => {
            let line = |(at, name): (usize, &String)| {
                let text =
                    Tone::Plain.span(&fit(&format!(" {} {name}", if at == *cursor { "▸" } else { " " }), width.into()));
                Line::from(if at == *cursor { text.reversed() } else { text })
            };
            menu("Profiles", app.site.profiles.iter().enumerate().map(line).collect(), cursor.saturating_sub(4))
        }
        Overlay::Prompt(_) => None,
    }
}

/// The contents, the whole box, and inside it the part that scrolls and the footer.
fn arrange(app: &App) -> Option<(Contents, Rect, Rect, Rect)> {
    let (width, height) = app.size;
    let box_width = width.saturating_sub(2).min(WIDEST);
    let contents = contents(app, box_width.saturating_sub(2))?;
    let footer_height = contents.footer.len() as u16 + u16::from(!contents.footer.is_empty());
    let room = height.saturating_sub(ROWS_AROUND);
    let box_height = (contents.lines.len().min(room.into()) as u16 + footer_height + 2).min(room);
    let whole = Rect::new((width - box_width) / 2, 1 + (room - box_height) / 2, box_width, box_height);
    let [main, footer] = Layout::vertical([Constraint::Fill(1), Constraint::Length(footer_height)])
        .areas(Block::bordered().inner(whole));
    Some((contents, whole, main, footer))
}

pub fn extent(app: &App) -> (usize, usize) {
    arrange(app).map_or((1, 0), |(contents, _, main, _)| {
        (main.height.into(), contents.lines.len().saturating_sub(main.height.into()))
    })
}

pub fn draw(app: &App, frame: &mut Frame) {
    let Some((contents, whole, main, footer)) = arrange(app) else { return };
    // What lies behind fades, but for the header, which names the site.
    let behind = Rect { y: 1, height: frame.area().height - ROWS_AROUND, ..frame.area() };
    frame.buffer_mut().set_style(behind, ratatui::style::Style::reset().dim());
    frame.render_widget(Clear, whole.outer(ratatui::layout::Margin::new(1, 0)).intersection(frame.area()));
    let title = contents.tone.span(&format!(" {} ", contents.title)).bold();
    let mut border =
        Block::bordered().border_type(BorderType::Rounded).border_style(contents.tone.style().not_bold()).title(title);
    if matches!(&app.overlay, Some(Overlay::Dialog(dialog)) if !dialog.confirmed && !dialog.editing_reason) {
        border = border.title_bottom(Line::from([hint("y", "yes"), hint("esc", "no")].concat()).right_aligned());
    }
    frame.render_widget(border, whole);
    draw_scrolled(frame, main, contents.lines, contents.scroll);
    frame.render_widget(Paragraph::new([vec![Line::default()], contents.footer].concat()), footer);
    if let Some(Overlay::Dialog(dialog)) = &app.overlay
        && dialog.editing_reason
    {
        let line = Rect { y: footer.bottom().saturating_sub(1), height: 1, ..footer };
        frame.render_widget(Clear, line);
        draw_field(frame, line, "Reason      ", &dialog.reason, "for the audit trail");
    }
}
