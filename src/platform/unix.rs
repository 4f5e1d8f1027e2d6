//! Linux, the BSDs and macOS.

use std::io;
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::Arc;

use rustix::process::{Pid, Resource, Rlimit, Signal, getrlimit, kill_process_group, setrlimit};
use tokio::net::{UnixListener, UnixStream};
use tokio::process::{Child, Command};
use tokio::signal::unix::{SignalKind, signal};

use super::{PrivateDir, private_temp_dir};

pub const DEFAULT_EDITOR: &str = "vi";
/// So that a restart need not wait for the old connections to time out.
pub const REUSE_ADDRESS: bool = true;
pub const USES_SECRET_SERVICE: bool = cfg!(not(target_os = "macos"));

pub(super) fn unnamed_user() -> String {
    format!("uid {}", rustix::process::getuid().as_raw())
}

pub fn create_private_dir(path: &Path) -> io::Result<()> {
    std::fs::DirBuilder::new().recursive(true).mode(0o700).create(path)?;
    std::fs::set_permissions(path, std::fs::Permissions::from_mode(0o700))
}

/// Starts this very program again, in a process group of its own, so that Ctrl-C does not reach it.
pub fn own_program() -> io::Result<Command> {
    // Linux's name for it still works after an upgrade has replaced the file.
    let running = Path::new("/proc/self/exe");
    let mut command = Command::new(if running.exists() {
        running.into()
    } else {
        std::env::current_exe()?
    });
    command.arg0("hostgate").process_group(0);
    Ok(command)
}

/// How many of the `wanted` connections may be open. The rest of the process keeps descriptors of its own.
pub fn connection_allowance(wanted: usize) -> usize {
    const FOR_THE_REST: u64 = 512;
    let (limit, needed) = (getrlimit(Resource::Nofile), wanted as u64 + FOR_THE_REST);
    if limit.current.is_some_and(|current| current < needed) {
        let current = Some(limit.maximum.map_or(needed, |maximum| maximum.min(needed)));
        let _ = setrlimit(Resource::Nofile, Rlimit { current, ..limit });
    }
    let allowed = getrlimit(Resource::Nofile).current.unwrap_or(needed).min(needed);
    allowed.saturating_sub(FOR_THE_REST).max(allowed / 2) as usize
}

pub fn is_readable_by_anyone(metadata: &std::fs::Metadata) -> bool {
    metadata.permissions().mode() & 0o004 != 0
}

#[cfg(target_os = "macos")]
pub fn keyring_store() -> keyring_core::Result<Arc<keyring_core::CredentialStore>> {
    Ok(apple_native_keyring_store::keychain::Store::new()?)
}

#[cfg(not(target_os = "macos"))]
pub fn keyring_store() -> keyring_core::Result<Arc<keyring_core::CredentialStore>> {
    Ok(zbus_secret_service_keyring_store::Store::new()?)
}

/// Listens from the call on, and resolves when the process is asked to end.
pub fn termination() -> io::Result<impl Future<Output = ()>> {
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    let mut hangup = signal(SignalKind::hangup())?;
    Ok(async move {
        tokio::select! { _ = interrupt.recv() => {}, _ = terminate.recv() => {}, _ = hangup.recv() => {} }
    })
}

/// A program, and those of its descendants that stay in its process group.
///
/// The group's leader is a shell that waits on a pipe from us. If hostgate dies, even by `kill -9`, the pipe closes
/// and the leader ends the group, so that a job recorded as interrupted is not still changing a machine.
pub struct ProcessGroup {
    pub(super) leader: Child,
    pub(super) id: Pid,
}

impl ProcessGroup {
    pub fn spawn(command: &mut Command) -> io::Result<(Self, Child)> {
        let leader = Command::new("/bin/sh")
            .args([
                "-c",
                "trap '' TERM INT HUP; read _; kill -TERM 0; sleep 2; kill -KILL 0",
            ])
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .process_group(0)
            .spawn()?;
        let id = leader
            .id()
            .and_then(|id| Pid::from_raw(id.try_into().ok()?))
            .ok_or(io::ErrorKind::NotFound)?;
        let child = command.process_group(id.as_raw_nonzero().get()).spawn()?;
        Ok((Self { leader, id }, child))
    }

    pub(super) fn ask_to_end(&self) {
        // The only failure is that the group has already gone.
        let _ = kill_process_group(self.id, Signal::TERM);
    }

    pub fn kill(&self) {
        let _ = kill_process_group(self.id, Signal::KILL);
    }

    /// Lets go of the group, leaving alone any daemon that a finished job meant to start.
    pub async fn release(mut self) {
        let _ = self.leader.kill().await;
    }
}

/// A program that may be interrupted once, and must never be killed.
///
/// It has a process group of its own, so Ctrl-C does not reach it. The one interrupt comes from a shell that waits on
/// a pipe from us, and so is also sent if hostgate dies.
pub struct Interrupter(Child);

impl Interrupter {
    pub fn spawn(command: &mut Command) -> io::Result<(Self, Child)> {
        let child = command.process_group(0).spawn()?;
        let id = child.id().ok_or(io::ErrorKind::NotFound)?;
        let mut shell = Command::new("/bin/sh");
        shell
            .arg("-c")
            .arg(format!("trap '' TERM INT HUP; read _; kill -INT {id}"));
        let shell = shell
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .process_group(0)
            .spawn()?;
        Ok((Self(shell), child))
    }

    pub fn interrupt(&mut self) {
        self.0.stdin.take();
    }

    pub async fn release(mut self) {
        let _ = self.0.kill().await;
    }
}

pub fn is_private_dir(path: &Path) -> bool {
    path.metadata()
        .is_ok_and(|found| found.permissions().mode() & 0o077 == 0)
}

/// A name under which a program reads its own standard input.
pub fn link_to_stdin(link: &Path) -> io::Result<()> {
    std::os::unix::fs::symlink("/dev/stdin", link)
}

/// The socket on which the engine serves its owner's other processes.
pub struct LocalListener {
    listener: UnixListener,
    path: PathBuf,
    _short_folder: Option<PrivateDir>,
}

impl LocalListener {
    /// `private_dir` must be one that only its owner can enter: that is the socket's whole access control.
    pub fn bind(private_dir: &Path) -> io::Result<Self> {
        const LONGEST_SOCKET_PATH: usize = 100;
        let mut path = private_dir.join("engine.sock");
        let mut short_folder = None;
        if path.as_os_str().len() > LONGEST_SOCKET_PATH {
            path = short_folder.insert(private_temp_dir()?).path().join("engine.sock");
        }
        let _ = std::fs::remove_file(&path);
        Ok(Self {
            listener: UnixListener::bind(&path)?,
            path,
            _short_folder: short_folder,
        })
    }

    pub fn address(&self) -> String {
        self.path.display().to_string()
    }

    pub async fn accept(&mut self) -> io::Result<UnixStream> {
        Ok(self.listener.accept().await?.0)
    }
}

pub fn connect_locally(builder: reqwest::ClientBuilder, address: &str) -> reqwest::ClientBuilder {
    builder.unix_socket(address)
}
