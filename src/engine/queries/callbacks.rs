//! Lists callbacks by pages, and shows one with its timeline.

use super::callback_rows::RowContext;
use super::{LARGEST_PAGE, Queries, row_id};
use crate::domain::callback::{Callback, CallbackId};
use crate::domain::plan::Plan;
use crate::domain::{Problem, Result};
use crate::engine::services::WorkScope;
use crate::protocol::{CallbackDetail, CallbackRow, FROM_THE_TOP, Page, Window};
use crate::store::Db;

/// Bounds the memory of the request that lists every open callback at once.
const MAX_OPEN: u64 = 50_000;

impl Queries {
    pub async fn callback_row(&self, id: CallbackId) -> Result<CallbackRow> {
        self.read_with_context(move |db, context| context.row(db, db.callback(id)?))
            .await
    }

    pub async fn list_callbacks(&self, window: Window) -> Result<Page<CallbackRow>> {
        // Only the leader keeps mirroring the gates, so any other engine reads them before a first page.
        let is_first_page = matches!(
            window,
            Window::Open
                | Window::Newest { .. }
                | Window::Older {
                    cursor: FROM_THE_TOP,
                    ..
                }
        );
        if is_first_page && !self.scope.is_serving() {
            self.gates.refresh_all().await;
        }

        self.read_with_context(move |db, context| {
            let Page {
                rows: mut callbacks,
                revision,
                next,
            } = select(db, window)?;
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

    pub async fn show_callback(&self, id: CallbackId) -> Result<CallbackDetail> {
        self.read_with_context(move |db, context| {
            let callback = db.callback(id)?;
            let related = context.rows(db, db.related_callbacks(&callback)?)?;
            let claims = callback.claims.clone();
            let first = context.config.types.standing_approval(&callback, db.now());
            let plan = first.map(|first| &first.plan).or(callback.plan());
            let job_variables = plan.map(Plan::job_variables).unwrap_or_default();

            Ok(CallbackDetail {
                row: context.row(db, callback)?,
                instance_id: claims.instance_id,
                ssh_host_keys: claims.ssh_host_keys,
                variables: claims.variables,
                related,
                timeline: db.timeline(id)?,
                job_variables,
            })
        })
        .await
    }

    pub(super) async fn read_with_context<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Db, RowContext) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let context = self.row_context();
        self.store.read(move |db| work(db, context(db)?)).await
    }

    /// Makes a `RowContext` inside a transaction.
    pub(super) fn row_context(&self) -> impl FnOnce(&Db) -> Result<RowContext> + Send + use<> {
        let config = self.config.get();
        let (scope, waiting_backends) = match self.replicas.other_leader() {
            Some(leader) => (WorkScope::Follower, leader.waiting_backends),
            None => (self.scope.get(), self.attempts.waiting_backends()),
        };

        move |db| {
            Ok(RowContext {
                config,
                pauses: db.pauses()?,
                has_expected_lists: db.has_expected_lists()?,
                waiting_backends,
                scope,
            })
        }
    }
}

/// The window's callbacks, in no order, and perhaps some of them twice.
fn select(db: &Db, window: Window) -> Result<Page<Callback>> {
    match window {
        Window::Open => Ok(Page {
            rows: all_open(db)?,
            revision: db.revision()?,
            next: None,
        }),
        Window::Newest { limit } => {
            let mut page = older(db, None, limit)?;
            page.rows.extend(db.open_callbacks(limit.min(LARGEST_PAGE))?);
            Ok(page)
        }
        Window::Older { cursor, limit } => older(db, row_id(cursor), limit),
        Window::Changed { since, limit } => {
            let (rows, revision) = db.callbacks_changed_after(since, limit.min(LARGEST_PAGE))?;
            Ok(Page {
                rows,
                revision,
                next: None,
            })
        }
    }
}

fn older(db: &Db, before: Option<u64>, limit: usize) -> Result<Page<Callback>> {
    let limit = limit.min(LARGEST_PAGE);
    let rows = db.callbacks_before(before, limit)?;

    let next = rows
        .last()
        .filter(|_| rows.len() == limit)
        .map(|last| last.id.0.unsigned_abs().into());
    Ok(Page {
        rows,
        revision: db.revision()?,
        next,
    })
}

fn all_open(db: &Db) -> Result<Vec<Callback>> {
    let count: u64 = db
        .totals()?
        .into_iter()
        .filter(|(state, _)| state.is_open())
        .map(|(_, count)| count)
        .sum();
    if count > MAX_OPEN {
        return Err(Problem::refused(format!(
            "{count} callbacks are open, and one reply holds at most {MAX_OPEN}; list them with --all, or use the \
             server's version of hostgate"
        )));
    }
    db.open_callbacks(usize::MAX)
}
