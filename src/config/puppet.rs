//! The settings for Puppet: the `[puppet]` table that names the CA, and a type's `puppet` table for the agent.

use std::collections::BTreeMap;
use std::num::NonZeroU16;
use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

use serde::{Deserialize, Deserializer};
use serde_json::Value;

use super::Mistake;
use super::sections::default_request_timeout;
use super::values::{self, BaseUrl};
use crate::domain::connection::Address;
use crate::domain::puppet::{Agent, Attribute, Certname, Environment, OsType, Package};
use crate::domain::variables::{self, Variables};
use crate::domain::{Problem, Result};
use crate::secrets::SecretRef;

const DEFAULT_CA_PORT: u16 = 8140;
const MINUTE: Duration = Duration::from_secs(60);
/// Anyone can read a token from its certificate request while that waits, so a token must expire soon.
const MAX_TOKEN_LIFETIME: Duration = Duration::from_secs(24 * 3600);

/// `[puppet]`: the CA, and the client certificate with which hostgate signs there.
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
    /// Whether hostgate signs a request that carries a valid token. Leave it off if the server's own autosign policy
    /// takes the tokens, because hostgate cannot know which ones the server has spent.
    #[serde(default)]
    pub sign_tokens: bool,
    #[serde(default = "default_request_timeout", deserialize_with = "values::duration")]
    pub timeout: Duration,
}

fn default_token_lifetime() -> Duration {
    15 * MINUTE
}

pub fn parse_token_lifetime(text: &str) -> Result<Duration> {
    let lifetime = crate::domain::time::parse_duration(text)?;
    if !(Duration::from_secs(1)..=MAX_TOKEN_LIFETIME).contains(&lifetime) {
        return Err(Problem::invalid(
            "a token lasts from 1s to 24h; choose a time in that range",
        ));
    }
    Ok(lifetime)
}

fn token_lifetime<'de, D: Deserializer<'de>>(input: D) -> Result<Duration, D::Error> {
    values::from_text(input, "a duration in quotes, like \"15m\"", parse_token_lifetime)
}

fn ca_url<'de, D: Deserializer<'de>>(input: D) -> Result<BaseUrl, D::Error> {
    values::from_text(
        input,
        "a URL in quotes, like \"https://puppet.example.com:8140\"",
        parse_ca_url,
    )
}

/// Keeps only the host and the port, which is 8140 unless one is given.
fn parse_ca_url(text: &str) -> Result<BaseUrl> {
    let given: BaseUrl = text.parse().map_err(|problem: Problem| problem.about("puppet.url"))?;
    if !given.is_tls() {
        return Err(Problem::invalid(
            "the CA speaks only HTTPS; start the URL with https://",
        ));
    }

    let port = match given.url().port() {
        Some(port) => port,
        // The URL parser drops `:443`, as the default port of HTTPS.
        None if text.contains(":443") => 443,
        None => DEFAULT_CA_PORT,
    };
    let host = given.url().host_str().unwrap_or_default();
    format!("https://{host}:{port}").parse()
}

impl Puppet {
    pub fn host(&self) -> &str {
        self.url.url().host_str().unwrap_or_default()
    }

    fn port(&self) -> Option<NonZeroU16> {
        self.url.url().port_or_known_default().and_then(NonZeroU16::new)
    }

    pub(super) fn check(&self) -> Result<(), Mistake> {
        if self.sign_tokens && self.token_secret.is_none() {
            let message = "tokens cannot be checked without `token_secret`; set that too, or remove this key";
            return Err(Mistake::at(&["puppet", "sign_tokens"], message));
        }
        Ok(())
    }
}

/// `[types.NAME.puppet]`: how a machine's agent is installed and enrolled.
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

/// Makes the mistakes of one type's `puppet` table.
struct Mistakes<'a> {
    type_name: &'a str,
}

impl Mistakes<'_> {
    fn in_table(&self, message: &str) -> Mistake {
        Mistake::at(&["types", self.type_name, "puppet"], message)
    }

    fn in_key(&self, key: &str, message: &str) -> Mistake {
        Mistake::at(&["types", self.type_name, "puppet", key], message)
    }
}

impl AgentTable {
    /// Checks the table of the type called `type_name`, and fills in its defaults.
    pub(super) fn resolve(
        &self,
        type_name: &str,
        ca: Option<&Puppet>,
        extra_vars: &Variables,
    ) -> Result<Agent, Mistake> {
        let mistakes = Mistakes { type_name };
        let Some(ca) = ca else {
            return Err(mistakes.in_table("this type needs a [puppet] table that names the CA"));
        };

        self.check_signing(ca, &mistakes)?;
        self.check_package(&mistakes)?;
        if self.timeout().as_secs() == 0 {
            return Err(mistakes.in_key("timeout", "the timeout is too short; give it at least 1s"));
        }

        let mut agent = self.agent(ca, &mistakes)?;
        agent
            .adopt(extra_vars)
            .map_err(|problem| mistakes.in_table(&problem.message))?;
        Ok(agent)
    }

