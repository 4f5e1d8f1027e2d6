//! Draws the boxes that open over a screen: a form, a dialog, the palette, the help and the list of profiles.

use ratatui::Frame;
use ratatui::layout::{Constraint, Layout, Margin, Rect};
use ratatui::style::{Style, Stylize};
use ratatui::text::{Line, Span};
use ratatui::widgets::{Block, BorderType, Clear, Paragraph};

use super::ScrollRange;
use super::footer::{draw_field, key_hint};
use super::text::{draw_scrolled, fit};
use crate::console::app::{App, Overlay};
use crate::console::dialog::{Dialog, Editing};
use crate::console::keys::{Binding, Field};
use crate::console::style::Tone;

const MAX_BOX_WIDTH: u16 = 100;
/// The header stays visible above a box, and the rule and the key bar below it.
const ROWS_OUTSIDE_BOX: u16 = 3;
/// Both borders of a box, across or down.
const BORDERS: u16 = 2;
const HELP_GROUP_WIDTH: usize = 8;
const HELP_KEYS_WIDTH: usize = 19;
const PROFILES_ABOVE_CURSOR: usize = 4;

pub struct BoxContents {
    pub title: String,
    pub tone: Tone,
    pub lines: Vec<Line<'static>>,
    /// These lines stay in place while `lines` scroll.
    pub footer: Vec<Line<'static>>,
    pub scroll: usize,
}

impl BoxContents {
    pub fn menu(title: &str, lines: Vec<Line<'static>>, scroll: usize) -> Self {
        Self {
            title: title.into(),
            tone: Tone::Busy,
            lines,
            footer: Vec::new(),
            scroll,
        }
    }
}

struct BoxLayout {
    contents: BoxContents,
    /// Includes the border.
    outer_area: Rect,
    scrolling_area: Rect,
    footer_area: Rect,
}

pub fn draw(app: &App, frame: &mut Frame) {
    let Some(layout) = lay_out(app) else { return };
    let contents = layout.contents;

    dim_background(frame);
    let with_margin = layout.outer_area.outer(Margin::new(1, 0));
    frame.render_widget(Clear, with_margin.intersection(frame.area()));
    let dialog = app.dialog().filter(|_| app.form.is_none());
    frame.render_widget(border(&contents, dialog), layout.outer_area);

    draw_scrolled(frame, layout.scrolling_area, contents.lines, contents.scroll);
    let footer = [vec![Line::default()], contents.footer].concat();
    frame.render_widget(Paragraph::new(footer), layout.footer_area);

    if let Some((editing, dialog)) = dialog.and_then(|dialog| dialog.editing.as_ref()).zip(dialog) {
        draw_edited_field(editing, dialog.action.reason_label(), frame, layout.footer_area);
    }
}

pub fn scroll_range(app: &App) -> ScrollRange {
    let Some(layout) = lay_out(app) else {
        return ScrollRange {
            page_rows: 1,
            max_scroll: 0,
        };
    };

    let page_rows = usize::from(layout.scrolling_area.height);
    ScrollRange {
        page_rows,
        max_scroll: layout.contents.lines.len().saturating_sub(page_rows),
    }
}

/// The most lines that a box shows at once above a footer of this many lines.
pub fn scrolling_rows(app: &App, footer_lines: usize) -> usize {
    let taken = ROWS_OUTSIDE_BOX + BORDERS + footer_height(footer_lines);
    app.size.height.saturating_sub(taken).into()
}

/// A footer has a blank line above it.
fn footer_height(lines: usize) -> u16 {
    if lines == 0 { 0 } else { lines as u16 + 1 }
}

/// Centres the open overlay's box. None if no overlay has a box.
fn lay_out(app: &App) -> Option<BoxLayout> {
    let width = app.size.width.saturating_sub(2).min(MAX_BOX_WIDTH);
    let contents = contents(app, width.saturating_sub(BORDERS))?;

    let footer_height = footer_height(contents.footer.len());
    let max_height = app.size.height.saturating_sub(ROWS_OUTSIDE_BOX);
    let scrolling_height = contents.lines.len().min(max_height.into()) as u16;
    let height = (scrolling_height + footer_height + BORDERS).min(max_height);

    let outer_area = Rect::new(
        (app.size.width - width) / 2,
        1 + (max_height - height) / 2,
        width,
        height,
    );
    let inner_area = Block::bordered().inner(outer_area);
    let [scrolling_area, footer_area] =
        Layout::vertical([Constraint::Fill(1), Constraint::Length(footer_height)]).areas(inner_area);
    Some(BoxLayout {
        contents,
        outer_area,
        scrolling_area,
        footer_area,
    })
}

