//! The small things that Linux, the BSDs and macOS do differently from Windows.

use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt, fchown};
use std::path::Path;
use std::sync::Arc;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::process::Command;
use tokio::signal::unix::{SignalKind, signal};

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

/// Gives `file` the owner and the group of `old`, as far as this user may. A config that root has edited must stay
/// readable to the service.
pub fn copy_owner(old: &std::fs::Metadata, file: &std::fs::File) {
    let _ = fchown(file, Some(old.uid()), Some(old.gid())).or_else(|_| fchown(file, None, Some(old.gid())));
}

/// Starts this very program again, in a process group of its own, so that Ctrl-C does not reach it.
pub fn own_program() -> io::Result<Command> {
    // Linux's name for it still works after an upgrade has replaced the file.
    let running = Path::new("/proc/self/exe");
    let program = if running.exists() {
        running.into()
    } else {
        std::env::current_exe()?
    };

    let mut command = Command::new(program);
    command.arg0("hostgate").process_group(0);
    Ok(command)
}

/// How many of the `wanted` connections may be open. The rest of the process keeps file descriptors of its own.
pub fn connection_allowance(wanted: usize) -> usize {
    const FOR_THE_REST: u64 = 512;
    let needed = wanted as u64 + FOR_THE_REST;
    raise_open_file_limit(needed);

    let allowed = getrlimit(Resource::Nofile).current.unwrap_or(needed).min(needed);
    allowed.saturating_sub(FOR_THE_REST).max(allowed / 2) as usize
}

/// Raises the soft limit to `needed`, or as far as the hard limit allows.
fn raise_open_file_limit(needed: u64) {
    let limit = getrlimit(Resource::Nofile);
    if limit.current.is_none_or(|current| current >= needed) {
        return;
    }

    let current = Some(limit.maximum.map_or(needed, |maximum| maximum.min(needed)));
    let _ = setrlimit(Resource::Nofile, Rlimit { current, ..limit });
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
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
            _ = hangup.recv() => {}
        }
    })
}

pub fn is_private_dir(path: &Path) -> bool {
    path.metadata()
        .is_ok_and(|found| found.permissions().mode() & 0o077 == 0)
}

/// Makes a name under which any program reads its own standard input.
pub fn link_to_stdin(link: &Path) -> io::Result<()> {
    std::os::unix::fs::symlink("/dev/stdin", link)
}