    fn autosign(&self) -> bool {
        self.autosign.unwrap_or(true)
    }

    fn open_source(&self) -> bool {
        self.open_source.unwrap_or(true)
    }

    fn timeout(&self) -> Duration {
        self.timeout.unwrap_or(5 * MINUTE)
    }

    fn check_signing(&self, ca: &Puppet, mistakes: &Mistakes) -> Result<(), Mistake> {
        if self.autosign() && self.challenge_password.is_some() {
            let message =
                "autosigning sends its own token as the challenge password; set `autosign = false`, or remove this key";
            return Err(mistakes.in_key("challenge_password", message));
        }
        if self.autosign() && ca.token_secret.is_none() {
            let message = "autosigning needs `token_secret` in [puppet]; set it, or set `autosign = false` here";
            return Err(mistakes.in_table(message));
        }
        Ok(())
    }

    fn check_package(&self, mistakes: &Mistakes) -> Result<(), Mistake> {
        if !self.open_source() && (self.package.is_some() || self.package_url.is_some()) {
            let message = "the Enterprise server picks the package; remove package and package_url";
            return Err(mistakes.in_key("open_source", message));
        }
        if let Some(source) = &self.package_url
            && !is_safe_package_source(source)
        {
            let message = "give an https:// URL with no password, or a full path on the machine";
            return Err(mistakes.in_key("package_url", message));
        }
        Ok(())
    }

    fn agent(&self, ca: &Puppet, mistakes: &Mistakes) -> Result<Agent, Mistake> {
        let extension_requests = extension_requests(&self.extension_requests)
            .map_err(|problem| mistakes.in_key("extension_requests", &problem.message))?;
        let server = given_or(&self.server, ca.host(), mistakes)?;
        let Some(port) = self.port.or(ca.port()) else {
            return Err(mistakes.in_table("puppet.url has no usable port; correct it"));
        };
        let custom_attributes = attributes(&self.custom_attributes)
            .map_err(|problem| mistakes.in_key("custom_attributes", &problem.message))?;

        Ok(Agent {
            ca_url: ca.url.to_string(),
            server,
            port,
            ca_server: self.ca_server.clone(),
            os_type: self.os_type,
            use_sudo: self.use_sudo.unwrap_or(true),
            autosign: self.autosign(),
            challenge_password: self.challenge_password.as_ref().map(ToString::to_string),
            open_source: self.open_source(),
            package: given_or(&self.package, "puppet-agent", mistakes)?,
            package_url: self.package_url.clone(),
            certname: self.certname.clone(),
            allow_certnames: self.allow_certnames.clone(),
            environment: given_or(&self.environment, "production", mistakes)?,
            environment_is_chosen: self.environment.is_some(),
            custom_attributes,
            extension_requests,
            timeout: self.timeout(),
        })
    }
}

/// The value that the table gives, or else `default`, parsed.
fn given_or<T>(given: &Option<T>, default: &str, mistakes: &Mistakes) -> Result<T, Mistake>
where
    T: Clone + FromStr<Err = Problem>,
{
    match given {
        Some(value) => Ok(value.clone()),
        None => T::from_str(default).map_err(|problem| mistakes.in_table(&problem.message)),
    }
}

fn extension_requests(given: &Variables) -> Result<BTreeMap<Attribute, String>> {
    let requests = attributes(given)?;
    if let Some(oid) = requests.keys().find(|oid| oid.is_foreign()) {
        return Err(Problem::invalid(format!(
            "the CA will not sign {oid}; private extensions go under 1.3.6.1.4.1.34380.1.2"
        )));
    }
    Ok(requests)
}

fn attributes(given: &Variables) -> Result<BTreeMap<Attribute, String>> {
    let mut attributes = BTreeMap::new();
    for (name, value) in given {
        let text = attribute_text(name, value)?;
        attributes.insert(name.parse()?, text);
    }
    Ok(attributes)
}

fn attribute_text(name: &str, value: &Value) -> Result<String> {
    // TOML reads an OID with no quotes as tables inside each other.
    if value.is_object() && name.starts_with(|c: char| c.is_ascii_digit()) {
        return Err(Problem::invalid(
            "write an OID in quotes, as \"1.3.6.1.4.1.34380.1.2.1\" = \"value\"",
        ));
    }
    // A float is refused because 1.10 would reach the certificate as 1.1.
    if value.is_object() || value.is_array() || value.is_f64() {
        return Err(Problem::invalid(format!(
            "{name} must be a single string; write it in quotes"
        )));
    }
    Ok(variables::shown(value))
}

/// The package is installed as root, so nobody must be able to change it on its way to the machine.
fn is_safe_package_source(source: &str) -> bool {
    let is_full_path = source.starts_with(['/', '\\']) || source.get(1..3) == Some(":\\");
    let is_https_url = source.starts_with("https://") && source.parse::<BaseUrl>().is_ok();
    is_full_path || is_https_url
}
