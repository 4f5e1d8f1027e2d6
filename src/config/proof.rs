//! `[proof]`: which proofs of identity the listener takes, and whom it trusts for them.

use std::path::PathBuf;
use std::time::Duration;

use serde::Deserialize;

use super::values::{self, BaseUrl};
use super::{Config, Mistake};
use crate::domain::proof::ProofKind;
use crate::planning::proof::KnownAccounts;

const LONGEST_CHALLENGE: Duration = Duration::from_secs(3600);

#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ProofTable {
    #[serde(deserialize_with = "values::duration")]
    pub challenge_lifetime: Duration,
    /// The URLs by which machines call, besides `listener.public_url` and the listener's own addresses.
    pub listener_urls: Vec<BaseUrl>,
    pub tpm: TpmTable,
    pub aws: Option<AwsTable>,
    pub gcp: Option<GcpTable>,
    pub azure: Option<AzureTable>,
}

impl Default for ProofTable {
    fn default() -> Self {
        Self {
            challenge_lifetime: Duration::from_secs(120),
            listener_urls: Vec::new(),
            tpm: TpmTable::default(),
            aws: None,
            gcp: None,
            azure: None,
        }
    }
}

#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TpmTable {
    pub ca_file: Option<PathBuf>,
}

#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct AwsTable {
    #[serde(default)]
    accounts: Vec<String>,
    pub ca_file: PathBuf,
    /// How long after its start an instance can be approved automatically.
    #[serde(default = "default_max_age", deserialize_with = "values::duration")]
    pub max_age: Duration,
}

#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct GcpTable {
    #[serde(default)]
    accounts: Vec<String>,
    pub ca_file: Option<PathBuf>,
    #[serde(default = "googles_keys")]
    pub keys_url: BaseUrl,
}

#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct AzureTable {
    #[serde(default)]
    accounts: Vec<String>,
    pub ca_file: Option<PathBuf>,
    #[serde(default = "microsofts_issuers")]
    pub issuers_url: BaseUrl,
}

fn default_max_age() -> Duration {
    Duration::from_secs(30 * 60)
}

fn googles_keys() -> BaseUrl {
    "https://www.googleapis.com/oauth2/v3/certs"
        .parse()
        .expect("a constant URL")
}

fn microsofts_issuers() -> BaseUrl {
    "https://www.microsoft.com/pkiops/certs"
        .parse()
        .expect("a constant URL")
}

impl ProofTable {
    /// Of each cloud that has a table.
    fn accounts(&self) -> impl Iterator<Item = (ProofKind, &String)> {
        let tables = [
            (ProofKind::Aws, self.aws.as_ref().map(|table| &table.accounts)),
            (ProofKind::Gcp, self.gcp.as_ref().map(|table| &table.accounts)),
            (ProofKind::Azure, self.azure.as_ref().map(|table| &table.accounts)),
        ];
        tables
            .into_iter()
            .flat_map(|(kind, accounts)| accounts.into_iter().flatten().map(move |account| (kind, account)))
    }

    pub(super) fn known_accounts(&self) -> KnownAccounts {
        // AWS's console shows an account's number in groups of four.
        let spelled = |kind, account: &str| {
            if kind == ProofKind::Aws {
                account.replace('-', "")
            } else {
                account.into()
            }
        };
        self.accounts()
            .map(|(kind, account)| (kind, spelled(kind, account.trim())))
            .collect()
    }
}

pub(super) fn check(Config { proof, .. }: &Config) -> Result<(), Mistake> {
    if proof.challenge_lifetime.is_zero() || proof.challenge_lifetime > LONGEST_CHALLENGE {
        return Err(Mistake::at(
            &["proof", "challenge_lifetime"],
            "this is above zero and at most 1h",
        ));
    }
    if proof
        .gcp
        .as_ref()
        .is_some_and(|table| !table.keys_url.is_tls() && !table.keys_url.is_loopback())
    {
        return Err(Mistake::at(
            &["proof", "gcp", "keys_url"],
            "anyone on the way could replace the keys; use https",
        ));
    }

    for (kind, account) in proof.accounts() {
        let account = account.trim();
        let digits = account.replace('-', "");
        let (is_valid, what) = match kind {
            ProofKind::Aws => (
                digits.len() == 12 && digits.chars().all(|c| c.is_ascii_digit()),
                "an account's 12 digits",
            ),
            ProofKind::Azure => (
                uuid::Uuid::try_parse(account).is_ok() && account.len() == 36,
                "a subscription's id",
            ),
            _ => (
                account.starts_with(|c: char| c.is_ascii_alphabetic()) && !account.contains(['*', ' ']),
                "a project's id, not its number",
            ),
        };
        if !is_valid {
            return Err(Mistake::at(
                &["proof", &kind.to_string(), "accounts"],
                format!("each of these is {what}"),
            ));
        }
    }
    Ok(())
}
