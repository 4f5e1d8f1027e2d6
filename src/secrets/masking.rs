//! Hides our own secrets in text that came from outside, such as a proxy's error page or a job's last line.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::LazyLock;

use memchr::memmem;
use parking_lot::RwLock;
use regex::bytes::Regex;

use super::{ExposeSecret, Secret};
use crate::domain::variables::HIDDEN;

/// Hiding anything shorter would also hide ordinary words and numbers.
const SHORTEST: usize = 6;
/// A secret manager may give a new secret at each read. Past this many spellings, the oldest are forgotten.
const MOST_SPELLINGS: usize = 1000;
/// ASCII's substitute character, which stands in for each byte of a secret.
const BLANK: char = '\x1a';
const OWN_TOKEN_LENGTH: usize = 51;

/// Every spelling of every secret that this process has read, oldest first.
static KNOWN: RwLock<Vec<Secret>> = RwLock::new(Vec::new());

/// The same for the secrets that operators gave to launches. They are kept apart, so that they cannot push out our own.
static ANSWERS: RwLock<Vec<Secret>> = RwLock::new(Vec::new());

/// The store keeps only the hashes of our own tokens, so they are recognised by their form.
static OWN_TOKEN: LazyLock<Regex> = LazyLock::new(|| Regex::new("hg_[0-9a-f]{48}").expect("a constant pattern"));

/// The ways in which a server or a job is likely to repeat a secret.
fn spellings(secret: &str) -> Vec<String> {
    // The BEGIN and END lines of a PEM key are no secret.
    let lines: Vec<&str> = secret
        .lines()
        .map(str::trim)
        .filter(|line| line.len() >= SHORTEST && !line.starts_with("-----"))
        .collect();

    match lines[..] {
        [line] => vec![line.to_owned(), json_escaped(line), url_encoded(line)],
        _ => lines.into_iter().map(str::to_owned).collect(),
    }
}

fn json_escaped(text: &str) -> String {
    let in_quotes = serde_json::Value::from(text).to_string();
    in_quotes[1..in_quotes.len() - 1].to_owned()
}

fn url_encoded(text: &str) -> String {
    form_urlencoded::byte_serialize(text.as_bytes()).collect()
}

/// From now on, `mask` hides this secret.
pub fn remember(secret: &str) {
    add_spellings(&mut KNOWN.write(), secret);
}

/// As `remember`, for a secret that came with a request.
pub fn remember_answer(secret: &str) {
    add_spellings(&mut ANSWERS.write(), secret);
}

fn add_spellings(known: &mut Vec<Secret>, secret: &str) {
    for spelling in spellings(secret) {
        known.retain(|other| other.expose_secret() != spelling);
        known.push(spelling.into());
    }

    let excess = known.len().saturating_sub(MOST_SPELLINGS);
    known.drain(..excess);
}

/// The byte ranges of `text` that hold `secret`, or that hold its start and then an ellipsis.
fn places<'a>(text: &'a [u8], secret: &'a [u8]) -> impl Iterator<Item = Range<usize>> {
    let whole = memmem::find_iter(text, secret).map(|start| start..start + secret.len());
    let cut_short = memmem::find_iter(text, "…").filter_map(|end| start_of_secret_at_end(&text[..end], secret));
    whole.chain(cut_short)
}

/// The range of the longest start of `secret` that `text` ends with.
fn start_of_secret_at_end(text: &[u8], secret: &[u8]) -> Option<Range<usize>> {
    let length = (SHORTEST..secret.len()).rfind(|length| text.ends_with(&secret[..*length]))?;
    Some(text.len() - length..text.len())
}

/// Overwrites each byte of every secret with `BLANK`, so that offsets in the text stay as they are.
/// Returns whether there were any.
pub fn blank_out(text: &mut [u8]) -> bool {
    let (known, answers) = (KNOWN.read(), ANSWERS.read());
    let mut found: Vec<_> = known
        .iter()
        .chain(answers.iter())
        .flat_map(|secret| places(text, secret.expose_secret().as_bytes()))
        .collect();
    if memmem::find(text, b"hg_").is_some() {
        found.extend(OWN_TOKEN.find_iter(text).map(|token| token.range()));
    }

    for place in &found {
        text[place.clone()].fill(BLANK as u8);
    }
    !found.is_empty()
}

/// Reads a range of a longer text with every secret blanked out, even one that the range starts or ends in the middle of.
pub fn read_blanked<E>(
    range: std::ops::Range<u64>,
    read: impl FnOnce(std::ops::Range<u64>) -> Result<Vec<u8>, E>,
) -> Result<Vec<u8>, E> {
    let margin = longest_secret() as u64;
    let from = range.start.saturating_sub(margin);
    let mut bytes = read(from..range.end + margin)?;
    blank_out(&mut bytes);

    bytes.truncate((range.end - from) as usize);
    bytes.drain(..bytes.len().min((range.start - from) as usize));
    Ok(bytes)
}

/// How far a secret can reach past either end of a piece of text.
pub fn longest_secret() -> usize {
    KNOWN
        .read()
        .iter()
        .chain(ANSWERS.read().iter())
        .map(|secret| secret.expose_secret().len())
        .fold(OWN_TOKEN_LENGTH, usize::max)
}

/// Shows each run of blanks as `<hidden>`.
pub fn show_blanks(text: &str) -> Cow<'_, str> {
    if !text.contains(BLANK) {
        return Cow::Borrowed(text);
    }

    let mut characters: Vec<char> = text.chars().collect();
    characters.dedup_by(|a, b| *a == BLANK && *b == BLANK);
    Cow::Owned(String::from_iter(characters).replace(BLANK, HIDDEN))
}

/// The text with every secret that we know replaced by `<hidden>`.
pub fn mask(text: &str) -> Cow<'_, str> {
    let mut bytes = text.as_bytes().to_vec();
    if !blank_out(&mut bytes) {
        return Cow::Borrowed(text);
    }
    Cow::Owned(show_blanks(&String::from_utf8_lossy(&bytes)).into_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_is_hidden_however_it_is_spelled_or_cut() {
        remember("pa\"ss word/1\n");
        remember("ss word/1 and more");
        remember("abc");
        for (text, masked) in [
            ("said pa\"ss word/1.", "said <hidden>."),
            (r#"{"password": "pa\"ss word/1"}"#, r#"{"password": "<hidden>"}"#),
            ("?p=pa%22ss+word%2F1&q", "?p=<hidden>&q"),
            ("cut at pa\"ss wo…", "cut at <hidden>…"),
            ("pa\"ss word/1 and more!", "<hidden>!"),
            ("abc is too short…", "abc is too short…"),
        ] {
            assert_eq!(mask(text), masked);
        }
        assert_eq!(mask(&format!("Bearer hg_{}", "0a".repeat(24))), "Bearer <hidden>");
    }

    #[test]
    fn each_line_of_a_key_is_hidden_but_not_its_frame() {
        remember("-----BEGIN KEY-----\r\nfirstLineOfTheKey\r\nsecondLineOfTheKey\r\n-----END KEY-----\r\n");
        assert_eq!(
            mask("-----BEGIN KEY-----\\nsecondLineOfTheKey"),
            "-----BEGIN KEY-----\\n<hidden>"
        );
    }
}
