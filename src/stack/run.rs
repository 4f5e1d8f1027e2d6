//! One run of a stack, as a job: init, plan, and applying that same plan.

use std::path::Path;
use std::process::ExitStatus;

use serde_json::{Map, Value};
use tokio_util::sync::CancellationToken;

use super::document::Checked;
use super::folder::{Folder, holds_variables};
use super::format::Stack;
use super::log::Log;
use super::tool::{Change, Outputs, Tool};
use super::variables::Given;
use crate::domain::text::joined;
use crate::domain::{Problem, Result};
use crate::platform;
use crate::secrets::{ExposeSecret, Secret, SecretRef};

const PLAN: &str = "hostgate.tfplan";
/// A link to standard input. Terraform reads JSON only from a name that ends so.
const INPUT: &str = "hostgate-stdin.tfvars.json";

pub struct Plan {
    /// Also true where only outputs change.
    pub changed: bool,
    pub changes: Vec<Change>,
}

impl Plan {
    /// Whether it deletes or replaces a resource of the module with this title.
    pub fn removes_something_in(&self, module: &str) -> bool {
        let start = format!("module.{module}");
        let removals = self
            .changes
            .iter()
            .filter(|change| ["delete", "replace"].contains(&&*change.action));
        removals
            .filter_map(|change| change.address.strip_prefix(&start))
            .any(|rest| rest.starts_with(['.', '[']))
    }

    pub fn summary(&self) -> String {
        let mut counts = std::collections::BTreeMap::new();
        self.changes
            .iter()
            .for_each(|change| *counts.entry(&change.action).or_insert(0) += 1);
        match joined(
            counts.iter().map(|(action, count)| format!("{count} to {action}")),
            ", ",
        ) {
            _ if !self.changed => "no changes".into(),
            none if none.is_empty() => "only outputs change".into(),
            counted => counted,
        }
    }
}

pub fn require_values(stack: &Stack, folder: &Path) -> Checked<()> {
    let mut open = stack
        .variables
        .iter()
        .filter(|variable| variable.given.is_none() && variable.default.is_none());
    match open.find(|variable| std::env::var_os(format!("TF_VAR_{}", variable.name)).is_none()) {
        Some(variable) if !holds_variables(folder) => Err(variable.place.note(format!(
            "variable `{0}` has no value; give it `value`, `secret` or `default`, or set TF_VAR_{0}",
            variable.name
        ))),
        _ => Ok(()),
    }
}

/// The environment variables that the tool must not inherit.
pub fn withheld(stack: &Stack) -> impl Iterator<Item = String> {
    // OpenTofu would refuse to apply a plan that holds another value.
    let outranked = stack.variables.iter().filter(|variable| variable.given.is_some());
    let logins = stack
        .hosts
        .iter()
        .flat_map(|hosts| hosts.secrets.values())
        .filter_map(|secret| match secret {
            SecretRef::Env(name) if !name.starts_with("TF_VAR_") => Some(name.clone()),
            _ => None,
        });
    outranked
        .map(|variable| format!("TF_VAR_{}", variable.name))
        .chain(logins)
}

/// The variables' values as the tool reads them. Secret references start in `base`.
pub async fn input(stack: &Stack, base: &Path) -> Result<Option<Secret>> {
    let mut values = Map::new();
    for variable in &stack.variables {
        let value = match &variable.given {
            Some(Given::Value(value)) => value.clone(),
            Some(Given::Secret(reference)) => {
                let secret = reference.resolve(base).await;
                secret
                    .map_err(|problem| problem.about(format!("variable {}", variable.name)))?
                    .expose_secret()
                    .into()
            }
            None => continue,
        };
        values.insert(variable.name.clone(), value);
    }
    // One value a line, since an error about one quotes its whole line.
    Ok((!values.is_empty()).then(|| format!("{:#}", Value::Object(values)).into()))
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
            Err(Problem::refused("canceled"))
        } else {
            Ok(())
        }
    }

    /// `good` holds the exit codes that are no failure.
    async fn step(&self, args: &[&str], input: Option<&Secret>, good: &[i32]) -> Result<ExitStatus> {
        self.require_not_canceled()?;
        let (name, rest) = args.split_first().unwrap_or((&"", &[]));
        let variables = format!("-var-file={INPUT}");
        let mut all = vec![*name, "-no-color", "-input=false"];
        all.extend(input.map(|_| variables.as_str()));
        all.extend(rest);
        self.log.say(&format!("$ {} {name}", self.tool.name()))?;
        let start = self.log.size();
        let status = self
            .log
            .limited(self.tool.run(&all, input, self.log.file(), &self.stop))
            .await?;
        if status.code().is_some_and(|code| good.contains(&code)) {
            return Ok(status);
        }
        self.require_not_canceled()?;
        Err(self.tool.failure(name, status, &self.log.end_of_step(start)))
    }

    pub async fn plan(&self, destroy: bool) -> Result<Plan> {
        const HAS_CHANGES: i32 = 2;
        self.folder.write(self.stack)?;
        self.tidy();
        if self.input.is_some() {
            let link = self.folder.path.join(INPUT);
            platform::link_to_stdin(&link).map_err(|error| Problem::io("create", &link, error))?;
        }
        let init: &[_] = if self.stack.provider_upgrade {
            &["init", "-upgrade"]
        } else {
            &["init"]
        };
        self.step(init, None, &[0]).await?;
        let out = format!("-out={PLAN}");
        let args = Vec::from_iter(
            ["plan", "-detailed-exitcode", &out]
                .into_iter()
                .chain(destroy.then_some("-destroy")),
        );
        let changed = self.step(&args, self.input.as_ref(), &[0, HAS_CHANGES]).await?.code() == Some(HAS_CHANGES);
        Ok(Plan {
            changed,
            changes: if changed {
                self.tool.changes(PLAN, &self.stop).await?
            } else {
                Vec::new()
            },
        })
    }

    pub async fn apply(&self) -> Result<()> {
        // The plan holds every value but the ephemeral ones.
        let input = self
            .input
            .as_ref()
            .filter(|_| self.stack.variables.iter().any(|variable| variable.ephemeral));
        self.step(&["apply", PLAN], input, &[0]).await.map(drop)
    }

    pub async fn outputs(&self) -> Result<Outputs> {
        self.tool.outputs(&self.stop).await
    }

    /// The plan holds secrets in clear, and has no use after its run.
    pub fn tidy(&self) {
        for name in [PLAN, INPUT] {
            let _ = std::fs::remove_file(self.folder.path.join(name));
        }
    }
}
