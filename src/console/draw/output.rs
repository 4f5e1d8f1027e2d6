//! A job's output, in its own colours, with matches lit up.

use ansi_to_tui::IntoText;
use ratatui::Frame;
use ratatui::layout::Rect;
use ratatui::style::{Color, Modifier, Style};
use ratatui::text::{Line, Span};
use ratatui::widgets::Paragraph;

use crate::console::pager::{Area, Pager, TAB, row_starts};
use crate::console::style::Tone;
use crate::domain::output;

/// Keeps to the terminal's own sixteen colours, and to styles that cannot hide text.
fn tame(style: Style) -> Style {
    let is_own = |colour: &Color| {
        !matches!(
            colour,
            Color::Rgb(..) | Color::Indexed(16..) | Color::Black | Color::White | Color::Gray
        )
    };
    let tamed = Style::new().add_modifier(style.add_modifier & (Modifier::BOLD | Modifier::DIM | Modifier::UNDERLINED));
    style.fg.filter(is_own).map_or(tamed, |colour| tamed.fg(colour))
}

fn styled_chars(line: &str, search: Option<&str>) -> Vec<(char, Style)> {
    // The engine has cleaned the line already, but a console does not stake the terminal on its server.
    let line = output::coloured(line).replace('\t', TAB);
    let spans = line
        .into_text()
        .map(|text| text.lines.into_iter().flat_map(|line| line.spans).collect())
        .unwrap_or_else(|_| vec![Span::raw(output::plain(&line))]);
    let mut chars: Vec<(char, Style)> = spans
        .iter()
        .flat_map(|span: &Span| span.content.chars().map(|c| (c, tame(span.style))))
        .collect();
    let needle: Vec<char> = search.unwrap_or_default().chars().collect();
    let same = |a: char, b: char| a.to_lowercase().eq(b.to_lowercase());
    for start in 0..(chars.len() + 1).saturating_sub(needle.len().max(1)) {
        let candidate = &mut chars[start..start + needle.len()];
        if candidate.iter().zip(&needle).all(|((c, _), wanted)| same(*c, *wanted)) {
            candidate
                .iter_mut()
                .for_each(|(_, style)| *style = style.add_modifier(Modifier::REVERSED));
        }
    }
    chars
}

/// There is no margin to put a mark in: Ansible's banners need all of 80 columns.
fn row(is_found: bool, chars: &[(char, Style)]) -> Line<'static> {
    let runs = chars
        .chunk_by(|a, b| a.1 == b.1)
        .map(|run| Span::styled(run.iter().map(|(c, _)| *c).collect::<String>(), run[0].1));
    runs.map(|span| {
        if is_found {
            span.patch_style(Modifier::BOLD | Modifier::UNDERLINED)
        } else {
            span
        }
    })
    .collect()
}

pub fn draw(pager: &Pager, area: Area, frame: &mut Frame, body: Rect) {
    let ((first_line, skipped_rows), (width, height)) = (pager.position(area), area);
    let rows = pager.window.lines.iter().skip(first_line).flat_map(|line| {
        let chars = styled_chars(&line.text, pager.search.as_deref());
        let is_found = pager.found == Some(line.offset);
        if !pager.wrapping {
            return vec![row(
                is_found,
                &chars[pager.pan.min(chars.len())..(pager.pan + width).min(chars.len())],
            )];
        }
        let mut edges = row_starts(chars.iter().map(|(c, _)| *c), width);
        edges.push(chars.len());
        edges
            .windows(2)
            .map(|edge| row(is_found, &chars[edge[0]..edge[1]]))
            .collect()
    });
    let mut rows: Vec<Line> = rows.skip(skipped_rows).take(height).collect();
    if rows.is_empty() && pager.problem.is_none() {
        let state = match (pager.is_loaded, pager.is_live()) {
            (false, _) => " loading…",
            (true, true) => " no output yet",
            (true, false) => " this job printed nothing",
        };
        rows.push(Tone::Quiet.span(state).into());
    }
    frame.render_widget(Paragraph::new(rows), body);
}
