//! This process's place among all that share the database: its lease, who leads, and news of the others.
//!
//! One thread keeps one session, on which it renews the lease, listens for notifications, and stands for election. The
//! lease ends with that session, or when it has not been renewed in time. The thread then takes a new one.
//!
//! Leases are removed and leaders chosen only under the write lock. So a write that finds its lease still there is
//! ahead of everything that the next leader does.

use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::{Notify, watch};
use tokio_postgres::types::Type;
use tokio_postgres::{Client, Error};
use tokio_util::sync::{CancellationToken, DropGuard};

use super::connection::{Connection, closed};
use super::roster::{Roster, Term};
use super::{CHANNEL, Settings, TAKE_WRITE_LOCK, migrate, new_runtime};
use crate::domain::Result;
use crate::store::Lease;
use crate::store::error::StoreError;

const RENEW_EVERY: Duration = Duration::from_secs(1);
/// After this long with no renewal, the others take a lease as lapsed.
const LEASE_SECONDS: u64 = 6;
/// Its holder stops trusting it a second earlier.
const TRUSTED_FOR: Duration = Duration::from_secs(LEASE_SECONDS - 1);
/// Between rounds, however much news there is.
const SHORTEST_REST: Duration = Duration::from_millis(50);
const RECONNECT_AFTER: Duration = Duration::from_millis(500);
const LONGEST_WAIT_TO_LEAVE: Duration = Duration::from_secs(2);
/// The payload of a notification about the leases. Any other is the id of a lease whose holder has committed a change.
const ROSTER_CHANGED: &str = "roster";

/// A crash of the database ends every lease anyway, so these commits need not wait for its disk. The wait for the write
/// lock is short, since no renewal is sent meanwhile.
const SESSION_SETTINGS: &str = "SET synchronous_commit = off; SET lock_timeout = '1s'";

/// What this process holds and knows.
#[derive(Clone)]
pub struct Standing {
    /// An error while the database cannot be used.
    pub lease: Result<Lease>,
    /// Set while that lease leads.
    pub term: Option<Term>,
    /// As it was last read.
    pub roster: Arc<Roster>,
}

/// Dropping it ends the lease.
pub struct Membership {
    pub(super) settings: Settings,
    standing: watch::Receiver<Standing>,
    announcement: watch::Sender<Option<String>>,
    resigned: CancellationToken,
    leaving: CancellationToken,
    _leave_when_dropped: DropGuard,
}

impl Membership {
    /// Returns once the first try for a lease has succeeded or failed. `changed` fires at other processes' commits.
    pub async fn join(settings: Settings, changed: watch::Sender<()>) -> Result<Self> {
        let (publisher, mut standing) = watch::channel(Standing {
            lease: Err(closed().into()),
            term: None,
            roster: Arc::default(),
        });
        let (announcement, announced) = watch::channel(None);
        let (resigned, leaving) = (CancellationToken::new(), CancellationToken::new());

        let member = Member {
            settings: settings.clone(),
            publisher,
            announced,
            changed,
            roster_changed: Arc::default(),
            resigned: resigned.clone(),
        };
        let (runtime, stop) = (new_runtime()?, leaving.clone());
        std::thread::spawn(move || runtime.block_on(member.run(&stop)));
        standing.changed().await.map_err(|_| StoreError::Stopped)?;

        Ok(Self {
            settings,
            standing,
            announcement,
            resigned,
            _leave_when_dropped: leaving.clone().drop_guard(),
            leaving,
        })
    }

    pub fn standing(&self) -> watch::Receiver<Standing> {
        self.standing.clone()
    }

    pub fn lease(&self) -> Result<Lease> {
        self.standing.borrow().lease.clone()
    }

    pub fn roster(&self) -> Arc<Roster> {
        self.standing.borrow().roster.clone()
    }

    /// Whether another process leads, as far as this one knows.
    pub fn is_led_by_another(&self) -> bool {
        let Standing { lease, roster, .. } = &*self.standing.borrow();
        roster
            .leader()
            .is_some_and(|leader| !lease.as_ref().is_ok_and(|own| own.id() == leader))
    }

    /// Such as `database hostgate on db.example.com:5432`.
    pub fn label(&self) -> String {
        self.settings.label()
    }

    /// Tells the others about this replica. From its first announcement on, it stands for election.
    pub fn announce(&self, text: String) {
        self.announcement
            .send_if_modified(|old| old.replace(text.clone()) != Some(text));
    }

    /// Stops leading and standing for election, and keeps the lease. `Standing::term` stays as it is.
    pub fn resign(&self) {
        self.resigned.cancel();
    }

