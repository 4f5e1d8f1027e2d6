//! Runs a stack as a job, in three steps: init, plan, and an apply of that same plan.

use std::collections::BTreeMap;
use std::path::Path;
use std::process::ExitStatus;

use serde_json::{Map, Value};
use tokio_util::sync::CancellationToken;

use super::document::Checked;
use super::folder::{Folder, holds_variables};
use super::format::{Given, Stack, Variable};
use super::log::Log;
use super::tool::{Change, Outputs, Tool, canceled};
use crate::domain::text::joined;
use crate::domain::{Problem, Result};
use crate::platform;
use crate::secrets::{ExposeSecret, Secret, SecretRef};

const PLAN: &str = "hostgate.tfplan";
/// A link to standard input. Terraform reads JSON only from a name that ends so.
const INPUT: &str = "hostgate-stdin.tfvars.json";

const SUCCESS: i32 = 0;
/// The exit code of `plan -detailed-exitcode` when there is something to apply.
const HAS_CHANGES: i32 = 2;

pub struct Plan {
    /// Also true where only outputs change.
    pub changed: bool,
    pub changes: Vec<Change>,
}

impl Plan {
    /// Whether it deletes or replaces a resource of the module with this title.
    pub fn removes_something_in(&self, module: &str) -> bool {
        let start = format!("module.{module}");
        self.changes.iter().any(|change| {
            let removes = matches!(change.action.as_str(), "delete" | "replace");
            let rest = change.address.strip_prefix(&start);
            removes && rest.is_some_and(|rest| rest.starts_with(['.', '[']))
        })
    }

    pub fn summary(&self) -> String {
        if !self.changed {
            return "no changes".into();
        }
        if self.changes.is_empty() {
            return "only outputs change".into();
        }

        let mut counts = BTreeMap::new();
        for change in &self.changes {
            *counts.entry(&change.action).or_insert(0) += 1;
        }
        joined(
            counts.iter().map(|(action, count)| format!("{count} to {action}")),
            ", ",
        )
    }
}

/// The environment variable from which the tool takes a variable's value.
fn environment_name(variable: &Variable) -> String {
    format!("TF_VAR_{}", variable.name)
}

fn has_value(variable: &Variable) -> bool {
    variable.given.is_some() || variable.default.is_some() || std::env::var_os(environment_name(variable)).is_some()
}

/// Refuses a stack with a variable that gets no value, unless a file in the working folder may give it one.
pub fn require_values(stack: &Stack, folder: &Path) -> Checked<()> {
    let Some(variable) = stack.variables.iter().find(|variable| !has_value(variable)) else {
        return Ok(());
    };
    if holds_variables(folder) {
        return Ok(());
    }

    let name = &variable.name;
    Err(variable.place.note(format!(
        "variable `{name}` has no value; give it `value`, `secret` or `default`, or set TF_VAR_{name}"
    )))
}

/// The environment variables that the tool must not inherit.
pub fn withheld(stack: &Stack) -> impl Iterator<Item = String> {
    // The stack's own value wins, and OpenTofu would refuse to apply a plan that holds another value than these.
    let with_value = stack.variables.iter().filter(|variable| variable.given.is_some());
    let overridden = with_value.map(environment_name);

    let secrets = stack.hosts.iter().flat_map(|hosts| hosts.secrets.values());
    let logins = secrets.filter_map(|secret| match secret {
        SecretRef::Env(name) if !name.starts_with("TF_VAR_") => Some(name.clone()),
        _ => None,
    });

    overridden.chain(logins)
}

/// The variables' values as the tool reads them. Secret references start in `base`.
pub async fn input(stack: &Stack, base: &Path) -> Result<Option<Secret>> {
    let mut values = Map::new();
    for variable in &stack.variables {
        let value = match &variable.given {
            Some(Given::Value(value)) => value.clone(),
            Some(Given::Secret(reference)) => {
                let resolved = reference.resolve(base).await;
                let secret = resolved.map_err(|problem| problem.about(format!("variable {}", variable.name)))?;
                secret.expose_secret().into()
            }
            None => continue,
        };
        values.insert(variable.name.clone(), value);
    }
    if values.is_empty() {
        return Ok(None);
    }

    // Each value gets a line of its own, since the tool's error about one value quotes its whole line.
    Ok(Some(format!("{:#}", Value::Object(values)).into()))
}

pub struct Run<'a> {
    pub stack: &'a Stack,
    pub folder: &'a Folder,
    pub tool: &'a Tool,
    pub input: Option<Secret>,
    pub log: &'a Log,
    pub stop: CancellationToken,
}

impl Run<'_> {
    pub fn require_not_canceled(&self) -> Result<()> {
        if self.stop.is_cancelled() {
            return Err(canceled());
        }
        Ok(())
    }

    /// Runs the tool's command `name`. It fails unless the exit code is one of `good_codes`.
    async fn step(&self, name: &str, args: &[&str], input: Option<&Secret>, good_codes: &[i32]) -> Result<ExitStatus> {
        self.require_not_canceled()?;

        let var_file = format!("-var-file={INPUT}");
        let mut all_args = vec![name, "-no-color", "-input=false"];
        if input.is_some() {
            all_args.push(&var_file);
        }
        all_args.extend(args);

        self.log.say(&format!("$ {} {name}", self.tool.name()))?;
        let start = self.log.size();
        let running = self.tool.run(&all_args, input, self.log.file(), &self.stop);
        let status = self.log.limited(running).await?;
        if status.code().is_some_and(|code| good_codes.contains(&code)) {
            return Ok(status);
        }

        self.require_not_canceled()?;
        Err(self.tool.failure(name, status, &self.log.end_of_step(start)))
    }

    fn prepare_folder(&self) -> Result<()> {
        self.folder.write(self.stack)?;
        self.tidy();

        if self.input.is_some() {
            let link = self.folder.path.join(INPUT);
            platform::link_to_stdin(&link).map_err(|error| Problem::io("create", &link, error))?;
        }
        Ok(())
    }

    async fn init(&self) -> Result<()> {
        let args: &[&str] = if self.stack.provider_upgrade {
            &["-upgrade"]
        } else {
            &[]
        };
        self.step("init", args, None, &[SUCCESS]).await?;
        Ok(())
    }

    /// Writes the root module, runs init, and saves a plan for `apply`.
    pub async fn plan(&self, destroy: bool) -> Result<Plan> {
        self.prepare_folder()?;
        self.init().await?;

        let out = format!("-out={PLAN}");
        let mut args = vec!["-detailed-exitcode", &out];
        if destroy {
            args.push("-destroy");
        }
        let status = self
            .step("plan", &args, self.input.as_ref(), &[SUCCESS, HAS_CHANGES])
            .await?;

        let changed = status.code() == Some(HAS_CHANGES);
        let changes = if changed {
            self.tool.changes(PLAN, &self.stop).await?
        } else {
            Vec::new()
        };
        Ok(Plan { changed, changes })
    }

    pub async fn apply(&self) -> Result<()> {
        // The plan holds every value but the ephemeral ones.
        let needs_input = self.stack.variables.iter().any(|variable| variable.ephemeral);
        let input = if needs_input { self.input.as_ref() } else { None };

        self.step("apply", &[PLAN], input, &[SUCCESS]).await?;
        Ok(())
    }

    pub async fn outputs(&self) -> Result<Outputs> {
        self.tool.outputs(&self.stop).await
    }

    /// Removes the run's files. The saved plan holds secrets in clear, and has no use after its run.
    pub fn tidy(&self) {
        for name in [PLAN, INPUT] {
            let _ = std::fs::remove_file(self.folder.path.join(name));
        }
    }
}
