//! Keeps a pending callback for each request that waits at a gate.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;

use super::Gates;
use super::automatic::check_voucher;
use super::decide::may_still_take_effect;
use crate::backends::{Gate, GateState, Waiting};
use crate::domain::attempt::Marker;
use crate::domain::audit::AuditAction;
use crate::domain::callback::{Callback, Evidence, Source, State, host_name};
use crate::domain::time::brief;
use crate::domain::warning::{self, Warning, WarningCode};
use crate::domain::{Problem, ProblemKind, Result};
use crate::engine::callbacks::insert_with_warnings;
use crate::engine::services::LoadedConfig;
use crate::protocol::AwaitedApproval;
use crate::store::Db;

/// The requests for a console's first screen go first.
const FIRST_POLL_AFTER: Duration = Duration::from_secs(1);
const SHORTEST_PERIOD: Duration = Duration::from_millis(250);
const OWN_REQUEST_PERIOD: Duration = Duration::from_secs(3);
const PERIOD_WHILE_NOT_SET_UP: Duration = Duration::from_secs(4);

/// Keeps the first request that could not be mirrored, so that one unreadable request does not hide the rest.
#[derive(Default)]
struct Skipped(Option<Problem>);

impl Skipped {
    /// Fails only if the gate itself is down.
    fn check(&mut self, result: Result<()>) -> Result<()> {
        match result {
            // It went between the list and the look at it.
            Err(problem) if problem.kind == ProblemKind::NotFound => Ok(()),
            Err(problem) if !problem.is_retryable() => {
                self.0.get_or_insert(problem);
                Ok(())
            }
            result => result,
        }
    }
}

impl Gates {
    /// The leader's loop for one gate.
    pub async fn run_mirror(self: Arc<Self>, source: Source) {
        self.clock.sleep(FIRST_POLL_AFTER).await;
        loop {
            let config = self.config.get();
            let gate = config.backends.gate(source).ok();

            // While the controller is down, only the poller for jobs keeps trying, and it reports the outage.
            let is_known_outage = source.is_in_controller() && !self.controller.is_answering();
            let result = if gate.is_some() && !is_known_outage {
                self.alerts
                    .watch(source.into(), self.mirror_and_approve(source, None))
                    .await
            } else {
                Ok(())
            };
            self.report(source, &result);

            let period = gate.map_or(PERIOD_WHILE_NOT_SET_UP, |gate| gate.pace().poll_every);
            if source.is_in_controller() && gate.is_some() && result.is_ok() && !is_known_outage {
                self.wait_for_controller(period).await;
            } else {
                self.clock.sleep(period).await;
            }
        }
    }

    /// Waits until the controller's websocket announces an approval, or a poll is due anyway.
    async fn wait_for_controller(&self, usual_period: Duration) {
        let started = self.clock.instant();
        self.clock.sleep(SHORTEST_PERIOD).await;

        while self.clock.elapsed(started) < self.controller.poll_period(usual_period) {
            let hint = self.controller.approvals_changed.notified();
            if self
                .clock
                .timeout(usual_period.saturating_sub(SHORTEST_PERIOD), hint)
                .await
                .is_some()
            {
                return;
            }
        }
    }

    /// With no leader, a job would wait in vain for its machine's request to be approved. So the command that runs the
    /// job approves that request, and no other.
    pub async fn run_own_requests(self: Arc<Self>, has_leader: impl Fn() -> bool) {
        loop {
            self.clock.sleep(OWN_REQUEST_PERIOD).await;

            let attempts = self.store.read(|db| db.attempts_under_way()).await;
            self.alerts
                .set_from("own requests", "a machine's request may be left waiting", &attempts);

            for attempt in attempts.unwrap_or_default() {
                if let Some(source) = attempt.plan.job_spec.action.waits_at()
                    && self.config.get().backends.gate(source).is_ok()
                    && self.scope.includes(attempt.callback)
                    && !has_leader()
                {
                    let result = self.mirror_and_approve(source, Some(&attempt.marker)).await;
                    self.report(source, &result);
                }
            }
        }
    }

    /// Mirrors every gate once, for a command with no leader behind it. It does not hang on a system that is down.
    pub async fn refresh_all(&self) {
        let config = self.config.get();
        join_all(config.backends.gates().into_iter().map(|gate| self.refresh(gate))).await;
    }

