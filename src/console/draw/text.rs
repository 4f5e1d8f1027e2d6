//! Fits text to a width, by cutting, padding or wrapping it.

use ratatui::Frame;
use ratatui::layout::Rect;
use ratatui::text::{Line, Span};
use ratatui::widgets::Paragraph;
use textwrap::core::Word;
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use crate::console::style::{Fact, Text, Tone};
use crate::domain::text::{clipped, printable};

const MAX_LABEL_WIDTH: usize = 28;
/// This makes the separate lists of facts on a page or in a dialog line up.
const MIN_PAGE_LABEL_WIDTH: usize = "Credentials".len();
/// No screen shows more of one value than this, and wrapping a huge one would slow every frame.
const MAX_VALUE_LENGTH: usize = 8000;
const MIN_WRAP_WIDTH: usize = 8;
/// Bounds the work on a text that is full of characters with no width.
const MAX_CHARS_PER_COLUMN: usize = 4;

pub fn total_width(spans: &[Span]) -> usize {
    spans.iter().map(Span::width).sum()
}

/// Makes `text` exactly `width` columns wide, by padding it or by cutting it with an ellipsis.
pub fn fit(text: &str, width: usize) -> String {
    let text = printable(text);
    let needs_ellipsis = text.width() > width && width > 0;
    let room = if needs_ellipsis { width - 1 } else { width };

    let mut fitted = String::new();
    let mut used = 0;
    for character in text.chars().take(width * MAX_CHARS_PER_COLUMN) {
        used += character.width().unwrap_or_default();
        if used > room {
            break;
        }
        fitted.push(character);
    }
    if needs_ellipsis {
        fitted.push('…');
    }

    let padding = width.saturating_sub(fitted.width());
    fitted + &" ".repeat(padding)
}

/// Wraps `text` to `width`. The first line starts with `prefix`, and the others are indented to match.
pub fn wrapped(prefix: Span<'static>, text: &Text, width: usize) -> Vec<Line<'static>> {
    let indent = prefix.width();
    let safe_text = printable(&clipped(&text.text, MAX_VALUE_LENGTH)).into_owned();
    let options = textwrap::Options::new(width.saturating_sub(indent + 1).max(MIN_WRAP_WIDTH))
        .word_splitter(textwrap::WordSplitter::NoHyphenation)
        .word_separator(textwrap::WordSeparator::Custom(split_words));

    let prefixes = std::iter::once(prefix).chain(std::iter::repeat(Span::raw(" ".repeat(indent))));
    textwrap::wrap(&safe_text, options)
        .iter()
        .zip(prefixes)
        .map(|(line, prefix)| Line::from(vec![prefix, text.tone.span(line)]))
        .collect()
}

/// People compare a fingerprint byte by byte, so it may break after any colon and never inside a byte.
/// The number of a step stays with its first word.
fn split_words(line: &str) -> Box<dyn Iterator<Item = Word<'_>> + '_> {
    let mut before = [' '; 3];
    let ends_word = move |c| {
        let follows_number = matches!(before, [' ', '1'..='9', '.']);
        before = [before[1], before[2], c];
        c == ' ' && !follows_number
    };
    Box::new(line.split_inclusive(ends_word).flat_map(|word| {
        let breaks_at_colons = is_fingerprint(word);
        word.split_inclusive(move |c| breaks_at_colons && c == ':')
            .map(Word::from)
    }))
}

/// Whether `word` starts like `ab:cd:ef:`, and is much longer than a MAC.
fn is_fingerprint(word: &str) -> bool {
    let mut separators = word.bytes().skip(2).step_by(3).take(12);
    word.len() > 40 && separators.all(|byte| byte == b':')
}

/// The lines of each fact, with all labels in one column.
pub fn lines_of_each_fact(
    facts: &[Fact],
    min_label_width: usize,
    width: u16,
) -> impl Iterator<Item = Vec<Line<'static>>> {
    let widest_label = facts.iter().map(|fact| fact.label.width()).max().unwrap_or(0);
    let label_width = widest_label.clamp(min_label_width, MAX_LABEL_WIDTH);

    facts.iter().map(move |fact| {
        let label = format!(" {}  ", fit(&fact.label, label_width));
        // A whole sentence in yellow is hard to read on a light background, so the label takes the colour.
        if fact.value.tone == Tone::Attention {
            return wrapped(
                Tone::Attention.span(&label),
                &Tone::Strong.text(&fact.value.text),
                width.into(),
            );
        }
        wrapped(Tone::Quiet.span(&label), &fact.value, width.into())
    })
}

/// The lines of a list of facts on a page or in a dialog.
pub fn fact_lines(facts: &[Fact], width: u16) -> Vec<Line<'static>> {
    lines_of_each_fact(facts, MIN_PAGE_LABEL_WIDTH, width)
        .flatten()
        .collect()
}

/// Draws the lines from `scroll` on. If more lie below, the last row says how many.
pub fn draw_scrolled(frame: &mut Frame, area: Rect, lines: Vec<Line<'static>>, scroll: usize) {
    let height = usize::from(area.height);
    let first = scroll.min(lines.len().saturating_sub(height));
    let lines_below = lines.len().saturating_sub(first + height);

    let mut shown: Vec<Line> = lines.into_iter().skip(first).take(height).collect();
    if lines_below > 0
        && let Some(last) = shown.last_mut()
    {
        // The notice itself covers one more line.
        *last = Tone::Quiet.span(&format!(" ↓ {} more lines", lines_below + 1)).into();
    }
    frame.render_widget(Paragraph::new(shown), area);
}

/// A horizontal rule with text near each end. The right text is dropped if both do not fit.
pub fn rule(left: Vec<Span<'static>>, right: Vec<Span<'static>>, width: u16) -> Line<'static> {
    let width = usize::from(width);
    let left = with_spaces_around(left);
    let mut right = with_spaces_around(right);

    // There is a dash at each end, and at least one between the texts.
    let room = width.saturating_sub(total_width(&left) + 2);
    if total_width(&right) >= room {
        right.clear();
    }

    let dashes = |count: usize| vec![Tone::Quiet.span(&"─".repeat(count))];
    let middle = dashes(room - total_width(&right));
    Line::from([dashes(1), left, middle, right, dashes(1)].concat())
}

fn with_spaces_around(mut spans: Vec<Span<'static>>) -> Vec<Span<'static>> {
    if !spans.is_empty() {
        spans.insert(0, " ".into());
        spans.push(" ".into());
    }
    spans
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_fingerprint_breaks_between_bytes() {
        let lines = wrapped(
            "".into(),
            &Tone::Plain.text(format!("key {}", ["ab"; 16].join(":"))),
            31,
        );
        let lines: Vec<String> = lines.iter().map(ToString::to_string).collect();
        assert_eq!(lines, ["key ab:ab:ab:ab:ab:ab:ab:ab:", "ab:ab:ab:ab:ab:ab:ab:ab"]);
    }

    proptest! {
        #![proptest_config(crate::domain::seeded())]

        #[test]
        fn a_fitted_cell_is_exactly_as_wide_as_its_column(
            text in "[a 日é\u{301}\x1b\t\r\0]{0,30}",
            width in 1..20usize,
        ) {
            prop_assert_eq!(fit(&text, width).width(), width);
        }
    }
}
