//! Makes text from outside safe to show, and helps to word messages.

use std::borrow::Cow;
use std::fmt::{Display, Write};

/// Whether it is a control character, or an invisible one that reorders or splits what a reader sees.
pub fn is_unprintable(c: char) -> bool {
    c.is_control() || matches!(c, '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// The text as one line that cannot control a terminal. Tabs and line ends become spaces, and other control characters
/// a visible mark.
pub fn printable(text: &str) -> Cow<'_, str> {
    if !text.chars().any(is_unprintable) {
        return Cow::Borrowed(text);
    }

    let shown = |c: char| match c {
        '\t' | '\n' | '\r' => ' ',
        c if is_unprintable(c) => char::REPLACEMENT_CHARACTER,
        c => c,
    };
    Cow::Owned(text.chars().map(shown).collect())
}

/// At most `max_chars` characters, with an ellipsis where text was cut.
pub fn clipped(text: &str, max_chars: usize) -> String {
    match text.char_indices().nth(max_chars) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.to_owned(),
    }
}

/// A short, safe quotation of outside text for an error message.
pub fn quoted(text: &str) -> String {
    format!("`{}`", printable(&clipped(text, 80)))
}

/// The candidate of which `word` is most likely a misspelling, if any is close enough.
pub fn nearest<'a>(word: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    const MIN_SIMILARITY: f64 = 0.6;
    let word = word.to_lowercase();

    candidates
        .into_iter()
        .map(|candidate| (candidate, similarity(&word, &candidate.to_lowercase())))
        .filter(|(_, score)| *score >= MIN_SIMILARITY)
        .max_by(|(_, a), (_, b)| a.total_cmp(b))
        .map(|(candidate, _)| candidate)
}

/// From 0 to 1. A word that contains the candidate, as with stray quotes around it, scores high.
fn similarity(word: &str, candidate: &str) -> f64 {
    let containment = if word.contains(candidate) { 0.8 } else { 0.0 };
    strsim::jaro_winkler(word, candidate).max(containment)
}

pub fn joined<T: Display>(items: impl IntoIterator<Item = T>, separator: &str) -> String {
    let mut text = String::new();
    for (index, item) in items.into_iter().enumerate() {
        // Writing to a string cannot fail.
        let _ = write!(text, "{}{item}", if index == 0 { "" } else { separator });
    }
    text
}

/// The items of a list that a caller has separated by white space, commas or semicolons.
pub fn list_items(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| c.is_whitespace() || c == ',' || c == ';')
        .filter(|item| !item.is_empty())
}

/// "1 host", "2 hosts".
pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn escapes_become_visible_and_white_space_becomes_spaces() {
        assert_eq!(printable("a\x1b[2Jb\tc\r\0\u{9b}\u{202e}"), "a�[2Jb c ���");
    }

    #[test]
    fn a_misspelling_finds_its_word_and_nonsense_finds_none() {
        let types = ["RHEL", "Debian", "Windows"];
        assert_eq!(nearest("debain", types), Some("Debian"));
        assert_eq!(nearest("\"RHEL\"", types), Some("RHEL"));
        assert_eq!(nearest("RHEL # note", types), Some("RHEL"));
        assert_eq!(nearest("zzz", types), None);
    }

    proptest! {
        #![proptest_config(crate::domain::seeded())]

        #[test]
        fn no_control_character_survives(text in any::<Vec<char>>().prop_map(String::from_iter)) {
            prop_assert!(!printable(&text).chars().any(char::is_control));
        }
    }
}
