//! Onboarding the new machines of a stack, each as `provision` would. Their keys pass through memory only.

use std::fmt;
use std::str::FromStr;

use futures_util::StreamExt;
use serde::Serialize;
use serde_json::Value;
use tokio_util::sync::CancellationToken;

use super::super::{Options, print, provision};
use super::Loaded;
use crate::config::Config;
use crate::config::values::parse_duration;
use crate::domain::callback::{CallbackId, State};
use crate::domain::connection::Connection;
use crate::domain::job::JobId;
use crate::domain::provision::ProvisionSpec;
use crate::domain::variables::shown;
use crate::domain::{Problem, Result};
use crate::protocol::CallbackRow;
use crate::secrets::{Keys, Secret, SecretRef};
use crate::stack::hosts::{Hosts, Machine, OnboardedHosts};

/// Each has an engine and an agent of its own, even while `jobs.max_running` keeps it waiting.
const AT_ONCE: usize = 10;

/// What became of one machine.
#[derive(Serialize)]
pub struct Report {
    name: String,
    state: State,
    callback: Option<CallbackId>,
    reason: Option<String>,
}

impl Report {
    fn new(name: String, result: Result<CallbackRow>) -> Self {
        match result {
            Ok(row) => Self {
                name,
                state: row.state,
                callback: Some(row.id),
                reason: row.reason,
            },
            Err(problem) => Self {
                name,
                state: State::Failed,
                callback: None,
                reason: Some(problem.message),
            },
        }
    }

    pub fn is_done(&self) -> bool {
        self.state == State::Done
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "onboarding {}: {}", self.name, self.state)?;
        self.reason.iter().try_for_each(|reason| write!(f, ": {reason}"))
    }
}

/// Refuses an entry that is sure to fail, before its machines are made.
pub fn check(hosts: &Hosts, config: &Config) -> Result<()> {
    let server_type = config.types.require(&hosts.server_type)?;
    if hosts.connects && !server_type.job_spec.action.is_playbook() {
        return Err(Problem::invalid(format!(
            "type {} runs no local playbook, so it takes no groups, keys or connection settings; \
             for AWX, put them in a credential",
            server_type.name
        )));
    }
    hosts
        .outline(server_type.job_spec.connection.outline(&server_type.job_spec.logins))
        .check()
}

async fn read_secret(key: &str, reference: &SecretRef, loaded: &Loaded) -> Result<Secret> {
    if key == "password" {
        reference.resolve_line(&loaded.base).await
    } else {
        reference.resolve(&loaded.base).await
    }
}

/// A key that cannot be read is better found before its machine is made.
pub async fn require_secrets(loaded: &Loaded) -> Result<()> {
    for (key, reference) in loaded.stack.hosts.iter().flat_map(|hosts| &hosts.secrets) {
        read_secret(key, reference, loaded)
            .await
            .map_err(|problem| problem.about(format!("{key} in hosts")))?;
    }
    Ok(())
}

fn field<T: FromStr<Err: fmt::Display>>(machine: &Machine, key: &str) -> Result<Option<T>> {
    machine
        .text(key)
        .map(|text| text.parse())
        .transpose()
        .map_err(|why| Problem::invalid(format!("{key}: {why}")))
}

pub fn connection(machine: &Machine) -> Result<Connection> {
    let timeout = machine.text("timeout").map(|text| parse_duration(&text)).transpose();
    Ok(Connection {
        protocol: field(machine, "connection")?,
        user: field(machine, "user")?,
        port: field(machine, "port")?,
        host_key: field(machine, "host_key")?,
        bastion_host: field(machine, "bastion_host")?,
        bastion_port: field(machine, "bastion_port")?,
        bastion_user: field(machine, "bastion_user")?,
        bastion_host_key: field(machine, "bastion_host_key")?,
        timeout: timeout.map_err(|why| Problem::invalid(format!("timeout: {why}")))?,
    })
}

