//! Builds what a form shows: its fields, the hint and the list of the one in focus, and its keys.

use std::ops::Range;

use ratatui::style::Stylize;
use ratatui::text::{Line, Span};
use tui_input::Input;
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use super::footer::key_hint;
use super::overlay::{BoxContents, scrolling_rows};
use super::text::{fact_lines, fit, wrapped};
use crate::console::app::App;
use crate::console::form::{Field, Form, Picker, Widget};
use crate::console::style::Tone;
use crate::domain::text::printable;

const MAX_LABEL_WIDTH: usize = 24;
/// The pointer before a label, and the mark of a required field after it, with their spaces.
const LABEL_MARGINS: usize = 6;
/// A long hint or message must not push the field itself off the screen.
const MAX_NOTE_LINES: usize = 4;

#[derive(Clone, Copy)]
struct Columns {
    label: usize,
    total: usize,
}

impl Columns {
    fn indent(self) -> Span<'static> {
        Span::raw(" ".repeat(self.label + LABEL_MARGINS))
    }

    fn value(self) -> usize {
        self.total.saturating_sub(self.label + LABEL_MARGINS + 1)
    }
}

pub fn contents(app: &App, form: &Form, width: u16) -> BoxContents {
    let mut footer = fact_lines(&form.summary, width);
    let waiting = form.waiting_for.map(|what| Tone::Busy.text(what));
    if let Some(text) = waiting.as_ref().or(form.message.as_ref()) {
        footer.extend(wrapped(" ".into(), text, width.into()).into_iter().take(MAX_NOTE_LINES));
    }

    let (mut lines, focused) = body(form, width);
    let rows = scrolling_rows(app, footer.len());
    let scroll = match focused {
        Some(focused) => scroll_to(focused, lines.len(), rows),
        None => form.scroll.min(lines.len().saturating_sub(rows)),
    };
    if scroll > 0
        && let Some(first) = lines.get_mut(scroll)
    {
        *first = Tone::Quiet.span(&format!(" ↑ {} more lines", scroll + 1)).into();
    }

    // The box keeps its height, so that the fields do not jump as the focus moves.
    let height = tallest_body(form, width).min(rows);
    lines.resize(lines.len().max(height), Line::default());

    BoxContents {
        title: form.title.clone(),
        tone: Tone::Busy,
        lines,
        footer,
        scroll,
    }
}

/// The least scroll that shows the focused lines. The first and the last row may hold a count of hidden lines.
fn scroll_to(focused: Range<usize>, lines: usize, rows: usize) -> usize {
    let to_show_end = (focused.end + 1).min(lines).saturating_sub(rows);
    to_show_end.min(focused.start.saturating_sub(1))
}

fn columns(form: &Form, width: u16) -> Columns {
    let widest = form.fields().iter().map(|field| field.label.width()).max();
    let total = usize::from(width);
    Columns {
        label: widest.unwrap_or(0).min(MAX_LABEL_WIDTH).min(total / 3),
        total,
    }
}

fn intro(form: &Form, width: u16) -> Vec<Line<'static>> {
    let mut lines = fact_lines(&form.intro, width);
    if !lines.is_empty() && !form.fields().is_empty() {
        lines.push(Line::default());
    }
    lines
}

/// All lines, and those of the field in focus.
fn body(form: &Form, width: u16) -> (Vec<Line<'static>>, Option<Range<usize>>) {
    let columns = columns(form, width);
    let mut lines = intro(form, width);

    let mut focused = None;
    for (index, field) in form.fields().iter().enumerate() {
        let start = lines.len();
        lines.extend(field_lines(field, index == form.focus(), columns));
        if index == form.focus() {
            focused = Some(start..lines.len());
        }
    }
    (lines, focused)
}

/// The height of the body when the focus is on the field that needs the most room.
fn tallest_body(form: &Form, width: u16) -> usize {
    let columns = columns(form, width);
    let tallest_field = form
        .fields()
        .iter()
        .map(|field| field_lines(field, true, columns).len());
    intro(form, width).len() + form.fields().len() + tallest_field.max().unwrap_or(1) - 1
}

fn field_lines(field: &Field, has_focus: bool, columns: Columns) -> Vec<Line<'static>> {
    let (pointer, tone) = if has_focus {
        ('▸', Tone::Busy)
    } else {
        (' ', Tone::Plain)
    };
    let required = if field.is_required { '*' } else { ' ' };
    let label = tone.span(&format!(" {pointer} {} {required} ", fit(&field.label, columns.label)));
    let mut lines = vec![Line::from(
        [vec![label], value_spans(field, has_focus, columns.value())].concat(),
    )];

    let mut add_note = |text: String, tone: Tone| {
        let note = wrapped(columns.indent(), &tone.text(text), columns.total);
        lines.extend(note.into_iter().take(MAX_NOTE_LINES));
    };
    if let Some(error) = &field.error {
        add_note(format!("✗ {error}"), Tone::Bad);
    }
    if !has_focus {
        return lines;
    }

    if field.label.width() > columns.label {
        add_note(field.label.clone(), Tone::Plain);
    }
    if !field.hint.is_empty() {
        add_note(field.hint.clone(), Tone::Quiet);
    }
    if let Widget::Choice(picker) = &field.widget {
        lines.extend(picker_lines(picker, columns));
    }
    lines
}

