//! Fitting text to a width.

use ratatui::Frame;
use ratatui::layout::Rect;
use ratatui::text::{Line, Span};
use ratatui::widgets::Paragraph;
use textwrap::core::Word;
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use crate::console::style::{Fact, Text, Tone};
use crate::domain::text::{clipped, printable};

const WIDEST_LABEL: usize = 28;
/// No screen shows more of one value, and wrapping a huge one would slow every frame.
const LONGEST_VALUE: usize = 8000;

/// Exactly `width` columns: padded, or cut with an ellipsis.
pub fn fit(text: &str, width: usize) -> String {
    let text = printable(text);
    let (mut fitted, mut used) = (String::new(), 0);
    let room = if text.width() > width {
        width.saturating_sub(1)
    } else {
        width
    };
    for c in text.chars().take(width * 4) {
        let needs = c.width().unwrap_or_default();
        if used + needs > room {
            break;
        }
        fitted.push(c);
        used += needs;
    }
    fitted.extend((room < width).then_some('…'));
    let padding = width.saturating_sub(fitted.width());
    fitted + &" ".repeat(padding)
}

/// People compare a fingerprint byte by byte, so one may break after any colon and never inside a byte.
fn words(line: &str) -> Box<dyn Iterator<Item = Word<'_>> + '_> {
    Box::new(line.split_inclusive(' ').flat_map(|word| {
        let is_fingerprint = word.len() > 40 && word.bytes().skip(2).step_by(3).take(12).all(|byte| byte == b':');
        word.split_inclusive(move |c| is_fingerprint && c == ':')
            .map(Word::from)
    }))
}

/// `text` in lines of `width`. The first starts with `lead`, and the others are indented to match.
pub fn wrapped(lead: Span<'static>, text: &Text, width: usize) -> Vec<Line<'static>> {
    let (indent, safe) = (
        lead.width(),
        printable(&clipped(&text.text, LONGEST_VALUE)).into_owned(),
    );
    let options = textwrap::Options::new(width.saturating_sub(indent + 1).max(8))
        .word_splitter(textwrap::WordSplitter::NoHyphenation)
        .word_separator(textwrap::WordSeparator::Custom(words));
    let leads = std::iter::once(lead).chain(std::iter::repeat(Span::raw(" ".repeat(indent))));
    textwrap::wrap(&safe, options)
        .iter()
        .zip(leads)
        .map(|(line, lead)| Line::from(vec![lead, text.tone.span(line)]))
        .collect()
}

/// Each fact's lines, with the labels in a column.
pub fn each_fact(facts: &[Fact], narrowest_label: usize, width: u16) -> impl Iterator<Item = Vec<Line<'static>>> {
    let label_width = facts
        .iter()
        .map(|(label, _)| label.width())
        .max()
        .unwrap_or_default()
        .clamp(narrowest_label, WIDEST_LABEL);
    facts.iter().map(move |(label, value)| {
        // A whole sentence in yellow is hard to read on a light background, so the label takes the colour.
        let (label_tone, tone) = if value.tone == Tone::Attention {
            (value.tone, Tone::Strong)
        } else {
            (Tone::Quiet, value.tone)
        };
        wrapped(
            label_tone.span(&format!(" {}  ", fit(label, label_width))),
            &tone.text(&value.text),
            width.into(),
        )
    })
}

/// For pages and dialogs, whose several lists of facts line up with each other.
pub fn facts(facts: &[Fact], width: u16) -> Vec<Line<'static>> {
    each_fact(facts, "Credentials".len(), width).flatten().collect()
}

/// Draws the lines from `scroll` on, and says so when more lie below.
pub fn draw_scrolled(frame: &mut Frame, area: Rect, lines: Vec<Line<'static>>, scroll: usize) {
    let height = usize::from(area.height);
    let first = scroll.min(lines.len().saturating_sub(height));
    let below = lines.len().saturating_sub(first + height);
    let mut shown: Vec<Line> = lines.into_iter().skip(first).take(height).collect();
    if let (Some(last), true) = (shown.last_mut(), below > 0) {
        *last = Tone::Quiet.span(&format!(" ↓ {} more lines", below + 1)).into();
    }
    frame.render_widget(Paragraph::new(shown), area);
}

/// A horizontal rule with words let into its left and right ends. The right ones give way first.
pub fn rule(left: Vec<Span<'static>>, right: Vec<Span<'static>>, width: u16) -> Line<'static> {
    let dashes = |count: usize| Tone::Quiet.span(&"─".repeat(count));
    let inset = |spans: Vec<Span<'static>>| {
        if spans.is_empty() {
            spans
        } else {
            [vec![" ".into()], spans, vec![" ".into()]].concat()
        }
    };
    let (left, mut right, width) = (inset(left), inset(right), usize::from(width));
    let span_width = |spans: &[Span]| spans.iter().map(Span::width).sum::<usize>();
    if span_width(&left) + span_width(&right) + 3 > width {
        right.clear();
    }
    let between = width.saturating_sub(span_width(&left) + span_width(&right) + 2);
    Line::from([vec![dashes(1)], left, vec![dashes(between)], right, vec![dashes(1)]].concat())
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
        fn a_fitted_cell_is_exactly_as_wide_as_its_column(text in "[a 日é\u{301}\x1b\t\r\0]{0,30}", width in 1..20usize) {
            prop_assert_eq!(fit(&text, width).width(), width);
        }
    }
}
