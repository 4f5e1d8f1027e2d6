//! Listing callbacks and the audit trail.

use std::sync::Arc;

use jiff::Timestamp;

use super::setup::Setup;
use super::{Charge, Engine};
use crate::domain::attempt::{Cause, Pause};
use crate::domain::audit::AuditEntry;
use crate::domain::callback::{Callback, CallbackId, State};
use crate::domain::job::Backend;
use crate::domain::{Problem, Result};
use crate::protocol::{CallbackDetail, CallbackRow, Cursor, FROM_THE_TOP, Page, Window};
use crate::store::Db;

const OPEN: [State; 3] = [State::Pending, State::Queued, State::Running];
const ALL_TIME: std::ops::Range<Timestamp> = Timestamp::MIN..Timestamp::MAX;
/// Bounds the memory that one request can make the engine use.
pub const LARGEST_PAGE: usize = 5000;
/// The same for the request that lists every open callback at once.
const MOST_OPEN: u64 = 50_000;

/// What a row depends on besides its record.
struct Context {
    setup: Arc<Setup>,
    pauses: Vec<Pause>,
    holds: Vec<(Backend, String)>,
    charge: Charge,
}

impl Context {
    fn why_not_started(&self, db: &Db) -> Result<&'static str> {
        let most = self.setup.config.jobs.max_running.get() as usize;
        Ok(match self.charge {
            Charge::Nothing => "waiting for an engine; start `hostgate` or `hostgate serve`",
            // A command frees no slot but its own, so this wait may never end.
            Charge::Only(_) if db.slots_in_use()? >= most => {
                "waiting for one of the jobs.max_running slots; `hostgate serve` frees any that a stopped engine left"
            }
            Charge::Only(_) | Charge::Everything => "waiting for its turn",
        })
    }

    fn why_queued(&self, db: &Db, callback: &Callback) -> Result<Option<String>> {
        let Some(plan) = callback.plan() else { return Ok(None) };
        if let Some(pause) = self.pauses.iter().find(|pause| pause.covers(&plan.server_type)) {
            let is_relaunch = db
                .attempts_of(callback.id)?
                .pop()
                .is_some_and(|attempt| attempt.cause == Cause::Relaunch);
            if self
                .pauses
                .iter()
                .any(|pause| pause.holds(&plan.server_type, is_relaunch))
            {
                return Ok(Some(pause.to_string()));
            }
        }
        let held = self
            .holds
            .iter()
            .find(|(backend, _)| *backend == plan.backend())
            .map(|(_, why)| why.clone());
        Ok(callback
            .reason
            .clone()
            .or(held)
            .or(match db.holding_host(&plan.host_name)? {
                Some(holder) if holder != callback.id => {
                    Some(format!("waiting until callback {holder} is done with this host name"))
                }
                Some(_) => Some("starting".into()),
                None => Some(self.why_not_started(db)?.into()),
            }))
    }

    fn row(&self, db: &Db, callback: Callback) -> Result<CallbackRow> {
        let types = &self.setup.config.types;
        let proposed = types.proposed(&callback).filter(|_| callback.state == State::Pending);
        let plan = callback.steps(
            callback
                .plan()
                .map(|plan| &plan.job_spec)
                .or(proposed.map(|known| &known.job_spec)),
        );
        let server_type = callback.server_type().or(proposed.map(|known| known.name.as_str()));
        Ok(CallbackRow {
            id: callback.id,
            source: callback.source,
            state: callback.state,
            reason: if callback.state == State::Queued {
                self.why_queued(db, &callback)?
            } else {
                callback.reason.clone()
            },
            server_type: server_type.map(|name| types.canonical(name).to_owned()),
            ip: callback.address(),
            ip_claimed: !callback.claims.addresses.is_empty(),
            warnings: callback
                .warnings
                .iter()
                .cloned()
                .chain(types.warning_for(&callback))
                .collect(),
            plan,
            mac: callback.claims.mac,
            observed_ip: callback.evidence.observed_ip,
            via: callback.evidence.via,
            host_name: callback.host_name,
            reported_name: callback.claims.hostname,
            fingerprint: callback.claims.fingerprint,
            details: callback.claims.details,
            jobs: callback.jobs,
            token: callback.evidence.token,
            calls: callback.evidence.calls,
            first_seen: callback.evidence.first_seen,
            last_seen: callback.evidence.last_seen,
            closed_at: callback.closed_at,
            previous: callback.previous,
            auto_approval: callback.evidence.auto_approval,
            decided_by: callback.decision.map(|decision| decision.by),
            cleanup: callback.cleanup,
        })
    }

    fn rows(&self, db: &Db, callbacks: Vec<Callback>) -> Result<Vec<CallbackRow>> {
        callbacks.into_iter().map(|callback| self.row(db, callback)).collect()
    }
}