fn value_spans(field: &Field, has_focus: bool, width: usize) -> Vec<Span<'static>> {
    let placeholder = |width| Tone::Quiet.span(&fit(&field.placeholder, width));
    let text = match &field.widget {
        Widget::Text(input) | Widget::Number(input) | Widget::Password(input) => {
            let characters = shown_characters(input, matches!(field.widget, Widget::Password(_)));
            if has_focus {
                let mut spans = with_cursor(&characters, input.cursor(), width);
                spans.extend(characters.is_empty().then(|| placeholder(width.saturating_sub(1))));
                return spans;
            }
            String::from_iter(characters)
        }
        Widget::Choice(picker) if !picker.search.is_empty() => {
            let characters: Vec<char> = picker.search.chars().collect();
            return with_cursor(&characters, characters.len(), width);
        }
        Widget::Choice(_) => field.chosen().join(", "),
        Widget::YesNo(true) => "[x] yes".into(),
        Widget::YesNo(false) => "[ ] no".into(),
    };

    if text.is_empty() {
        return vec![placeholder(width)];
    }
    vec![Tone::Strong.span(&fit(&text, width))]
}

fn shown_characters(input: &Input, is_password: bool) -> Vec<char> {
    let text = printable(input.value());
    text.chars()
        .map(|typed| if is_password { '•' } else { typed })
        .collect()
}

/// The part of a text that fits `width` and holds the cursor, which is drawn in reverse.
fn with_cursor(characters: &[char], cursor: usize, width: usize) -> Vec<Span<'static>> {
    let (before, rest) = characters.split_at(cursor.min(characters.len()));
    let (under, after) = rest.split_first().unwrap_or((&' ', &[]));

    let mut room = width.saturating_sub(under.width().unwrap_or(1));
    let mut fits = |character: &&char| {
        let left = room.checked_sub(character.width().unwrap_or(0));
        room = left.unwrap_or(0);
        left.is_some()
    };
    let visible_before = before.iter().rev().take_while(&mut fits).count();
    let after: String = after.iter().take_while(&mut fits).collect();

    vec![
        Tone::Strong.span(&String::from_iter(&before[before.len() - visible_before..])),
        Tone::Strong.span(&under.to_string()).reversed(),
        Tone::Strong.span(&after),
    ]
}

fn picker_lines(picker: &Picker, columns: Columns) -> Vec<Line<'static>> {
    let (entries, others) = picker.shown();
    let line = |span| Line::from(vec![columns.indent(), span]);

    let mut lines = Vec::new();
    for entry in &entries {
        let pointer = if entry.has_cursor { '›' } else { ' ' };
        let mark = match (picker.allows_several, entry.is_chosen) {
            (true, true) => "[x]",
            (true, false) => "[ ]",
            (false, true) => "(•)",
            (false, false) => "( )",
        };
        let text = format!("{pointer} {mark} {}", entry.option.unwrap_or("leave blank"));
        let span = Tone::Plain.span(fit(&text, columns.value()).trim_end());
        lines.push(line(if entry.has_cursor { span.reversed() } else { span }));
    }

    if entries.is_empty() {
        let why = if picker.search.is_empty() {
            "there is nothing to choose from"
        } else {
            "nothing matches"
        };
        lines.push(line(Tone::Attention.span(why)));
    } else if others > 0 {
        lines.push(line(
            Tone::Quiet.span(&format!("  {others} more; type to narrow the list")),
        ));
    }
    lines
}

/// The keys that work now, for the key bar.
pub fn key_bar(form: &Form) -> Line<'static> {
    let mut hints = Vec::new();
    match form.fields().get(form.focus()) {
        _ if form.waiting_for.is_some() => {}
        None => hints.push(("y", form.verb)),
        Some(field) => {
            let is_last = form.focus() + 1 == form.fields().len();
            hints.push(("enter", if is_last { form.verb } else { "next" }));
            match &field.widget {
                Widget::Choice(picker) if picker.allows_several => hints.extend([("↑↓", "move"), ("space", "choose")]),
                Widget::Choice(_) => hints.push(("↑↓", "choose")),
                Widget::YesNo(_) => hints.push(("space", "change")),
                _ => {}
            }
            if form.fields().len() > 1 {
                hints.extend([("tab", "field"), ("ctrl-s", form.verb)]);
            }
        }
    }

    hints.push(("esc", "back"));
    Line::from_iter(hints.into_iter().flat_map(|(key, label)| key_hint(key, label)))
}
