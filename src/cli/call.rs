//! `call`: run on a new machine, to ask to be let in. It needs no home, config or store.

use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::Args;

use super::{Exit, Options, print};
use crate::caller::{Caller, Receipt, Verification, ini};
use crate::config::values::{Fingerprint, parse_duration};
use crate::domain::callback::State;
use crate::domain::{Problem, Result};
use crate::files;
use crate::net::client::Trust;

/// On a new machine: ask the listener named in provision.ini to provision it
#[derive(Args)]
#[command(
    after_help = "Example:\n  hostgate call --wait --remove-ini\n\nThe file:\n  [provision]\n  \
    hostname=https://hostgate.example.com:8470\n  token=hg_...\n  server_type=RHEL"
)]
pub struct Call {
    /// The file with hostname, server_type, and either token or username and password
    #[arg(long, value_name = "PATH", default_value = "/etc/ansible/provision.ini")]
    ini: PathBuf,
    /// Accept only the certificate with this SHA-256
    #[arg(long, value_name = "SHA256")]
    fingerprint: Option<Fingerprint>,
    /// Also trust the certificates in this PEM file
    #[arg(long, value_name = "PATH", conflicts_with = "fingerprint")]
    ca_file: Option<PathBuf>,
    /// Accept any certificate, so that anyone on the path can read the token
    #[arg(long, conflicts_with_all = ["fingerprint", "ca_file"])]
    insecure: bool,
    /// Try again this many times while the listener is down or busy
    #[arg(long, value_name = "COUNT", default_value_t = 15)]
    retries: u32,
    /// Wait for the outcome, and exit 0 only if it is done
    #[arg(long)]
    wait: bool,
    /// Give up after this long in all, such as 30m
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    timeout: Option<Duration>,
    /// Delete the INI file on success: once the call is taken, or with --wait once it is done
    #[arg(long)]
    remove_ini: bool,
}

impl Call {
    /// A flag replaces whatever the file says about trust.
    fn verification(&self, settings: &ini::Settings) -> Verification {
        if self.insecure {
            return Verification::Skipped;
        }
        if self.fingerprint.is_some() || self.ca_file.is_some() {
            return Verification::By(Trust {
                fingerprint: self.fingerprint.clone(),
                ca_file: self.ca_file.clone(),
            });
        }
        let folder = self.ini.parent().unwrap_or(Path::new("."));
        let ca_file = settings.ca_file.as_ref().map(|path| folder.join(path));
        Verification::By(Trust {
            fingerprint: settings.fingerprint.clone(),
            ca_file,
        })
    }

    async fn ask(&self) -> Result<Receipt> {
        let path = self.ini.display();
        let settings = ini::parse(&files::read(&self.ini)?, |warning| {
            print::complain(&format!("{path}: {warning}"))
        });
        let settings = settings.map_err(|problem| problem.about(&path))?;
        let verification = self.verification(&settings);
        if let Verification::By(trust) = &verification
            && (trust.fingerprint.is_some() || trust.ca_file.is_some())
            && !settings.url.is_tls()
        {
            return Err(Problem::invalid(
                "plain HTTP has no certificate to check; start hostname with https://",
            ));
        }
        let ini::Settings {
            url,
            secret,
            server_type,
            ..
        } = settings;
        let caller = Caller {
            url,
            secret,
            verification,
            retries: self.retries,
            report: print::complain,
        };
        let mut receipt = caller.call(&server_type).await?;
        if self.wait {
            caller.follow(&mut receipt).await?;
        }
        Ok(receipt)
    }

    pub async fn run(self, options: &Options) -> Result<Exit> {
        options.require_writable()?;
        let receipt = tokio::time::timeout(self.timeout.unwrap_or(Duration::MAX), self.ask()).await;
        let receipt = receipt.map_err(|_| Problem::unavailable("--timeout has passed; call again to go on"))??;
        print::outcome(
            options,
            &receipt,
            &format!("callback {} is {}", receipt.id, receipt.state),
        )?;
        let succeeded = receipt.state.is_open() || receipt.state == State::Done;
        if succeeded && self.remove_ini {
            // The job itself may have removed it.
            let failure = std::fs::remove_file(&self.ini).err().filter(|_| self.ini.exists());
            failure.map_or(Ok(()), |error| Err(Problem::io("remove", &self.ini, error)))?;
        }
        Ok(Exit::success_if(succeeded))
    }
}
