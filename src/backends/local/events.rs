//! Reads what a playbook did from hostgate's Ansible callback plugin, which no task's output can mislead.

use std::fs::File;
use std::io::{BufReader, ErrorKind, Read};
use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde_json::Value;
use tokio::process::Command;

use crate::domain::job::{HostSummary, TaskFailure};
use crate::domain::text::{counted, joined, quoted};
use crate::domain::{Problem, Result, output};
use crate::files;

const PLUGIN: &str = include_str!("../../../assets/hostgate_events.py");
/// The plugin clips every text and list, so that it stays well below this.
const LARGEST_FILE: u64 = 256 * 1024;

/// The file that the plugin writes, in a job's private folder.
pub fn file_in(private: &Path) -> PathBuf {
    private.join("events.json")
}

/// Has Ansible load our plugin, as well as those in `site_folders`.
pub fn install_plugin(command: &mut Command, private: &Path, site_folders: &[PathBuf]) -> Result<()> {
    let folder = private.join("plugins");
    files::replace(&folder.join("hostgate_events.py"), PLUGIN.as_bytes())?;

    let folders = std::env::join_paths(site_folders.iter().chain([&folder])).map_err(|error| {
        Problem::refused(format!("Ansible cannot be given its plugin folders: {error}")).caused_by(error)
    })?;
    command
        .env("ANSIBLE_CALLBACK_PLUGINS", folders)
        .env("HOSTGATE_EVENTS", file_in(private))
        .env("HOSTGATE_CONTROLLER_MODULES", output::RUN_ON_THE_CONTROLLER.join(" "));
    Ok(())
}

/// The numbers of Ansible's recap for the job's machine.
#[derive(Clone, Copy, Deserialize)]
struct Counts {
    /// Unlike the recap's count, this leaves out the unreachable tasks that the playbook ignores.
    ok: u32,
    changed: u32,
    failures: u32,
    unreachable: u32,
}

#[derive(Deserialize)]
struct FailedTask {
    task: String,
    result: Value,
}

#[derive(Deserialize)]
struct SkippedPlay {
    name: String,
    hosts: String,
    on_localhost: bool,
}

fn list_plays(plays: &[&SkippedPlay]) -> String {
    let described = plays
        .iter()
        .map(|play| format!("{} (hosts: {})", quoted(&play.name), output::plain(&play.hosts)));
    joined(described, ", ")
}

/// The contents of the plugin's file.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Events {
    /// The task that started last.
    task: Option<String>,
    /// What the playbook gave `set_stats` as `hostgate_report`, in JSON.
    pub report: Option<String>,
    /// None until the playbook has run to its end.
    counts: Option<Counts>,
    /// The last failure that the playbook did not ignore.
    failure: Option<FailedTask>,
    /// Whether any task got an answer over the connection to the machine.
    reached: bool,
    ignored_unreachable: usize,
    last_ignored_unreachable: Option<FailedTask>,
    skipped_plays: Vec<SkippedPlay>,
}

impl Events {
    /// Returns `None` if Ansible has not loaded the plugin, as when the playbook has a syntax error.
    pub fn read(path: &Path) -> Result<Option<Self>> {
        let file = match File::open(path) {
            Ok(file) => file,
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            Err(error) => return Err(Problem::io("read", path, error)),
        };

        let events = serde_json::from_reader(BufReader::new(file.take(LARGEST_FILE))).map_err(|error| {
            let limit = bytesize::ByteSize(LARGEST_FILE);
            Problem::refused(format!(
                "the playbook's events are damaged, or larger than {limit}: {error}"
            ))
            .caused_by(error)
        })?;
        Ok(Some(events))
    }

    pub fn task(&self) -> Option<String> {
        self.task.as_deref().map(output::plain)
    }

    /// Whether the playbook succeeded only because it ignores that the machine could not be reached.
    fn never_reached(&self) -> bool {
        let is_clean = self
            .counts
            .is_some_and(|counts| counts.failures == 0 && counts.unreachable == 0);
        is_clean && self.ignored_unreachable > 0 && !self.reached
    }

    /// Returns `None` if the playbook was cut short.
    pub fn summary(&self) -> Option<HostSummary> {
        let counts = self.counts?;

        if self.never_reached() {
            // A task that changed something elsewhere counts as work, so that it is not repeated automatically.
            return Some(HostSummary {
                ok: counts.changed,
                failed: 0,
                unreachable: 1,
            });
        }
        Some(HostSummary {
            ok: counts.ok,
            failed: counts.failures,
            unreachable: counts.unreachable,
        })
    }

    /// Returns `None` if the playbook was cut short, because a task's failure is then not what ended it.
    pub fn failure(&self) -> Option<TaskFailure> {
        self.counts?;
        let failed = if self.never_reached() {
            self.last_ignored_unreachable.as_ref()?
        } else {
            self.failure.as_ref()?
        };

        let message = output::cause(&failed.result).unwrap_or_else(|| "it failed, and gave no message".into());
        Some(TaskFailure {
            task: output::plain(&failed.task),
            message: output::plain(&message),
        })
    }

    /// What the playbook left undone without failing.
    pub fn remarks(&self) -> Vec<String> {
        let (for_localhost, for_others): (Vec<_>, Vec<_>) =
            self.skipped_plays.iter().partition(|play| play.on_localhost);
        let mut remarks = Vec::new();

        if !for_localhost.is_empty() {
            let plays = list_plays(&for_localhost);
            remarks.push(format!(
                "skipped the play {plays}; to run it, set the type's `allow_localhost = true`"
            ));
        }
        if !for_others.is_empty() {
            let plays = list_plays(&for_others);
            remarks.push(format!("skipped the play {plays}, which does not match this machine"));
        }
        if self.ignored_unreachable > 0 && self.reached {
            let tasks = counted(self.ignored_unreachable, "task");
            remarks.push(format!(
                "{tasks} could not reach the machine, which the playbook ignores"
            ));
        }
        remarks
    }
}
