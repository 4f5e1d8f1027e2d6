//! The `[puppet]` table, and a type's `puppet` table.

use std::collections::BTreeMap;
use std::num::NonZeroU16;
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Deserializer};
use serde_json::Value;

use super::Mistake;
use super::values::{self, BaseUrl};
use crate::domain::connection::Address;
use crate::domain::puppet::{Agent, Attribute, Certname, Environment, OsType, Package};
use crate::domain::variables::{self, Variables};
use crate::domain::{Problem, Result};
use crate::secrets::SecretRef;

const USUAL_PORT: u16 = 8140;
const MINUTE: Duration = Duration::from_secs(60);
/// Anyone can read a token from its request while that waits, so none may last.
const LONGEST_TOKEN_LIFE: Duration = Duration::from_secs(24 * 3600);

#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Puppet {
    #[serde(deserialize_with = "ca_url")]
    pub url: BaseUrl,
    pub ca_file: PathBuf,
    pub cert_file: PathBuf,
    pub private_key: SecretRef,
    pub token_secret: Option<SecretRef>,
    #[serde(default = "default_token_lifetime", deserialize_with = "token_lifetime")]
    pub token_lifetime: Duration,
    /// Off where the server's own policy takes the tokens, since we cannot know which it has spent.
    #[serde(default)]
    pub sign_tokens: bool,
    #[serde(default = "default_request_timeout", deserialize_with = "values::duration")]
    pub timeout: Duration,
}

fn default_token_lifetime() -> Duration {
    15 * MINUTE
}

fn default_request_timeout() -> Duration {
    MINUTE / 2
}

pub fn parse_token_lifetime(text: &str) -> Result<Duration> {
    let allowed = Duration::from_secs(1)..=LONGEST_TOKEN_LIFE;
    let lifetime = Some(values::parse_duration(text)?).filter(|lifetime| allowed.contains(lifetime));
    lifetime.ok_or_else(|| Problem::invalid("a token lasts from 1s to 24h; choose a time in that range"))
}

fn token_lifetime<'de, D: Deserializer<'de>>(input: D) -> Result<Duration, D::Error> {
    values::from_text(input, "a duration in quotes, like \"15m\"", parse_token_lifetime)
}

fn ca_url<'de, D: Deserializer<'de>>(input: D) -> Result<BaseUrl, D::Error> {
    values::from_text(
        input,
        "a URL in quotes, like \"https://puppet.example.com:8140\"",
        |text| {
            let given: BaseUrl = text.parse().map_err(|problem: Problem| problem.about("puppet.url"))?;
            if !given.is_tls() {
                return Err(Problem::invalid(
                    "the CA speaks only HTTPS; start the URL with https://",
                ));
            }
            // A parsed URL no longer tells `:443` from no port.
            let port = given
                .url()
                .port()
                .unwrap_or(if text.contains(":443") { 443 } else { USUAL_PORT });
            format!("https://{}:{port}", given.url().host_str().unwrap_or_default()).parse()
        },
    )
}

impl Puppet {
    pub fn host(&self) -> &str {
        self.url.url().host_str().unwrap_or_default()
    }

    pub(super) fn check(&self) -> Result<(), Mistake> {
        if self.sign_tokens && self.token_secret.is_none() {
            return Err(Mistake::at(
                &["puppet", "sign_tokens"],
                "tokens cannot be checked without `token_secret`",
            ));
        }
        Ok(())
    }

    pub(super) fn secrets(&self) -> impl Iterator<Item = &SecretRef> {
        self.token_secret.iter().chain([&self.private_key])
    }
}

#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct AgentTable {
    server: Option<Address>,
    port: Option<NonZeroU16>,
    ca_server: Option<Address>,
    os_type: Option<OsType>,
    use_sudo: Option<bool>,
    autosign: Option<bool>,
    pub(super) challenge_password: Option<SecretRef>,
    open_source: Option<bool>,
    package: Option<Package>,
    package_url: Option<String>,
    certname: Option<Certname>,
    allow_certnames: Vec<String>,
    environment: Option<Environment>,
    custom_attributes: Variables,
    extension_requests: Variables,
    #[serde(alias = "bolt_timeout", deserialize_with = "values::some_duration")]
    timeout: Option<Duration>,
}

