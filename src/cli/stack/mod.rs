//! `stack`: reading a stack file, and what each of its commands prints.

mod bastions;
mod echo;
mod job;
mod onboard;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use clap::{Args, Subcommand};
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use super::{Exit, Options, input, print};
use crate::config::Config;
use crate::domain::text::{counted, joined};
use crate::domain::variables::shown;
use crate::domain::{Problem, Result};
use crate::files;
use crate::stack::folder::{self, Folder, ROOT_MODULE};
use crate::stack::tool::Tool;
use crate::stack::{self, Note, Stack, run};

const PLAYBOOK: &str = include_str!("../../../assets/stack.yml");
const TASKS_HEADING: &str = "---
# Written by `hostgate stack tasks`. Import or include it in your own play, or keep it as a role's tasks/main.yml.
";

/// Build a Terraform root module from YAML or JSON, and run OpenTofu or Terraform on it
#[derive(Subcommand)]
#[command(after_help = "Example:\n  hostgate stack apply site.yml")]
pub enum Command {
    /// Write DIR/main.tf.json, and run nothing
    #[command(after_help = "Example:\n  hostgate stack render site.yml --dir work")]
    Render(Target),
    /// Show what an apply would change
    #[command(after_help = "Example:\n  hostgate stack plan site.yml")]
    Plan(Target),
    /// Show the plan, apply it once you confirm, and onboard new machines
    #[command(after_help = "Example:\n  hostgate stack apply site.yml --yes --json")]
    Apply(Change),
    /// Show all that the stack has made, and remove it once you confirm
    #[command(after_help = "Example:\n  hostgate stack destroy site.yml")]
    Destroy(Change),
    /// Print the outputs of the last apply, with sensitive ones hidden
    #[command(after_help = "Example:\n  hostgate stack output site.yml --json")]
    Output(Target),
    /// Print Ansible tasks that run a stack from within your own play
    #[command(after_help = "Example:\n  hostgate stack tasks > hostgate-stack.yml")]
    Tasks,
}

#[derive(Args)]
pub struct Target {
    /// The stack file, or - for standard input
    file: PathBuf,
    /// The working folder, instead of the file's project_path or else NAME.stack beside it
    #[arg(long)]
    dir: Option<PathBuf>,
    /// What to run, instead of tofu or else terraform
    #[arg(long, env = "HOSTGATE_TERRAFORM", value_name = "PATH")]
    program: Option<PathBuf>,
    /// Refuse a file that has warnings, such as text that looks like a reference
    #[arg(long)]
    strict: bool,
}

#[derive(Args)]
pub struct Change {
    #[command(flatten)]
    target: Target,
    /// Go ahead without asking
    #[arg(long, short)]
    yes: bool,
}

/// A stack file that has been read and checked.
struct Loaded {
    stack: Stack,
    /// What messages call the file.
    name: String,
    /// Where the file's relative paths start.
    base: PathBuf,
    dir: PathBuf,
    program: Option<PathBuf>,
    warnings: Vec<String>,
}

impl Loaded {
    /// OpenTofu or Terraform, which with its providers inherits none of our secrets.
    fn tool(&self, config: &Config) -> Result<Tool> {
        let hidden = config
            .secret_variables()
            .into_iter()
            .chain(run::withheld(&self.stack))
            .collect();
        Tool::find(self.program.as_deref(), &self.dir, hidden)
    }
}

fn mistake(name: &str, note: &Note) -> Problem {
    Problem::invalid(format!("{name}, {note}"))
}

