//! Everything that differs between operating systems.

use std::path::{Path, PathBuf};

#[cfg(unix)]
mod local_socket;
#[cfg(unix)]
mod private_dir;
#[cfg(unix)]
mod process_group;
#[cfg(unix)]
mod process_tree;
#[cfg(unix)]
mod unix;
#[cfg(unix)]
pub use {local_socket::*, private_dir::*, process_group::*, process_tree::ProcessTree, unix::*};

#[cfg(windows)]
mod windows;
#[cfg(windows)]
pub use windows::*;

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
    std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty())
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
