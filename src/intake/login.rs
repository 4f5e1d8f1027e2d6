//! Reads the credential that a caller presents.

use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD, Engine as _};

use crate::domain::{Code, Problem, Result};
use crate::secrets::hashing::looks_generated;
use crate::secrets::text::filled_lines;
use crate::secrets::{ExposeSecret, Secret};

/// How a bearer token starts that is only a user name and a password, encoded.
const WRAPPED_LOGIN_PREFIX: &str = "hgb_";

/// A credential as it was presented, before it is checked.
pub struct Login {
    pub user: Option<String>,
    pub secret: Secret,
}

impl Login {
    /// Reads the value of an Authorization header.
    pub fn from_header(value: &str) -> Option<Self> {
        let (scheme, credential) = value.trim().split_once(' ')?;
        let credential = credential.trim();

        match scheme.to_lowercase().as_str() {
            "basic" => Self::from_pair(BASE64_STANDARD.decode(credential).ok()?),
            "bearer" if credential.starts_with(WRAPPED_LOGIN_PREFIX) => Self::from_wrapped(credential),
            "bearer" => Some(Self {
                user: None,
                secret: credential.into(),
            }),
            _ => None,
        }
    }

    /// Reads `USER:PASSWORD`.
    fn from_pair(bytes: Vec<u8>) -> Option<Self> {
        // Some clients encode a password as Latin-1.
        let text = String::from_utf8(bytes).unwrap_or_else(|error| from_latin1(error.as_bytes()));
        let (user, password) = text.split_once(':')?;

        Some(Self {
            user: Some(user.into()),
            secret: password.into(),
        })
    }

    /// A bearer token that stands for this login. Nothing is stored for it, so it survives a restart, and it stops
    /// working when the caller token does.
    pub fn wrapped(&self) -> String {
        let user = self.user.as_deref().unwrap_or_default();
        let pair = format!("{user}:{}", self.secret.expose_secret());
        format!("{WRAPPED_LOGIN_PREFIX}{}", BASE64_URL_SAFE_NO_PAD.encode(pair))
    }

    pub fn from_wrapped(token: &str) -> Option<Self> {
        let encoded = token.strip_prefix(WRAPPED_LOGIN_PREFIX)?;
        Self::from_pair(BASE64_URL_SAFE_NO_PAD.decode(encoded).ok()?)
    }
}

fn from_latin1(bytes: &[u8]) -> String {
    bytes.iter().copied().map(char::from).collect()
}

/// Drops the line ends that a script sends along when it reads its token from a file. No stored secret has one.
pub fn without_line_ends(secret: &Secret) -> Result<Secret> {
    let text = secret.expose_secret().trim_start_matches('\u{feff}');
    let mut lines = filled_lines(text);

    let Some(line) = lines.next() else {
        return Ok(secret.clone());
    };
    if lines.next().is_some() {
        let message = "the token has more than one line; send only the line with the token";
        return Err(Problem::unauthorized(message).with_code(Code::TokenMissing));
    }

    // Only a generated token is trimmed, because an adopted password may really start or end with a space.
    let trimmed = Secret::from(line.trim());
    if looks_generated(&trimmed) {
        return Ok(trimmed);
    }
    Ok(line.into())
}