impl Target {
    async fn load(self) -> Result<Loaded> {
        let path = Some(self.file.as_path()).filter(|path| *path != "-");
        let name = path.map_or("standard input".into(), |path| path.display().to_string());
        let text = match path {
            Some(path) => files::read(path)?,
            None => files::decode(&input::bytes().await?).map_err(|problem| problem.about(&name))?,
        };
        let stack = stack::read(&text).map_err(|note| mistake(&name, &note))?;
        let mut warnings = Vec::from_iter(stack.warnings.iter().map(|note| format!("{name}, {note}")));
        let base = folder::resolved(path.and_then(Path::parent).unwrap_or(Path::new("")).join(".").as_path());
        if self.dir.is_none() && stack.project_path.as_ref().is_some_and(|path| path.contains("{{")) {
            warnings.push(format!(
                "{name}: project_path is taken as written; only Ansible fills in {{{{ }}}}"
            ));
        }
        warnings
            .iter()
            .for_each(|warning| print::complain(&format!("warning: {warning}")));
        if self.strict && !warnings.is_empty() {
            let count = counted(warnings.len(), "warning");
            return Err(Problem::invalid(format!(
                "--strict refuses a stack with {count}, so nothing was done"
            )));
        }
        let dir = self.dir.or_else(|| {
            stack
                .project_path
                .as_ref()
                .map(|path| folder::project_folder(path, &base))
        });
        let dir = dir
            .or_else(|| path.map(|path| path.with_extension("stack")))
            .ok_or_else(|| {
                Problem::invalid("a stack on standard input needs a working folder; give --dir or project_path")
            })?;
        Ok(Loaded {
            stack,
            name,
            base,
            dir: folder::resolved(&dir),
            program: self.program,
            warnings,
        })
    }

    async fn load_to_render(self, options: &Options) -> Result<Loaded> {
        options.require_writable()?;
        let mut loaded = self.load().await?;
        let rebased = folder::rebase_sources(&mut loaded.stack, &loaded.base, &loaded.dir);
        rebased.map_err(|note| mistake(&loaded.name, &note))?;
        Ok(loaded)
    }
}

impl Command {
    pub async fn run(self, options: &Options) -> Result<Exit> {
        let (goal, target, yes) = match self {
            Self::Render(target) => return render(&target.load_to_render(options).await?, options),
            Self::Output(target) => return output(&target.load().await?, options).await,
            Self::Tasks => return print_tasks(options),
            Self::Plan(target) => (job::Goal::Plan, target, false),
            Self::Apply(Change { target, yes }) => (job::Goal::Apply, target, yes),
            Self::Destroy(Change { target, yes }) => (job::Goal::Destroy, target, yes),
        };
        job::run(goal, &target.load_to_render(options).await?, yes, options).await
    }
}

fn render(loaded: &Loaded, options: &Options) -> Result<Exit> {
    let folder = Folder::claim(&loaded.dir)?;
    let (changed, path) = (
        folder.write(&loaded.stack)?,
        folder.path.join(ROOT_MODULE).display().to_string(),
    );
    let sentence = if changed {
        format!("wrote {path}")
    } else {
        format!("{path} is up to date")
    };
    print::outcome(options, &json!({"changed": changed, "file": path}), &sentence)
}

async fn output(loaded: &Loaded, options: &Options) -> Result<Exit> {
    folder::require_used(&loaded.dir)?;
    let outputs = loaded
        .tool(&Config::load(&options.home()?)?)?
        .outputs(&CancellationToken::new())
        .await?
        .shown();
    match outputs.is_empty() {
        _ if options.json => print::json(&json!({"changed": false, "outputs": outputs}))?,
        true => print::remark("no outputs; name some under `outputs`, then run `hostgate stack apply`"),
        false => print_outputs(&outputs)?,
    }
    Ok(Exit::Success)
}

/// The tasks are cut out of the playbook, which has to stay one file that works wherever it is copied.
fn print_tasks(options: &Options) -> Result<Exit> {
    let lines = PLAYBOOK.lines().skip_while(|line| *line != "  tasks:").skip(1);
    let tasks = joined(lines.map(|line| line.strip_prefix("    ").unwrap_or(line)), "\n");
    let text = format!("{TASKS_HEADING}{tasks}\n");
    if options.json {
        print::json(&json!({"text": text}))
    } else {
        print::raw(&text).map(drop)
    }
    .map(|()| Exit::Success)
}

fn print_outputs(outputs: &BTreeMap<String, Value>) -> Result<()> {
    print::columns(outputs.iter().map(|(name, value)| [name.clone(), shown(value)]))
}
