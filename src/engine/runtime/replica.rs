//! Runs an engine on a store in PostgreSQL: it works while it has a lease, and leads while the database says so.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use strum::IntoEnumIterator;

use super::Runtime;
use crate::domain::audit::{AuditAction, ENGINE};
use crate::domain::job::Backend;
use crate::domain::shift::CONTROLLER_TOPIC;
use crate::domain::time::elapsed;
use crate::engine::services::{Counters, Services, WorkScope};
use crate::store::{Db, Lease, Membership, Standing, Term};

const DATABASE_TOPIC: &str = "database";
const REPLICAS_TOPIC: &str = "replicas";
/// The alerts that no loop of a leader or follower raises, and that therefore outlast a change of role.
const LASTING_TOPICS: [&str; 11] = [
    DATABASE_TOPIC,
    REPLICAS_TOPIC,
    "config",
    "sockets",
    "listener",
    "listener connections",
    "api",
    "api connections",
    "log",
    "leftover files",
    "process locks",
];
/// Those that a follower's own work raises and clears.
const FOLLOWER_TOPICS: [&str; 6] = [
    CONTROLLER_TOPIC,
    "local jobs",
    "salt jobs",
    "unreadable jobs",
    "housekeeping",
    "store",
];
const SHORTEST_REST: Duration = Duration::from_millis(20);
const LONGEST_WAIT_FOR_A_LEADER: Duration = Duration::from_secs(2);
/// A follower that then becomes the leader puts the outage that caused that on record.
const ENDED_ALERT_KEPT_FOR: Duration = Duration::from_secs(30);

impl Runtime {
    /// Calls `start` with each lease, and again when that becomes the leader's. The loops of the last call are stopped.
    pub(super) async fn run_under_each_lease<Started: Future<Output = ()>>(
        &self,
        membership: &Membership,
        start: impl Fn(Lease, Option<Term>) -> Started,
    ) {
        let alerts = &self.services.alerts;
        let mut standing = membership.standing();
        let mut started = None;

        loop {
            let Standing { lease, term, .. } = standing.borrow_and_update().clone();
            alerts.set(DATABASE_TOPIC, lease.as_ref().err());

            let role = lease.as_ref().ok().map(|lease| (lease.id().to_owned(), term));
            if std::mem::replace(&mut started, role.clone()) != role {
                self.stop_work();
                self.parts.attempts.forget_unsaved_cancels();
                alerts.clear_all_but(&LASTING_TOPICS);

                if let Ok(lease) = lease {
                    lease.run(start(lease.clone(), term)).await;
                }
            }

            if standing.changed().await.is_err() {
                return;
            }
        }
    }

    /// Joins the other replicas. It returns once one of them leads, or soon in any case.
    pub(super) async fn start_replica(self: &Arc<Self>, membership: &Arc<Membership>) {
        self.services.scope.become_replica();
        let tasks = &self.services.tasks.all;
        tasks.spawn(self.clone().run_announcements(membership.clone()));
        tasks.spawn(self.clone().follow_others(membership.clone()));
        tasks.spawn(self.clone().take_each_role(membership.clone()));

        let Services {
            clock, replicas, scope, ..
        } = &self.services;
        let is_settled = || {
            let own = replicas.members().into_iter().find(|member| member.is_this_process);
            replicas.has_leader() && own.is_some_and(|own| own.is_leader == scope.is_leader())
        };
        let settled = async {
            while membership.lease().is_ok() && !is_settled() {
                clock.sleep(SHORTEST_REST).await;
            }
        };
        clock.timeout(LONGEST_WAIT_FOR_A_LEADER, settled).await;
    }

    /// Lets another replica lead at once. This one keeps its lease, and with it the launches that it has yet to finish.
    pub(super) fn resign(&self) {
        let Some(membership) = self.services.store.membership() else {
            return;
        };
        if let Some(loops) = self.leader_loops.lock().take() {
            loops.stop();
        }
        membership.resign();
    }

    async fn take_each_role(self: Arc<Self>, membership: Arc<Membership>) {
        let runtime = self.clone();
        let start = move |lease, term| runtime.clone().take_role(lease, term);
        self.run_under_each_lease(&membership, start).await;
    }

