//! The tables of config.toml as they are written, with their defaults. Types, Salt and Puppet have files of their own.

use std::net::SocketAddr;
use std::num::NonZeroU32;
use std::path::PathBuf;
use std::time::Duration;

use bytesize::ByteSize;
use ipnet::IpNet;
use serde::{Deserialize, Deserializer};

use super::values::{self, BaseUrl, Fingerprint};
use crate::domain::text::quoted;
use crate::domain::{Problem, Result};
use crate::planning::NameGlob;
use crate::secrets::SecretRef;

const MINUTE: Duration = Duration::from_secs(60);
const HOUR: Duration = Duration::from_secs(3600);
const DAY: Duration = Duration::from_secs(24 * 3600);

/// How long a job may run if its type sets no `timeout`.
pub const DEFAULT_JOB_TIMEOUT: Duration = HOUR;

/// Where a server gets its certificate.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum ServerCertificate {
    Generated,
    Files { certificate: PathBuf, key: PathBuf },
}

/// `[listener]`: the port that machines call.
#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Listener {
    #[serde(deserialize_with = "values::socket")]
    pub bind: SocketAddr,
    /// The address that machines use, for snippets and for the generated certificate.
    pub public_url: Option<BaseUrl>,
    #[serde(deserialize_with = "values::networks")]
    pub trusted_proxies: Vec<IpNet>,
    pub tls: bool,
    pub cert_file: Option<PathBuf>,
    pub key_file: Option<PathBuf>,
    #[serde(deserialize_with = "values::duration")]
    pub expire_after: Duration,
    pub max_open_per_token: u64,
}

impl Default for Listener {
    fn default() -> Self {
        Self {
            bind: ([127, 0, 0, 1], 8470).into(),
            public_url: None,
            trusted_proxies: Vec::new(),
            tls: false,
            cert_file: None,
            key_file: None,
            expire_after: 7 * DAY,
            max_open_per_token: 10_000,
        }
    }
}

/// `[api]`: the port for remote consoles and commands.
#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Api {
    #[serde(deserialize_with = "values::socket")]
    pub bind: SocketAddr,
    pub tls: bool,
    pub cert_file: Option<PathBuf>,
    pub key_file: Option<PathBuf>,
    pub allow_plain_http: bool,
}

impl Default for Api {
    fn default() -> Self {
        Self {
            bind: ([127, 0, 0, 1], 8471).into(),
            tls: true,
            cert_file: None,
            key_file: None,
            allow_plain_http: false,
        }
    }
}

/// `[server]`: the hostgate server that this profile is a client of.
#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Server {
    pub url: BaseUrl,
    /// Other replicas of the same site, which are tried in turn when one does not answer.
    #[serde(default)]
    pub fallback_urls: Vec<BaseUrl>,
    pub token: Option<SecretRef>,
    pub ca_file: Option<PathBuf>,
    pub fingerprint: Option<Fingerprint>,
    #[serde(default)]
    pub allow_plain_http: bool,
}

impl Server {
    /// The table with this URL and every other key at its default.
    pub fn at(url: BaseUrl) -> Self {
        Self {
            url,
            fallback_urls: Vec::new(),
            token: None,
            ca_file: None,
            fingerprint: None,
            allow_plain_http: false,
        }
    }

    pub fn urls(&self) -> impl Iterator<Item = &BaseUrl> {
        std::iter::once(&self.url).chain(&self.fallback_urls)
    }
}

/// `[awx]`: the controller.
#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Awx {
    pub url: BaseUrl,
    pub token: Option<SecretRef>,
    pub username: Option<String>,
    pub password: Option<SecretRef>,
    pub ca_file: Option<PathBuf>,
    pub fingerprint: Option<Fingerprint>,
    pub organization: Option<String>,
    #[serde(default = "default_inventory")]
    pub inventory: String,
    #[serde(default = "default_request_timeout", deserialize_with = "values::duration")]
    pub timeout: Duration,
    /// Whether pending workflow approvals join the queue.
    #[serde(default = "on_by_default")]
    pub approvals: bool,
    /// Whether the controller's websocket wakes the polls.
    #[serde(default = "on_by_default")]
    pub websocket: bool,
    /// Globs for the names of the templates that may be launched from over the network.
    #[serde(default)]
    pub launchable: Vec<String>,
    /// Globs for the variables that such a launch may set, besides the answers to its survey.
    #[serde(default)]
    pub launch_vars: Vec<NameGlob>,
}

