//! The layout of the state folder apart from the store, and the sweep of the drafts that killed processes left there.

use std::path::{Path, PathBuf};

use super::{FOLDER_LOCK, entries, is_draft, is_locked, sweep};
use crate::domain::Result;
use crate::domain::job::Backend;

/// The folders that hold a numbered folder for each job.
pub const JOB_FOLDERS: [(Backend, &str); 2] = [(Backend::Local, "jobs"), (Backend::Salt, "salt-jobs")];
/// The file in a job's folder that describes the job.
pub const JOB_RECORD: &str = "job.json";
/// The file in a job's folder that has its output.
pub const JOB_OUTPUT: &str = "output.log";
pub const TEMPORARY_HOSTS: &str = "inventory";
/// The SSH host keys that were trusted on first use.
pub const HOST_KEYS: &str = "known_hosts";
pub const BASTION_KEYS: &str = "known_hosts/bastions";
pub const SALT_KEYS: &str = "salt-keys";
/// The folders that hold a file for each host or minion.
pub const HOST_FOLDERS: [&str; 4] = [TEMPORARY_HOSTS, HOST_KEYS, BASTION_KEYS, SALT_KEYS];
/// The folder that holds a folder for each `local:NAME` inventory.
pub const LASTING_INVENTORIES: &str = "lasting";

/// Only a job that was under way can hold a draft, so a sweep looks into this many of the newest.
const JOBS_SWEPT: usize = 1000;

/// Where each process that runs an engine keeps a locked folder.
pub fn process_folders(state_dir: &Path) -> PathBuf {
    state_dir.join("processes")
}

/// Whether any process runs an engine on this state folder, if only for one command.
pub fn has_live_process(state_dir: &Path) -> Result<bool> {
    let folders = process_folders(state_dir);
    for name in entries(&folders)? {
        if is_locked(&folders.join(name).join(FOLDER_LOCK))? {
            return Ok(true);
        }
    }
    Ok(false)
}

/// The numbers of the job folders in `folder`, lowest first.
pub fn job_numbers(folder: &Path) -> Result<Vec<u64>> {
    let names = entries(folder)?;
    // `07` and `+7` would parse, but they are not the name of job 7.
    let mut numbers: Vec<u64> = names
        .iter()
        .filter(|name| !name.starts_with(['0', '+']))
        .filter_map(|name| name.parse().ok())
        .collect();
    numbers.sort_unstable();
    Ok(numbers)
}

/// Whether this can be the `NAME` of `local:NAME`, and so the name of that inventory's folder.
pub fn is_inventory_name(name: &str) -> bool {
    let is_plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '_' || c == '-';
    (1..=64).contains(&name.len()) && name.chars().all(is_plain)
}

/// The names of the folders of the `local:NAME` inventories, in order.
pub fn lasting_inventories(state_dir: &Path) -> Result<Vec<String>> {
    let folder = state_dir.join(LASTING_INVENTORIES);
    let mut names = entries(&folder)?;
    names.retain(|name| is_inventory_name(name) && folder.join(name).is_dir());
    names.sort();
    Ok(names)
}

/// Version 0.1.0 named a draft `.tmp` and six letters or digits, and a restored store `hostgate.db.restoring`.
fn is_draft_of_any_version(name: &str) -> bool {
    let random = name.strip_prefix(".tmp").map(|rest| rest.trim_end_matches("-journal"));
    let is_old_draft = random.is_some_and(|part| part.len() == 6 && part.chars().all(|c| c.is_ascii_alphanumeric()));
    is_draft(name) || is_old_draft || name.starts_with("hostgate.db.restoring")
}

/// The folders in which a draft may have been left.
fn folders_with_drafts(state_dir: &Path) -> Vec<PathBuf> {
    let mut folders = vec![state_dir.to_owned()];
    folders.extend(HOST_FOLDERS.map(|name| state_dir.join(name)));
    for name in lasting_inventories(state_dir).unwrap_or_default() {
        folders.push(state_dir.join(LASTING_INVENTORIES).join(name));
    }

    for (_, name) in JOB_FOLDERS {
        let jobs = state_dir.join(name);
        // If the folder cannot be listed, its own sweep reports that.
        let numbers = job_numbers(&jobs).unwrap_or_default();
        for number in numbers.iter().rev().take(JOBS_SWEPT) {
            folders.push(jobs.join(number.to_string()));
        }
        folders.push(jobs);
    }
    folders
}

/// Removes the drafts that no live process holds. It goes on after a failure in one folder, and returns the first one.
pub fn sweep_drafts(state_dir: &Path) -> Result<()> {
    let mut outcome = sweep(&process_folders(state_dir), |name| name.starts_with('.'));
    for folder in folders_with_drafts(state_dir) {
        outcome = outcome.and(sweep(&folder, is_draft_of_any_version));
    }
    outcome
}
