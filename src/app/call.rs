//! Calls the listener from a new machine. It needs no home, config or store.

use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::caller::{Caller, Receipt, Verification, ini};
use crate::config::values::Fingerprint;
use crate::domain::callback::State;
use crate::domain::proof::ProofKind;
use crate::domain::{Problem, Result};
use crate::files;
use crate::net::client::Trust;
use crate::proof::Machine;

pub struct Call {
    pub ini_file: PathBuf,
    /// This, `ca_file` and `insecure` replace all that the INI file says about trust.
    pub fingerprint: Option<Fingerprint>,
    pub ca_file: Option<PathBuf>,
    pub insecure: bool,
    pub retries: u32,
    /// Besides those that the INI file names.
    pub proofs: Vec<ProofKind>,
    pub machine: Machine,
    /// Whether to wait until the callback has ended.
    pub wait: bool,
    pub timeout: Option<Duration>,
}

impl Call {
    pub async fn send(&self, on_warning: fn(&str)) -> Result<Receipt> {
        let timeout = self.timeout.unwrap_or(Duration::MAX);
        match tokio::time::timeout(timeout, self.send_without_timeout(on_warning)).await {
            Ok(result) => result,
            Err(elapsed) => Err(
                Problem::unavailable("--timeout has passed; run `hostgate call` again to continue").caused_by(elapsed),
            ),
        }
    }

    async fn send_without_timeout(&self, on_warning: fn(&str)) -> Result<Receipt> {
        let path = self.ini_file.display();
        let text = files::read(&self.ini_file)?;
        let settings = ini::parse(&text, |warning| on_warning(&format!("{path}: {warning}")))
            .map_err(|problem| problem.about(&path))?;

        let caller = Caller {
            verification: self.verification(&settings)?,
            url: settings.url,
            secret: settings.secret,
            retries: self.retries,
            proofs: [&self.proofs[..], &settings.proofs].concat(),
            machine: self.machine.clone(),
            report: on_warning,
        };
        if !caller.proofs.is_empty() && caller.machine.host_key()?.is_none() {
            on_warning(
                "no SSH host key was found, so the job cannot tell this machine from another at its address; give --host-key, or call once sshd has its keys",
            );
        }
        let mut receipt = caller.call(&settings.server_type).await?;
        if self.wait {
            caller.follow(&mut receipt).await?;
        }
        Ok(receipt)
    }

    fn verification(&self, settings: &ini::Settings) -> Result<Verification> {
        if self.insecure {
            return Ok(Verification::Skipped);
        }

        let trust = self.trust(settings);
        let names_certificate = trust.fingerprint.is_some() || trust.ca_file.is_some();
        if names_certificate && !settings.url.is_tls() {
            return Err(Problem::invalid(
                "plain HTTP has no certificate to check; in the INI file, start hostname with https://",
            ));
        }
        Ok(Verification::By(trust))
    }

    fn trust(&self, settings: &ini::Settings) -> Trust {
        if self.fingerprint.is_some() || self.ca_file.is_some() {
            return Trust {
                fingerprint: self.fingerprint.clone(),
                ca_file: self.ca_file.clone(),
            };
        }

        let ini_folder = self.ini_file.parent().unwrap_or(Path::new("."));
        Trust {
            fingerprint: settings.fingerprint.clone(),
            ca_file: settings.ca_file.as_ref().map(|path| ini_folder.join(path)),
        }
    }

    pub fn remove_ini_file(&self) -> Result<()> {
        match std::fs::remove_file(&self.ini_file) {
            Err(error) if self.ini_file.exists() => Err(Problem::io("remove", &self.ini_file, error)),
            // The job itself may have removed the file.
            _ => Ok(()),
        }
    }
}

/// Whether the callback is done, or may still become so.
pub fn has_succeeded(receipt: &Receipt) -> bool {
    receipt.state.is_open() || receipt.state == State::Done
}