    async fn refresh(&self, gate: &dyn Gate) {
        let limit = gate.pace().list_timeout;
        let too_slow = || {
            Err(Problem::unavailable(format!(
                "it was not read to its end in {}",
                brief(limit)
            )))
        };

        let result = self
            .clock
            .timeout(limit, self.mirror(gate))
            .await
            .unwrap_or_else(too_slow);
        self.report(gate.source(), &result);
    }

    fn report(&self, source: Source, mirrored: &Result<()>) {
        self.alerts
            .set_from(source.into(), &format!("{source} requests may be missing"), mirrored);
    }

    /// With `only`, approves nothing but what that attempt's job vouched for.
    pub(super) async fn mirror_and_approve(&self, source: Source, only: Option<&Marker>) -> Result<()> {
        let config = self.config.get();

        let mirrored = self.mirror(config.backends.gate(source)?).await;
        let approved = self.approve_automatically(source, only).await;
        mirrored.and(approved)
    }

    /// Mirrors the controller's approvals once, so that a command's list of jobs says which of them wait for one.
    pub async fn refresh_approvals(&self) {
        if let Ok(gate) = self.config.get().backends.gate(Source::AwxApproval) {
            self.refresh(gate).await;
        }
    }

    /// For a follower, which leaves the mirroring to the leader.
    pub async fn show_mirrored_approvals(&self) -> Result<()> {
        self.publish_waiting_workflows(Source::AwxApproval).await
    }

    /// Tells `jobs` which workflows wait at this gate.
    pub(super) async fn publish_waiting_workflows(&self, source: Source) -> Result<()> {
        if !source.is_in_controller() {
            return Ok(());
        }

        let mut approvals = HashMap::new();
        for callback in self.store.read(move |db| db.pending_at_gate(source)).await? {
            let Some(step) = callback.workflow_step else { continue };
            for job in step.jobs {
                approvals.entry(job).or_insert_with(|| AwaitedApproval {
                    name: step.name.clone(),
                    callback: callback.id,
                });
            }
        }
        self.jobs.set_awaited_approvals(approvals);
        Ok(())
    }

    async fn mirror(&self, gate: &dyn Gate) -> Result<()> {
        let recorded = self.record_changes(gate).await;
        recorded.and(self.publish_waiting_workflows(gate.source()).await)
    }

    async fn record_changes(&self, gate: &dyn Gate) -> Result<()> {
        let source = gate.source();
        let known = self.store.read(move |db| db.pending_at_gate(source)).await?;
        let waiting = gate.waiting().await?;
        let mut skipped = Skipped::default();

        // Departures come first, or a request that has gone would be taken for the rival of its successor.
        let listed: HashSet<&String> = waiting.iter().collect();
        let mut open = 0;
        for callback in &known {
            if listed.contains(&callback.key) {
                open += 1;
                self.withdraw_lost_decision(callback).await?;
            } else {
                let may_revoke = self.scope.includes(callback.id);
                skipped.check(self.record_departure(gate, callback, may_revoke).await)?;
            }
        }

        // There is a limit, since anyone who can reach the outside system can make a request there.
        let max_open = self.config.get().listener.max_open_per_token;
        let known_keys: HashSet<&String> = known.iter().map(|callback| &callback.key).collect();
        for key in &waiting {
            if known_keys.contains(key) {
                continue;
            }
            if open >= max_open {
                let fix = "decide some, or raise listener.max_open_per_token";
                return Err(Problem::refused(format!("{max_open} of them are open already; {fix}")));
            }
            skipped.check(self.record_arrival(gate, key).await)?;
            open += 1;
        }

        skipped.0.map_or(Ok(()), Err)
    }

    /// For a request that still waits. A decision on it that is too old to take effect never reached the gate.
    async fn withdraw_lost_decision(&self, callback: &Callback) -> Result<()> {
        match &callback.deciding {
            Some(decision) if !may_still_take_effect(decision, self.clock.now()) => {
                let why = Problem::refused(format!("{} never acted on it", callback.source));
                self.withdraw(callback.id, decision.clone(), why).await
            }
            _ => Ok(()),
        }
    }

