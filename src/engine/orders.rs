//! Operators' orders: opening and approving one at once, and ending those whose command has gone.

use jiff::Timestamp;

use super::Engine;
use super::conclusion::Ending;
use super::decisions::{enqueue, recorded_reason};
use crate::config::{ServerType, Types};
use crate::domain::access::Actor;
use crate::domain::attempt::{Attempt, Cause, Step};
use crate::domain::audit::Deed;
use crate::domain::callback::{Callback, Claims, Evidence, Source};
use crate::domain::job::{Backend, Verdict};
use crate::domain::order::Order;
use crate::domain::{Problem, ProblemKind, Result};
use crate::protocol::{CallbackRow, Provision};
use crate::secrets::hashing::random_hex;

const ABANDONED: &str = "interrupted: the command that ran it has ended; check the machine, then relaunch";

/// The type that an order names, or one made of the playbook that it names, which is taken out of the order.
fn take_type(order: &mut Order, types: &Types) -> Result<ServerType> {
    match order.playbook.take() {
        None => types.require(&order.server_type).cloned(),
        // Whoever chooses the playbook chooses what code runs on this machine.
        Some(_) if order.remote => Err(Problem::new(
            ProblemKind::Forbidden,
            "a server runs only the playbooks of its own types; add a type there, and give --type",
        )),
        Some(playbook) => ServerType::for_playbook(playbook),
    }
}

impl Engine {
    pub(super) async fn provision(&self, actor: Actor, Provision { order, reason }: Provision) -> Result<CallbackRow> {
        let (setup, reason) = (self.setup(), recorded_reason(reason));
        let mut order = Order {
            brought: setup.local.brought(),
            remote: actor.remote,
            ..*order
        };
        let server_type = take_type(&mut order, &setup.config.types)?;
        let claims = Claims {
            server_type: Some(server_type.name.clone()),
            addresses: order.host.ip().into_iter().collect(),
            hostname: order.host.ip().is_none().then(|| order.host.to_string()),
            ssh_host_keys: order.connection.host_key.iter().map(ToString::to_string).collect(),
            ..Claims::default()
        };
        let auto_approval = format!("{} vouches for it", actor.name);
        let evidence = Evidence {
            auto_approval,
            ..Evidence::first_seen_at(Timestamp::now())
        };
        let name = order.temporary_name(&setup.config.cleanup.prefix);
        let mut callback = Callback::pending(Source::Provision, random_hex::<16>()?, claims, evidence, name);
        callback.order = Some(order);
        let mut plan = server_type.plan_for(&callback)?;
        // Keys cannot follow the job to another process, and nor can the environment that the command was given.
        if plan.backend() == Backend::Local && !self.is_in_charge() {
            plan.keeper = Some(self.owner.id.clone());
        }
        let id = self
            .store
            .write(move |db| {
                db.insert_callback(&mut callback)?;
                let what = format!("{} of {}", callback.source, plan.require_address()?);
                db.chronicle(&actor.name, Deed::Call, &callback, &what)?;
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
                .keeper
                .as_ref()
                .is_some_and(|keeper| !self.owner.is_alive(keeper))
            {
                self.end(&attempt, Ending::Judged(Verdict::Interrupted(ABANDONED.into())))
                    .await?;
            }
        }
        Ok(())
    }
}