fn attributes(given: &Variables) -> Result<BTreeMap<Attribute, String>> {
    let read = |(name, value): (&String, &Value)| match value {
        Value::Object(_) if name.starts_with(|c: char| c.is_ascii_digit()) => Err(Problem::invalid(
            "write an OID in quotes, as \"1.3.6.1.4.1.34380.1.2.1\" = \"value\"",
        )),
        // 1.10 would reach the certificate as 1.1.
        _ if value.is_object() || value.is_array() || value.is_f64() => {
            Err(Problem::invalid(format!("{name} takes one text; write it in quotes")))
        }
        _ => Ok((name.parse()?, variables::shown(value))),
    };
    given.iter().map(read).collect()
}

/// The package is run as root, so it must not be open to change on its way.
fn is_safe_source(source: &str) -> bool {
    let is_path = source.starts_with(['/', '\\']) || source.get(1..3) == Some(":\\");
    is_path || source.starts_with("https://") && source.parse::<BaseUrl>().is_ok()
}

impl AgentTable {
    pub(super) fn resolve(&self, name: &str, ca: Option<&Puppet>, extra_vars: &Variables) -> Result<Agent, Mistake> {
        let wrong = |key: &str, why: &str| Mistake::at(&["types", name, "puppet", key], why);
        let whole = |why: &str| Mistake::at(&["types", name, "puppet"], why);
        let ca = ca.ok_or_else(|| whole("this type needs a [puppet] table that names the CA"))?;
        let (autosign, open_source) = (self.autosign.unwrap_or(true), self.open_source.unwrap_or(true));
        if autosign && self.challenge_password.is_some() {
            return Err(wrong(
                "challenge_password",
                "the token goes in its place; set `autosign = false` beside it",
            ));
        }
        if autosign && ca.token_secret.is_none() {
            return Err(whole(
                "autosigning needs `token_secret` in [puppet]; set it, or set `autosign = false` here",
            ));
        }
        if !open_source && (self.package.is_some() || self.package_url.is_some()) {
            return Err(wrong(
                "open_source",
                "the Enterprise server picks the package; remove package and package_url",
            ));
        }
        if self
            .package_url
            .as_deref()
            .is_some_and(|source| !is_safe_source(source))
        {
            return Err(wrong(
                "package_url",
                "give an https:// URL with no password, or a full path on the machine",
            ));
        }
        let timeout = self.timeout.unwrap_or(5 * MINUTE);
        if timeout.as_secs() == 0 {
            return Err(wrong("timeout", "give it at least 1s"));
        }
        let read = |key, given| attributes(given).map_err(|problem| wrong(key, &problem.message));
        let extension_requests = read("extension_requests", &self.extension_requests)?;
        if let Some(oid) = extension_requests.keys().find(|oid| oid.is_foreign()) {
            let why = format!("the CA will not sign {oid}; private extensions go under 1.3.6.1.4.1.34380.1.2");
            return Err(wrong("extension_requests", &why));
        }
        let unfit = |problem: Problem| whole(&problem.message);
        let ca_port = ca.url.url().port_or_known_default().and_then(NonZeroU16::new);
        let mut agent = Agent {
            ca_url: ca.url.to_string(),
            server: self
                .server
                .clone()
                .map_or_else(|| ca.host().parse(), Ok)
                .map_err(unfit)?,
            port: self
                .port
                .or(ca_port)
                .ok_or_else(|| whole("puppet.url has no usable port; correct it"))?,
            ca_server: self.ca_server.clone(),
            os_type: self.os_type,
            use_sudo: self.use_sudo.unwrap_or(true),
            autosign,
            challenge_password: self.challenge_password.as_ref().map(ToString::to_string),
            open_source,
            package: self
                .package
                .clone()
                .map_or_else(|| "puppet-agent".parse(), Ok)
                .map_err(unfit)?,
            package_url: self.package_url.clone(),
            certname: self.certname.clone(),
            allow_certnames: self.allow_certnames.clone(),
            environment: self
                .environment
                .clone()
                .map_or_else(|| "production".parse(), Ok)
                .map_err(unfit)?,
            environment_is_chosen: self.environment.is_some(),
            custom_attributes: read("custom_attributes", &self.custom_attributes)?,
            extension_requests,
            timeout,
        };
        agent.adopt(extra_vars).map_err(unfit)?;
        Ok(agent)
    }
}