    async fn record_arrival(&self, gate: &dyn Gate, key: &str) -> Result<()> {
        let config = self.config.get();
        let sought = key.to_owned();
        let earlier = self.store.read(move |db| db.latest_with_key(&sought)).await?;

        // The list may be older than the decision that ended the earlier callback.
        if let Some(earlier) = &earlier
            && (earlier.state == State::Pending || gate.state(key).await? != GateState::Waiting)
        {
            return Ok(());
        }

        let request = gate.describe(key).await?;
        let arrival = Arrival {
            source: gate.source(),
            key: key.into(),
            request,
            earlier,
        };
        self.store.write(move |db| arrival.save(db, &config)).await
    }
}

/// A request that has no pending callback yet.
struct Arrival {
    source: Source,
    key: String,
    request: Waiting,
    /// The last callback for this same request, which has ended.
    earlier: Option<Callback>,
}

impl Arrival {
    fn save(self, db: &Db, config: &LoadedConfig) -> Result<()> {
        // Another process may have recorded it meanwhile.
        let earlier_id = self.earlier.as_ref().map(|earlier| earlier.id);
        if db.latest_with_key(&self.key)?.map(|latest| latest.id) != earlier_id {
            return Ok(());
        }

        let mut new = self.callback(db, config);
        let outermost_job = new.workflow_step.as_ref().and_then(|step| step.jobs.last().copied());
        let own_attempt = outermost_job.map(|job| config.attempt_of_job(db, job)).transpose()?;
        if let Some((attempt, step)) = own_attempt.flatten().zip(new.workflow_step.as_mut()) {
            // A step of a workflow that we launched is the same machine, not a clone of it.
            step.callback = Some(attempt.callback);
            new.previous = Some(attempt.callback);
            db.insert_callback(&mut new)?;
        } else {
            let warnings = self.warnings(db, &new)?;
            insert_with_warnings(db, &mut new, |new| {
                new.previous = earlier_id.or(new.previous);
                for found in warnings {
                    new.add_warning(found);
                }
            })?;
        }

        if new
            .warnings
            .iter()
            .any(|warning| warning.code == WarningCode::NameTaken)
        {
            warn_rivals(db, &new)?;
        }
        check_voucher(db, config, &mut new, self.request.voucher)?;
        db.save_callback(&new)?;

        let what = new.claims.fingerprint.as_ref().unwrap_or(&new.key);
        db.audit_callback(&new.source.to_string(), AuditAction::Call, &new, what)
    }

    fn callback(&self, db: &Db, config: &LoadedConfig) -> Callback {
        let claims = self.request.claims.clone();
        let name = match claims.addresses.first() {
            Some(address) => host_name(&config.cleanup.prefix, claims.mac.as_ref(), *address),
            None => self.request.name.clone(),
        };

        let mut callback = Callback::pending(
            self.source,
            self.key.clone(),
            claims,
            Evidence::first_seen_at(db.now()),
            name,
        );
        callback.consequence = Some(self.request.consequence.clone());
        callback.workflow_step = self.request.workflow_step.clone().map(Box::new);
        callback
    }

    fn warnings(&self, db: &Db, new: &Callback) -> Result<Vec<Warning>> {
        let mut warnings = self.request.warnings.clone();

        if let Some(earlier) = self.earlier.as_ref().filter(|earlier| earlier.state != State::Expired) {
            warnings.push(warning::seen_before(earlier));
        }
        if let Some(expected) = db
            .expected_key(new.source, &new.host_name)?
            .filter(|key| !key.is_for(&new.claims))
        {
            let why = format!(
                "{} made another key for this name: {}",
                expected.by, expected.fingerprint
            );
            warnings.push(Warning::new(WarningCode::NameTaken, why));
        }
        Ok(warnings)
    }
}

/// Either of two requests for one name may be the impostor, so the earlier one gets the warning too.
fn warn_rivals(db: &Db, new: &Callback) -> Result<()> {
    for mut other in db.pending_at_gate(new.source)? {
        let is_rival = other.host_name == new.host_name && other.claims.fingerprint != new.claims.fingerprint;
        if !is_rival {
            continue;
        }

        let conflict = Warning::new(
            WarningCode::NameTaken,
            format!("callback {} claims the same name", new.id),
        );
        if other.add_warning(conflict) {
            db.save_callback(&other)?;
        }
    }
    Ok(())
}
