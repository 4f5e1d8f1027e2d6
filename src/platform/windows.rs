//! The Windows versions of the items that the other files of this folder give on Unix.

use std::io;
use std::path::Path;
use std::process::{ExitStatus, Stdio};
use std::sync::Arc;
use std::time::Duration;

use tokio::net::windows::named_pipe::{NamedPipeServer, ServerOptions};
use tokio::process::{Child, Command};

pub const DEFAULT_EDITOR: &str = "notepad";
/// Here the option would let another program take the port from us.
pub const REUSE_ADDRESS: bool = false;
pub const USES_SECRET_SERVICE: bool = false;

pub(super) fn unnamed_user() -> String {
    "unknown".to_owned()
}

/// Folders under the user's profile inherit its private access list.
pub fn create_private_dir(path: &Path) -> io::Result<()> {
    std::fs::create_dir_all(path)
}

/// A new file inherits its folder's access list, whoever makes it.
pub fn copy_owner(_old: &std::fs::Metadata, _file: &std::fs::File) {}

pub type PrivateDir = tempfile::TempDir;

pub fn private_temp_dir() -> io::Result<PrivateDir> {
    tempfile::Builder::new().prefix("hostgate-").tempdir()
}

/// A folder cannot be locked here, so one that is abandoned cannot be told from one in use.
pub fn remove_if_abandoned(_path: &Path) {}

pub fn sweep_private_dirs() {}

pub fn own_program() -> io::Result<Command> {
    std::env::current_exe().map(Command::new)
}

pub fn connection_allowance(wanted: usize) -> usize {
    wanted
}

pub fn is_readable_by_anyone(_metadata: &std::fs::Metadata) -> bool {
    false
}

pub fn keyring_store() -> keyring_core::Result<Arc<keyring_core::CredentialStore>> {
    Ok(windows_native_keyring_store::Store::new()?)
}

/// Listens from the call on, and resolves when the process is asked to end.
pub fn termination() -> io::Result<impl Future<Output = ()>> {
    let mut interrupt = tokio::signal::windows::ctrl_c()?;
    let mut close = tokio::signal::windows::ctrl_close()?;
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = close.recv() => {}
        }
    })
}

/// A job and everything that it starts.
pub struct ProcessGroup {
    id: u32,
}

impl ProcessGroup {
    pub fn spawn(command: &mut Command) -> io::Result<(Self, Child)> {
        let child = command.kill_on_drop(true).spawn()?;
        let id = child.id().ok_or(io::ErrorKind::NotFound)?;
        Ok((Self { id }, child))
    }

    pub fn kill(&self) {
        let mut taskkill = std::process::Command::new("taskkill");
        let _ = taskkill
            .args(["/T", "/F", "/PID", &self.id.to_string()])
            .stdout(Stdio::null())
            .output();
    }

    pub async fn release(self) {}
}

/// A program and the descendants that still have their parent.
pub struct ProcessTree {
    group: ProcessGroup,
    program: Child,
}

impl ProcessTree {
    pub fn spawn(command: &mut Command) -> io::Result<Self> {
        let (group, program) = ProcessGroup::spawn(command)?;
        Ok(Self { group, program })
    }

    pub async fn wait(&mut self) -> io::Result<ExitStatus> {
        self.program.wait().await
    }

    /// There is no way to ask a console program to end, so it is killed at once.
    pub async fn end(mut self, _grace: Duration) -> io::Result<ExitStatus> {
        self.group.kill();
        self.program.wait().await
    }

    pub async fn release(self, done: impl Future<Output = ()>) {
        done.await;
    }
}

/// A program that must never be killed. Ctrl-C reaches it through the console; else it runs to its end.
pub struct Interrupter;

impl Interrupter {
    pub fn spawn(command: &mut Command) -> io::Result<(Self, Child)> {
        Ok((Self, command.spawn()?))
    }

    pub fn interrupt(&mut self) {}

    pub async fn release(self) {}
}

pub fn is_private_dir(_path: &Path) -> bool {
    true
}

pub fn link_to_stdin(_link: &Path) -> io::Result<()> {
    Err(io::Error::other(
        "Windows cannot pipe variables to the tool; set TF_VAR_NAME in place of `value` and `secret`",
    ))
}

/// The pipe on which the engine serves its owner's other processes. By default only its creator may write to it.
pub struct LocalListener {
    name: String,
    next: NamedPipeServer,
}

impl LocalListener {
    pub fn bind(_private_dir: &Path) -> io::Result<Self> {
        let name = format!(r"\\.\pipe\hostgate-{:032x}", fastrand::u128(..));
        let next = ServerOptions::new().first_pipe_instance(true).create(&name)?;
        Ok(Self { name, next })
    }

    pub fn address(&self) -> String {
        self.name.clone()
    }

    pub async fn accept(&mut self) -> io::Result<NamedPipeServer> {
        self.next.connect().await?;

        let waiting = ServerOptions::new().create(&self.name)?;
        Ok(std::mem::replace(&mut self.next, waiting))
    }
}

pub fn connect_locally(builder: reqwest::ClientBuilder, address: &str) -> reqwest::ClientBuilder {
    builder.windows_named_pipe(address)
}
