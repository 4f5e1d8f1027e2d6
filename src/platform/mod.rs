//! Everything that differs between operating systems.

use std::path::{Path, PathBuf};

#[cfg_attr(not(any(windows, target_os = "macos")), path = "machine/linux.rs")]
#[cfg_attr(any(windows, target_os = "macos"), path = "machine/others.rs")]
mod machine;
mod private_dirs;
#[cfg(any(target_os = "macos", test))]
mod scutil;
#[cfg(unix)]
mod unix;
#[cfg(windows)]
mod windows;

pub use machine::describe_machine;
pub use private_dirs::sweep_private_dirs;
#[cfg(unix)]
pub use unix::*;
#[cfg(windows)]
pub use windows::*;

/// What one source, such as the firmware, says of this machine. A value that cannot be read is empty.
#[derive(Default)]
pub struct MachineDescription {
    pub serial: String,
    pub uuid: String,
    pub vendor: String,
    pub model: String,
    pub os: String,
}

/// A name with a folder in it starts at `directory`, and any other is looked for in `PATH`.
pub fn find_program(name: &Path, directory: &Path) -> Option<PathBuf> {
    which::which_in(name, std::env::var_os("PATH"), directory).ok()
}

/// The login name of whoever runs this process, as the audit trail records it.
pub fn user_name() -> String {
    let named = ["SUDO_USER", "USER", "LOGNAME", "USERNAME"]
        .into_iter()
        .find_map(|name| std::env::var(name).ok());
    named.filter(|name| !name.is_empty()).unwrap_or_else(unnamed_user)
}

pub fn wants_colour() -> bool {
    std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty()) && shows_colour()
}

/// Opens a web page with `$BROWSER`, or else with the desktop's browser. Over SSH there is none.
pub fn open_in_browser(url: &str) -> std::io::Result<()> {
    let is_set = |name| std::env::var(name).ok().filter(|value| !value.is_empty());
    if let Some(browser) = is_set("BROWSER") {
        return open::with_detached(url, browser);
    }

    let has_desktop = if cfg!(any(windows, target_os = "macos")) {
        is_set("SSH_CONNECTION").is_none()
    } else {
        is_set("DISPLAY").or(is_set("WAYLAND_DISPLAY")).is_some()
    };
    if !has_desktop {
        return Err(std::io::ErrorKind::Unsupported.into());
    }
    open::that_detached(url)
}