fn default_inventory() -> String {
    "Provisioning Servers".into()
}

pub(super) fn default_request_timeout() -> Duration {
    Duration::from_secs(30)
}

pub(super) fn on_by_default() -> bool {
    true
}

impl Awx {
    /// The table with this URL and every other key at its default.
    pub fn at(url: BaseUrl) -> Self {
        Self {
            url,
            token: None,
            username: None,
            password: None,
            ca_file: None,
            fingerprint: None,
            organization: None,
            inventory: default_inventory(),
            timeout: default_request_timeout(),
            approvals: on_by_default(),
            websocket: on_by_default(),
            launchable: Vec::new(),
            launch_vars: Vec::new(),
        }
    }
}

/// `[jobs]`: how many jobs run at once, and what happens when they fail.
#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Jobs {
    pub max_running: NonZeroU32,
    /// How many failures in a row pause a type automatically. Zero turns the automatic pause off.
    pub pause_after_failures: u32,
    pub unreachable_retries: u32,
    #[serde(deserialize_with = "values::duration")]
    pub retry_delay: Duration,
    /// In bytes, for each job whose output is kept on this machine.
    #[serde(deserialize_with = "max_output")]
    pub max_output: u64,
}

fn max_output<'de, D: Deserializer<'de>>(input: D) -> Result<u64, D::Error> {
    values::from_text(input, "a size in quotes, like \"100MiB\"", parse_max_output)
}

fn parse_max_output(text: &str) -> Result<u64> {
    const SMALLEST: ByteSize = ByteSize::kib(64);

    match text.trim().parse::<ByteSize>() {
        Ok(size) if size >= SMALLEST => Ok(size.as_u64()),
        _ => Err(Problem::invalid(format!(
            "{} is not a size of 64KiB or more; write one like 100MiB",
            quoted(text)
        ))),
    }
}

impl Jobs {
    /// `max_running`, to compare with a count of attempts.
    pub fn slots(&self) -> usize {
        self.max_running.get() as usize
    }
}

impl Default for Jobs {
    fn default() -> Self {
        const TEN: NonZeroU32 = NonZeroU32::new(10).expect("a constant above zero");

        Self {
            max_running: TEN,
            pause_after_failures: 5,
            unreachable_retries: 3,
            retry_delay: MINUTE / 2,
            max_output: ByteSize::gib(1).as_u64(),
        }
    }
}

/// `[cleanup]`: how temporary hosts are named, and when a left-over one is removed.
#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Cleanup {
    pub prefix: String,
    #[serde(deserialize_with = "values::duration")]
    pub stale_after: Duration,
    #[serde(deserialize_with = "values::some_duration")]
    pub sweep_every: Option<Duration>,
    pub max_per_sweep: usize,
}

impl Default for Cleanup {
    fn default() -> Self {
        Self {
            prefix: "prov_".into(),
            stale_after: DAY,
            sweep_every: None,
            max_per_sweep: 50,
        }
    }
}

/// `[retention]`: how long history is kept. What is not set is kept forever.
#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Retention {
    #[serde(deserialize_with = "values::some_duration")]
    pub records: Option<Duration>,
    #[serde(deserialize_with = "values::some_duration")]
    pub logs: Option<Duration>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum WebhookFormat {
    #[default]
    Json,
    Slack,
}

/// `[notify]`: the webhook, and when it is called.
#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Notify {
    /// A secret reference, because a chat service's webhook URL is itself the credential.
    pub webhook: Option<SecretRef>,
    pub format: WebhookFormat,
    #[serde(deserialize_with = "values::duration")]
    pub waiting_after: Duration,
    #[serde(deserialize_with = "values::duration")]
    pub stuck_after: Duration,
    #[serde(deserialize_with = "values::duration")]
    pub batch: Duration,
}

impl Default for Notify {
    fn default() -> Self {
        Self {
            webhook: None,
            format: WebhookFormat::Json,
            waiting_after: 15 * MINUTE,
            stuck_after: HOUR,
            batch: MINUTE / 2,
        }
    }
}

/// `[notices]`: where a new machine's address, MAC and name are looked for.
#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Notices {
    /// Globs for the names of inventories.
    pub inventories: Vec<String>,
}

impl Default for Notices {
    fn default() -> Self {
        Self {
            inventories: vec!["*".into()],
        }
    }
}
