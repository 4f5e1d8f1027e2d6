//! Mirroring outside systems' queues in ours, and passing decisions back.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;

use super::Engine;
use super::admission::open_record;
use super::decisions::close_by_decision;
use super::housekeeping::expire;
use crate::backends::{Gate, GateState};
use crate::domain::audit::Deed;
use crate::domain::callback::{Callback, CallbackId, Evidence, State, host_name};
use crate::domain::{Problem, Result};

const GATE_POLL: Duration = Duration::from_secs(8);
/// The first screen's requests go first.
const FIRST_POLL_AFTER: Duration = Duration::from_secs(1);
const OUTSIDE: &str = "decided outside hostgate";
const GLANCE: Duration = Duration::from_secs(2);

impl Engine {
    pub(super) async fn watch_gates(self: Arc<Self>) {
        tokio::time::sleep(FIRST_POLL_AFTER).await;
        loop {
            // While the controller is down, the job watcher alone keeps trying, and reports it.
            if self.controller_is_answering() {
                self.mirror_gates().await;
            }
            tokio::time::sleep(GATE_POLL).await;
        }
    }

    /// For a command with no engine behind it, which must not hang on a controller that is down.
    pub(super) async fn glance_at_gates(&self) {
        let _ = tokio::time::timeout(GLANCE, self.mirror_gates()).await;
    }

    async fn mirror_gates(&self) {
        let setup = self.setup();
        for gate in setup.gates() {
            if let Err(problem) = self.mirror(gate, &setup.config.cleanup.prefix).await {
                tracing::warn!(source = %gate.source(), %problem, "cannot read what waits at a gate");
            }
        }
    }

    async fn mirror(&self, gate: &dyn Gate, prefix: &str) -> Result<()> {
        let source = gate.source();
        let known = self.store.read(move |db| db.pending_at_gate(source)).await?;
        let waiting = gate.waiting().await?;
        // One item that cannot be read must not hide the rest.
        let skip_if_lasting = |result: Result<()>| match result {
            Err(problem) if !problem.is_passing() => {
                tracing::warn!(%source, %problem, "cannot read an item");
                Ok(())
            }
            result => result,
        };
        for key in waiting.iter().filter(|key| known.iter().all(|callback| callback.key != **key)) {
            skip_if_lasting(self.mirror_arrival(gate, key, prefix).await)?;
        }
        for callback in known.iter().filter(|callback| !waiting.contains(&callback.key)) {
            let _one_at_a_time = self.gate_decisions.lock().await;
            let recorded =
                async { self.record_gate_state(callback.id, gate.state(&callback.key).await?, OUTSIDE.into()).await };
            skip_if_lasting(recorded.await)?;
        }
        Ok(())
    }

    async fn mirror_arrival(&self, gate: &dyn Gate, key: &str, prefix: &str) -> Result<()> {
        let (source, item, setup) = (gate.source(), gate.describe(key).await?, self.setup());
        let name =
            item.claims.addresses.first().map_or(item.name, |ip| host_name(prefix, item.claims.mac.as_ref(), *ip));
        let auto_approval = "not approved automatically: only a person passes this gate".into();
        let evidence = Evidence { auto_approval, ..Evidence::first_seen_at(Timestamp::now()) };
        let mut callback = Callback::pending(source, key.into(), item.claims, evidence, name);
        callback.consequence = Some(item.consequence);
        self.store
            .write(move |db| {
                if db.latest_with_key(&callback.key)?.is_some() {
                    return Ok(());
                }
                match item.job.map(|job| setup.attempt_behind(db, job)).transpose()?.flatten() {
                    // A step of a workflow that we launched is the same machine, not a clone of it.
                    Some(ours) => {
                        callback.previous = Some(ours.callback);
                        db.insert_callback(&mut callback)?;
                    }
                    None => open_record(db, &mut callback, |_| {})?,
                }
                db.chronicle(&source.to_string(), Deed::Call, &callback, &callback.key)
            })
            .await
    }

    async fn record_gate_state(&self, id: CallbackId, state: GateState, reason: String) -> Result<()> {
        self.persist(move |db| match state {
            _ if db.callback(id)?.state != State::Pending => Ok(()),
            GateState::Waiting => Ok(()),
            GateState::Approved { by } => close_by_decision(db, id, true, &by, &reason),
            GateState::Denied { by } => close_by_decision(db, id, false, &by, &reason),
            GateState::Gone(why) => expire(db, db.callback(id)?, why),
        })
        .await
    }

    /// Tells the gate, and believes only what it reads back.
    pub(super) async fn decide_at_gate(
        &self,
        callback: &Callback,
        approve: bool,
        by: String,
        reason: String,
    ) -> Result<()> {
        let (setup, id) = (self.setup(), callback.id);
        let gate = setup.gate(callback.source)?;
        // Otherwise the mirror could record our own decision as one made outside.
        let _one_at_a_time = self.gate_decisions.lock().await;
        self.store.read(move |db| db.callback(id)?.require_pending()).await?;
        let told = gate.decide(&callback.key, approve).await;
        // A lost reply may hide a decision that was taken.
        let may_be_ours = told.as_ref().map_or_else(Problem::is_passing, |taken| *taken);
        match gate.state(&callback.key).await? {
            GateState::Approved { .. } if approve && may_be_ours => {
                self.record_gate_state(id, GateState::Approved { by }, reason).await
            }
            GateState::Denied { .. } if !approve && may_be_ours => {
                self.record_gate_state(id, GateState::Denied { by }, reason).await
            }
            GateState::Waiting => {
                Err(told.err().unwrap_or_else(|| Problem::refused("the decision did not take; try again")))
            }
            other => {
                self.record_gate_state(id, other, OUTSIDE.into()).await?;
                self.store.read(move |db| db.callback(id)?.require_pending()).await
            }
        }
    }
}
