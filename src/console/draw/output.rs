//! Draws a job's output in its own colours, with the search text highlighted.

use ansi_to_tui::IntoText;
use ratatui::Frame;
use ratatui::layout::Rect;
use ratatui::style::{Color, Modifier, Style};
use ratatui::text::{Line, Span};
use ratatui::widgets::Paragraph;

use crate::console::pager::{Pager, TAB, Viewport, row_starts};
use crate::console::style::Tone;
use crate::domain::output;
use crate::protocol::LogLine;

struct StyledChar {
    character: char,
    style: Style,
}

pub fn draw(pager: &Pager, viewport: Viewport, frame: &mut Frame, body: Rect) {
    let top = pager.position(viewport);
    let lines = pager.window.lines.iter().skip(top.line);
    let mut rows: Vec<Line> = lines
        .flat_map(|line| screen_rows(pager, line, viewport.width))
        .skip(top.row)
        .take(viewport.height)
        .collect();

    if rows.is_empty() && pager.problem.is_none() {
        rows.push(Tone::Quiet.span(why_empty(pager)).into());
    }
    frame.render_widget(Paragraph::new(rows), body);
}

fn why_empty(pager: &Pager) -> &'static str {
    if !pager.is_loaded {
        " loading…"
    } else if pager.is_live() {
        " no output yet"
    } else {
        " this job printed nothing"
    }
}

/// The rows that one line of output takes on the screen.
fn screen_rows(pager: &Pager, line: &LogLine, width: usize) -> Vec<Line<'static>> {
    let mut chars = styled_chars(&line.text);
    if let Some(search_text) = &pager.search_text {
        highlight(&mut chars, search_text);
    }

    // The match gets a style, because Ansible's banners take all 80 columns and leave no margin for a mark.
    if pager.match_offset == Some(line.offset) {
        add_modifier(&mut chars, Modifier::BOLD | Modifier::UNDERLINED);
    }

    if !pager.is_wrapping {
        let start = pager.left_column.min(chars.len());
        let end = (start + width).min(chars.len());
        return vec![to_line(&chars[start..end])];
    }

    let mut edges = row_starts(chars.iter().map(|styled| styled.character), width);
    edges.push(chars.len());
    edges.windows(2).map(|edge| to_line(&chars[edge[0]..edge[1]])).collect()
}

fn styled_chars(text: &str) -> Vec<StyledChar> {
    // The engine has already removed control codes, but a console must not trust its server with the terminal.
    let text = output::coloured(text).replace('\t', TAB);
    let spans: Vec<Span> = match text.into_text() {
        Ok(parsed) => parsed.lines.into_iter().flat_map(|line| line.spans).collect(),
        Err(_) => vec![Span::raw(output::plain(&text))],
    };

    let mut chars = Vec::new();
    for span in spans {
        let style = safe_style(span.style);
        chars.extend(span.content.chars().map(|character| StyledChar { character, style }));
    }
    chars
}

/// Keeps only the terminal's own sixteen colours, and the styles that cannot hide text.
fn safe_style(style: Style) -> Style {
    let modifiers = style.add_modifier & (Modifier::BOLD | Modifier::DIM | Modifier::UNDERLINED);
    let safe = Style::new().add_modifier(modifiers);

    match style.fg {
        None | Some(Color::Rgb(..) | Color::Indexed(16..) | Color::Black | Color::White | Color::Gray) => safe,
        Some(colour) => safe.fg(colour),
    }
}

/// Reverses every occurrence of `search_text`, ignoring case.
fn highlight(chars: &mut [StyledChar], search_text: &str) {
    let wanted: Vec<char> = search_text.chars().collect();
    let Some(last_start) = chars.len().checked_sub(wanted.len()) else {
        return;
    };

    let is_same = |(styled, wanted): (&StyledChar, &char)| styled.character.to_lowercase().eq(wanted.to_lowercase());
    for start in 0..=last_start {
        let candidate = &mut chars[start..start + wanted.len()];
        if candidate.iter().zip(&wanted).all(is_same) {
            add_modifier(candidate, Modifier::REVERSED);
        }
    }
}

fn add_modifier(chars: &mut [StyledChar], modifier: Modifier) {
    for styled in chars {
        styled.style = styled.style.add_modifier(modifier);
    }
}

fn to_line(chars: &[StyledChar]) -> Line<'static> {
    let to_span = |run: &[StyledChar]| {
        let text: String = run.iter().map(|styled| styled.character).collect();
        Span::styled(text, run[0].style)
    };
    chars.chunk_by(|a, b| a.style == b.style).map(to_span).collect()
}
