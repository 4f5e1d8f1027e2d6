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
use crate::console::keys::{self, Binding, Command, DialogCommand, Field, Keymap};
use crate::console::prompt::{Prompt, PromptKind};
use crate::console::style::Tone;
use crate::domain::callback::State;
use crate::domain::text::joined;

const MAX_FLASH_LINES: usize = 4;
/// The dashes and spaces that a rule needs around a message.
const RULE_PADDING: usize = 5;

pub fn draw(app: &App, frame: &mut Frame, key_bar_area: Rect) {
    match &app.overlay {
        _ if let Some(open) = &app.form => frame.render_widget(super::form::key_bar(&open.form), key_bar_area),
        Some(Overlay::Prompt(prompt)) => draw_prompt(app, prompt, frame, key_bar_area),
        Some(Overlay::Palette(palette)) => draw_field(
            frame,
            key_bar_area,
            ":",
            &palette.input,
            "a few letters of a view or an action",
        ),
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
        return vec![rule(Vec::new(), filter_keys(app), width)];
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

fn filter_keys(app: &App) -> Vec<Span<'static>> {
    match &app.overlay {
        Some(Overlay::Prompt(Prompt {
            kind: PromptKind::Filter { .. },
            ..
        })) => {
            vec![Tone::Quiet.span("a|b either · !word not · since:8h · ctrl-p earlier · ctrl-s save")]
        }
        _ => Vec::new(),
    }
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
            Field::Reason => Line::from_iter(key_hint(
                "enter",
                &format!("keep the {}", dialog.action.reason_label().to_lowercase()),
            )),
            _ => Line::from([key_hint("enter", "keep"), key_hint("esc", "leave as it was")].concat()),
        },
        Some(Overlay::Dialog(dialog)) => {
            let hint = |binding: &Binding| Hint {
                key: Keymap::default().first_key_name(binding),
                label: match binding.command {
                    Command::Dialog(DialogCommand::Edit(Field::Reason)) => dialog.action.reason_label().to_lowercase(),
                    _ => binding.label.into(),
                },
                is_essential: binding.command == Command::Dialog(DialogCommand::Dismiss),
            };
            fitted_hints(&Vec::from_iter(dialog_bindings(dialog).into_iter().map(hint)), width)
        }
        Some(Overlay::Help { .. }) => with_close("j k", "scroll"),
        Some(Overlay::Profiles { .. }) => with_close("enter", "switch"),
        Some(Overlay::Prompt(_) | Overlay::Palette(_)) | None => {
            let mut bindings = app.key_context().bindings();
            bindings.retain(|binding| app.is_in_key_bar(binding));
            let hint = |binding: &Binding| Hint {
                key: app.settings.keymap.first_key_name(binding),
                label: binding.label.into(),
                is_essential: is_essential(app, binding.command),
            };
            fitted_hints(&Vec::from_iter(bindings.into_iter().map(hint)), width)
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

/// One key of the key bar.
struct Hint {
    key: String,
    label: String,
    is_essential: bool,
}

impl Hint {
    fn width(&self) -> usize {
        const SPACES: usize = 3;
        self.key.chars().count() + self.label.len() + SPACES
    }
}

/// As many of the keys as fit, in order. The essential ones are never dropped.
fn fitted_hints(hints: &[Hint], width: usize) -> Line<'static> {
    let reserved: usize = hints.iter().filter(|hint| hint.is_essential).map(Hint::width).sum();
    // The last hint's trailing space may fall off the screen.
    let mut room = (width + 1).saturating_sub(reserved);

    let mut spans = Vec::new();
    for hint in hints {
        if !hint.is_essential {
            let Some(left) = room.checked_sub(hint.width()) else {
                continue;
            };
            room = left;
        }
        spans.extend(key_hint(&hint.key, &hint.label));
    }
    Line::from(spans)
}

/// The keys that leave the screen or lead to all others, and on a row whose job runs or failed, the likeliest next one.
fn is_essential(app: &App, command: Command) -> bool {
    match command {
        Command::Output => app
            .focus()
            .callback
            .is_some_and(|row| matches!(row.state, State::Failed | State::Running)),
        _ => matches!(
            command,
            Command::Back | Command::Palette | Command::Help | Command::Close
        ),
    }
}

fn draw_prompt(app: &App, prompt: &Prompt, frame: &mut Frame, area: Rect) {
    match &prompt.kind {
        PromptKind::Filter { .. } => {
            let fields = app.table().map(|table| table.filter_fields()).unwrap_or_default();
            let fields = joined(fields.iter().map(|field| format!("{field}:")), " ");
            draw_field(frame, area, "/", &prompt.input, &format!("words, or {fields}"));
        }
        PromptKind::Question(question) => draw_field(frame, area, &question.label, &prompt.input, question.placeholder),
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
