//! Operators' orders: opening and approving one at once, and ending those whose command has gone.

use jiff::Timestamp;

use super::Engine;
use super::conclusion::Ending;
use super::decisions::{enqueue, recorded_reason};
use crate::config;
use crate::domain::access::Actor;
use crate::domain::attempt::{Attempt, Cause, Step};
use crate::domain::audit::AuditAction;
use crate::domain::callback::{Callback, Claims, Evidence, Source};
use crate::domain::job::{Backend, Verdict};
use crate::domain::provision::ProvisionSpec;
use crate::domain::{Problem, ProblemKind, Result};
use crate::planning::{ServerType, Types};
use crate::protocol::{CallbackRow, Provision};
use crate::secrets::hashing::random_hex;

const ABANDONED: &str = "interrupted: the command that ran it has ended; check the machine, then relaunch";

/// The type that an order names, or one made of the playbook that it names, which is taken out of the order.
fn take_type(provision_spec: &mut ProvisionSpec, types: &Types) -> Result<ServerType> {
    match provision_spec.playbook.take() {
        None => types.require(&provision_spec.server_type).cloned(),
        // Whoever chooses the playbook chooses what code runs on this machine.
        Some(_) if provision_spec.remote => Err(Problem::new(
            ProblemKind::Forbidden,
            "a server runs only the playbooks of its own types; add a type there, and give --type",
        )),
        Some(playbook) => config::playbook_type(playbook),
    }
}

impl Engine {
    pub(super) async fn provision(
        &self,
        actor: Actor,
        Provision { provision_spec, reason }: Provision,
    ) -> Result<CallbackRow> {
        let (setup, reason) = (self.setup(), recorded_reason(reason));
        let mut provision_spec = ProvisionSpec {
            supplied_secrets: setup.local.supplied_secrets(),
            remote: actor.remote,
            ..*provision_spec
        };
        let server_type = take_type(&mut provision_spec, &setup.config.types)?;
        let claims = Claims {
            server_type: Some(server_type.name.clone()),
            addresses: provision_spec.host.ip().into_iter().collect(),
            hostname: provision_spec
                .host
                .ip()
                .is_none()
                .then(|| provision_spec.host.to_string()),
            ssh_host_keys: provision_spec
                .connection
                .host_key
                .iter()
                .map(ToString::to_string)
                .collect(),
            ..Claims::default()
        };
        let auto_approval = format!("{} vouches for it", actor.name);
        let evidence = Evidence {
            auto_approval,
            ..Evidence::first_seen_at(Timestamp::now())
        };
        let name = provision_spec.temporary_name(&setup.config.cleanup.prefix);
        let mut callback = Callback::pending(Source::Provision, random_hex::<16>()?, claims, evidence, name);
        callback.provision_spec = Some(provision_spec);
        let mut plan = server_type.plan_for(&callback)?;
        // Keys cannot follow the job to another process, and nor can the environment that the command was given.
        if plan.backend() == Backend::Local && !self.is_in_charge() {
            plan.pinned_process = Some(self.owner.id.clone());
        }
        let id = self
            .store
            .write(move |db| {
                db.insert_callback(&mut callback)?;
                let what = format!("{} of {}", callback.source, plan.require_address()?);
                db.audit_callback(&actor.name, AuditAction::Call, &callback, &what)?;
                enqueue(db, &mut callback, plan, Cause::Approval, &actor.name, &reason).map(|()| callback.id)
            })
            .await?;
        self.wake.scheduler.notify_one();
        self.callback_row(id).await
    }

    /// Nobody can run these, so any engine frees their slots and host names, whoever's work it is in charge of.
    pub(super) async fn end_abandoned(&self, kept: Vec<Attempt>) -> Result<()> {
        for attempt in kept
            .into_iter()
            .filter(|attempt| attempt.step == Step::Waiting || attempt.step.is_under_way())
        {
            if attempt
                .plan
                .pinned_process
                .as_ref()
                .is_some_and(|pinned_process| !self.owner.is_alive(pinned_process))
            {
                self.end(&attempt, Ending::Judged(Verdict::Interrupted(ABANDONED.into())))
                    .await?;
            }
        }
        Ok(())
    }
}
