//! Forgetting the host key of a bastion that a stack is about to remove, since the next one there will have another.

use serde_json::Value;

use super::onboard;
use crate::config::{Config, Home};
use crate::domain::Result;
use crate::files;
use crate::ssh;
use crate::stack::hosts::{self, Hosts};
use crate::stack::run::{Plan, Run};

/// A bastion whose address comes from no module is not the stack's own, and outlasts it.
fn loses_its_bastion(hosts: &Hosts, plan: &Plan, is_destroy: bool) -> bool {
    let modules = hosts
        .terms
        .get("bastion_host")
        .map(|term| term.modules())
        .unwrap_or_default();
    modules
        .iter()
        .any(|module| is_destroy || plan.removes_something_in(module))
}

/// `output` is the tool's account of the stack's `hosts`, before the apply. After a failed one it may be gone.
pub fn forget_removed(
    run: &Run,
    plan: &Plan,
    is_destroy: bool,
    output: &Value,
    config: &Config,
    home: &Home,
) -> Result<()> {
    let records = home.state_dir().join("known_hosts");
    for machine in hosts::machines(output).iter().flatten() {
        let hosts = run
            .stack
            .hosts
            .get(machine.entry)
            .filter(|hosts| loses_its_bastion(hosts, plan, is_destroy));
        let Some(hosts) = hosts else { continue };
        // With settings that cannot be read, it was never connected to.
        let Ok(own) = onboard::connection(machine) else {
            continue;
        };

        let of_type = config
            .types
            .find(&hosts.server_type)
            .map(|found| found.job_spec.connection.clone());
        let Some((address, port)) = ssh::bastion_of(&own.over(of_type.unwrap_or_default())) else {
            continue;
        };
        if files::remove_if_present(&ssh::bastion_record(&records, &address, port))? {
            run.log
                .say(&format!("forgot the host key of the bastion {address} port {port}"))?;
        }
    }
    Ok(())
}
