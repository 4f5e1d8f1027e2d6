//! A reference says where a secret is kept, such as `env:NAME`, so that no config holds the secret itself.

use std::fmt;
use std::path::PathBuf;
use std::str::FromStr;

use crate::domain::{Problem, Result, serde_as_text};

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum SecretRef {
    Keyring(String),
    Env(String),
    File(PathBuf),
    Command(String),
    /// A systemd credential, by name.
    Credential(String),
}

serde_as_text!(SecretRef);

impl FromStr for SecretRef {
    type Err = Problem;

    fn from_str(text: &str) -> Result<Self> {
        let (scheme, rest) = text.split_once(':').ok_or_else(not_a_reference)?;
        let rest = rest.trim();
        if rest.is_empty() {
            return Err(not_a_reference());
        }

        match scheme {
            "keyring" => Ok(Self::Keyring(rest.into())),
            "env" => Ok(Self::Env(rest.into())),
            "file" => Ok(Self::File(rest.into())),
            "command" => Ok(Self::Command(rest.into())),
            "credential" => Ok(Self::Credential(rest.into())),
            _ => Err(not_a_reference()),
        }
    }
}

/// The message never quotes the text, which may be the secret itself.
fn not_a_reference() -> Problem {
    Problem::invalid(
        "the secret itself must not be written here; give a reference: keyring:NAME, env:NAME, file:PATH or command:…",
    )
}

impl fmt::Display for SecretRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Keyring(name) => write!(f, "keyring:{name}"),
            Self::Env(name) => write!(f, "env:{name}"),
            Self::File(path) => write!(f, "file:{}", path.display()),
            Self::Command(line) => write!(f, "command:{line}"),
            Self::Credential(name) => write!(f, "credential:{name}"),
        }
    }
}

impl SecretRef {
    /// The reference as messages show it. A command's arguments are left out, since they may hold a secret.
    pub fn label(&self) -> String {
        match self {
            Self::Command(line) if let Some((program, _)) = line.split_once(char::is_whitespace) => {
                format!("command:{program} …")
            }
            other => other.to_string(),
        }
    }
}
