//! Shows the lists with their progress, and their rows by pages.

use super::Expected;
use super::changes::require_list;
use crate::domain::Result;
use crate::domain::expected::{ExpectedList, ExpectedRow, ListName, RowState};
use crate::protocol::{ListExpectedRows, ListSummary, ListedMachine, Page, Window};
use crate::store::Db;

const LARGEST_PAGE: usize = 5000;
const NAMED_AWAITED_ROWS: usize = 20;

impl Expected {
    pub async fn list_lists(&self, fresh: bool) -> Result<Vec<ListSummary>> {
        if fresh {
            self.read_sources_for_request().await;
        }

        let config = self.config.get();
        let read = move |db: &Db| {
            let mut lists = db.expected_lists()?;
            for (name, table) in &config.expected {
                if lists.iter().all(|list| list.name != *name) {
                    lists.push(ExpectedList::new(name.clone(), table.source(), table.origin()));
                }
            }
            lists.into_iter().map(|list| summary(db, list)).collect()
        };
        self.store.read(read).await
    }

    pub async fn list_rows(&self, ListExpectedRows { list, window }: ListExpectedRows) -> Result<Page<ListedMachine>> {
        let config = self.config.get();

        let read = move |db: &Db| {
            if let Some(name) = list.as_ref().filter(|name| !config.expected.contains_key(name)) {
                require_list(db, name)?;
            }

            let Page {
                mut rows,
                revision,
                next,
            } = select(db, list.as_ref(), window)?;
            rows.sort_by_key(|row| row.id);
            rows.dedup_by_key(|row| row.id);
            Ok(Page {
                rows: rows.into_iter().map(Into::into).collect(),
                revision,
                next,
            })
        };
        self.store.read(read).await
    }
}

pub(super) fn summary(db: &Db, list: ExpectedList) -> Result<ListSummary> {
    let counts = db.expected_counts(&list.name)?;
    let count = |state| counts.get(&state).copied().unwrap_or_default();
    let awaited = db.awaited_rows(&list.name, NAMED_AWAITED_ROWS.min(count(RowState::Awaited) as usize))?;

    Ok(ListSummary {
        rows: counts.values().sum(),
        arrived: count(RowState::Arrived) + count(RowState::Done),
        done: count(RowState::Done),
        awaited: awaited.iter().map(|row| row.machine.label()).collect(),
        write_backs: db.count_write_backs(&list.name)?,
        name: list.name,
        source: list.source,
        origin: list.origin,
        read_at: list.read_at,
        problem: list.problem,
        skipped: list.skipped,
    })
}

fn select(db: &Db, list: Option<&ListName>, window: Window) -> Result<Page<ExpectedRow>> {
    let (cursor, limit) = match window {
        Window::Changed { since, limit } => {
            let (mut rows, revision) = db.expected_rows_changed_after(since, limit.min(LARGEST_PAGE))?;
            rows.retain(|row| list.is_none_or(|list| row.list == *list));
            return Ok(Page {
                rows,
                revision,
                next: None,
            });
        }
        Window::Older { cursor, limit } => (cursor.try_into().ok(), limit.min(LARGEST_PAGE)),
        Window::Newest { limit } => (None, limit.min(LARGEST_PAGE)),
        Window::Open => (None, LARGEST_PAGE),
    };

    let mut rows = db.expected_rows_before(list, cursor, limit)?;
    let next = rows
        .last()
        .filter(|_| rows.len() == limit)
        .map(|last| last.id.0.unsigned_abs().into());
    if let (Window::Newest { .. }, Some(list)) = (window, list) {
        rows.extend(db.awaited_rows(list, limit)?);
    }
    Ok(Page {
        rows,
        revision: db.revision()?,
        next,
    })
}
