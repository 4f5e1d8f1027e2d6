//! Where one profile keeps its config and its state.

use std::path::{Path, PathBuf};

use crate::domain::text::quoted;
use crate::domain::{Problem, Result};
use crate::platform;
use crate::secrets::hashing::sha256;

pub const DEFAULT_PROFILE: &str = "default";
const PROFILES: &str = "profiles";

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Home {
    config_root: PathBuf,
    state_root: PathBuf,
    /// Set by `HOSTGATE_HOME` or the demo, not by the platform.
    custom: bool,
    pub profile: String,
}

impl Home {
    pub fn locate(profile: Option<&str>) -> Result<Self> {
        let home = match std::env::var_os("HOSTGATE_HOME").filter(|root| !root.is_empty()) {
            Some(root) => Self::under(&std::path::absolute(&root).map_err(|e| Problem::io("find", root.as_ref(), e))?),
            None => {
                let folders = directories::ProjectDirs::from("", "", "hostgate")
                    .ok_or_else(|| Problem::invalid("this user has no home folder; set HOSTGATE_HOME to a folder"))?;
                Self {
                    config_root: folders.config_dir().into(),
                    state_root: folders.state_dir().unwrap_or(folders.data_local_dir()).into(),
                    custom: false,
                    profile: DEFAULT_PROFILE.into(),
                }
            }
        };
        home.with_profile(profile.unwrap_or(DEFAULT_PROFILE))
    }

    pub fn under(root: &Path) -> Self {
        Self {
            config_root: root.into(),
            state_root: root.join("state"),
            custom: true,
            profile: DEFAULT_PROFILE.into(),
        }
    }

    pub fn with_profile(&self, name: &str) -> Result<Self> {
        if name.is_empty() || !name.chars().all(|c| c.is_ascii_alphanumeric() || c == '-' || c == '_') {
            return Err(Problem::invalid(format!(
                "profile {} must be letters, digits, - and _",
                quoted(name)
            )));
        }
        Ok(Self {
            profile: name.into(),
            ..self.clone()
        })
    }

    fn of_profile(&self, root: &Path) -> PathBuf {
        if self.profile == DEFAULT_PROFILE {
            root.into()
        } else {
            root.join(PROFILES).join(&self.profile)
        }
    }

    pub fn config_dir(&self) -> PathBuf {
        self.of_profile(&self.config_root)
    }

    pub fn config_file(&self) -> PathBuf {
        self.config_dir().join("config.toml")
    }

    pub fn state_dir(&self) -> PathBuf {
        self.of_profile(&self.state_root)
    }

    pub fn store_file(&self) -> PathBuf {
        self.state_dir().join("hostgate.db")
    }

    /// Makes the state folder, which only its owner may enter.
    pub fn prepare(&self) -> Result<()> {
        let folder = self.state_dir();
        platform::create_private_dir(&folder).map_err(|error| Problem::io("create", &folder, error))
    }

    /// The profiles that have a config.
    pub fn profiles(&self) -> Vec<String> {
        let entries = std::fs::read_dir(self.config_root.join(PROFILES))
            .into_iter()
            .flatten()
            .flatten();
        let mut names: Vec<String> = entries
            .filter_map(|entry| entry.file_name().into_string().ok())
            .collect();
        names.sort();
        names.insert(0, DEFAULT_PROFILE.into());
        names.retain(|name| self.with_profile(name).is_ok_and(|home| home.config_file().exists()));
        names
    }

    /// A keyring name for `purpose` that no other home or profile of this user shares.
    pub fn keyring_name(&self, purpose: &str) -> String {
        let mut name = purpose.to_owned();
        if self.profile != DEFAULT_PROFILE {
            name = format!("{name}-{}", self.profile);
        }
        if self.custom {
            name = format!(
                "{name}-{}",
                &sha256(self.config_root.as_os_str().as_encoded_bytes())[..8]
            );
        }
        name
    }
}
