//! Reaching a machine over SSH, maybe through a bastion, with private keys that are never in a file.

mod agent;
mod diagnosis;
mod hop;
mod key;
mod pin;
mod probe;
mod route;

use std::path::{Path, PathBuf};
use std::process::Stdio;

pub use agent::Agent;
pub use hop::{bastion_of, bastion_record_name, known_hosts_options};
pub use key::normalised;
pub use route::Route;
use tokio::process::Command;

use crate::domain::{Problem, Result};
use crate::platform;

/// The path of one of OpenSSH's programs.
fn locate(program: &str) -> Result<PathBuf> {
    platform::find_program(Path::new(program), Path::new(".")).ok_or_else(|| {
        Problem::refused(format!(
            "{program} was not found; install the OpenSSH client, and put it on the PATH"
        ))
    })
}

/// One of OpenSSH's programs, without the environment variables that hold secrets.
fn command(program: &str, hidden_variables: &[String]) -> Result<Command> {
    let mut command = Command::new(locate(program)?);
    command
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .kill_on_drop(true);

    for name in hidden_variables {
        command.env_remove(name);
    }
    Ok(command)
}
pub use pin::proved_key_variables;