    /// Gives the lease up, so that the leader takes over all that is left. The store cannot be used afterwards.
    pub async fn leave(&self) {
        self.leaving.cancel();
        let mut standing = self.standing.clone();
        while standing.changed().await.is_ok() {}
    }
}

/// The state of the thread.
struct Member {
    settings: Settings,
    publisher: watch::Sender<Standing>,
    announced: watch::Receiver<Option<String>>,
    changed: watch::Sender<()>,
    roster_changed: Arc<Notify>,
    resigned: CancellationToken,
}

impl Member {
    async fn run(mut self, leaving: &CancellationToken) {
        while let Some(joined) = leaving.run_until_cancelled(self.take_lease()).await {
            let (mut connection, lease) = match joined {
                Ok(joined) => joined,
                Err(failure) => {
                    self.publish_failure(failure);
                    leaving.run_until_cancelled(tokio::time::sleep(RECONNECT_AFTER)).await;
                    continue;
                }
            };

            let started = Instant::now();
            let kept = leaving.run_until_cancelled(self.keep(&mut connection, &lease)).await;
            lease.end();
            let Some(failure) = kept else {
                // If this fails, the end of the session tells the others a moment later.
                let _ = give_up(&mut connection, &lease).await;
                return;
            };

            drop(connection);
            tracing::warn!(%failure, "this process has lost its lease");
            self.publish_failure(failure);
            tokio::time::sleep(RECONNECT_AFTER.saturating_sub(started.elapsed())).await;
        }
    }

    fn publish_failure(&self, failure: StoreError) {
        self.publisher.send_modify(|standing| {
            standing.lease = Err(failure.into());
            standing.term = None;
        });
    }

    async fn take_lease(&self) -> Result<(Connection, Lease), StoreError> {
        let (changed, roster_changed) = (self.changed.clone(), self.roster_changed.clone());
        let standing = self.publisher.subscribe();
        let on_notification = move |payload: &str| {
            if payload == ROSTER_CHANGED {
                roster_changed.notify_one();
            } else if !standing.borrow().lease.as_ref().is_ok_and(|own| own.id() == payload) {
                changed.send_replace(());
            }
        };

        let mut connection = Connection::open(&self.settings, on_notification).await?;
        migrate::require_own_session(&mut connection, &self.settings).await?;
        migrate::require_suitable_server(&mut connection).await?;
        connection.set_up(super::IDLE_WRITER_TIMEOUT).await?;
        migrate::migrate(&mut connection).await?;
        connection
            .run_script(TRUSTED_FOR, &format!("{SESSION_SETTINGS}; LISTEN {CHANNEL}"))
            .await?;

        let asked_at = Instant::now();
        let id = connection.exchange(TRUSTED_FOR, add_lease).await?;
        Ok((connection, Lease::new(id, asked_at + TRUSTED_FOR)))
    }

    /// Returns why the lease has ended.
    async fn keep(&mut self, connection: &mut Connection, lease: &Lease) -> StoreError {
        let (mut sent, mut term) = (None, None);
        loop {
            let started = tokio::time::Instant::now();
            let announcement = self.announced.borrow_and_update().clone();
            let is_news = std::mem::replace(&mut sent, announcement.clone()) != announcement;

            let has_resigned = self.resigned.is_cancelled();
            let is_candidate = announcement.is_some() && !has_resigned;

            let this_round = async {
                renew(connection, lease, announcement, is_news).await?;
                if has_resigned && term.is_some() {
                    stop_leading(connection, lease).await?;
                }
                look_at_others(connection, lease, is_candidate, &mut term).await
            };
            match this_round.await {
                Ok(roster) => self.publish(lease, term, roster),
                Err(failure) => return failure,
            }

            let next_round = async {
                tokio::time::sleep(SHORTEST_REST).await;
                tokio::select! {
                    () = tokio::time::sleep_until(started + RENEW_EVERY) => {}
                    () = self.roster_changed.notified() => {}
                    Ok(()) = self.announced.changed() => {}
                }
            };
            tokio::select! {
                () = next_round => {}
                () = self.resigned.cancelled(), if !has_resigned => {}
                lost = connection.until_lost() => return lost,
                () = lease.ended() => return lapsed(),
            }
        }
    }

    fn publish(&self, lease: &Lease, term: Option<Term>, roster: Roster) {
        self.publisher.send_if_modified(|standing| {
            let is_news = standing.lease.is_err() || standing.term != term || *standing.roster != roster;
            *standing = Standing {
                lease: Ok(lease.clone()),
                term,
                roster: Arc::new(roster),
            };
            is_news
        });
    }
}

fn lapsed() -> StoreError {
    StoreError::Unreachable("this process lost touch with it for too long".into())
}

