//! Draws the bottom of the screen: the key bar or a prompt, and above it a rule or a flashed message.

use ratatui::Frame;
use ratatui::layout::Rect;
use ratatui::style::Stylize;
use ratatui::text::{Line, Span};
use ratatui::widgets::{Clear, Paragraph};
use tui_input::Input;

use super::text::{rule, wrapped};
use crate::console::app::{App, Overlay};
use crate::console::dialog::Dialog;
use crate::console::input::{Prompt, PromptKind};
use crate::console::keys::{self, Binding, Command, DialogCommand, Field};
use crate::console::style::Tone;
use crate::domain::text::joined;

const MAX_FLASH_LINES: usize = 4;
/// The dashes and spaces that a rule needs around a message.
const RULE_PADDING: usize = 5;

pub fn draw(app: &App, frame: &mut Frame, key_bar_area: Rect) {
    match &app.overlay {
        _ if let Some(open) = &app.form => frame.render_widget(super::form::key_bar(&open.form), key_bar_area),
        Some(Overlay::Prompt(prompt)) => draw_prompt(app, prompt, frame, key_bar_area),
        _ => frame.render_widget(key_bar(app, key_bar_area.width.into()), key_bar_area),
    }

    let lines = rule_and_flash(app, key_bar_area.width);
    let height = lines.len() as u16;
    let area = Rect {
        y: key_bar_area.y - height,
        height,
        ..key_bar_area
    };
    frame.render_widget(Clear, area);
    frame.render_widget(Paragraph::new(lines), area);
}

/// A short message goes into the rule. A long one goes under it, and pushes the rule up.
fn rule_and_flash(app: &App, width: u16) -> Vec<Line<'static>> {
    let plain_rule = || rule(Vec::new(), Vec::new(), width);
    let Some(flash) = &app.flash else {
        return vec![plain_rule()];
    };

    let span = flash.text.span();
    if span.width() + RULE_PADDING <= width.into() {
        return vec![rule(vec![span], Vec::new(), width)];
    }

    let mut lines = vec![plain_rule()];
    lines.extend(
        wrapped(" ".into(), &flash.text, width.into())
            .into_iter()
            .take(MAX_FLASH_LINES),
    );
    lines
}

pub fn key_hint(key: &str, label: &str) -> [Span<'static>; 2] {
    [
        Tone::Busy.span(&format!(" {key}")).bold(),
        Tone::Plain.span(&format!(" {label} ")),
    ]
}

fn key_bar(app: &App, width: usize) -> Line<'static> {
    let with_close = |key, label| Line::from([key_hint(key, label), key_hint("esc", "close")].concat());

    match &app.overlay {
        Some(Overlay::Dialog(dialog)) if let Some(editing) = &dialog.editing => match editing.field {
            Field::Reason => Line::from_iter(key_hint("enter", "keep the reason")),
            _ => Line::from([key_hint("enter", "keep"), key_hint("esc", "leave as it was")].concat()),
        },
        Some(Overlay::Dialog(dialog)) => fitted_hints(&dialog_bindings(dialog), width),
        Some(Overlay::Help { .. }) => with_close("j k", "scroll"),
        Some(Overlay::Profiles { .. }) => with_close("enter", "switch"),
        Some(Overlay::Prompt(_)) | None => {
            let mut bindings = app.key_context().bindings();
            bindings.retain(|binding| app.is_in_key_bar(binding));
            fitted_hints(&bindings, width)
        }
    }
}

fn dialog_bindings(dialog: &Dialog) -> Vec<&'static Binding> {
    let mut bindings = keys::DIALOG.bindings();
    bindings.retain(|binding| !binding.label.is_empty() && dialog.offers(binding.command));
    if dialog.blocking_problem().is_some() {
        bindings.retain(|binding| binding.command != Command::Dialog(DialogCommand::Confirm));
    }
    bindings
}

/// As many of the keys as fit, in order. The keys that leave the screen or open the help are never dropped.
fn fitted_hints(bindings: &[&Binding], width: usize) -> Line<'static> {
    let essential = bindings.iter().filter(|binding| is_essential(binding));
    let reserved: usize = essential.map(|binding| hint_width(binding)).sum();
    // The last hint's trailing space may fall off the screen.
    let mut room = (width + 1).saturating_sub(reserved);

    let mut spans = Vec::new();
    for binding in bindings {
        if !is_essential(binding) {
            let Some(left) = room.checked_sub(hint_width(binding)) else {
                continue;
            };
            room = left;
        }
        spans.extend(key_hint(&binding.first_key_name(), binding.label));
    }
    Line::from(spans)
}

fn is_essential(binding: &Binding) -> bool {
    matches!(
        binding.command,
        Command::Back | Command::Help | Command::Quit | Command::Dialog(DialogCommand::Dismiss)
    )
}

fn hint_width(binding: &Binding) -> usize {
    const SPACES: usize = 3;
    binding.first_key_name().len() + binding.label.len() + SPACES
}

fn draw_prompt(app: &App, prompt: &Prompt, frame: &mut Frame, area: Rect) {
    let mut draw = |label, placeholder: &str| draw_field(frame, area, label, &prompt.input, placeholder);

    match prompt.kind {
        PromptKind::Filter => {
            let fields = app.table().map(|table| table.filter_fields()).unwrap_or_default();
            let fields = joined(fields.iter().map(|field| format!("{field}:")), " ");
            draw("/", &format!("words, or {fields}"));
        }
        PromptKind::SearchOutput => draw("/", "text to look for in the whole output"),
        PromptKind::FindHost => draw("find host", "a name, address or MAC, in any inventory"),
    }
}

/// Draws a text field, and puts the terminal's cursor in it.
pub fn draw_field(frame: &mut Frame, area: Rect, label: &str, input: &Input, placeholder: &str) {
    let label = Tone::Busy.span(&format!(" {label} ")).bold();
    let label_width = label.width() as u16;
    frame.render_widget(label, area);

    let field = Rect {
        x: area.x + label_width,
        width: area.width.saturating_sub(label_width),
        ..area
    };
    let scroll = input.visual_scroll(usize::from(field.width).saturating_sub(2));
    let text = match input.value() {
        "" => Tone::Quiet.span(placeholder),
        value => Tone::Plain.span(value),
    };
    frame.render_widget(Paragraph::new(text).scroll((0, scroll as u16)), field);

    let cursor = input.visual_cursor().saturating_sub(scroll) as u16;
    frame.set_cursor_position((field.x + cursor, area.y));
}
