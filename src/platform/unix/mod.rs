//! Linux, the BSDs and macOS.

mod local_socket;
mod private_dir;
mod process_group;
mod process_tree;

use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt, fchown};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::process::Command;
use tokio::signal::unix::{SignalKind, signal};

pub use self::local_socket::{LocalListener, connect_locally};
pub use self::private_dir::{PrivateDir, private_dirs_parent, private_temp_dir, remove_if_abandoned};
pub use self::process_group::{Interrupter, ProcessGroup};
pub use self::process_tree::ProcessTree;

pub const DEFAULT_EDITOR: &str = "vi";
/// So that a restart need not wait for the old connections to time out.
pub const REUSE_ADDRESS: bool = true;
pub const USES_SECRET_SERVICE: bool = cfg!(not(target_os = "macos"));
/// Whether a file that is locked, or a folder that holds one, can be renamed and then read by others.
pub const RENAMES_LOCKED_FILES: bool = true;
/// How many UTF-16 units one entry of the keyring holds, if there is a limit.
pub const LONGEST_KEYRING_ENTRY: Option<usize> = None;
/// The first words of a command that prints its arguments.
pub const ECHO: &[&str] = &["echo"];
/// Whether a character that is typed with AltGr comes with modifiers.
pub const REPORTS_ALT_GR: bool = false;
pub const RUNS_ANSIBLE: bool = true;
pub const RUNS_TPM_TOOLS: bool = true;
pub const TO_MAKE_FILE_PRIVATE: &str = "run chmod 600 on it";
pub const TO_MAKE_FOLDER_PRIVATE: &str = "run chmod 700 on it";

/// The folder of the settings that are the whole machine's.
pub fn machine_config_dir() -> PathBuf {
    "/etc".into()
}

pub fn with_large_stack<T: Send>(main: fn() -> T) -> T {
    main()
}

pub(super) fn shows_colour() -> bool {
    true
}

/// Splits a command line into words as a shell would.
pub fn split_command_line(line: &str) -> Result<Vec<String>, shell_words::ParseError> {
    shell_words::split(line)
}

/// Whether a file could not be changed because another program has it open, which here is never the reason.
pub fn is_open_elsewhere(_error: &io::Error) -> bool {
    false
}

pub fn rename(from: &Path, to: &Path) -> io::Result<()> {
    std::fs::rename(from, to)
}

/// The hosts that bypass the proxy of the system's settings.
#[cfg(target_os = "macos")]
pub fn proxy_exceptions() -> Vec<String> {
    let Ok(output) = std::process::Command::new("/usr/sbin/scutil").arg("--proxy").output() else {
        return Vec::new();
    };
    super::scutil::proxy_exceptions(&String::from_utf8_lossy(&output.stdout))
}

/// Here a proxy comes only from the environment.
#[cfg(not(target_os = "macos"))]
pub fn proxy_exceptions() -> Vec<String> {
    Vec::new()
}

pub(super) fn unnamed_user() -> String {
    format!("uid {}", rustix::process::getuid().as_raw())
}

pub fn create_private_dir(path: &Path) -> io::Result<()> {
    std::fs::DirBuilder::new().recursive(true).mode(0o700).create(path)?;
    std::fs::set_permissions(path, std::fs::Permissions::from_mode(0o700))
}

/// A temporary file has the mode 600 from the start.
pub fn make_temp_file_private(_path: &Path) {}

/// Gives `draft` the permissions of the file `old`, if there is one, and its owner and group as far as this user may. A
/// config that root has edited must stay readable to the service.
pub fn copy_access(old: &Path, draft: &tempfile::NamedTempFile) -> io::Result<()> {
    let Ok(old) = old.metadata() else {
        return Ok(());
    };

    let file = draft.as_file();
    let _ = fchown(file, Some(old.uid()), Some(old.gid())).or_else(|_| fchown(file, None, Some(old.gid())));
    file.set_permissions(old.permissions())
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

pub fn is_readable_by_anyone(path: &Path) -> bool {
    path.metadata()
        .is_ok_and(|found| found.permissions().mode() & 0o004 != 0)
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
