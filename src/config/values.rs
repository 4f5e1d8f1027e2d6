//! Parses the config's single values, such as durations and URLs. Each error shows the right form.

use std::fmt;
use std::net::SocketAddr;
use std::str::FromStr;
use std::time::Duration;

use ipnet::IpNet;
use serde::{Deserialize, Deserializer, de};
use url::Url;

use crate::domain::text::quoted;
use crate::domain::time::parse_duration;
use crate::domain::{Problem, Result, address, serde_as_text};

/// Reads a string with `parse`. If the value is not a string at all, the error says what was `expected`.
pub(super) fn from_text<'de, D: Deserializer<'de>, T>(
    input: D,
    expected: &str,
    parse: fn(&str) -> Result<T>,
) -> Result<T, D::Error> {
    let text = String::deserialize(input).map_err(|_| de::Error::custom(format!("expected {expected}")))?;
    parse(&text).map_err(de::Error::custom)
}

pub fn duration<'de, D: Deserializer<'de>>(input: D) -> Result<Duration, D::Error> {
    from_text(input, "a duration in quotes, like \"30m\"", parse_duration)
}

pub fn some_duration<'de, D: Deserializer<'de>>(input: D) -> Result<Option<Duration>, D::Error> {
    duration(input).map(Some)
}

pub fn socket<'de, D: Deserializer<'de>>(input: D) -> Result<SocketAddr, D::Error> {
    from_text(
        input,
        "an address and port in quotes, like \"127.0.0.1:8470\"",
        parse_socket,
    )
}

fn parse_socket(text: &str) -> Result<SocketAddr> {
    let numeric = text.trim().replacen("localhost:", "127.0.0.1:", 1);
    numeric.parse::<SocketAddr>().map_err(|error| {
        let message = format!("{} is not an address and port like 0.0.0.0:8470", quoted(text));
        Problem::invalid(message).caused_by(error)
    })
}

pub fn networks<'de, D: Deserializer<'de>>(input: D) -> Result<Vec<IpNet>, D::Error> {
    let texts = Vec::<String>::deserialize(input)
        .map_err(|_| de::Error::custom("expected a list of networks, like [\"10.20.0.0/16\"]"))?;

    texts
        .iter()
        .map(|text| address::network(text).map_err(de::Error::custom))
        .collect()
}

/// A server's base URL. A bare host name means HTTPS.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct BaseUrl(Url);

serde_as_text!(BaseUrl);

impl BaseUrl {
    pub fn url(&self) -> &Url {
        &self.0
    }

    /// The host, with the port if it is not the usual one.
    pub fn authority(&self) -> &str {
        self.0.authority()
    }

    /// The URL without the last part of its path, if it has a path.
    pub fn parent(&self) -> Option<Self> {
        let (parent, _) = self.0.path().trim_end_matches('/').rsplit_once('/')?;
        let mut url = self.0.clone();
        url.set_path(parent);
        Some(Self(url))
    }

    pub fn is_tls(&self) -> bool {
        self.0.scheme() == "https"
    }

    pub fn is_loopback(&self) -> bool {
        let host = self.0.host_str().unwrap_or_default();
        host == "localhost" || address::parse(host).is_some_and(|ip| ip.is_loopback())
    }
}

impl FromStr for BaseUrl {
    type Err = Problem;

    fn from_str(text: &str) -> Result<Self> {
        let mut url = parse_http_url(text.trim())?;
        if !url.username().is_empty() || url.password().is_some() {
            return Err(Problem::invalid(
                "the URL holds a user name or password; leave them out of it",
            ));
        }

        // People paste the address of the API, or of a page of the web UI.
        url.set_path(&path_before_api(url.path()));
        url.set_query(None);
        url.set_fragment(None);
        Ok(Self(url))
    }
}

/// The error does not quote the text, because a URL can hold a password.
fn parse_http_url(text: &str) -> Result<Url> {
    let not_a_url = || Problem::invalid("that is not a URL like https://aap.example.com");
    let with_scheme = if text.contains("://") {
        text.to_owned()
    } else {
        format!("https://{text}")
    };

    let url = Url::parse(&with_scheme).map_err(|error| not_a_url().caused_by(error))?;
    if !matches!(url.scheme(), "http" | "https") {
        return Err(not_a_url());
    }
    Ok(url)
}

/// `/awx/api/v2` gives `/awx`.
fn path_before_api(path: &str) -> String {
    let with_slash = format!("{path}/");
    let before = with_slash.split("/api/").next().unwrap_or_default();
    before.trim_end_matches('/').to_owned()
}

impl fmt::Display for BaseUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.0.as_str().trim_end_matches('/'))
    }
}

/// The SHA-256 of a certificate.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Fingerprint(String);

serde_as_text!(Fingerprint);

impl Fingerprint {
    pub fn of(certificate_der: &[u8]) -> Self {
        Self(crate::secrets::hashing::sha256(certificate_der))
    }
}

impl FromStr for Fingerprint {
    type Err = Problem;

    /// Takes `sha256:HEX`, and what `openssl x509 -fingerprint -sha256` prints.
    fn from_str(text: &str) -> Result<Self> {
        let text = text.trim().to_lowercase();
        let after_label = text.rsplit('=').next().unwrap_or_default();
        let digits = after_label.trim_start_matches("sha256:").replace(':', "");

        if digits.len() == 64 && digits.bytes().all(|byte| byte.is_ascii_hexdigit()) {
            return Ok(Self(digits));
        }
        Err(Problem::invalid(
            "a fingerprint is the certificate's SHA-256: 64 hex digits, colons allowed",
        ))
    }
}

impl fmt::Display for Fingerprint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "sha256:{}", self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pasted_urls_give_the_base() {
        for text in [
            "aap.example.com",
            "https://aap.example.com/",
            "https://aap.example.com/api/v2",
            "https://aap.example.com/#/jobs",
        ] {
            assert_eq!(text.parse::<BaseUrl>().unwrap().to_string(), "https://aap.example.com");
        }
        assert_eq!(
            "http://[::1]:80/awx/api/".parse::<BaseUrl>().unwrap().to_string(),
            "http://[::1]/awx"
        );
        assert!(
            !"https://me:hunter2@aap"
                .parse::<BaseUrl>()
                .unwrap_err()
                .message
                .contains("hunter2")
        );
    }
}

/// One text, or a list of them.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Texts(pub Vec<String>);

impl<'de> Deserialize<'de> for Texts {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        #[serde(
            untagged,
            expecting = "expected text in quotes, or a list of such texts; \"*\" stands for any value"
        )]
        enum Written {
            One(String),
            Several(Vec<String>),
        }

        let texts = match Written::deserialize(input)? {
            Written::One(text) => vec![text],
            Written::Several(texts) => texts,
        };
        if texts.is_empty() || texts.iter().any(|text| text.trim().is_empty()) {
            return Err(de::Error::custom(
                "an empty value would match nothing; give one, or remove the key",
            ));
        }
        Ok(Self(texts.iter().map(|text| text.trim().to_owned()).collect()))
    }
}
