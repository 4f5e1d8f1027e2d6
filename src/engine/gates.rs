//! Mirroring outside systems' queues in ours.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use jiff::Timestamp;

use super::admission::open_record;
use super::gate_decisions::may_be_on_its_way;
use super::setup::Setup;
use super::vouching::weigh;
use super::{Engine, HomeLock};
use crate::backends::{Gate, GateState, Voucher, Waiting};
use crate::domain::audit::AuditAction;
use crate::domain::callback::{Callback, Evidence, Source, State, host_name};
use crate::domain::time::brief;
use crate::domain::warning::{self, Warning, WarningCode};
use crate::domain::{Problem, ProblemKind, Result};
use crate::store::Db;

/// The first screen's requests go first.
const FIRST_POLL_AFTER: Duration = Duration::from_secs(1);
const OWN_REQUEST_POLL: Duration = Duration::from_secs(3);
const WHILE_NOT_SET_UP: Duration = Duration::from_secs(4);

/// Either of two that want one name may be the impostor, so the first gets the warning too.
fn warn_rivals(db: &Db, new: &Callback) -> Result<()> {
    let is_rival =
        |other: &Callback| other.host_name == new.host_name && other.claims.fingerprint != new.claims.fingerprint;
    for mut rival in db.pending_at_gate(new.source)?.into_iter().filter(is_rival) {
        let conflict = Warning::new(
            WarningCode::NameTaken,
            format!("callback {} claims the same name", new.id),
        );
        if warning::add(&mut rival.warnings, conflict) {
            db.save_callback(&rival)?;
        }
    }
    Ok(())
}

/// `earlier` is the last record of this same request, which has ended.
fn record_arrival(db: &Db, setup: &Setup, mut new: Callback, item: Waiting, earlier: Option<Callback>) -> Result<()> {
    if db.latest_with_key(&new.key)?.map(|latest| latest.id) != earlier.as_ref().map(|earlier| earlier.id) {
        return Ok(());
    }
    let mut found = item.warnings;
    found.extend(
        earlier
            .iter()
            .filter(|earlier| earlier.state != State::Expired)
            .map(warning::seen_before),
    );
    let expected = db.expected_key(new.source, &new.host_name)?;
    if let Some(key) = expected.as_ref().filter(|key| !key.is_for(&new.claims)) {
        let why = format!("{} made another key for this name: {}", key.by, key.fingerprint);
        found.push(Warning::new(WarningCode::NameTaken, why));
    }
    match item.job.map(|job| setup.attempt_behind(db, job)).transpose()?.flatten() {
        // A step of a workflow that we launched is the same machine, not a clone of it.
        Some(ours) => {
            new.previous = Some(ours.callback);
            db.insert_callback(&mut new)?;
        }
        None => open_record(db, &mut new, |new| {
            new.previous = earlier.as_ref().map(|earlier| earlier.id).or(new.previous);
            for found in found {
                warning::add(&mut new.warnings, found);
            }
        })?,
    }
    if new
        .warnings
        .iter()
        .any(|warning| warning.code == WarningCode::NameTaken)
    {
        warn_rivals(db, &new)?;
    }
    let lifetime = setup.config.listener.expire_after;
    let voucher = match expected.filter(|key| key.is_for(&new.claims) && key.has_lapsed(lifetime, Timestamp::now())) {
        Some(key) => Voucher::None(format!(
            "{} made this key for it, but more than {} ago (listener.expire_after)",
            key.by,
            brief(lifetime)
        )),
        None => item.voucher,
    };
    weigh(db, &mut new, voucher)?;
    db.save_callback(&new)?;
    db.audit_callback(
        &new.source.to_string(),
        AuditAction::Call,
        &new,
        new.claims.fingerprint.as_ref().unwrap_or(&new.key),
    )
}

impl Engine {
    pub(super) async fn watch_gate(self: Arc<Self>, source: Source) {
        tokio::time::sleep(FIRST_POLL_AFTER).await;
        loop {
            let setup = self.setup();
            let gate = setup.gate(source).ok();
            // While the controller is down, the job watcher alone keeps trying, and reports it.
            let mirrored = match gate.filter(|_| source != Source::AwxApproval || self.controller_is_answering()) {
                Some(gate) => {
                    let round = async { self.mirror(gate).await.and(self.approve_vouched(source, None).await) };
                    self.watched(source.into(), round).await
                }
                None => Ok(()),
            };
            self.report_gate(source, mirrored);
            tokio::time::sleep(gate.map_or(WHILE_NOT_SET_UP, |gate| gate.pace().poll_every)).await;
        }
    }

