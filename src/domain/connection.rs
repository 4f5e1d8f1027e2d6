//! The settings with which a playbook reaches its machine, named as in Terraform's `connection` block.
//!
//! Each value is checked as it is parsed, because it ends up in SSH's settings and Ansible's inventory.

use std::net::IpAddr;
use std::num::NonZeroU16;
use std::str::FromStr;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Serialize};

use super::checked::{checked_text, word};
use super::text::quoted;
use super::{Problem, Result};

checked_text!(
    /// An IP address or a DNS name.
    Address,
    check_address
);

fn check_address(text: &str) -> Result<String> {
    if let Ok(ip) = text.trim_matches(['[', ']']).parse::<IpAddr>() {
        return Ok(ip.to_canonical().to_string());
    }

    // A resolver would read 10.0.1 or 010.0.0.1 as some other address.
    if text.chars().all(|c| c.is_ascii_digit() || c == '.') {
        return Err(Problem::invalid(format!(
            "{} is not an IP address or DNS name",
            quoted(text)
        )));
    }
    word(
        &text.to_lowercase(),
        ".-",
        "an IP address or DNS name, with no port or user",
    )
}

impl Address {
    pub fn ip(&self) -> Option<IpAddr> {
        self.0.parse().ok()
    }
}

impl From<IpAddr> for Address {
    fn from(ip: IpAddr) -> Self {
        Self(ip.to_string())
    }
}

checked_text!(User, |text| word(text, ".-@\\$", "a user name"));

checked_text!(
    /// A public key as `TYPE BASE64`. A comment after it, or ssh-keyscan's host before it, is dropped.
    HostKey,
    check_host_key
);

fn check_host_key(text: &str) -> Result<String> {
    let next_words = text.split_whitespace().skip(1);
    for (key_type, encoded) in text.split_whitespace().zip(next_words) {
        if is_public_key(key_type, encoded) {
            return Ok(format!("{key_type} {encoded}"));
        }
    }

    // The error does not quote the text, because it may be the private key.
    Err(Problem::invalid(
        "that is not a host key; give the public key itself, like \"ssh-ed25519 AAAA…\" from its .pub file",
    ))
}

/// In SSH's format, a key starts with the length of its type's name, and then that name.
fn is_public_key(key_type: &str, encoded: &str) -> bool {
    if word(key_type, ".-@", "a key type").is_err() {
        return false;
    }

    let length = (key_type.len() as u32).to_be_bytes();
    let start = [&length, key_type.as_bytes()].concat();
    BASE64_STANDARD.decode(encoded).is_ok_and(|key| key.starts_with(&start))
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Protocol {
    Ssh,
    Winrm,
}

impl FromStr for Protocol {
    type Err = Problem;

    fn from_str(text: &str) -> Result<Self> {
        match text.to_lowercase().as_str() {
            "ssh" => Ok(Self::Ssh),
            "winrm" => Ok(Self::Winrm),
            _ => Err(Problem::invalid(format!(
                "{} is not a kind of connection; use ssh or winrm",
                quoted(text)
            ))),
        }
    }
}

/// The settings that are not secret.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Connection {
    pub protocol: Option<Protocol>,
    pub user: Option<User>,
    pub port: Option<NonZeroU16>,
    pub host_key: Option<HostKey>,
    pub bastion_host: Option<Address>,
    pub bastion_port: Option<NonZeroU16>,
    pub bastion_user: Option<User>,
    pub bastion_host_key: Option<HostKey>,
    /// How long SSH may take to come up.
    pub timeout: Option<Duration>,
}

impl Connection {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    pub fn is_winrm(&self) -> bool {
        self.protocol == Some(Protocol::Winrm)
    }

    /// These settings, and `base`'s where these have none.
    pub fn over(self, base: Self) -> Self {
        // A key that was pinned for one bastion is not valid for another.
        let same_bastion = self.bastion_host.is_none() || self.bastion_host == base.bastion_host;

        Self {
            protocol: self.protocol.or(base.protocol),
            user: self.user.or(base.user),
            port: self.port.or(base.port),
            host_key: self.host_key.or(base.host_key),
            bastion_host: self.bastion_host.or(base.bastion_host),
            bastion_port: self.bastion_port.or(base.bastion_port),
            bastion_user: self.bastion_user.or(base.bastion_user),
            bastion_host_key: self.bastion_host_key.or(base.bastion_host_key.filter(|_| same_bastion)),
            timeout: self.timeout.or(base.timeout),
        }
    }

    pub fn outline<T>(&self, logins: &Logins<T>) -> Outline {
        Outline {
            is_winrm: self.is_winrm(),
            for_ssh: self.host_key.is_some() || logins.private_key.is_some() || self.timeout.is_some(),
            has_bastion: self.bastion_host.is_some(),
            for_bastion: self.bastion_port.is_some()
                || self.bastion_user.is_some()
                || self.bastion_host_key.is_some()
                || logins.bastion_private_key.is_some(),
        }
    }
}

/// Which kinds of setting a connection has. A stack knows that before it knows their values.
#[derive(Clone, Copy)]
pub struct Outline {
    pub is_winrm: bool,
    /// It has a setting that only SSH uses.
    pub for_ssh: bool,
    pub has_bastion: bool,
    /// It has a setting that only a bastion uses.
    pub for_bastion: bool,
}

impl Outline {
    /// Refuses settings that would be ignored.
    pub fn check(self) -> Result<()> {
        if self.is_winrm && (self.for_ssh || self.has_bastion || self.for_bastion) {
            return Err(Problem::invalid(
                "WinRM takes only a user, a port and a password; the rest is for SSH",
            ));
        }
        if self.for_bastion && !self.has_bastion {
            return Err(Problem::invalid(
                "there are settings for a bastion, but no bastion host; give its address",
            ));
        }
        Ok(())
    }
}

/// The secrets of a connection. `T` is a reference to a secret, its value, or `true` to say only that there is one.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Logins<T> {
    pub password: Option<T>,
    pub private_key: Option<T>,
    pub bastion_private_key: Option<T>,
}

impl<T> Default for Logins<T> {
    fn default() -> Self {
        Self {
            password: None,
            private_key: None,
            bastion_private_key: None,
        }
    }
}

impl<T> Logins<T> {
    pub fn iter(&self) -> impl Iterator<Item = &T> {
        [&self.password, &self.private_key, &self.bastion_private_key]
            .into_iter()
            .flatten()
    }

    pub fn is_empty(&self) -> bool {
        self.iter().next().is_none()
    }

    pub fn map<U>(&self, change: impl Fn(&T) -> U) -> Logins<U> {
        Logins {
            password: self.password.as_ref().map(&change),
            private_key: self.private_key.as_ref().map(&change),
            bastion_private_key: self.bastion_private_key.as_ref().map(&change),
        }
    }

    /// These, and `base`'s where these have none.
    pub fn over(self, base: Self) -> Self {
        Self {
            password: self.password.or(base.password),
            private_key: self.private_key.or(base.private_key),
            bastion_private_key: self.bastion_private_key.or(base.bastion_private_key),
        }
    }

    /// Leaves out each secret that `others` has too.
    pub fn without<U>(self, others: &Logins<U>) -> Self {
        Self {
            password: self.password.filter(|_| others.password.is_none()),
            private_key: self.private_key.filter(|_| others.private_key.is_none()),
            bastion_private_key: self
                .bastion_private_key
                .filter(|_| others.bastion_private_key.is_none()),
        }
    }
}
