//! The site's own Ansible settings. `ansible-config` is asked, since only Ansible knows which ansible.cfg counts.

use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use serde::Deserialize;
use serde_json::Value;
use tokio::io::AsyncReadExt;

use super::Local;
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
    /// What holds when there is no ansible.cfg.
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

    /// Warns of variables for these groups or this host that lie beside the site's inventory, which a job does not use.
    ///
    /// They are not loaded, since they describe lasting hosts: one `ansible_host` there would send the job elsewhere.
    pub fn unloaded_variables(&self, playbook: &Path, groups: &[&str], host: Option<&str>) -> Vec<String> {
        let beside_playbook = playbook.parent().unwrap_or(playbook);
        let groups = if groups.is_empty() {
            vec!["all", "ungrouped"]
        } else {
            [&["all"], groups].concat()
        };
        let mut unloaded = Vec::new();
        for inventory in &self.inventories {
            let beside_inventory = if inventory.is_dir() {
                inventory
            } else {
                inventory.parent().unwrap_or(inventory)
            };
            for (kind, names) in [("group_vars", groups.as_slice()), ("host_vars", host.as_slice())] {
                let folder = beside_inventory.join(kind);
                let is_loaded = |entry: &String| {
                    folder.join(entry).canonicalize().ok() == beside_playbook.join(kind).join(entry).canonicalize().ok()
                };
                let entries = files::entries(&folder).unwrap_or_default();
                if entries
                    .iter()
                    .any(|entry| names.contains(&without_extension(entry)) && !is_loaded(entry))
                {
                    unloaded.push(format!(
                        "{} is not loaded, since a job has an inventory of its own; link or move its files into {}",
                        folder.display(),
                        beside_playbook.join(kind).display()
                    ));
                }
            }
        }
        unloaded.dedup();
        unloaded
    }
}

/// The group or host that a file or folder of variables is for.
fn without_extension(entry: &str) -> &str {
    [".yml", ".yaml", ".json"]
        .iter()
        .find_map(|extension| entry.strip_suffix(extension))
        .unwrap_or(entry)
}

/// The one that was installed together with `ansible_playbook`, which may be a link or a wrapper.
fn locate(ansible_playbook: &Path, directory: &Path) -> Option<PathBuf> {
    let installed = ansible_playbook.canonicalize().ok()?;
    let candidates = [installed.with_file_name(PROGRAM), PathBuf::from(PROGRAM)];
    candidates
        .iter()
        .find_map(|candidate| platform::find_program(candidate, directory))
}

impl Local {
    /// The settings that `ansible_playbook` has when it starts in `directory`.
    pub(super) async fn ansible_config(&self, ansible_playbook: &Path, directory: &Path) -> Result<AnsibleConfig> {
        let unknown = |why: String| {
            Problem::refused(format!(
                "{PROGRAM} {why}, so the `callback_plugins` of an ansible.cfg are not loaded"
            ))
        };
        let program = locate(ansible_playbook, directory).ok_or_else(|| unknown("was not found".into()))?;
        let mut command = self.command_in(&program, directory);
        command
            .args(["dump", "--format", "json"])
            .envs([("ANSIBLE_FORCE_COLOR", "0"), ("ANSIBLE_VERBOSITY", "0")]);
        command
            .env("ANSIBLE_DEBUG", "0")
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .kill_on_drop(true);

        let ask = async {
            let mut child = command.spawn()?;
            let mut answer = Vec::new();
            if let Some(stdout) = child.stdout.take() {
                stdout.take(LARGEST_ANSWER).read_to_end(&mut answer).await?;
            }
            child.wait().await.map(|status| (status, answer))
        };
        let (status, answer) = tokio::time::timeout(LONGEST_WAIT, ask)
            .await
            .map_err(|_| unknown(format!("gave no answer within {}", brief(LONGEST_WAIT))))?
            .map_err(|error| unknown(format!("could not be run ({error})")))?;

        let settings: Vec<Setting> = serde_json::from_slice(&answer).unwrap_or_default();
        AnsibleConfig::from_settings(&settings).ok_or_else(|| {
            unknown(format!(
                "did not answer `dump --format json` with Ansible's settings ({status})"
            ))
        })
    }
}
