//! A stack's working folder: private, held by one run at a time, and never someone else's root module.

use std::fs::File;
use std::path::{Component, Path, PathBuf};

use super::document::Checked;
use super::format::Stack;
use super::render::{SIGNATURE, render};
use crate::domain::{Problem, Result};
use crate::files;
use crate::platform;

pub const ROOT_MODULE: &str = "main.tf.json";
const LOCK: &str = ".hostgate.lock";

pub struct Folder {
    pub path: PathBuf,
    _lock: File,
}

fn names_in(folder: &Path) -> impl Iterator<Item = String> {
    std::fs::read_dir(folder)
        .into_iter()
        .flatten()
        .flatten()
        .map(|entry| entry.file_name().display().to_string())
}

/// Whether the tool will find variables of its own accord there.
pub fn holds_variables(folder: &Path) -> bool {
    let is_loaded = |name: &str| name == "terraform.tfvars" || name.ends_with(".auto.tfvars");
    names_in(folder).any(|name| is_loaded(name.trim_end_matches(".json")))
}

fn is_configuration(name: &str) -> bool {
    [".tf", ".tofu"]
        .iter()
        .any(|ending| name.trim_end_matches(".json").ends_with(ending))
}

/// A slip in the folder's name must not pass for a stack with nothing in it.
pub fn require_used(folder: &Path) -> Result<()> {
    if [ROOT_MODULE, "terraform.tfstate"]
        .iter()
        .any(|name| folder.join(name).exists())
    {
        return Ok(());
    }
    let folder = folder.display();
    Err(Problem::not_found(format!(
        "nothing has run in {folder}; run `hostgate stack apply`, or check --dir"
    )))
}

impl Folder {
    pub fn claim(path: &Path) -> Result<Self> {
        let shown = path.display();
        let is_ours = match files::read_if_present(&path.join(ROOT_MODULE))? {
            Some(text) if !text.contains(SIGNATURE) => {
                return Err(Problem::invalid(format!(
                    "{shown} holds a {ROOT_MODULE} that hostgate did not write; choose another folder with --dir"
                )));
            }
            found => found.is_some(),
        };
        // Its state would become ours, and a destroy would take what that module made.
        if let Some(name) = names_in(path).find(|name| !is_ours && is_configuration(name)) {
            return Err(Problem::invalid(format!(
                "{shown} is another root module's folder (it holds {name}); choose a new one with --dir"
            )));
        }
        // Closing a folder that has other uses could lock their users out.
        if !is_ours && names_in(path).next().is_some() && !platform::is_private_dir(path) {
            return Err(Problem::invalid(format!(
                "other users can enter {shown}, and the state will hold secrets; \
                 run chmod 700 on it, or choose a new folder with --dir"
            )));
        }
        let failed = |error| Problem::io("write in", path, error);
        platform::create_private_dir(path).map_err(failed)?;
        let lock = File::create(path.join(LOCK)).map_err(failed)?;
        lock.try_lock().map_err(|error| match error {
            std::fs::TryLockError::Error(error) => failed(error),
            _ => Problem::refused(format!(
                "another run is using {shown}; wait for it, or see `hostgate jobs`"
            )),
        })?;
        Ok(Self {
            path: path.canonicalize().map_err(failed)?,
            _lock: lock,
        })
    }

    /// Returns whether the root module changed.
    pub fn write(&self, stack: &Stack) -> Result<bool> {
        let (path, text) = (self.path.join(ROOT_MODULE), format!("{:#}\n", render(stack)));
        let is_new = files::read_if_present(&path)?.as_ref() != Some(&text);
        if is_new {
            files::replace(&path, text.as_bytes())?;
        }
        Ok(is_new)
    }
}

/// `project_path`, which starts at `base`, or with `~` at the user's home.
pub fn project_folder(path: &str, base: &Path) -> PathBuf {
    match (Path::new(path).strip_prefix("~"), directories::BaseDirs::new()) {
        (Ok(rest), Some(user)) => user.home_dir().join(rest),
        _ => base.join(path),
    }
}

/// Local modules are named from the stack file's folder, and Terraform looks from the working folder.
pub fn rebase_sources(stack: &mut Stack, base: &Path, folder: &Path) -> Checked<()> {
    let folder = resolved(folder);
    // A registry's address has three parts or four.
    let lacks_dot =
        |source: &str| source.split('/').count() < 3 && Path::new(source).is_relative() && base.join(source).is_dir();
    if let Some(module) = stack
        .modules
        .iter()
        .find(|module| !module.is_local() && lacks_dot(&module.source))
    {
        return Err(module.source_place.note("a local folder's path must start with ./"));
    }
    for module in stack.modules.iter_mut().filter(|module| module.is_local()) {
        let target = resolved(&base.join(&module.source));
        if target.is_dir() {
            module.source = path_between(&folder, &target);
        } else if !resolved(&folder.join(&module.source)).is_dir() {
            return Err(module
                .source_place
                .note(format!("there is no folder {}; fix the path", target.display())));
        }
    }
    Ok(())
}

/// An absolute path with its links followed, as far as it exists yet.
pub fn resolved(path: &Path) -> PathBuf {
    let mut found = PathBuf::new();
    for part in std::path::absolute(path).unwrap_or_else(|_| path.into()).components() {
        match part {
            Component::ParentDir => drop(found.pop()),
            part => found.push(part),
        }
        found = found.canonicalize().unwrap_or(found);
    }
    found
}

fn path_between(from: &Path, to: &Path) -> String {
    let shared = from.iter().zip(to).take_while(|(a, b)| a == b).count();
    let up = "../".repeat(from.iter().count() - shared);
    let down: Vec<_> = to.iter().skip(shared).map(|part| part.to_string_lossy()).collect();
    format!("{}{}", if up.is_empty() { "./" } else { &up }, down.join("/"))
}
