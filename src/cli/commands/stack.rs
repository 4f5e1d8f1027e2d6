//! `hostgate stack` makes a Terraform root module from a stack file, and runs OpenTofu or Terraform on it.

use std::collections::BTreeMap;
use std::path::PathBuf;

use clap::{Args, Subcommand};
use serde_json::{Value, json};

use crate::app::Context;
use crate::app::stack::job::{self, Confirmation, Goal};
use crate::app::stack::{self, LoadOptions, Source, StackFile};
use crate::cli::{Command, Exit, Options, input, print, table};
use crate::domain::Result;
use crate::domain::variables::shown;

/// Build a Terraform root module from YAML or JSON, and run OpenTofu or Terraform on it
#[derive(Subcommand)]
#[command(after_help = "Example:\n  hostgate stack apply site.yml")]
pub enum Stack {
    /// Write DIR/main.tf.json, and run nothing
    #[command(after_help = "Example:\n  hostgate stack render site.yml --dir work")]
    Render(Target),
    /// Show what an apply would change
    #[command(after_help = "Example:\n  hostgate stack plan site.yml")]
    Plan(Target),
    /// Show the plan, apply it once you confirm, and onboard new machines
    #[command(after_help = "Example:\n  hostgate stack apply site.yml --yes --json")]
    Apply(Change),
    /// Show everything that the stack has created, and destroy it once you confirm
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
    /// The working folder [default: the file's project_path, or NAME.stack beside the file]
    #[arg(long)]
    dir: Option<PathBuf>,
    /// The program to run [default: tofu if it is installed, or else terraform]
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

impl Target {
    async fn load(self, context: &Context) -> Result<StackFile> {
        let source = if self.file == *"-" {
            Source::Piped(input::document().await?)
        } else {
            Source::File(self.file)
        };
        let options = LoadOptions {
            working_dir: self.dir,
            program: self.program,
            strict: self.strict,
        };
        StackFile::load(context, &source, options)
    }
}

impl Command for Stack {
    async fn run(self, options: &Options) -> Result<Exit> {
        match self {
            Self::Render(target) => render(target, options).await,
            Self::Plan(target) => run_job(Goal::Plan, target, false, options).await,
            Self::Apply(change) => run_job(Goal::Apply, change.target, change.yes, options).await,
            Self::Destroy(change) => run_job(Goal::Destroy, change.target, change.yes, options).await,
            Self::Output(target) => output(target, options).await,
            Self::Tasks => tasks(options),
        }
    }
}

async fn render(target: Target, options: &Options) -> Result<Exit> {
    let context = options.context();
    context.require_writable()?;
    let rendered = stack::render(target.load(&context).await?)?;

    let file = rendered.file.display().to_string();
    let sentence = if rendered.changed {
        format!("wrote {file}")
    } else {
        format!("{file} is up to date")
    };
    print::outcome(options, &json!({"changed": rendered.changed, "file": file}), &sentence)?;
    Ok(Exit::Success)
}

async fn run_job(goal: Goal, target: Target, yes: bool, options: &Options) -> Result<Exit> {
    let context = options.context();
    context.require_writable()?;
    let file = target.load(&context).await?;

    let confirmation = if yes {
        Confirmation::Given
    } else if input::is_terminal() {
        Confirmation::Ask(input::line)
    } else {
        Confirmation::Unavailable
    };
    let report = job::run(&context, file, goal, confirmation).await?;

    if options.json {
        print::json(&json!(report))?;
    } else if goal != Goal::Plan {
        for host in &report.hosts {
            print::line(&host.to_string())?;
        }
        print_outputs(&report.outputs)?;
    }
    Ok(Exit::success_if(report.hosts.iter().all(|host| host.is_done())))
}

async fn output(target: Target, options: &Options) -> Result<Exit> {
    let context = options.context();
    let file = target.load(&context).await?;
    let outputs = stack::outputs(&context, &file).await?;

    if options.json {
        print::json(&json!({"changed": false, "outputs": outputs}))?;
    } else if outputs.is_empty() {
        print::note("no outputs; name some under `outputs`, then run `hostgate stack apply`");
    } else {
        print_outputs(&outputs)?;
    }
    Ok(Exit::Success)
}

fn tasks(options: &Options) -> Result<Exit> {
    let text = stack::ansible_tasks();
    print::document(options, &json!({"text": text}), &text)?;
    Ok(Exit::Success)
}

fn print_outputs(outputs: &BTreeMap<String, Value>) -> Result<()> {
    table::columns(outputs.iter().map(|(name, value)| [name.clone(), shown(value)]))
}
