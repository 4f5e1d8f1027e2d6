//! Forgets the host key of a bastion that a stack is about to remove, since the next one there will have another key.

use serde_json::Value;

use super::machine;
use crate::backends::StateFiles;
use crate::backends::local::host_keys;
use crate::config::Config;
use crate::domain::Result;
use crate::ssh;
use crate::stack::hosts::{self, Hosts};
use crate::stack::run::{Plan, Run};

/// `hosts_output` is the tool's output for the stack's `hosts` before the apply. After a failed apply it may be gone.
pub async fn forget_removed(
    run: &Run<'_>,
    plan: &Plan,
    is_destroy: bool,
    hosts_output: &Value,
    config: &Config,
    files: &StateFiles,
) -> Result<()> {
    for machine in hosts::machines(hosts_output).iter().flatten() {
        let Some(entry) = run.stack.hosts.get(machine.entry) else {
            continue;
        };
        if !loses_its_bastion(entry, plan, is_destroy) {
            continue;
        }
        // A machine whose settings cannot be read was never connected to.
        let Ok(own_settings) = machine::connection(machine) else {
            continue;
        };

        let server_type = config.types.find(&entry.server_type);
        let playbook = server_type.and_then(|found| found.stages().find(|stage| stage.action.is_playbook()));
        let type_settings = playbook.map(|stage| stage.connection.clone());
        let connection = own_settings.over(type_settings.unwrap_or_default());
        let Some((address, port)) = ssh::bastion_of(&connection) else {
            continue;
        };

        let name = ssh::bastion_record_name(&address, port);
        if files.write(move |files| host_keys::forget(files, &name)).await? {
            let line = format!("forgot the host key of the bastion {address} port {port}");
            run.log.say(&line)?;
        }
    }
    Ok(())
}

/// A bastion whose address comes from no module does not belong to the stack, and outlasts it.
fn loses_its_bastion(entry: &Hosts, plan: &Plan, is_destroy: bool) -> bool {
    let Some(address) = entry.terms.get("bastion_host") else {
        return false;
    };

    let modules = address.modules();
    modules
        .iter()
        .any(|module| is_destroy || plan.removes_something_in(module))
}
