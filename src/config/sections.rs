//! The tables of config.toml, as written, with their defaults.

use std::net::SocketAddr;
use std::num::{NonZeroU16, NonZeroU32};
use std::path::PathBuf;
use std::time::Duration;

use bytesize::ByteSize;
use ipnet::IpNet;
use serde::{Deserialize, Deserializer};

use super::values::{self, BaseUrl, Fingerprint};
use crate::domain::Problem;
use crate::domain::connection::{Address, Connection, HostKey, Logins, Protocol, User};
use crate::domain::provision::{Group, VariableName};
use crate::domain::text::quoted;
use crate::domain::variables::Variables;
use crate::secrets::SecretRef;

const MINUTE: Duration = Duration::from_secs(60);
const HOUR: Duration = Duration::from_secs(3600);
const DAY: Duration = Duration::from_secs(24 * 3600);

/// Where a server gets its certificate.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum ServerCertificate {
    Generated,
    Files { certificate: PathBuf, key: PathBuf },
}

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

/// The operator API for remote consoles.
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

/// The hostgate server that this profile is a console for.
#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Server {
    pub url: BaseUrl,
    pub token: Option<SecretRef>,
    pub ca_file: Option<PathBuf>,
    pub fingerprint: Option<Fingerprint>,
    #[serde(default)]
    pub allow_plain_http: bool,
}

impl Server {
    pub fn at(url: BaseUrl) -> Self {
        Self {
            url,
            token: None,
            ca_file: None,
            fingerprint: None,
            allow_plain_http: false,
        }
    }
}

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
    #[serde(default = "yes")]
    pub approvals: bool,
}

fn default_inventory() -> String {
    "Provisioning Servers".into()
}

pub(super) fn default_request_timeout() -> Duration {
    Duration::from_secs(30)
}

fn yes() -> bool {
    true
}

impl Awx {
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
            approvals: true,
        }
    }
}

#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Jobs {
    pub max_running: NonZeroU32,
    /// Zero switches the brake off.
    pub pause_after_failures: u32,
    pub unreachable_retries: u32,
    #[serde(deserialize_with = "values::duration")]
    pub retry_delay: Duration,
    /// In bytes, for each job whose output is kept on this machine.
    #[serde(deserialize_with = "max_output")]
    pub max_output: u64,
}

fn max_output<'de, D: Deserializer<'de>>(input: D) -> Result<u64, D::Error> {
    const SMALLEST: ByteSize = ByteSize::kib(64);
    values::from_text(input, "a size in quotes, like \"100MiB\"", |text| {
        match text.trim().parse::<ByteSize>() {
            Ok(size) if size >= SMALLEST => Ok(size.as_u64()),
            _ => Err(Problem::invalid(format!(
                "{} is not a size of 64KiB or more; write one like 100MiB",
                quoted(text)
            ))),
        }
    })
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

/// How long history is kept. What is not set is kept for good.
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

#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Notify {
    /// A reference, since a chat service's webhook URL is itself the credential.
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
        let format = WebhookFormat::Json;
        Self {
            webhook: None,
            format,
            waiting_after: 15 * MINUTE,
            stuck_after: HOUR,
            batch: MINUTE / 2,
        }
    }
}

#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct TypeTable {
    pub template: Option<String>,
    pub workflow: Option<String>,
    pub allow_failed_nodes: bool,
    pub playbook: Option<PathBuf>,
    pub allow_localhost: bool,
    pub command: Option<Vec<String>>,
    pub state: Option<super::salt::States>,
    pub minions: Vec<String>,
    pub puppet: Option<super::puppet::AgentTable>,
    pub credentials: Vec<String>,
    pub organization: Option<String>,
    pub inventory: Option<String>,
    pub extra_vars: Variables,
    #[serde(deserialize_with = "values::some_duration")]
    pub timeout: Option<Duration>,
    #[serde(deserialize_with = "values::networks")]
    pub auto_approve: Vec<IpNet>,
    pub aliases: Vec<String>,
    pub allow_vars: Vec<VariableName>,
    pub allow_groups: Vec<Group>,
    pub connection: ConnectionTable,
}

#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ConnectionTable {
    #[serde(rename = "type")]
    protocol: Option<Protocol>,
    user: Option<User>,
    port: Option<NonZeroU16>,
    password: Option<SecretRef>,
    private_key: Option<SecretRef>,
    host_key: Option<HostKey>,
    bastion_host: Option<Address>,
    bastion_port: Option<NonZeroU16>,
    bastion_user: Option<User>,
    bastion_private_key: Option<SecretRef>,
    bastion_host_key: Option<HostKey>,
    #[serde(deserialize_with = "values::some_duration")]
    timeout: Option<Duration>,
}

impl ConnectionTable {
    pub fn secrets(&self) -> [&Option<SecretRef>; 3] {
        [&self.password, &self.private_key, &self.bastion_private_key]
    }

    pub fn split(&self) -> (Connection, Logins<SecretRef>) {
        let Self {
            protocol,
            user,
            port,
            host_key,
            timeout,
            password,
            private_key,
            ..
        } = self.clone();
        let Self {
            bastion_host,
            bastion_port,
            bastion_user,
            bastion_host_key,
            bastion_private_key,
            ..
        } = self.clone();
        (
            Connection {
                protocol,
                user,
                port,
                host_key,
                bastion_host,
                bastion_port,
                bastion_user,
                bastion_host_key,
                timeout,
            },
            Logins {
                password,
                private_key,
                bastion_private_key,
            },
        )
    }
}

pub const DEFAULT_JOB_TIMEOUT: Duration = HOUR;
