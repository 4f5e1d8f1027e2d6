//! Finds the secret in the bytes that a person saved, typed or piped.

use std::io::Read;

use super::Secret;
use crate::domain::Problem;
use crate::files;

/// Far more than a private key with its chain of certificates.
pub const MAX_SECRET_BYTES: u64 = 1024 * 1024;

/// Why a text is not a usable secret. No variant holds any of the text.
#[derive(Debug, thiserror::Error)]
pub enum TextError {
    #[error("it is over the limit of {} MiB for a secret", MAX_SECRET_BYTES >> 20)]
    TooLong,

    #[error(transparent)]
    Encoding(Problem),

    /// This is what UTF-16 with no byte-order mark looks like.
    #[error("it is not UTF-8 text; save it as UTF-8")]
    NulByte,

    #[error("the secret is empty")]
    Empty,

    #[error("it holds a control character, such as a terminal's colour code; give plain text")]
    ControlCharacter,

    #[error("it has {0} lines, and a token or password has one; keep only the line with the secret")]
    SeveralLines(usize),
}

/// Reads to the end, or to one byte past the limit, so that `decode` can tell that there was more.
pub fn read_limited(source: impl Read) -> std::io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    source.take(MAX_SECRET_BYTES + 1).read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// The whole text as one secret. Its lines stay as they are, since it may be a key that something is encrypted under.
pub fn decode(bytes: &[u8]) -> Result<Secret, TextError> {
    if bytes.len() as u64 > MAX_SECRET_BYTES {
        return Err(TextError::TooLong);
    }

    let text = files::decode(bytes).map_err(TextError::Encoding)?;
    from_line(&text).ok_or(TextError::Empty)
}

/// A secret as typed or piped: the line ending is not part of it.
pub fn from_line(text: &str) -> Option<Secret> {
    let secret = text.trim_start_matches('\u{feff}').trim_end_matches(['\r', '\n']);
    (!secret.is_empty()).then(|| secret.into())
}

/// The lines that are not blank. Their spaces are kept, since a password may hold some.
pub fn filled_lines(text: &str) -> impl Iterator<Item = &str> {
    text.split(['\n', '\r']).filter(|line| !line.trim().is_empty())
}

/// The token, password or URL in a text. A text of several lines is refused, since a wrong guess could lock an account.
pub fn only_line(text: &str) -> Result<Secret, TextError> {
    if text.contains('\0') {
        return Err(TextError::NulByte);
    }

    let lines: Vec<&str> = filled_lines(text).collect();
    match lines[..] {
        [] => Err(TextError::Empty),
        [line] if line.contains(|c: char| c.is_control() && c != '\t') => Err(TextError::ControlCharacter),
        [line] => Ok(line.into()),
        _ => Err(TextError::SeveralLines(lines.len())),
    }
}
