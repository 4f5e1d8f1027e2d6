//! A stack's working folder. It is private, one run holds it at a time, and it is never another root module's folder.

use std::fs::{File, TryLockError};
use std::path::{Component, Path, PathBuf};

use super::document::Checked;
use super::format::{Module, Stack};
use super::render::{SIGNATURE, render};
use crate::domain::{Code, Problem, Result};
use crate::files;
use crate::platform;

pub const ROOT_MODULE: &str = "main.tf.json";
const LOCK: &str = ".hostgate.lock";

pub struct Folder {
    pub path: PathBuf,
    _lock: File,
}

/// A folder that cannot be read counts as empty.
fn names_in(folder: &Path) -> impl Iterator<Item = String> {
    let entries = std::fs::read_dir(folder).into_iter().flatten();
    entries.flatten().map(|entry| entry.file_name().display().to_string())
}

/// Whether the folder has a file of variables that the tool loads without being told to.
pub fn holds_variables(folder: &Path) -> bool {
    let is_loaded = |name: &str| name == "terraform.tfvars" || name.ends_with(".auto.tfvars");
    names_in(folder).any(|name| is_loaded(name.trim_end_matches(".json")))
}

fn is_configuration(name: &str) -> bool {
    let name = name.trim_end_matches(".json");
    name.ends_with(".tf") || name.ends_with(".tofu")
}

/// Refuses a folder in which no stack has run, so that a typo in its name does not pass for a stack with nothing in it.
pub fn require_used(folder: &Path) -> Result<()> {
    if folder.join(ROOT_MODULE).exists() || folder.join("terraform.tfstate").exists() {
        return Ok(());
    }

    let folder = folder.display();
    Err(Problem::not_found(format!(
        "nothing has run in {folder}; run `hostgate stack apply`, or check --dir"
    )))
}

/// Refuses a folder that hostgate has not used before, if anything else uses it.
fn require_ours_or_free(path: &Path) -> Result<()> {
    let folder = path.display();

    if let Some(root_module) = files::read_if_present(&path.join(ROOT_MODULE))? {
        if root_module.contains(SIGNATURE) {
            return Ok(());
        }
        return Err(Problem::invalid(format!(
            "{folder} holds a {ROOT_MODULE} that hostgate did not write; choose another folder with --dir"
        )));
    }

    // That module's state would become ours, and a destroy would remove what it made.
    if let Some(name) = names_in(path).find(|name| is_configuration(name)) {
        return Err(Problem::invalid(format!(
            "{folder} is another root module's folder (it holds {name}); choose a new one with --dir"
        )));
    }

    // Making a folder private that has other uses could lock their users out.
    if names_in(path).next().is_some() && !platform::is_private_dir(path) {
        return Err(Problem::invalid(format!(
            "other users can enter {folder}, and the state will hold secrets; \
             {}, or choose a new folder with --dir",
            platform::TO_MAKE_FOLDER_PRIVATE
        )));
    }
    Ok(())
}

fn lock(folder: &Path) -> Result<File> {
    let failed = |error| Problem::io("write in", folder, error);
    let file = File::create(folder.join(LOCK)).map_err(failed)?;

    match file.try_lock() {
        Ok(()) => Ok(file),
        Err(TryLockError::Error(error)) => Err(failed(error)),
        Err(TryLockError::WouldBlock) => {
            let message = format!(
                "another run is using {}; wait for it, or see `hostgate jobs`",
                folder.display()
            );
            Err(Problem::refused(message).with_code(Code::StackBusy))
        }
    }
}

impl Folder {
    /// Creates the folder if it is missing, makes it private, and locks it until this value is dropped.
    pub fn claim(path: &Path) -> Result<Self> {
        require_ours_or_free(path)?;

        let failed = |error| Problem::io("write in", path, error);
        platform::create_private_dir(path).map_err(failed)?;
        let lock = lock(path)?;

        Ok(Self {
            // On Windows, `Path::canonicalize` gives a `\\?\` path, in which Terraform cannot run.
            path: dunce::canonicalize(path).map_err(failed)?,
            _lock: lock,
        })
    }

    /// Writes the stack's root module, and returns whether it changed.
    pub fn write(&self, stack: &Stack) -> Result<bool> {
        let path = self.path.join(ROOT_MODULE);
        let text = format!("{:#}\n", render(stack));
        if files::read_if_present(&path)?.as_ref() == Some(&text) {
            return Ok(false);
        }

        files::replace(&path, text.as_bytes())?;
        Ok(true)
    }
}

/// The folder that `project_path` names. It starts at `base`, or with `~` at the user's home.
pub fn project_folder(path: &str, base: &Path) -> PathBuf {
    if let Ok(in_home) = Path::new(path).strip_prefix("~")
        && let Some(user) = directories::BaseDirs::new()
    {
        return user.home_dir().join(in_home);
    }
    base.join(path)
}

/// Rewrites the paths of local modules. A stack file names them from its own folder, `base`, and Terraform looks for them
/// from the working folder.
pub fn rebase_sources(stack: &mut Stack, base: &Path, folder: &Path) -> Checked<()> {
    if let Some(module) = stack.modules.iter().find(|module| lacks_leading_dot(module, base)) {
        return Err(module.source_place.note("a local folder's path must start with ./"));
    }

    let folder = resolved(folder);
    for module in stack.modules.iter_mut().filter(|module| module.is_local()) {
        let target = resolved(&base.join(&module.source));
        if target.is_dir() && target.iter().next() != folder.iter().next() {
            let message = "the module and the working folder are on different drives; choose a folder with --dir";
            return Err(module.source_place.note(message));
        } else if target.is_dir() {
            module.source = path_between(&folder, &target);
        } else if !resolved(&folder.join(&module.source)).is_dir() {
            let message = format!("there is no folder {}; fix the path", target.display());
            return Err(module.source_place.note(message));
        }
    }
    Ok(())
}

/// Whether the source names a local folder in a way that Terraform would not take for one.
fn lacks_leading_dot(module: &Module, base: &Path) -> bool {
    let source = &module.source;
    // A registry's address has three parts or four.
    let may_be_in_registry = source.split('/').count() >= 3;
    !module.is_local() && !may_be_in_registry && Path::new(source).is_relative() && base.join(source).is_dir()
}

/// An absolute path with its links followed, as far as it exists yet.
pub fn resolved(path: &Path) -> PathBuf {
    let mut found = PathBuf::new();
    for part in std::path::absolute(path).unwrap_or_else(|_| path.into()).components() {
        match part {
            Component::ParentDir => {
                found.pop();
            }
            // A drive's letter alone stands for the current folder on that drive.
            Component::Prefix(_) => {
                found.push(part);
                continue;
            }
            part => found.push(part),
        }
        found = dunce::canonicalize(&found).unwrap_or(found);
    }
    found
}

/// A relative path that starts with `./` or `../`, as Terraform requires of a local module.
fn path_between(from: &Path, to: &Path) -> String {
    let shared = from.iter().zip(to).take_while(|(a, b)| a == b).count();

    let start = match from.iter().count() - shared {
        0 => "./".to_owned(),
        levels_up => "../".repeat(levels_up),
    };
    let down: Vec<_> = to.iter().skip(shared).map(|part| part.to_string_lossy()).collect();
    format!("{start}{}", down.join("/"))
}
