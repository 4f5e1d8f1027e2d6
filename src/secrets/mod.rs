//! References to secrets, and resolving them. A resolved secret cannot be printed or serialised.

pub mod commands;
pub mod hashing;
pub mod keyring;
pub mod masking;

use std::fmt;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::str::FromStr;
use std::time::Duration;

pub use secrecy::{ExposeSecret, SecretString as Secret};

use crate::domain::connection::Logins;
use crate::domain::{Problem, Result, serde_as_text};
use crate::platform;

const COMMAND_TIMEOUT: Duration = Duration::from_secs(30);

pub type Keys = Logins<Secret>;

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum SecretRef {
    Keyring(String),
    Env(String),
    File(PathBuf),
    Command(String),
    /// A systemd credential, by name.
    Credential(String),
}

serde_as_text!(SecretRef);

impl FromStr for SecretRef {
    type Err = Problem;

    fn from_str(text: &str) -> Result<Self> {
        match text.split_once(':').map(|(scheme, rest)| (scheme, rest.trim())).filter(|(_, rest)| !rest.is_empty()) {
            Some(("keyring", name)) => Ok(Self::Keyring(name.into())),
            Some(("env", name)) => Ok(Self::Env(name.into())),
            Some(("file", path)) => Ok(Self::File(path.into())),
            Some(("command", line)) => Ok(Self::Command(line.into())),
            Some(("credential", name)) => Ok(Self::Credential(name.into())),
            // The text is never echoed: it may be the secret itself.
            _ => Err(Problem::invalid(
                "a secret is never written here; give a reference: keyring:NAME, env:NAME, file:PATH or command:…",
            )),
        }
    }
}

impl fmt::Display for SecretRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Keyring(name) => write!(f, "keyring:{name}"),
            Self::Env(name) => write!(f, "env:{name}"),
            Self::File(path) => write!(f, "file:{}", path.display()),
            Self::Command(line) => write!(f, "command:{line}"),
            Self::Credential(name) => write!(f, "credential:{name}"),
        }
    }
}

impl SecretRef {
    /// The reference as messages show it. A command's arguments are left out, since they may hold a secret.
    pub fn label(&self) -> String {
        match self {
            Self::Command(line) if let Some((program, _)) = line.split_once(char::is_whitespace) => {
                format!("command:{program} …")
            }
            other => other.to_string(),
        }
    }

    /// Has the secret masked before its first use, if reading it runs nothing and asks nobody.
    pub fn mask_if_at_hand(&self, directory: &Path) {
        let text = match self {
            Self::Env(name) => std::env::var(name).ok(),
            Self::File(path) => {
                Some(directory.join(path)).filter(|path| path.is_file()).and_then(|path| crate::files::read(&path).ok())
            }
            Self::Keyring(_) | Self::Command(_) | Self::Credential(_) => None,
        };
        masking::remember(&text.unwrap_or_default());
    }

    /// Reads the secret now. Relative paths and commands start in `directory`.
    pub async fn resolve(&self, directory: &Path) -> Result<Secret> {
        self.read(directory).await.inspect(|secret| masking::remember(secret.expose_secret()))
    }

    async fn read(&self, directory: &Path) -> Result<Secret> {
        let found = match self {
            Self::Keyring(name) => return keyring::get(name).await,
            Self::Env(name) => std::env::var(name).map_err(|_| format!("the variable {name} is not set; export it")),
            Self::File(path) => read_private_file(&directory.join(path)),
            Self::Command(line) => run(line, directory).await,
            Self::Credential(name) => match std::env::var_os("CREDENTIALS_DIRECTORY") {
                Some(folder) => read_private_file(&Path::new(&folder).join(name)),
                None => Err(format!("no systemd credentials here; add LoadCredential={name}:PATH to the unit")),
            },
        };
        let secret = found.and_then(|text| from_line(&text).ok_or_else(|| "the secret is empty".to_owned()));
        secret.map_err(|why| Problem::unauthorized(format!("cannot read the secret {}: {why}", self.label())))
    }
}

/// Reads the secrets of a connection from their references.
pub async fn resolve_logins(references: &Logins<String>, directory: &Path) -> Result<Keys> {
    async fn read(reference: &Option<String>, directory: &Path, name: &str) -> Result<Option<Secret>> {
        let Some(reference) = reference else { return Ok(None) };
        let reference: SecretRef = reference.parse().map_err(|problem: Problem| problem.about(name))?;
        // Unlike a controller's token, this is not worth holding other jobs up for.
        reference.resolve(directory).await.map(Some).map_err(|problem| Problem::refused(problem.message).about(name))
    }
    Ok(Keys {
        password: read(&references.password, directory, "the password").await?,
        private_key: read(&references.private_key, directory, "the private key").await?,
        bastion_private_key: read(&references.bastion_private_key, directory, "the bastion's private key").await?,
    })
}

/// A secret as typed or piped: the line ending is not part of it.
pub fn from_line(text: &str) -> Option<Secret> {
    let secret = text.trim_start_matches('\u{feff}').trim_end_matches(['\r', '\n']);
    (!secret.is_empty()).then(|| secret.into())
}

fn read_private_file(path: &Path) -> Result<String, String> {
    let metadata = path.metadata().map_err(|error| format!("{}: {error}", path.display()))?;
    if platform::is_readable_by_anyone(&metadata) {
        tracing::warn!(path = %path.display(), "every user can read this secret; run chmod 600 on it");
    }
    std::fs::read_to_string(path).map_err(|error| format!("{}: {error}", path.display()))
}

async fn run(line: &str, directory: &Path) -> Result<String, String> {
    commands::require_allowed()?;
    let words = shell_words::split(line).map_err(|error| error.to_string())?;
    let (name, arguments) = words.split_first().ok_or("the command is empty")?;
    let program = platform::find_program(Path::new(name), directory).ok_or(format!("{name} was not found"))?;
    let mut command = tokio::process::Command::new(program);
    // Its error output could hold the secret, and would draw over the console.
    command.args(arguments).current_dir(directory).stdin(Stdio::null()).stderr(Stdio::null()).kill_on_drop(true);
    let running = command.stdout(Stdio::piped()).spawn().map_err(|error| error.to_string())?;
    let output = tokio::time::timeout(COMMAND_TIMEOUT, running.wait_with_output()).await;
    let output = output.map_err(|_| "it gave no answer in 30s")?.map_err(|error| error.to_string())?;
    if !output.status.success() {
        return Err(format!("it ended with {}; run it by hand to see why", output.status));
    }
    String::from_utf8(output.stdout).map_err(|_| "its output is not UTF-8 text".to_owned())
}
