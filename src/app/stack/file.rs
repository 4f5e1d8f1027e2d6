//! Reads and checks a stack file, and works out its working folder.

use std::path::{Path, PathBuf};

use crate::app::Context;
use crate::config::Config;
use crate::domain::text::counted;
use crate::domain::{Problem, Result};
use crate::files;
use crate::stack::tool::Tool;
use crate::stack::{self, Note, Stack, folder, run};

pub enum Source {
    File(PathBuf),
    /// What was read from standard input.
    Piped(Vec<u8>),
}

impl Source {
    fn path(&self) -> Option<&Path> {
        match self {
            Self::File(path) => Some(path),
            Self::Piped(_) => None,
        }
    }

    fn name(&self) -> String {
        match self {
            Self::File(path) => path.display().to_string(),
            Self::Piped(_) => "standard input".to_owned(),
        }
    }

    fn text(&self) -> Result<String> {
        match self {
            Self::File(path) => files::read(path),
            Self::Piped(bytes) => files::decode(bytes).map_err(|problem| problem.about(self.name())),
        }
    }
}

pub struct LoadOptions {
    /// Replaces the file's `project_path`.
    pub working_dir: Option<PathBuf>,
    /// What to run. `None` looks for OpenTofu, then Terraform.
    pub program: Option<PathBuf>,
    /// Whether a warning is an error.
    pub strict: bool,
}

/// A stack file that has been read and checked.
pub struct StackFile {
    pub(super) stack: Stack,
    /// What messages call the file.
    name: String,
    /// Where the file's relative paths start.
    pub(super) base_dir: PathBuf,
    pub(super) working_dir: PathBuf,
    program: Option<PathBuf>,
    pub(super) warnings: Vec<String>,
}

impl StackFile {
    pub fn load(context: &Context, source: &Source, options: LoadOptions) -> Result<Self> {
        let name = source.name();
        let stack = stack::read(&source.text()?).map_err(|note| invalid_at(&name, &note))?;

        let warnings = warnings_of(&stack, &name, &options);
        for warning in &warnings {
            context.warn(&format!("warning: {warning}"));
        }
        if options.strict && !warnings.is_empty() {
            let count = counted(warnings.len(), "warning");
            return Err(Problem::invalid(format!(
                "--strict refuses a stack with {count}, so nothing was done"
            )));
        }

        let parent = source.path().and_then(Path::parent).unwrap_or(Path::new(""));
        let base_dir = folder::resolved(&parent.join("."));
        let working_dir = match options.working_dir {
            Some(dir) => dir,
            None => default_working_dir(&stack, source, &base_dir)?,
        };

        Ok(Self {
            stack,
            name,
            base_dir,
            working_dir: folder::resolved(&working_dir),
            program: options.program,
            warnings,
        })
    }

    /// Makes the paths of local modules start in the working folder, where the tool will run.
    pub(super) fn rebase_sources(&mut self) -> Result<()> {
        let rebased = folder::rebase_sources(&mut self.stack, &self.base_dir, &self.working_dir);
        rebased.map_err(|note| self.invalid(&note))
    }

    /// OpenTofu or Terraform. Neither it nor its providers inherit our secrets.
    pub(super) fn tool(&self, config: &Config) -> Result<Tool> {
        let mut hidden_variables = config.secret_variables();
        hidden_variables.extend(run::withheld(&self.stack));
        Tool::find(self.program.as_deref(), &self.working_dir, hidden_variables)
    }

    /// The problem for a mistake at one place in this file.
    pub(super) fn invalid(&self, note: &Note) -> Problem {
        invalid_at(&self.name, note)
    }
}

fn invalid_at(file_name: &str, note: &Note) -> Problem {
    Problem::invalid(format!("{file_name}, {note}"))
}

fn warnings_of(stack: &Stack, name: &str, options: &LoadOptions) -> Vec<String> {
    let mut warnings: Vec<String> = stack.warnings.iter().map(|note| format!("{name}, {note}")).collect();

    let has_jinja = stack.project_path.as_ref().is_some_and(|path| path.contains("{{"));
    if has_jinja && options.working_dir.is_none() {
        warnings.push(format!(
            "{name}: project_path is taken as written; only Ansible fills in {{{{ }}}}"
        ));
    }
    warnings
}

/// The file's `project_path`, or else `NAME.stack` beside the file.
fn default_working_dir(stack: &Stack, source: &Source, base_dir: &Path) -> Result<PathBuf> {
    if let Some(project_path) = &stack.project_path {
        return Ok(folder::project_folder(project_path, base_dir));
    }

    match source.path() {
        Some(path) => Ok(path.with_extension("stack")),
        None => Err(Problem::invalid(
            "a stack on standard input needs a working folder; give --dir or project_path",
        )),
    }
}
