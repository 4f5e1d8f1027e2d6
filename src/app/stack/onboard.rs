//! Provisions the machines that an apply has made, each as `hostgate provision` would.

use std::fmt;

use futures_util::StreamExt;
use serde::Serialize;
use serde_json::Value;
use tokio_util::sync::CancellationToken;

use super::{StackFile, machine};
use crate::app::{Context, provision};
use crate::config::Config;
use crate::domain::callback::{CallbackId, State};
use crate::domain::job::JobId;
use crate::domain::{Code, Problem, Result};
use crate::protocol::CallbackRow;
use crate::stack::hosts::{Hosts, Machine, OnboardedHosts};

/// Each machine has an engine and an SSH agent of its own, even while `jobs.max_running` keeps it waiting.
const MAX_AT_ONCE: usize = 10;

/// What became of one machine.
#[derive(Serialize)]
pub struct HostResult {
    name: String,
    state: State,
    callback: Option<CallbackId>,
    reason: Option<String>,
    /// Set if `reason` is the message of an error, and not the outcome of a callback.
    #[serde(skip_serializing_if = "Option::is_none")]
    code: Option<Code>,
}

impl HostResult {
    fn new(name: String, result: Result<CallbackRow>) -> Self {
        match result {
            Ok(row) => Self {
                name,
                state: row.state,
                callback: Some(row.id),
                reason: row.reason,
                code: None,
            },
            Err(problem) => Self {
                name,
                state: State::Failed,
                callback: None,
                code: Some(problem.code),
                reason: Some(problem.message),
            },
        }
    }

    pub fn is_done(&self) -> bool {
        self.state == State::Done
    }
}

impl fmt::Display for HostResult {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "onboarding {}: {}", self.name, self.state)?;
        match &self.reason {
            Some(reason) => write!(f, ": {reason}"),
            None => Ok(()),
        }
    }
}

/// Refuses an entry of `hosts` that is sure to fail, before its machines are made.
pub fn check_entry(entry: &Hosts, config: &Config) -> Result<()> {
    let server_type = config.types.require(&entry.server_type)?;
    let has_handover = server_type.handover.is_some();
    if entry.has_any(&["adopt"]) && !has_handover {
        let name = &server_type.name;
        return Err(Problem::invalid(format!(
            "type {name} has no hand-over, so there is no host to adopt; add [types.{name}.handover]"
        )));
    }

    let needs_playbook = entry.connects || (entry.has_any(&["groups"]) && !has_handover);
    if needs_playbook && !server_type.has_playbook() {
        return Err(Problem::invalid(format!(
            "type {} runs no local playbook, so it takes no groups, keys or connection settings; \
             for AWX, put them in a credential",
            server_type.name
        )));
    }

    let mut playbooks = server_type.stages().filter(|stage| stage.action.is_playbook());
    playbooks.try_for_each(|stage| entry.outline(stage.connection.outline(&stage.logins)).check())
}

pub struct Onboarding<'a> {
    pub context: &'a Context,
    pub file: &'a StackFile,
    /// The apply that made the machines.
    pub job: JobId,
    pub stop: &'a CancellationToken,
}

impl Onboarding<'_> {
    /// Provisions each machine in `hosts_output` that is not in `onboarded` yet. Returns the results by name.
    pub async fn run(&self, mut onboarded: OnboardedHosts, hosts_output: &Value) -> Result<Vec<HostResult>> {
        onboarded.keep_only(hosts_output);
        self.note_entries_without_address(hosts_output);

        let mut running = futures_util::stream::iter(onboarded.new_among(hosts_output))
            .map(|machine| self.onboard(machine))
            .buffer_unordered(MAX_AT_ONCE);
        let mut results = Vec::new();
        while let Some((result, done)) = running.next().await {
            // The others go on if this cannot be saved. At worst, the next apply provisions this machine again.
            if let Some(machine) = done
                && let Err(problem) = onboarded.add(&machine)
            {
                self.context.warn(&problem.message);
            }
            results.push(result);
        }
        results.sort_by(|a, b| a.name.cmp(&b.name));

        if results.iter().all(HostResult::is_done) {
            onboarded.close()?;
        } else {
            onboarded.save()?;
            let warning = "not every machine was onboarded; the next apply tries those again";
            self.context.warn(warning);
        }
        Ok(results)
    }

    fn note_entries_without_address(&self, hosts_output: &Value) {
        let entries = hosts_output.as_array().into_iter().flatten();
        for (entry, number) in entries.zip(1..) {
            if entry["address"].is_null() {
                self.context.note(&format!(
                    "entry {number} of hosts has a null address, so it was skipped"
                ));
            }
        }
    }

    /// Returns the result, and the machine if it is now provisioned.
    async fn onboard(&self, machine: Result<Machine>) -> (HostResult, Option<Machine>) {
        let machine = match machine {
            Ok(machine) => machine,
            Err(problem) => return (HostResult::new("a machine".into(), Err(problem)), None),
        };

        let name = machine.text("name").or(machine.text("address")).unwrap_or_default();
        let callback = self.provision(&machine, &name).await;
        let result = HostResult::new(name, callback);
        let done = result.is_done().then_some(machine);
        (result, done)
    }

    async fn provision(&self, machine: &Machine, name: &str) -> Result<CallbackRow> {
        let entry = self.file.stack.hosts.get(machine.entry);
        let Some(entry) = entry.filter(|_| !self.stop.is_cancelled()) else {
            return Err(
                Problem::refused("provisioning was not started, because the job was canceled")
                    .with_code(Code::Interrupted),
            );
        };

        let request = provision::Request {
            spec: machine::provision_spec(machine, &entry.server_type)?,
            keys: machine::keys(machine, entry, self.file).await?,
            reason: Some(format!("new in the stack of job {}", self.job)),
        };
        let on_output = |line: &str| self.context.output(&format!("{name} | {line}"));
        provision::run(self.context, request, self.stop, on_output).await
    }
}