    async fn take_role(self: Arc<Self>, lease: Lease, term: Option<Term>) {
        let Some(term) = term else {
            self.parts.jobs.show_saved().await;
            let loops = self.start_pollers(WorkScope::Follower, Some(lease));
            return loops.spawn(self.clone().run_follower_housekeeping());
        };

        let loops = self.become_leader(Some(lease)).await;
        loops.spawn(self.clone().record_term(term));
        loops.spawn(self.clone().watch_for_arrivals());
    }

    async fn record_term(self: Arc<Self>, term: Term) {
        let name = self.parts.queries.replica_name();
        let cause = if term.follows_failure {
            "the last leader lost its lease"
        } else {
            "no other replica was leading"
        };

        let reason = format!("term {}: {cause}", term.number);
        let record = move |db: &Db| db.audit(ENGINE, AuditAction::Lead, &name, &reason);
        // Only the end of the lease, or of the engine, stops this write.
        let _ = self.services.writer.write(record).await;
    }

    /// A call or an import that another replica took raises no signal in this process.
    async fn watch_for_arrivals(self: Arc<Self>) {
        let Services {
            store, clock, signals, ..
        } = &self.services;
        let mut changes = store.changes();
        let mut seen = None;

        loop {
            changes.mark_unchanged();
            let latest = store.read(|db| Ok((db.last_callback_id()?, db.expected_revision()?)));
            if let Ok(latest) = latest.await
                && seen.replace(latest) != Some(latest)
            {
                signals.arrival.notify_one();
                signals.deferred_decision.notify_one();
            }

            clock.sleep(SHORTEST_REST).await;
            tokio::select! {
                _ = changes.changed() => {}
                () = clock.next_second() => {}
            }
        }
    }

    async fn run_follower_housekeeping(self: Arc<Self>) {
        let Services { clock, alerts, .. } = &self.services;
        loop {
            clock.next_second().await;
            let saved = self.parts.queue.save_refusals().await;
            let shown = self.parts.gates.show_mirrored_approvals().await;
            alerts.set("housekeeping", saved.and(shown).err());
            // A request can raise an alert that only a loop of the leader would clear.
            alerts.clear_all_but(&[&LASTING_TOPICS[..], &FOLLOWER_TOPICS].concat());

            for period in alerts.periods() {
                if period
                    .ended_at
                    .is_some_and(|at| elapsed(at, clock.now()) > ENDED_ALERT_KEPT_FOR)
                {
                    alerts.forget_period(&period);
                }
            }
        }
    }

    async fn run_announcements(self: Arc<Self>, membership: Arc<Membership>) {
        let Services { clock, revisions, .. } = &self.services;
        let started_at = clock.now();
        let mut changes = revisions.subscribe();

        loop {
            changes.mark_unchanged();
            let announcement = self.parts.queries.announcement(started_at);
            membership.announce(serde_json::to_string(&announcement).unwrap_or_default());

            clock.sleep(SHORTEST_REST).await;
            tokio::select! {
                _ = changes.changed() => {}
                () = clock.next_second() => {}
            }
        }
    }

    /// Passes on to this replica's clients what the others have changed outside the store.
    async fn follow_others(self: Arc<Self>, membership: Arc<Membership>) {
        let Services {
            alerts,
            replicas,
            revisions,
            ..
        } = &self.services;
        let mut standing = membership.standing();
        let mut seen: BTreeMap<String, Counters> = BTreeMap::new();

        loop {
            standing.mark_unchanged();
            alerts.set(REPLICAS_TOPIC, replicas.disagreement());

            let others = replicas.members().into_iter().filter(|member| !member.is_this_process);
            let latest = BTreeMap::from_iter(others.map(|member| (member.lease, member.announcement.counters)));
            for (lease, &after) in &latest {
                let before = seen.get(lease).copied().unwrap_or(after);
                revisions.follow(before, after);
                if after.launches != before.launches {
                    Backend::iter().for_each(|backend| self.parts.jobs.poll_soon(backend));
                }
            }
            revisions.replicas_changed();
            seen = latest;

            if standing.changed().await.is_err() {
                return;
            }
        }
    }
}
