//! Windows. Each item does what its namesake for Unix does, and the comments tell only of differences.

mod access;
mod pipe;
mod private_dir;
mod processes;

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::signal::windows as signals;

pub use self::access::{
    copy_access, create_private_dir, is_private_dir, is_readable_by_anyone, make_temp_file_private,
};
pub use self::pipe::{LocalListener, connect_locally};
pub use self::private_dir::{PrivateDir, private_dirs_parent, private_temp_dir, remove_if_abandoned};
pub use self::processes::{Interrupter, ProcessGroup, ProcessTree, own_program};

pub const DEFAULT_EDITOR: &str = "notepad";
/// Here the option would let another program take the port from us.
pub const REUSE_ADDRESS: bool = false;
pub const USES_SECRET_SERVICE: bool = false;
/// A folder cannot be renamed while a file in it is open, and a lock keeps others from reading the file.
pub const RENAMES_LOCKED_FILES: bool = false;
/// A credential holds 2,560 bytes.
pub const LONGEST_KEYRING_ENTRY: Option<usize> = Some(1280);
pub const ECHO: &[&str] = &["cmd", "/c", "echo"];
pub const REPORTS_ALT_GR: bool = true;
pub const RUNS_ANSIBLE: bool = false;
pub const RUNS_TPM_TOOLS: bool = false;
pub const TO_MAKE_FILE_PRIVATE: &str = r#"run icacls FILE /inheritance:r /grant:r "%USERNAME%:F" on it"#;
pub const TO_MAKE_FOLDER_PRIVATE: &str = r#"run icacls FOLDER /inheritance:r /grant:r "%USERNAME%:(OI)(CI)F" on it"#;

const ERROR_ACCESS_DENIED: i32 = 5;
const ERROR_SHARING_VIOLATION: i32 = 32;
/// How long a rename waits for another program, such as a virus scanner, to close the file.
const LONGEST_RENAME: Duration = Duration::from_secs(3);

pub(super) fn unnamed_user() -> String {
    "unknown".to_owned()
}

pub fn machine_config_dir() -> PathBuf {
    std::env::var_os("ProgramData").map_or_else(|| r"C:\ProgramData".into(), Into::into)
}

/// Runs `main` with the 8 MiB of stack that it has on Unix. A main thread here has as little as 1 MiB.
pub fn with_large_stack<T: Send + 'static>(main: fn() -> T) -> T {
    match std::thread::Builder::new().stack_size(8 << 20).spawn(main) {
        Ok(thread) => thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)),
        Err(_) => main(),
    }
}

/// A console shows escape sequences as text until it is asked to obey them, which this does.
pub(super) fn shows_colour() -> bool {
    crossterm::ansi_support::supports_ansi()
}

/// By the rules of Microsoft's C runtime: only double quotes group words, and a path keeps its backslashes.
pub fn split_command_line(line: &str) -> Result<Vec<String>, shell_words::ParseError> {
    Ok(winsplit::split(line))
}

/// Access is also denied to a file that is being removed, and to a folder that holds an open file.
pub fn is_open_elsewhere(error: &io::Error) -> bool {
    matches!(
        error.raw_os_error(),
        Some(ERROR_ACCESS_DENIED | ERROR_SHARING_VIOLATION)
    )
}

/// Tries again while another program has either path open.
pub fn rename(from: &Path, to: &Path) -> io::Result<()> {
    // A folder that is in the way gives the same error, and will not go by itself.
    let is_busy = |error: &io::Error| is_open_elsewhere(error) && !to.is_dir();

    let started = Instant::now();
    loop {
        match std::fs::rename(from, to) {
            Err(error) if is_busy(&error) && started.elapsed() < LONGEST_RENAME => {
                std::thread::sleep(Duration::from_millis(5));
            }
            outcome => return outcome,
        }
    }
}

pub fn proxy_exceptions() -> Vec<String> {
    let listed = windows_registry::CURRENT_USER
        .open(r"Software\Microsoft\Windows\CurrentVersion\Internet Settings")
        .and_then(|settings| settings.get_string("ProxyOverride"));
    listed.unwrap_or_default().split(';').map(Into::into).collect()
}

pub fn connection_allowance(wanted: usize) -> usize {
    wanted
}

pub fn keyring_store() -> keyring_core::Result<Arc<keyring_core::CredentialStore>> {
    Ok(windows_native_keyring_store::Store::new()?)
}

pub fn termination() -> io::Result<impl Future<Output = ()>> {
    let mut interrupt = signals::ctrl_c()?;
    let mut stop = signals::ctrl_break()?;
    let mut close = signals::ctrl_close()?;
    let mut shutdown = signals::ctrl_shutdown()?;

    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = stop.recv() => {}
            _ = close.recv() => {}
            _ = shutdown.recv() => {}
        }
    })
}

pub fn link_to_stdin(_link: &Path) -> io::Result<()> {
    Err(io::Error::other(
        "Windows cannot pipe variables to the tool; set TF_VAR_NAME in place of `value` and `secret`",
    ))
}

#[test]
fn a_command_line_keeps_the_backslashes_of_its_paths() {
    assert_eq!(
        split_command_line(r#""C:\Program Files\vault.exe" read C:\keys\awx \\server\share"#).unwrap(),
        [r"C:\Program Files\vault.exe", "read", r"C:\keys\awx", r"\\server\share"]
    );
}
