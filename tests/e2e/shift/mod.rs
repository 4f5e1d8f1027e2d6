//! An operator's shift, in the commands and in the console.

mod by_filter;
#[cfg(unix)]
mod customising;
mod keeping;
#[cfg(unix)]
mod lists;
#[cfg(unix)]
mod notes;
mod report;
#[cfg(unix)]
mod screen;
#[cfg(target_os = "linux")]
mod search;
mod stopping;
mod websocket;

use crate::support::rig::Rig;
use crate::support::site::Site;
use crate::team::shared::{API, BROKEN, NOTE};

/// Type `note` succeeds, and type `broken` fails.
fn local_rig() -> Rig {
    Rig::new(Site::new(&format!("{API}{NOTE}{BROKEN}")))
}

/// Takes a machine of type `broken` to its failure, and returns its callback's id.
fn fail(rig: &Rig, machine: u16) -> String {
    let id = rig.start("broken", machine);
    rig.ends(&id, "failed", "");
    id
}

/// The text of the file that a console has saved under a name that starts with `start`.
fn saved_file(site: &Site, start: &str) -> String {
    crate::support::eventually(|| {
        let mut names = std::fs::read_dir(site.root())
            .unwrap()
            .flatten()
            .map(|entry| entry.file_name());
        let name = names.find(|name| name.to_string_lossy().starts_with(start));
        name.map(|name| site.read(&name.to_string_lossy()))
            .ok_or(format!("no file {start}…"))
    })
}
