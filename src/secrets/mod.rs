//! References to secrets, and resolving them. A resolved secret cannot be printed or serialised.

pub mod commands;
pub mod hashing;
pub mod keyring;
pub mod masking;
pub mod text;

use std::fmt;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::str::FromStr;
use std::time::Duration;

pub use secrecy::{ExposeSecret, SecretString as Secret};
use tokio::io::AsyncReadExt;

use crate::domain::connection::Logins;
use crate::domain::{Problem, Result, serde_as_text};
use crate::platform;

/// For a command, and for a file, which may be a pipe that nobody writes to.
const READ_TIMEOUT: Duration = Duration::from_secs(30);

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
        match text
            .split_once(':')
            .map(|(scheme, rest)| (scheme, rest.trim()))
            .filter(|(_, rest)| !rest.is_empty())
        {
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
        // A pipe could be read only once, and might never end.
        let read = |path: PathBuf| {
            Some(path)
                .filter(|path| path.is_file())
                .and_then(|path| crate::files::read(&path).ok())
        };
        let text = match self {
            Self::Env(name) => std::env::var(name).ok(),
            Self::File(path) => read(directory.join(path)),
            Self::Credential(name) => {
                std::env::var_os("CREDENTIALS_DIRECTORY").and_then(|folder| read(Path::new(&folder).join(name)))
            }
            Self::Keyring(_) | Self::Command(_) => None,
        };
        masking::remember(&text.unwrap_or_default());
    }

    /// Reads the secret now. Relative paths and commands start in `directory`.
    pub async fn resolve(&self, directory: &Path) -> Result<Secret> {
        self.read(directory)
            .await
            .inspect(|secret| masking::remember(secret.expose_secret()))
    }

    async fn read(&self, directory: &Path) -> Result<Secret> {
        let found = match self {
            Self::Keyring(name) => return keyring::get(name).await,
            Self::Env(name) => std::env::var_os(name)
                .map(|value| value.into_encoded_bytes())
                .ok_or_else(|| format!("the variable {name} is not set; export it")),
            Self::File(path) => read_private_file(directory.join(path)).await,
            Self::Command(line) => in_time(run(line, directory)).await,
            Self::Credential(name) => match std::env::var_os("CREDENTIALS_DIRECTORY") {
                Some(folder) => read_private_file(Path::new(&folder).join(name)).await,
                None => Err(format!(
                    "no systemd credentials here; add LoadCredential={name}:PATH to the unit"
                )),
            },
        };
        found
            .and_then(|bytes| text::decode(&bytes))
            .map_err(|why| self.unreadable(&why))
    }

    /// As `resolve`, for a token, a password or a URL: blank lines are dropped, and one line must remain.
    pub async fn resolve_line(&self, directory: &Path) -> Result<Secret> {
        text::only_line(self.resolve(directory).await?.expose_secret()).map_err(|why| self.unreadable(&why))
    }

    fn unreadable(&self, why: &str) -> Problem {
        Problem::unauthorized(format!("cannot read the secret {}: {why}", self.label()))
    }
}

/// Reads the secrets of a connection from their references.
pub async fn resolve_logins(references: &Logins<String>, directory: &Path) -> Result<Keys> {
    let key = |reference: SecretRef| async move { reference.resolve(directory).await };
    let password = |reference: SecretRef| async move { reference.resolve_line(directory).await };
    Ok(Keys {
        password: resolve_login(&references.password, password, "the password").await?,
        private_key: resolve_login(&references.private_key, key, "the private key").await?,
        bastion_private_key: resolve_login(&references.bastion_private_key, key, "the bastion's private key").await?,
    })
}

async fn resolve_login<Reading: Future<Output = Result<Secret>>>(
    reference: &Option<String>,
    resolve: impl FnOnce(SecretRef) -> Reading,
    name: &str,
) -> Result<Option<Secret>> {
    let Some(reference) = reference else { return Ok(None) };
    let reference = reference.parse().map_err(|problem: Problem| problem.about(name))?;
    // Unlike a controller's token, this is not worth holding other jobs up for.
    resolve(reference)
        .await
        .map(Some)
        .map_err(|problem| Problem::refused(problem.message).about(name))
}

async fn in_time(reading: impl Future<Output = Result<Vec<u8>, String>>) -> Result<Vec<u8>, String> {
    let too_slow = |_| format!("it gave no answer in {}s", READ_TIMEOUT.as_secs());
    tokio::time::timeout(READ_TIMEOUT, reading).await.map_err(too_slow)?
}

async fn read_private_file(path: PathBuf) -> Result<Vec<u8>, String> {
    let reading = tokio::task::spawn_blocking(move || {
        let read = std::fs::File::open(&path).and_then(|file| {
            if platform::is_readable_by_anyone(&file.metadata()?) {
                tracing::warn!(path = %path.display(), "every user can read this secret; run chmod 600 on it");
            }
            text::read_limited(file)
        });
        read.map_err(|error| format!("{}: {error}", path.display()))
    });
    in_time(async { reading.await.map_err(|error| error.to_string())? }).await
}

async fn run(line: &str, directory: &Path) -> Result<Vec<u8>, String> {
    commands::require_allowed()?;
    let words = shell_words::split(line).map_err(|error| error.to_string())?;
    let (name, arguments) = words.split_first().ok_or("the command is empty")?;
    let program = platform::find_program(Path::new(name), directory).ok_or(format!("{name} was not found"))?;
    let mut command = tokio::process::Command::new(program);
    // Its error output could hold the secret, and would draw over the console.
    command
        .args(arguments)
        .current_dir(directory)
        .stdin(Stdio::null())
        .stderr(Stdio::null())
        .kill_on_drop(true);
    let mut child = command
        .stdout(Stdio::piped())
        .spawn()
        .map_err(|error| error.to_string())?;

    let mut output = Vec::new();
    let mut stdout = child
        .stdout
        .take()
        .ok_or("it has no output")?
        .take(text::MAX_SECRET_BYTES + 1);
    stdout
        .read_to_end(&mut output)
        .await
        .map_err(|error| error.to_string())?;
    if stdout.limit() == 0 {
        // It may never end by itself, so it is killed. Decoding names the limit.
        return Ok(output);
    }

    let status = child.wait().await.map_err(|error| error.to_string())?;
    if !status.success() {
        return Err(format!("it ended with {status}; run it by hand to see why"));
    }
    Ok(output)
}
