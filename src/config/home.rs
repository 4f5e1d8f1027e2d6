//! Finds the folders in which one profile keeps its config and its state.

use std::path::{Path, PathBuf};

use crate::domain::text::quoted;
use crate::domain::{Problem, Result};
use crate::platform;
use crate::secrets::hashing::sha256;

pub const DEFAULT_PROFILE: &str = "default";
const PROFILES_FOLDER: &str = "profiles";

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Home {
    config_root: PathBuf,
    state_root: PathBuf,
    /// Whether `HOSTGATE_HOME` or the demo chose the folders, instead of the platform.
    is_custom: bool,
    pub profile: String,
}

impl Home {
    /// The home that `HOSTGATE_HOME` names, or else the one in the platform's usual folders.
    pub fn locate(profile: Option<&str>) -> Result<Self> {
        let root = std::env::var_os("HOSTGATE_HOME").filter(|root| !root.is_empty());
        let home = match root.as_deref().map(Path::new) {
            Some(root) => {
                let absolute = std::path::absolute(root).map_err(|error| Problem::io("find", root, error))?;
                Self::under(&absolute)
            }
            None => Self::of_platform()?,
        };

        home.with_profile(profile.unwrap_or(DEFAULT_PROFILE))
    }

    fn of_platform() -> Result<Self> {
        let folders = directories::ProjectDirs::from("", "", "hostgate")
            .ok_or_else(|| Problem::invalid("this user has no home folder; set HOSTGATE_HOME to a folder"))?;

        Ok(Self {
            config_root: folders.config_dir().into(),
            state_root: folders.state_dir().unwrap_or(folders.data_local_dir()).into(),
            is_custom: false,
            profile: DEFAULT_PROFILE.into(),
        })
    }

    /// A home with its config in `root`, and its state in `root/state`.
    pub fn under(root: &Path) -> Self {
        Self {
            config_root: root.into(),
            state_root: root.join("state"),
            is_custom: true,
            profile: DEFAULT_PROFILE.into(),
        }
    }

    pub fn with_profile(&self, name: &str) -> Result<Self> {
        if name.is_empty() || !name.chars().all(|c| c.is_ascii_alphanumeric() || c == '-' || c == '_') {
            return Err(Problem::invalid(format!(
                "{} is not a profile name; use only letters, digits, - and _",
                quoted(name)
            )));
        }

        Ok(Self {
            profile: name.into(),
            ..self.clone()
        })
    }

    fn profile_folder(&self, root: &Path) -> PathBuf {
        if self.profile == DEFAULT_PROFILE {
            root.into()
        } else {
            root.join(PROFILES_FOLDER).join(&self.profile)
        }
    }

    pub fn config_dir(&self) -> PathBuf {
        self.profile_folder(&self.config_root)
    }

    pub fn config_file(&self) -> PathBuf {
        self.config_dir().join("config.toml")
    }

    pub fn state_dir(&self) -> PathBuf {
        self.profile_folder(&self.state_root)
    }

    pub fn store_file(&self) -> PathBuf {
        self.state_dir().join("hostgate.db")
    }

    /// Makes the state folder, which only its owner may enter.
    pub fn prepare(&self) -> Result<()> {
        let folder = self.state_dir();
        platform::create_private_dir(&folder).map_err(|error| Problem::io("create", &folder, error))
    }

    /// The profiles that have a config: the default one, and then the others by name.
    pub fn profiles(&self) -> Vec<String> {
        let mut names = Vec::new();
        if let Ok(entries) = std::fs::read_dir(self.config_root.join(PROFILES_FOLDER)) {
            names.extend(entries.filter_map(|entry| entry.ok()?.file_name().into_string().ok()));
        }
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
        if self.is_custom {
            let hash = sha256(self.config_root.as_os_str().as_encoded_bytes());
            name = format!("{name}-{}", &hash[..8]);
        }
        name
    }
}