/// The update of `election` makes leases visible in the order of their numbers, which `Roster::is_alive` relies on.
async fn add_lease(client: &Client) -> Result<String, Error> {
    let sql = format!(
        "WITH next AS (UPDATE election SET last_lease = last_lease + 1 RETURNING lease_prefix || last_lease AS id)
         INSERT INTO leases SELECT id, pg_backend_pid(), clock_timestamp() + interval '{LEASE_SECONDS} s' FROM next
         RETURNING id, set_config('application_name', 'hostgate ' || id, false)"
    );
    client.query_typed_one(&sql, &[]).await?.try_get(0)
}

/// Clears away lapsed leases, and as a candidate, takes the lead if nobody has it.
async fn look_at_others(
    connection: &mut Connection,
    lease: &Lease,
    is_candidate: bool,
    term: &mut Option<Term>,
) -> Result<Roster, StoreError> {
    let roster = connection.exchange(lease.time_left(), Roster::read).await?;
    migrate::require_new_enough(roster.oldest_usable)?;
    let may_lead = is_candidate && roster.leader().is_none();
    if !may_lead && !roster.has_lapsed_leases {
        return Ok(roster);
    }

    match hold_election(connection, lease, may_lead).await {
        Ok(()) => {}
        // The write lock was not free in time. The next round tries again.
        Err(StoreError::Failed(cause)) => tracing::debug!(%cause, "an election was put off"),
        Err(failure) => return Err(failure),
    }
    let after = connection.exchange(lease.time_left(), Roster::read).await?;
    if term.is_none() && after.leader() == Some(lease.id()) {
        *term = Some(after.term_following(&roster));
    }
    Ok(after)
}

async fn renew(
    connection: &mut Connection,
    lease: &Lease,
    announcement: Option<String>,
    is_news: bool,
) -> Result<(), StoreError> {
    if lease.has_ended() {
        return Err(lapsed());
    }

    let sql = format!(
        "UPDATE leases SET expires_at = clock_timestamp() + interval '{LEASE_SECONDS} s', announcement = $2
         WHERE id = $1 RETURNING CASE WHEN $3 THEN pg_notify('{CHANNEL}', '{ROSTER_CHANGED}') END"
    );
    let update = async |client: &Client| {
        let id = lease.id();
        client
            .query_typed_opt(
                &sql,
                &[(&id, Type::TEXT), (&announcement, Type::TEXT), (&is_news, Type::BOOL)],
            )
            .await
    };

    let asked_at = Instant::now();
    connection
        .exchange(lease.time_left(), update)
        .await?
        .ok_or_else(lapsed)?;
    lease.extend(asked_at + TRUSTED_FOR);
    Ok(())
}

async fn hold_election(connection: &mut Connection, lease: &Lease, may_lead: bool) -> Result<(), StoreError> {
    // A frozen process may hold the write lock. If our user may not end its sessions, their own time limit does.
    let end_sessions = "SELECT pg_terminate_backend(pid) FROM pg_stat_activity
                        WHERE application_name IN (SELECT 'hostgate ' || id FROM lapsed_leases)";
    if let Err(failure @ StoreError::Unreachable(_)) = connection.run_script(lease.time_left(), end_sessions).await {
        return Err(failure);
    }

    let election = format!(
        "{TAKE_WRITE_LOCK};
         DELETE FROM leases WHERE id IN (SELECT id FROM lapsed_leases);
         UPDATE election SET term = term + 1, leader = leases.id FROM leases
         WHERE {may_lead} AND leases.session = pg_backend_pid() AND NOT EXISTS (SELECT FROM leases WHERE id = leader);
         NOTIFY {CHANNEL}, '{ROSTER_CHANGED}'"
    );
    connection.run_script(lease.time_left(), &election).await
}

async fn stop_leading(connection: &mut Connection, lease: &Lease) -> Result<(), StoreError> {
    let resign = format!(
        "UPDATE election SET leader = NULL WHERE leader = '{}' RETURNING pg_notify('{CHANNEL}', '{ROSTER_CHANGED}')",
        lease.id()
    );
    connection.run_script(lease.time_left(), &resign).await
}

async fn give_up(connection: &mut Connection, lease: &Lease) -> Result<(), StoreError> {
    let id = lease.id();
    let leave = format!(
        "{TAKE_WRITE_LOCK};
         UPDATE election SET leader = NULL WHERE leader = '{id}';
         DELETE FROM leases WHERE id = '{id}';
         NOTIFY {CHANNEL}, '{ROSTER_CHANGED}'"
    );
    connection.run_script(LONGEST_WAIT_TO_LEAVE, &leave).await
}
