//! The boxes that open over a screen: dialogs, the help and the list of profiles.

use ratatui::Frame;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::Stylize;
use ratatui::text::{Line, Span};
use ratatui::widgets::{Block, BorderType, Clear, Paragraph};

use super::chrome::{draw_field, hint};
use super::text::{draw_scrolled, fit};
use crate::console::app::{App, Overlay};
use crate::console::dialog::Dialog;
use crate::console::keys;
use crate::console::style::Tone;

const WIDEST: u16 = 100;
/// The header stays in view above a box, and the rule and key bar below it.
const ROWS_AROUND: u16 = 3;

/// A box's contents. The footer does not scroll.
pub struct Contents {
    pub title: String,
    pub tone: Tone,
    pub lines: Vec<Line<'static>>,
    pub footer: Vec<Line<'static>>,
    pub scroll: usize,
}

fn help_lines(app: &App) -> Vec<Line<'static>> {
    let mut lines = Vec::new();
    for (group, bindings) in keys::groups(app.place()) {
        for (at, binding) in bindings.into_iter().enumerate() {
            let (tone, aside) = if app.permission(binding).is_ok() {
                (Tone::Plain, "")
            } else {
                (Tone::Quiet, " (not allowed)")
            };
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
        Some(Contents {
            title: title.into(),
            tone: Tone::Busy,
            lines,
            footer: Vec::new(),
            scroll,
        })
    };
    match app.overlay.as_ref()? {
        Overlay::Dialog(dialog) => Some(super::dialog::contents(app, dialog, width)),
        Overlay::Help { scroll } => menu("Keys", help_lines(app), *scroll),
        Overlay::Profiles { cursor } => {
            let line = |(at, name): (usize, &String)| {
                let text = Tone::Plain.span(&fit(
                    &format!(" {} {name}", if at == *cursor { "▸" } else { " " }),
                    width.into(),
                ));
                Line::from(if at == *cursor { text.reversed() } else { text })
            };
            menu(
                "Profiles",
                app.site.profiles.iter().enumerate().map(line).collect(),
                cursor.saturating_sub(4),
            )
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
    let whole = Rect::new(
        (width - box_width) / 2,
        1 + (room - box_height) / 2,
        box_width,
        box_height,
    );
    let [main, footer] = Layout::vertical([Constraint::Fill(1), Constraint::Length(footer_height)])
        .areas(Block::bordered().inner(whole));
    Some((contents, whole, main, footer))
}

pub fn extent(app: &App) -> (usize, usize) {
    arrange(app).map_or((1, 0), |(contents, _, main, _)| {
        (
            main.height.into(),
            contents.lines.len().saturating_sub(main.height.into()),
        )
    })
}

/// The keys that end a dialog, for its border.
fn answers(dialog: &Dialog) -> Vec<Span<'static>> {
    match dialog.confirmed {
        _ if dialog.editing_reason => Vec::new(),
        true if !dialog.is_finished() => hint("esc", "stop").into(),
        false if dialog.obstacle().is_none() => [hint("y", "yes"), hint("esc", "no")].concat(),
        _ => hint("esc", "close").into(),
    }
}

pub fn draw(app: &App, frame: &mut Frame) {
    let Some((contents, whole, main, footer)) = arrange(app) else {
        return;
    };
    // What lies behind fades, but for the header, which names the site.
    let behind = Rect {
        y: 1,
        height: frame.area().height - ROWS_AROUND,
        ..frame.area()
    };
    frame
        .buffer_mut()
        .set_style(behind, ratatui::style::Style::reset().dim());
    frame.render_widget(
        Clear,
        whole
            .outer(ratatui::layout::Margin::new(1, 0))
            .intersection(frame.area()),
    );
    let title = contents.tone.span(&format!(" {} ", contents.title)).bold();
    let mut border = Block::bordered()
        .border_type(BorderType::Rounded)
        .border_style(contents.tone.style().not_bold())
        .title(title);
    if let Some(Overlay::Dialog(dialog)) = &app.overlay {
        border = border.title_bottom(Line::from(answers(dialog)).right_aligned());
    }
    frame.render_widget(border, whole);
    draw_scrolled(frame, main, contents.lines, contents.scroll);
    frame.render_widget(
        Paragraph::new([vec![Line::default()], contents.footer].concat()),
        footer,
    );
    if let Some(Overlay::Dialog(dialog)) = &app.overlay
        && dialog.editing_reason
    {
        let line = Rect {
            y: footer.bottom().saturating_sub(1),
            height: 1,
            ..footer
        };
        frame.render_widget(Clear, line);
        draw_field(frame, line, "Reason      ", &dialog.reason, "for the audit trail");
    }
}