fn provision_spec(machine: &Machine, server_type: &str) -> Result<ProvisionSpec> {
    let address = field(machine, "address")?.ok_or_else(|| Problem::invalid("its address is empty"))?;
    let groups = match machine.value("groups") {
        Some(Value::Array(groups)) => groups.iter().collect(),
        one => Vec::from_iter(one),
    };
    let variables = machine
        .value("vars")
        .map(|vars| vars.as_object().ok_or(Problem::invalid("vars must be a map")));
    let variables = variables.transpose()?.into_iter().flatten();
    let variables = variables.map(|(name, value)| Ok((name.parse()?, value.clone())));
    Ok(ProvisionSpec {
        name: field(machine, "name")?,
        groups: groups
            .into_iter()
            .map(|group| shown(group).parse())
            .collect::<Result<_>>()?,
        variables: variables.collect::<Result<_>>()?,
        connection: connection(machine)?,
        ..ProvisionSpec::new(server_type.into(), address)
    })
}

async fn keys(machine: &Machine, hosts: &Hosts, loaded: &Loaded) -> Result<Keys> {
    let secret = async |key: &str| match hosts.secrets.get(key) {
        Some(reference) => read_secret(key, reference, loaded).await.map(Some),
        None => Ok(machine.text(key).map(Secret::from)),
    };
    Ok(Keys {
        password: secret("password").await?,
        private_key: secret("private_key").await?,
        bastion_private_key: secret("bastion_private_key").await?,
    })
}

/// `output` is the tool's account of the stack's `hosts`, after the apply that was job `made_by`.
pub async fn new_machines(
    mut ledger: OnboardedHosts,
    output: &Value,
    made_by: JobId,
    loaded: &Loaded,
    stop: &CancellationToken,
    options: &Options,
) -> Result<Vec<Report>> {
    let onboard = async |machine: &Machine, name: &str| {
        let hosts = loaded.stack.hosts.get(machine.entry).filter(|_| !stop.is_cancelled());
        let hosts = hosts.ok_or_else(|| Problem::refused("it was not started"))?;
        let (provision_spec, keys) = (
            provision_spec(machine, &hosts.server_type)?,
            keys(machine, hosts, loaded).await?,
        );
        let show = |line: &str| print::progress_line(options, &format!("{name} | {line}"));
        provision::onboard(
            options,
            provision_spec,
            keys,
            Some(format!("new in the stack of job {made_by}")),
            stop,
            show,
        )
        .await
    };
    ledger.keep_only(output);
    let entries = output.as_array().into_iter().flatten().zip(1..);
    for (_, number) in entries.filter(|(entry, _)| entry["address"].is_null()) {
        print::remark(&format!(
            "entry {number} of hosts has a null address, so it stands for no machine"
        ));
    }
    let one = async |machine: Result<Machine>| match machine {
        Ok(machine) => {
            let name = machine.text("name").or(machine.text("address")).unwrap_or_default();
            let result = onboard(&machine, &name).await;
            (Report::new(name, result), Some(machine))
        }
        Err(problem) => (Report::new("a machine".into(), Err(problem)), None),
    };
    let mut running = futures_util::stream::iter(ledger.new_among(output))
        .map(&one)
        .buffer_unordered(AT_ONCE);
    let mut reports = Vec::new();
    while let Some((report, machine)) = running.next().await {
        // The others go on; at worst this one is onboarded again.
        if let Some(Err(problem)) = machine.filter(|_| report.is_done()).map(|machine| ledger.add(&machine)) {
            print::complain(&problem.message);
        }
        reports.push(report);
    }
    reports.sort_by(|a, b| a.name.cmp(&b.name));
    if reports.iter().all(Report::is_done) {
        ledger.close()?;
    } else {
        ledger.save()?;
        print::complain("not every machine was onboarded; the next apply tries those again");
    }
    Ok(reports)
}