fn contents(app: &App, width: u16) -> Option<BoxContents> {
    if let Some(open) = &app.form {
        return Some(super::form::contents(app, &open.form, width));
    }

    match app.overlay.as_ref()? {
        Overlay::Dialog(dialog) => Some(super::dialog::contents(app, dialog, width)),
        Overlay::Palette(palette) => Some(super::palette::contents(app, palette, width)),
        Overlay::Help { scroll } => Some(BoxContents::menu("Keys", help_lines(app), *scroll)),
        Overlay::Profiles { cursor } => {
            let lines = profile_lines(&app.site.profiles, *cursor, width);
            Some(BoxContents::menu(
                "Profiles",
                lines,
                cursor.saturating_sub(PROFILES_ABOVE_CURSOR),
            ))
        }
        Overlay::Prompt(_) => None,
    }
}

fn help_lines(app: &App) -> Vec<Line<'static>> {
    let mut lines = Vec::new();
    let mut previous_group = None;
    for binding in app.key_context().bindings() {
        let starts_group = previous_group != Some(binding.group);
        let heading = if starts_group {
            binding.group.to_string()
        } else {
            String::new()
        };
        lines.push(help_line(app, &heading, binding));
        previous_group = Some(binding.group);
    }
    lines
}

fn help_line(app: &App, heading: &str, binding: &Binding) -> Line<'static> {
    let help = match app.check_permission(binding) {
        Ok(()) => Tone::Plain.span(binding.help),
        Err(_) => Tone::Quiet.span(&format!("{} (not allowed)", binding.help)),
    };
    Line::from(vec![
        Tone::Quiet.span(&format!(" {}", fit(heading, HELP_GROUP_WIDTH))),
        Tone::Busy
            .span(&fit(&app.settings.keymap.key_names(binding), HELP_KEYS_WIDTH))
            .bold(),
        help,
    ])
}

fn profile_lines(profiles: &[String], cursor: usize, width: u16) -> Vec<Line<'static>> {
    let line = |(index, name): (usize, &String)| {
        let is_current = index == cursor;
        let pointer = if is_current { '▸' } else { ' ' };
        let span = Tone::Plain.span(&fit(&format!(" {pointer} {name}"), width.into()));
        Line::from(if is_current { span.reversed() } else { span })
    };
    profiles.iter().enumerate().map(line).collect()
}

/// The header stays bright, because it names the site that a dialog acts on.
fn dim_background(frame: &mut Frame) {
    let background = Rect {
        y: 1,
        height: frame.area().height - ROWS_OUTSIDE_BOX,
        ..frame.area()
    };
    frame.buffer_mut().set_style(background, Style::reset().dim());
}

fn border(contents: &BoxContents, dialog: Option<&Dialog>) -> Block<'static> {
    let block = Block::bordered()
        .border_type(BorderType::Rounded)
        .border_style(contents.tone.style().not_bold())
        .title(contents.tone.span(&format!(" {} ", contents.title)).bold());

    match dialog {
        Some(dialog) => block.title_bottom(Line::from(closing_keys(dialog)).right_aligned()),
        None => block,
    }
}

/// The keys that end a dialog.
fn closing_keys(dialog: &Dialog) -> Vec<Span<'static>> {
    if dialog.editing.is_some() {
        return Vec::new();
    }
    if dialog.can_stop() {
        return key_hint("esc", "skip the rest").into();
    }
    if !dialog.is_confirmed && dialog.blocking_problem().is_none() {
        return [key_hint("y", "yes"), key_hint("esc", "no")].concat();
    }
    key_hint("esc", "close").into()
}

/// The field takes the place of the footer's last line, which is the reason.
fn draw_edited_field(Editing { field, input }: &Editing, reason_label: &str, frame: &mut Frame, footer_area: Rect) {
    let row = Rect {
        y: footer_area.bottom().saturating_sub(1),
        height: 1,
        ..footer_area
    };
    frame.render_widget(Clear, row);

    let placeholder = match field {
        Field::Name => "empty for the name from its type",
        Field::Groups => "names with spaces between them",
        Field::Variables => "NAME=VALUE OTHER='two words'",
        Field::Reason => "for the audit trail",
    };
    let label = if *field == Field::Reason {
        reason_label.into()
    } else {
        field.to_string()
    };
    draw_field(frame, row, &format!("{label:<12}"), input, placeholder);
}
