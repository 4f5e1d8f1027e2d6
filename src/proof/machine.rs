//! What the provers use on a machine: its SSH host key, its programs, and its cloud's metadata service.

use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use reqwest::{Method, RequestBuilder};
use tokio::process::Command;

use super::EndorsementKeyType;
use crate::config::values::BaseUrl;
use crate::domain::connection::HostKey;
use crate::domain::{Problem, Result};
use crate::files;
use crate::net::client;
use crate::net::upstream::{MIB, Upstream, quotation};

/// All three clouds answer here.
const METADATA_URL: &str = "http://169.254.169.254";
const METADATA_TIMEOUT: Duration = Duration::from_secs(10);
/// A hardware TPM can take a minute to make an RSA key.
const PROGRAM_TIMEOUT: Duration = Duration::from_secs(300);
const HOST_KEY_TYPES: [&str; 3] = ["ed25519", "ecdsa", "rsa"];

#[derive(Clone)]
pub struct Machine {
    /// The private key or its `.pub` file. With none, the first of sshd's usual keys.
    pub host_key_file: Option<PathBuf>,
    /// With none, RSA if the TPM has it.
    pub endorsement_key_type: Option<EndorsementKeyType>,
    pub metadata_url: Option<BaseUrl>,
}

impl Machine {
    pub(super) fn private_host_key_file(&self) -> Option<PathBuf> {
        if let Some(given) = &self.host_key_file {
            let is_public = given.extension().is_some_and(|extension| extension == "pub");
            return Some(if is_public {
                given.with_extension("")
            } else {
                given.clone()
            });
        }
        let folder = crate::platform::machine_config_dir().join("ssh");
        let usual = HOST_KEY_TYPES.map(|name| folder.join(format!("ssh_host_{name}_key")));
        usual.into_iter().find(|path| files::with_suffix(path, ".pub").exists())
    }

    /// None on a machine with no sshd.
    pub fn host_key(&self) -> Result<Option<HostKey>> {
        let Some(private) = self.private_host_key_file() else {
            return Ok(None);
        };
        let public = files::with_suffix(&private, ".pub");
        let key = files::read(&public)?.parse::<HostKey>();
        key.map(Some).map_err(|problem| problem.about(public.display()))
    }

    /// `prepare` adds what the cloud wants in a request. Returns the body.
    pub(super) async fn ask_metadata_service(
        &self,
        method: Method,
        path: &str,
        prepare: impl FnOnce(RequestBuilder) -> RequestBuilder,
    ) -> Result<String> {
        let base = self.metadata_url.clone().map_or_else(|| METADATA_URL.parse(), Ok)?;
        let http = client::finish(client::builder(&base, &client::Trust::default())?.no_proxy())?;
        let request = prepare(http.request(method, format!("{base}{path}")));
        let service = Upstream::new(format!("the metadata service at {base}"), "see HOSTGATE_METADATA_URL");
        let reply = service.send(request, METADATA_TIMEOUT, MIB).await?;
        if reply.status.is_success() {
            return files::decode(&reply.body);
        }

        let message = format!("the metadata service answered {} for {path}", reply.status);
        Err(match reply.status.as_u16() {
            // Azure answers 410 while its service is being updated.
            410 | 429 | 500.. => Problem::unavailable(message),
            _ => Problem::refused(format!("{message}; check that this machine runs on that cloud")),
        })
    }
}

/// What an error says to do about a program that is missing or fails.
pub(super) struct Requirements {
    pub package: &'static str,
    /// Completes "check that the machine has".
    pub machine_has: &'static str,
}

/// Runs a program in `folder`. Its output is dropped, since tpm2-tools print the secret there.
pub(super) async fn run(command: &mut Command, folder: &Path, requirements: &Requirements) -> Result<()> {
    let Requirements { package, machine_has } = requirements;
    let name = command.as_std().get_program().display().to_string();
    command.current_dir(folder).stdin(Stdio::null()).kill_on_drop(true);

    let ended = tokio::time::timeout(PROGRAM_TIMEOUT, command.output()).await;
    let output = ended
        .map_err(|error| Problem::unavailable(format!("{name} did not end in time")).caused_by(error))?
        .map_err(|error| {
            Problem::refused(format!("cannot run {name} ({error}); install {package}")).caused_by(error)
        })?;
    if output.status.success() {
        return Ok(());
    }
    let said = quotation(&String::from_utf8_lossy(&output.stderr));
    Err(Problem::refused(format!(
        "{name} failed; check that this is root, and that the machine has {machine_has}. It said: {said}"
    )))
}

pub(super) fn scratch_folder() -> Result<tempfile::TempDir> {
    tempfile::tempdir().map_err(|error| Problem::io("write in", &std::env::temp_dir(), error))
}

pub(super) fn read_output(path: &Path) -> Result<Vec<u8>> {
    files::read_bytes(path).map_err(|error| Problem::io("read", path, error))
}