    /// With no engine in charge, a job would wait in vain for its machine's request. So the command that runs it
    /// passes that request, and no other.
    pub(super) async fn watch_own_requests(self: Arc<Self>) {
        loop {
            tokio::time::sleep(OWN_REQUEST_POLL).await;
            let attempts = self.store.read(|db| db.attempts_under_way()).await;
            self.report_failure("own requests", "a machine's request may be left waiting", &attempts);
            for attempt in attempts
                .iter()
                .flatten()
                .filter(|attempt| self.drives(attempt.callback))
            {
                let (setup, waits_at) = (self.setup(), attempt.plan.job_spec.action.waits_at());
                let Some(source) = waits_at.filter(|_| !HomeLock::is_held(&self.home)) else {
                    continue;
                };
                let passed = async {
                    self.mirror(setup.gate(source)?)
                        .await
                        .and(self.approve_vouched(source, Some(&attempt.marker)).await)
                };
                self.report_gate(source, passed.await);
            }
        }
    }

    /// For a command with no engine behind it, which must not hang on a system that is down.
    pub(super) async fn glance_at_gates(&self) {
        let setup = self.setup();
        let glance = async |gate: &dyn Gate| {
            let patience = gate.pace().patience;
            let slow = |_| {
                Err(Problem::unavailable(format!(
                    "it was not read to its end in {}",
                    brief(patience)
                )))
            };
            self.report_gate(
                gate.source(),
                tokio::time::timeout(patience, self.mirror(gate))
                    .await
                    .unwrap_or_else(slow),
            );
        };
        join_all(setup.gates().into_iter().map(glance)).await;
    }

    fn report_gate(&self, source: Source, mirrored: Result<()>) {
        let alert = mirrored
            .err()
            .map(|problem| format!("{source} requests may be missing: {problem}"));
        self.report(source.into(), alert);
    }

    async fn mirror(&self, gate: &dyn Gate) -> Result<()> {
        let source = gate.source();
        let known = self.store.read(move |db| db.pending_at_gate(source)).await?;
        let waiting = gate.waiting().await?;
        // One item that cannot be read must not hide the rest.
        let mut first_skipped = Ok(());
        let mut skip_if_lasting = |result: Result<()>| match result {
            // It went between the list and the look at it.
            Err(problem) if problem.kind == ProblemKind::NotFound => Ok(()),
            Err(problem) if !problem.is_retryable() => {
                first_skipped = first_skipped.clone().and(Err(problem));
                Ok(())
            }
            result => result,
        };
        let (listed, mut open): (HashSet<&String>, _) = (waiting.iter().collect(), 0);
        // Departures come first, or a request that has gone would be taken for the rival of its successor.
        for callback in &known {
            if !listed.contains(&callback.key) {
                skip_if_lasting(self.mirror_departure(gate, callback, self.drives(callback.id)).await)?;
                continue;
            }
            open += 1;
            if let Some(lost) = callback
                .deciding
                .clone()
                .filter(|decision| !may_be_on_its_way(decision))
            {
                self.withdraw(
                    callback.id,
                    lost,
                    Problem::refused(format!("{source} never acted on it")),
                )
                .await?;
            }
        }
        let known: HashSet<&String> = known.iter().map(|callback| &callback.key).collect();
        // Anyone who can reach the outside system can make a request there.
        let most = self.setup().config.listener.max_open_per_token;
        for (key, open) in waiting.iter().filter(|key| !known.contains(key)).zip(open..) {
            if open >= most {
                let fix = "decide some, or raise listener.max_open_per_token";
                return Err(Problem::refused(format!("{most} of them are open already; {fix}")));
            }
            skip_if_lasting(self.mirror_arrival(gate, key).await)?;
        }
        first_skipped
    }

    async fn mirror_arrival(&self, gate: &dyn Gate, key: &str) -> Result<()> {
        let (setup, owned) = (self.setup(), key.to_owned());
        let earlier = self.store.read(move |db| db.latest_with_key(&owned)).await?;
        // The list may be older than the decision that ended that record.
        if let Some(earlier) = &earlier
            && (earlier.state == State::Pending || gate.state(key).await? != GateState::Waiting)
        {
            return Ok(());
        }
        let item = gate.describe(key).await?;
        let temporary = |ip: &_| host_name(&setup.config.cleanup.prefix, item.claims.mac.as_ref(), *ip);
        let name = item
            .claims
            .addresses
            .first()
            .map_or_else(|| item.name.clone(), temporary);
        let evidence = Evidence::first_seen_at(Timestamp::now());
        let mut new = Callback::pending(gate.source(), key.into(), item.claims.clone(), evidence, name);
        new.consequence = Some(item.consequence.clone());
        self.store
            .write(move |db| record_arrival(db, &setup, new, item, earlier))
            .await
    }
}
