//! Reads the site's own Ansible settings from `ansible-config`, because only Ansible knows which ansible.cfg applies.

use std::io;
use std::path::{Path, PathBuf};
use std::process::{ExitStatus, Stdio};
use std::time::Duration;

use serde::Deserialize;
use serde_json::Value;
use tokio::io::AsyncReadExt;
use tokio::process::Command;

use super::Local;
use super::command::Program;
use super::program_log::ProgramLog;
use crate::domain::time::brief;
use crate::domain::{Problem, Result};
use crate::{files, platform};

const PROGRAM: &str = "ansible-config";
const LARGEST_ANSWER: u64 = 1024 * 1024;
const LONGEST_WAIT: Duration = Duration::from_secs(60);
const DEFAULT_CALLBACK_FOLDERS: [&str; 2] = ["~/.ansible/plugins/callback", "/usr/share/ansible/plugins/callback"];

#[derive(Default, Deserialize)]
#[serde(default)]
struct Setting {
    name: String,
    origin: String,
    value: Value,
}

pub struct AnsibleConfig {
    pub callback_folders: Vec<PathBuf>,
    /// Whether the site has chosen the folder for Ansible's scratch files.
    pub sets_local_temp: bool,
    /// The inventories that Ansible would read if it were given none.
    inventories: Vec<PathBuf>,
}

impl AnsibleConfig {
    /// The settings that apply when there is no ansible.cfg.
    pub fn from_environment() -> Self {
        let callback_folders = match std::env::var_os("ANSIBLE_CALLBACK_PLUGINS") {
            Some(folders) => std::env::split_paths(&folders).collect(),
            None => DEFAULT_CALLBACK_FOLDERS.map(PathBuf::from).into(),
        };
        Self {
            callback_folders,
            sets_local_temp: true,
            inventories: Vec::new(),
        }
    }

    fn from_settings(settings: &[Setting]) -> Option<Self> {
        let setting = |name: &str| settings.iter().find(|setting| setting.name == name);
        let paths = |name: &str| Option::<Vec<PathBuf>>::deserialize(&setting(name)?.value).ok();
        Some(Self {
            callback_folders: paths("DEFAULT_CALLBACK_PLUGIN_PATH")?.unwrap_or_default(),
            sets_local_temp: setting("DEFAULT_LOCAL_TMP")?.origin != "default",
            inventories: paths("DEFAULT_HOST_LIST")?.unwrap_or_default(),
        })
    }

    /// Warns of variables for these groups or this host that are beside the site's inventory, which a job does not use.
    ///
    /// They are not loaded because they describe permanent hosts: an `ansible_host` there would send the job elsewhere.
    pub fn unloaded_variables(&self, playbook: &Path, groups: &[&str], host: Option<&str>) -> Vec<String> {
        let beside_playbook = playbook.parent().unwrap_or(playbook);
        let groups = if groups.is_empty() {
            vec!["all", "ungrouped"]
        } else {
            [&["all"], groups].concat()
        };

        let mut warnings = Vec::new();
        for inventory in &self.inventories {
            let beside_inventory = if inventory.is_dir() {
                inventory
            } else {
                inventory.parent().unwrap_or(inventory)
            };

            for (kind, names) in [("group_vars", groups.as_slice()), ("host_vars", host.as_slice())] {
                let unloaded = beside_inventory.join(kind);
                let loaded = beside_playbook.join(kind);
                if has_unloaded_variables(&unloaded, &loaded, names) {
                    warnings.push(format!(
                        "{} is not loaded, since a job has an inventory of its own; link or move its files into {}",
                        unloaded.display(),
                        loaded.display()
                    ));
                }
            }
        }

        warnings.dedup();
        warnings
    }
}

/// Whether `folder` has variables for one of these groups or hosts that are not the same files in `loaded_folder`.
fn has_unloaded_variables(folder: &Path, loaded_folder: &Path, names: &[&str]) -> bool {
    let is_loaded =
        |entry: &str| folder.join(entry).canonicalize().ok() == loaded_folder.join(entry).canonicalize().ok();

    let entries = files::entries(folder).unwrap_or_default();
    entries
        .iter()
        .any(|entry| names.contains(&without_extension(entry)) && !is_loaded(entry))
}

/// The group or host that a file or folder of variables is for.
fn without_extension(entry: &str) -> &str {
    [".yml", ".yaml", ".json"]
        .iter()
        .find_map(|extension| entry.strip_suffix(extension))
        .unwrap_or(entry)
}

/// Finds the `ansible-config` that was installed together with `ansible_playbook`, which may be a link or a wrapper.
fn locate(ansible_playbook: &Program<'_>) -> Option<PathBuf> {
    let installed = ansible_playbook.path.canonicalize().ok()?;
    let candidates = [installed.with_file_name(PROGRAM), PathBuf::from(PROGRAM)];

    candidates
        .iter()
        .find_map(|candidate| platform::find_program(candidate, ansible_playbook.directory))
}

fn settings_unknown(why: &str) -> Problem {
    Problem::refused(format!(
        "{PROGRAM} {why}, so the `callback_plugins` of an ansible.cfg are not loaded"
    ))
}

/// Runs the command, and returns its exit status and as much of its output as is allowed.
async fn capture(mut command: Command) -> io::Result<(ExitStatus, Vec<u8>)> {
    let mut child = command
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .kill_on_drop(true)
        .spawn()?;

    let mut output = Vec::new();
    if let Some(stdout) = child.stdout.take() {
        stdout.take(LARGEST_ANSWER).read_to_end(&mut output).await?;
    }
    Ok((child.wait().await?, output))
}

impl Local {
    /// The settings that `ansible_playbook` will have.
    pub(super) async fn ansible_config(&self, ansible_playbook: &Program<'_>) -> Result<AnsibleConfig> {
        let program = locate(ansible_playbook).ok_or_else(|| settings_unknown("was not found"))?;
        let mut command = self.command_in(&program, ansible_playbook.directory);
        command.args(["dump", "--format", "json"]);
        // Each of these would add other text to the JSON.
        command.envs([
            ("ANSIBLE_FORCE_COLOR", "0"),
            ("ANSIBLE_VERBOSITY", "0"),
            ("ANSIBLE_DEBUG", "0"),
        ]);

        let log = ProgramLog::start(&command);
        let (status, output) = match tokio::time::timeout(LONGEST_WAIT, capture(command)).await {
            Ok(Ok(captured)) => captured,
            Ok(Err(error)) => {
                log.finish(&error);
                return Err(settings_unknown(&format!("could not be run ({error})")).caused_by(error));
            }
            Err(_) => {
                return Err(settings_unknown(&format!(
                    "gave no answer within {}",
                    brief(LONGEST_WAIT)
                )));
            }
        };
        log.finish(status);

        let settings: Vec<Setting> = serde_json::from_slice(&output).unwrap_or_default();
        AnsibleConfig::from_settings(&settings).ok_or_else(|| {
            settings_unknown(&format!(
                "did not answer `dump --format json` with Ansible's settings ({status})"
            ))
        })
    }
}
