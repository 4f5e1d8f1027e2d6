//! `hostgate provision`: opens a callback for a machine that did not call in, and approves it.

use super::Queue;
use crate::config::{self, Config};
use crate::domain::access::Actor;
use crate::domain::approvals::{Approval, PlanApproval, Proposal};
use crate::domain::attempt::Cause;
use crate::domain::audit::AuditAction;
use crate::domain::callback::{Callback, CallbackId, Claims, Evidence, Source};
use crate::domain::choices::Choices;
use crate::domain::job::Backend;
use crate::domain::provision::ProvisionSpec;
use crate::domain::{Problem, Result};
use crate::engine::approvers::{self, Approvals};
use crate::engine::attempts::enqueue;
use crate::engine::callbacks::recorded_reason;
use crate::engine::names;
use crate::planning::approval::{self, Facts};
use crate::planning::{ServerType, Types};
use crate::protocol::Provision;
use crate::secrets::hashing::random_hex;
use crate::store::Db;

impl Queue {
    pub async fn provision(&self, actor: Actor, request: Provision) -> Result<CallbackId> {
        let config = self.config.get();
        let reason = recorded_reason(request.reason.as_deref());

        // The engine sets these two, whatever the request says.
        let mut spec = *request.provision_spec;
        spec.supplied_secrets = config.backends.supplied_secrets();
        spec.remote = actor.remote;

        let server_type = take_type(&mut spec, &config.types)?;
        let mut callback = self.callback_for(&config, spec, &server_type, &actor.name)?;
        let mut plan = server_type.plan_for(&callback, None)?;

        // Keys cannot follow the job to another process, and nor can the environment that the command was given.
        if plan.stage_backends().any(Backend::runs_child_processes) && !self.scope.is_serving() {
            plan.pinned_process = Some(self.processes.own_id());
        }

        let lookup = self.names.look_up(&config, &plan).await?;
        let save = move |db: &Db| {
            db.insert_callback(&mut callback)?;
            let mut settled = plan.clone();
            names::settle(db, &config, callback.id, &mut settled, &lookup, 0)?;

            let arrival = format!("{} of {}", callback.source, plan.require_address()?);
            db.audit_callback(&actor.name, AuditAction::Call, &callback, &arrival)?;

            let first = PlanApproval {
                approval: Approval {
                    by: actor.name.clone(),
                    at: db.now(),
                    reason: reason.clone(),
                },
                proposal: Proposal::new(&actor, None, &Choices::default()),
                plan,
            };
            if approvers::count(db, &config, &mut callback, first, &mut settled)? == Approvals::Enough {
                names::reserve(db, callback.id, &settled)?;
                enqueue(db, &mut callback, settled, Cause::Approval, &actor.name, &reason)?;
            }
            Ok(callback.id)
        };
        self.store.write(save).await
    }

    fn callback_for(
        &self,
        config: &Config,
        spec: ProvisionSpec,
        server_type: &ServerType,
        operator: &str,
    ) -> Result<Callback> {
        let now = self.clock.now();
        let claims = Claims {
            server_type: Some(server_type.name.clone()),
            addresses: spec.host.ip().into_iter().collect(),
            hostname: spec.host.ip().is_none().then(|| spec.host.to_string()),
            ssh_host_keys: spec.connection.host_key.iter().map(ToString::to_string).collect(),
            ..Claims::default()
        };

        let name = spec.temporary_name(&config.cleanup.prefix);
        let mut callback = Callback::pending(
            Source::Provision,
            random_hex::<16>()?,
            claims,
            Evidence::first_seen_at(now),
            name,
        );
        callback.provision_spec = Some(spec);

        let facts = Facts {
            operator: Some(operator),
            ..Facts::about(&callback, &config.types, now)
        };
        callback.evidence.auto_approval = approval::decide(&facts).to_string();
        Ok(callback)
    }
}

/// The type that the request names, or one made of its playbook. The playbook is taken out, so that it is not stored.
fn take_type(spec: &mut ProvisionSpec, types: &Types) -> Result<ServerType> {
    match spec.playbook.take() {
        None => types.require(&spec.server_type).cloned(),
        // Whoever chooses the playbook chooses what code runs on this machine.
        Some(_) if spec.remote => Err(Problem::forbidden(
            "a server runs only the playbooks of its own types; add a type there, and give --type",
        )),
        Some(playbook) => config::playbook_type(playbook),
    }
}
