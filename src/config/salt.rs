//! The settings for Salt: its API, a type's states, and the keys that `salt keygen` makes.

use std::fmt;
use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

use serde::{Deserialize, Deserializer, de};

use super::sections::default_request_timeout;
use super::values::{self, BaseUrl, Fingerprint};
use crate::domain::text::quoted;
use crate::domain::{Problem, Result, serde_as_text};
use crate::secrets::SecretRef;

const HIGHSTATE: &str = "highstate";

/// `[salt]`: salt-api, and the account with which hostgate logs in there.
#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Salt {
    pub url: BaseUrl,
    pub username: String,
    pub password: SecretRef,
    #[serde(default = "default_eauth")]
    pub eauth: String,
    pub ca_file: Option<PathBuf>,
    pub fingerprint: Option<Fingerprint>,
    #[serde(default = "default_request_timeout", deserialize_with = "values::duration")]
    pub timeout: Duration,
}

fn default_eauth() -> String {
    "pam".into()
}

/// A type's `state`: one name or several. An empty list stands for the highstate.
#[derive(Debug, Clone, PartialEq)]
pub struct States(pub Vec<String>);

impl<'de> Deserialize<'de> for States {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        #[serde(untagged, expecting = "expected a state's name, a list of them, or \"highstate\"")]
        enum Written {
            One(String),
            Several(Vec<String>),
        }

        let names = match Written::deserialize(input)? {
            Written::One(names) => names.split(',').map(|name| name.trim().to_owned()).collect(),
            Written::Several(names) => names,
        };
        Self::from_names(names).map_err(de::Error::custom)
    }
}

impl States {
    fn from_names(names: Vec<String>) -> Result<Self> {
        if names == [HIGHSTATE] {
            return Ok(Self(Vec::new()));
        }

        if names.is_empty() {
            return Err(Problem::invalid(format!("name a state, or write \"{HIGHSTATE}\"")));
        }
        if let Some(name) = names.iter().find(|name| !is_state_name(name)) {
            let message = format!(
                "{} is not a state's name; write one like web or web.nginx",
                quoted(name)
            );
            return Err(Problem::invalid(message));
        }
        if names.iter().any(|name| name == HIGHSTATE) {
            return Err(Problem::invalid(format!(
                "{HIGHSTATE} cannot be combined with other states; remove it or them"
            )));
        }
        Ok(Self(names))
    }
}

fn is_state_name(name: &str) -> bool {
    let is_plain = name.chars().all(|c| c.is_alphanumeric() || "._-/".contains(c));
    is_plain && !name.is_empty() && !name.ends_with(".sls")
}

/// A minion id, or a part of one. It has only characters that Salt keeps in an id when it makes a key.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct DottedName(String);

serde_as_text!(DottedName);

impl DottedName {
    const MAX_LENGTH: usize = 200;

    /// `self.parent`, if that is not too long.
    pub fn within(&self, parent: &Self) -> Result<Self> {
        format!("{self}.{parent}").parse()
    }

    /// Whether it reads as `HOST.SITE.DOMAIN`.
    pub fn is_minion_id_in(&self, domain: &Self) -> bool {
        self.0
            .strip_suffix(&format!(".{domain}"))
            .is_some_and(|host_and_site| host_and_site.contains('.'))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl FromStr for DottedName {
    type Err = Problem;

    fn from_str(text: &str) -> Result<Self> {
        let is_label = |label: &str| {
            let is_plain = label.chars().all(|c| c.is_ascii_alphanumeric() || c == '-');
            is_plain && !label.is_empty() && !label.starts_with('-') && !label.ends_with('-')
        };

        if text.len() <= Self::MAX_LENGTH && text.split('.').all(is_label) {
            return Ok(Self(text.into()));
        }
        Err(Problem::invalid(format!(
            "{} cannot be in a minion's id, since Salt would drop characters without saying so; \
             use up to {} letters, digits and inner dots and hyphens",
            quoted(text),
            Self::MAX_LENGTH
        )))
    }
}

impl fmt::Display for DottedName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// Where a minion's key pair is made.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum KeygenMode {
    /// On the Salt master. The key is accepted at once, but the master shows the private key on its event bus.
    #[default]
    Master,
    /// On this machine. The engine accepts the public key when it arrives.
    Local,
}

/// `[salt_keygen]`: how `hostgate salt keygen` makes and keeps key pairs.
#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Keygen {
    pub domain: DottedName,
    pub mode: KeygenMode,
    /// The secret with which saved key pairs are encrypted. The default is a random secret in the keyring.
    pub encrypt_with: Option<SecretRef>,
    pub directory: Option<PathBuf>,
    /// Where salt_generate_key.py kept its pairs.
    pub import_from: PathBuf,
}

impl Default for Keygen {
    fn default() -> Self {
        Self {
            domain: DottedName("internal".into()),
            mode: KeygenMode::Master,
            encrypt_with: None,
            directory: None,
            import_from: "/usr/local/etc/terraform/salt".into(),
        }
    }
}
