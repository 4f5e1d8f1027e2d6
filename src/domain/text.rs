//! Making outside text safe to show, and small helpers for wording.

use std::borrow::Cow;
use std::fmt::Display;

/// Control characters, and the invisible ones that reorder or split what a reader sees.
pub fn is_unprintable(c: char) -> bool {
    c.is_control() || matches!(c, '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// One line that cannot steer a terminal: white space becomes a space, other controls a visible mark.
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

/// At most `most` characters, with an ellipsis where text was cut.
pub fn clipped(text: &str, most: usize) -> String {
    match text.char_indices().nth(most) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.to_owned(),
    }
}

/// A short, safe quotation of outside text for an error message.
pub fn quoted(text: &str) -> String {
    format!("`{}`", printable(&clipped(text, 80)))
}

/// The candidate that `word` is most likely a slip for.
pub fn nearest<'a>(word: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let word = word.to_lowercase();
    let likeness = |candidate: &str| {
        let candidate = candidate.to_lowercase();
        let holds_it = if word.contains(&candidate) { 0.8 } else { 0.0 };
        strsim::jaro_winkler(&word, &candidate).max(holds_it)
    };
    let best = candidates
        .into_iter()
        .map(|c| (likeness(c), c))
        .max_by(|a, b| a.0.total_cmp(&b.0));
    best.filter(|(likeness, _)| *likeness >= 0.6)
        .map(|(_, candidate)| candidate)
}

pub fn joined<T: Display>(items: impl IntoIterator<Item = T>, separator: &str) -> String {
    items
        .into_iter()
        .map(|item| item.to_string())
        .collect::<Vec<_>>()
        .join(separator)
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
    fn a_slip_finds_its_word_and_nonsense_finds_none() {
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
