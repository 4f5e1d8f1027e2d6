//! Reading a secret's bytes from an environment variable, a file, a systemd credential or a command.

use std::io;
use std::path::{Path, PathBuf};
use std::process::{ExitStatus, Stdio};
use std::time::Duration;

use tokio::io::AsyncReadExt;
use tokio::process::{Child, Command};

use super::commands;
use super::text::{self, TextError};
use crate::platform;

/// For a command, and for a file, which may be a pipe that nobody writes to.
const READ_TIMEOUT: Duration = Duration::from_secs(30);

/// Why a secret could not be read. The debug log shows it, so no variant may hold any of the secret's bytes.
#[derive(Debug, thiserror::Error)]
pub enum ReadError {
    #[error("the variable {0} is not set; export it")]
    VariableNotSet(String),

    #[error(
        "systemd passed this process no credentials; add LoadCredential={0}:PATH to the unit, or before systemd 247 use file:PATH"
    )]
    NoCredentials(String),

    #[error("{}: {source}", path.display())]
    File { path: PathBuf, source: io::Error },

    #[error("it gave no answer in {}s; check that it does not wait for input", READ_TIMEOUT.as_secs())]
    TimedOut,

    #[error("its command is not run for a viewer; ask an operator")]
    CommandForbidden,

    #[error("its command line is malformed ({0}); check its quotes")]
    CommandSyntax(#[from] shell_words::ParseError),

    #[error("the command is empty; name a program after `command:`")]
    CommandEmpty,

    #[error("{0} was not found; put it on the PATH, or give its full path")]
    ProgramNotFound(String),

    #[error("it ended with {0}; run it by hand to see why")]
    CommandFailed(ExitStatus),

    #[error(transparent)]
    Io(#[from] io::Error),

    #[error(transparent)]
    Text(#[from] TextError),
}

pub fn read_variable(name: &str) -> Result<Vec<u8>, ReadError> {
    let value = std::env::var_os(name).ok_or_else(|| ReadError::VariableNotSet(name.into()))?;
    Ok(value.into_encoded_bytes())
}

/// `None` unless systemd has started this process with credentials.
pub fn credential_path(name: &str) -> Option<PathBuf> {
    let folder = std::env::var_os("CREDENTIALS_DIRECTORY")?;
    Some(Path::new(&folder).join(name))
}

pub async fn read_credential(name: &str) -> Result<Vec<u8>, ReadError> {
    let path = credential_path(name).ok_or_else(|| ReadError::NoCredentials(name.into()))?;
    read_file(path).await
}

pub async fn read_file(path: PathBuf) -> Result<Vec<u8>, ReadError> {
    let reading = tokio::task::spawn_blocking(move || {
        read_private_file(&path).map_err(|source| ReadError::File { path, source })
    });
    with_timeout(async { reading.await.map_err(io::Error::other)? }).await
}

fn read_private_file(path: &Path) -> io::Result<Vec<u8>> {
    let file = std::fs::File::open(path)?;
    if platform::is_readable_by_anyone(path) {
        tracing::warn!(path = %path.display(), "every user can read this secret; {}", platform::TO_MAKE_FILE_PRIVATE);
    }
    text::read_limited(file)
}

/// Runs a command line in `directory`, with no shell, and returns what it prints.
pub async fn read_command(line: &str, directory: &Path) -> Result<Vec<u8>, ReadError> {
    commands::require_allowed()?;

    let child = spawn(line, directory)?;
    with_timeout(read_output(child)).await
}

fn spawn(line: &str, directory: &Path) -> Result<Child, ReadError> {
    let words = platform::split_command_line(line)?;
    let (name, arguments) = words.split_first().ok_or(ReadError::CommandEmpty)?;
    let program = platform::find_program(Path::new(name), directory);
    let program = program.ok_or_else(|| ReadError::ProgramNotFound(name.clone()))?;

    let child = Command::new(program)
        .args(arguments)
        .current_dir(directory)
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        // Its error output could hold the secret, and would draw over the console.
        .stderr(Stdio::null())
        .kill_on_drop(true)
        .spawn()?;
    Ok(child)
}

async fn read_output(mut child: Child) -> Result<Vec<u8>, ReadError> {
    let stdout = child
        .stdout
        .take()
        .ok_or_else(|| io::Error::other("it has no output"))?;
    let mut limited = stdout.take(text::MAX_SECRET_BYTES + 1);

    let mut output = Vec::new();
    limited.read_to_end(&mut output).await?;
    if limited.limit() == 0 {
        // The command may never end by itself. Returning drops it, which kills it.
        return Err(TextError::TooLong.into());
    }

    let status = child.wait().await?;
    if !status.success() {
        return Err(ReadError::CommandFailed(status));
    }
    Ok(output)
}

async fn with_timeout(reading: impl Future<Output = Result<Vec<u8>, ReadError>>) -> Result<Vec<u8>, ReadError> {
    let finished = tokio::time::timeout(READ_TIMEOUT, reading).await;
    finished.unwrap_or(Err(ReadError::TimedOut))
}
