//! `hostgate call` runs on a new machine, and asks for it to be provisioned.

use std::path::PathBuf;
use std::time::Duration;

use clap::Args;

use crate::app::call;
use crate::cli::machine::KeyArgs;
use crate::cli::{Command, Exit, Options, print};
use crate::config::values::{BaseUrl, Fingerprint};
use crate::domain::Result;
use crate::domain::proof::ProofKind;
use crate::domain::time::parse_duration;

/// On a new machine: ask the listener named in provision.ini to provision it
#[derive(Args)]
#[command(
    after_help = "Example:\n  hostgate call --wait --remove-ini\n\nThe file:\n  [provision]\n  \
    hostname=https://hostgate.example.com:8470\n  token=hg_...\n  server_type=RHEL"
)]
pub struct Call {
    /// The INI file with hostname, server_type, and either token or username and password
    #[arg(long, value_name = "PATH", default_value_os_t = default_ini_file())]
    ini: PathBuf,
    /// Accept only the certificate with this SHA-256
    #[arg(long, value_name = "SHA256")]
    fingerprint: Option<Fingerprint>,
    /// Also trust the certificates in this PEM file
    #[arg(long, value_name = "PATH", conflicts_with = "fingerprint")]
    ca_file: Option<PathBuf>,
    /// Accept any certificate; anyone who intercepts the call can then read the token
    #[arg(long, conflicts_with_all = ["fingerprint", "ca_file"])]
    insecure: bool,
    /// Prove who this machine is, by tpm, ssh, aws, gcp or azure; repeatable, and added to prove= in the INI file
    #[arg(long, value_name = "KIND", value_delimiter = ',')]
    prove: Vec<ProofKind>,
    #[command(flatten)]
    keys: KeyArgs,
    /// Where a cloud's proof is asked for [default: the metadata service's usual address]
    #[arg(long, value_name = "URL", env = "HOSTGATE_METADATA_URL", hide_env_values = true)]
    metadata_url: Option<BaseUrl>,
    /// Try again this many times while the listener is down or busy
    #[arg(long, value_name = "COUNT", default_value_t = 15)]
    retries: u32,
    /// Wait until provisioning has ended, and exit 0 only if it succeeded
    #[arg(long)]
    wait: bool,
    /// Give up after this total time, such as 30m
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    timeout: Option<Duration>,
    /// Delete the INI file once the call is accepted or, with --wait, once provisioning has succeeded
    #[arg(long)]
    remove_ini: bool,
}

fn default_ini_file() -> PathBuf {
    crate::platform::machine_config_dir()
        .join("ansible")
        .join("provision.ini")
}

impl Command for Call {
    async fn run(self, options: &Options) -> Result<Exit> {
        options.context().require_writable()?;
        let call = call::Call {
            ini_file: self.ini,
            fingerprint: self.fingerprint,
            ca_file: self.ca_file,
            insecure: self.insecure,
            retries: self.retries,
            proofs: self.prove,
            machine: self.keys.machine(self.metadata_url),
            wait: self.wait,
            timeout: self.timeout,
        };

        let receipt = call.send(print::warning).await?;
        print::outcome(
            options,
            &receipt,
            &format!("callback {} is {}", receipt.id, receipt.state),
        )?;
        if !call::has_succeeded(&receipt) {
            return Ok(Exit::Failure);
        }

        if self.remove_ini {
            call.remove_ini_file()?;
        }
        Ok(Exit::Success)
    }
}
