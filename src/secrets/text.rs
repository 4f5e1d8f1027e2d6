//! From the bytes that a person saved or piped to the secret in them. No message quotes the text.

use std::io::Read;

use super::Secret;
use crate::files;

/// Far more than a private key with its chain of certificates.
pub const MAX_SECRET_BYTES: u64 = 1024 * 1024;

/// Reads to the end, or to one byte past the limit, so that `decode` can tell that there was more.
pub fn read_limited(source: impl Read) -> std::io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    source.take(MAX_SECRET_BYTES + 1).read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// The whole text as one secret. Its lines stay as they are, since it may be a key that something is encrypted under.
pub fn decode(bytes: &[u8]) -> Result<Secret, String> {
    if bytes.len() as u64 > MAX_SECRET_BYTES {
        return Err(format!(
            "it is over the limit of {} MiB for a secret",
            MAX_SECRET_BYTES >> 20
        ));
    }

    let text = files::decode(bytes).map_err(|problem| problem.message)?;
    from_line(&text).ok_or_else(|| "the secret is empty".to_owned())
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

/// The token, password or URL in a text. With several lines it is refused: a guess could lock an account.
pub fn only_line(text: &str) -> Result<Secret, String> {
    if text.contains('\0') {
        return Err("it is not UTF-8 text; save it as UTF-8".into());
    }

    match filled_lines(text).collect::<Vec<_>>()[..] {
        [] => Err("the secret is empty".into()),
        [line] if line.contains(|c: char| c.is_control() && c != '\t') => {
            Err("it holds a control character, such as a terminal's colour code; give plain text".into())
        }
        [line] => Ok(line.into()),
        ref lines => Err(format!(
            "it has {} lines, and a token or password has one; keep only the line with the secret",
            lines.len()
        )),
    }
}