fn row_id(cursor: Cursor) -> Option<u64> {
    cursor.try_into().ok()
}

fn open_callbacks(db: &Db, most_of_each: usize) -> Result<Vec<Callback>> {
    Ok(OPEN
        .into_iter()
        .map(|state| db.callbacks_in(state, ALL_TIME, most_of_each))
        .collect::<Result<Vec<_>>>()?
        .concat())
}

fn all_open_callbacks(db: &Db) -> Result<Vec<Callback>> {
    let open: u64 = db
        .totals()?
        .into_iter()
        .filter(|(state, _)| state.is_open())
        .map(|(_, count)| count)
        .sum();
    if open > MOST_OPEN {
        return Err(Problem::refused(format!(
            "{open} callbacks are open, and one reply holds at most {MOST_OPEN}; list them with --all, or use the \
             server's version of hostgate"
        )));
    }
    open_callbacks(db, usize::MAX)
}

impl Engine {
    async fn with_context<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Db, Context) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (setup, charge) = (self.setup(), self.charge.lock().clone());
        let holds = self.reasons_for_holds();
        self.store
            .read(move |db| {
                work(
                    db,
                    Context {
                        setup,
                        pauses: db.pauses()?,
                        holds,
                        charge,
                    },
                )
            })
            .await
    }

    pub(super) async fn callback_row(&self, id: CallbackId) -> Result<CallbackRow> {
        self.with_context(move |db, context| context.row(db, db.callback(id)?))
            .await
    }

    pub(super) async fn list_callbacks(&self, window: Window) -> Result<Page<CallbackRow>> {
        if !self.is_in_charge()
            && matches!(
                window,
                Window::Open
                    | Window::Newest { .. }
                    | Window::Older {
                        cursor: FROM_THE_TOP,
                        ..
                    }
            )
        {
            self.glance_at_gates().await;
        }
        self.with_context(move |db, context| {
            let (mut revision, mut next) = (db.revision()?, None);
            let mut page = |cursor, limit: usize| {
                let found = db.callbacks_before(cursor, limit.min(LARGEST_PAGE))?;
                next = found
                    .last()
                    .filter(|_| found.len() == limit.min(LARGEST_PAGE))
                    .map(|last| last.id.0.unsigned_abs().into());
                Ok::<_, Problem>(found)
            };
            let mut callbacks = match window {
                Window::Open => all_open_callbacks(db)?,
                Window::Newest { limit } => [page(None, limit)?, open_callbacks(db, limit.min(LARGEST_PAGE))?].concat(),
                Window::Older { cursor, limit } => page(row_id(cursor), limit)?,
                Window::Changed { since, limit } => {
                    let (changed, reached) = db.callbacks_changed_after(since, limit.min(LARGEST_PAGE))?;
                    revision = reached;
                    changed
                }
            };
            callbacks.sort_by_key(|callback| callback.id);
            callbacks.dedup_by_key(|callback| callback.id);
            Ok(Page {
                rows: context.rows(db, callbacks)?,
                revision,
                next,
            })
        })
        .await
    }

    pub(super) async fn show_callback(&self, id: CallbackId) -> Result<CallbackDetail> {
        self.with_context(move |db, context| {
            let callback = db.callback(id)?;
            let (related, claims) = (
                context.rows(db, db.related_callbacks(&callback)?)?,
                callback.claims.clone(),
            );
            Ok(CallbackDetail {
                row: context.row(db, callback)?,
                instance_id: claims.instance_id,
                ssh_host_keys: claims.ssh_host_keys,
                variables: claims.variables,
                related,
                timeline: db.timeline(id)?,
            })
        })
        .await
    }

    pub(super) async fn list_audit(&self, window: Window) -> Result<Page<AuditEntry>> {
        self.store
            .read(move |db| {
                let last_id = |rows: &[AuditEntry]| rows.last().and_then(|entry| entry.id.parse().ok());
                let (cursor, limit) = match window {
                    Window::Changed { since, limit } => {
                        let rows = db.audit_after(since, limit.min(LARGEST_PAGE))?;
                        return Ok(Page {
                            revision: last_id(&rows).unwrap_or(since),
                            rows,
                            next: None,
                        });
                    }
                    Window::Open => (None, 0),
                    Window::Newest { limit } => (None, limit.min(LARGEST_PAGE)),
                    Window::Older { cursor, limit } => (row_id(cursor), limit.min(LARGEST_PAGE)),
                };
                let rows = db.audit_before(cursor, limit)?;
                let next = last_id(&rows).filter(|_| rows.len() == limit).map(Cursor::from);
                Ok(Page {
                    next,
                    revision: db.last_audit_id()?,
                    rows,
                })
            })
            .await
    }
}
