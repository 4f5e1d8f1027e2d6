//! Finds a call's expected rows in memory, which spares the store's writer one search for each identifier.
//!
//! It is only a short cut. It is used while the lists are as they were when it was read, and otherwise the store is asked.

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};
use std::ops::ControlFlow;
use std::sync::Arc;

use parking_lot::RwLock;
use tokio::sync::Notify;

use super::Queue;
use crate::domain::Result;
use crate::domain::expected::{ExpectedRow, Identifier, RowId};
use crate::store::Db;

/// They take about 35 MiB. With more, every call asks the store.
const MAX_IDENTIFIERS: usize = 1_000_000;
/// Stands for an identifier that several rows have.
const SEVERAL: RowId = RowId(0);

struct Snapshot {
    revision: u64,
    hasher: RandomState,
    /// By the identifier's hash. None if there are too many.
    rows: Option<HashMap<u64, RowId>>,
}

impl Snapshot {
    fn read(db: &Db) -> Result<Self> {
        let (hasher, mut rows, mut count) = (RandomState::new(), HashMap::new(), 0);
        db.for_each_identifier(|identifier, row| {
            rows.entry(hasher.hash_one(identifier))
                .and_modify(|known| *known = SEVERAL)
                .or_insert(row);
            count += 1;
            if count > MAX_IDENTIFIERS {
                ControlFlow::Break(())
            } else {
                ControlFlow::Continue(())
            }
        })?;

        Ok(Self {
            revision: db.expected_revision()?,
            hasher,
            rows: (count <= MAX_IDENTIFIERS).then_some(rows),
        })
    }

    /// Ascending. None if the store must be asked.
    fn row_ids(&self, identifiers: &[Identifier]) -> Option<Vec<RowId>> {
        let rows = self.rows.as_ref()?;
        let row_with = |identifier: &Identifier| {
            rows.get(&self.hasher.hash_one(identifier.to_string().as_str()))
                .copied()
        };

        let mut ids = Vec::from_iter(identifiers.iter().filter_map(row_with));
        ids.sort_unstable();
        ids.dedup();
        (!ids.contains(&SEVERAL)).then_some(ids)
    }
}

#[derive(Default)]
pub(super) struct RowIndex {
    snapshot: RwLock<Option<Snapshot>>,
    is_stale: Notify,
}

impl RowIndex {
    /// As `Db::rows_with`.
    pub fn rows_with(&self, db: &Db, identifiers: &[Identifier]) -> Result<Vec<ExpectedRow>> {
        let revision = db.expected_revision()?;
        let ids = match self
            .snapshot
            .read()
            .as_ref()
            .filter(|snapshot| snapshot.revision == revision)
        {
            Some(snapshot) => snapshot.row_ids(identifiers),
            None => {
                self.is_stale.notify_one();
                None
            }
        };

        match ids {
            Some(ids) => ids
                .into_iter()
                .filter_map(|id| db.expected_row(id).transpose())
                .collect(),
            None => db.rows_with(identifiers),
        }
    }
}

impl Queue {
    pub async fn run_row_index(self: Arc<Self>) {
        loop {
            self.row_index.is_stale.notified().await;

            let held = self
                .row_index
                .snapshot
                .read()
                .as_ref()
                .map(|snapshot| snapshot.revision);
            let read_if_changed = move |db: &Db| {
                (Some(db.expected_revision()?) != held)
                    .then(|| Snapshot::read(db))
                    .transpose()
            };
            match self.store.scan(read_if_changed).await {
                Ok(Some(snapshot)) => *self.row_index.snapshot.write() = Some(snapshot),
                Ok(None) => {}
                Err(problem) => tracing::warn!(%problem, "the index of expected rows is not up to date"),
            }
            self.clock.next_second().await;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::clock::Clock;
    use crate::domain::expected::ExpectedMachine;
    use crate::store::Store;

    #[tokio::test]
    async fn it_finds_what_the_store_finds_before_and_after_a_list_changes() {
        let (store, _folder) = Store::temporary(Clock::System);
        let machine = |serial: &str| ExpectedMachine {
            serial: Some(serial.parse().unwrap()),
            ..ExpectedMachine::default()
        };

        let compare = move |db: &Db| {
            let add = |list: &str, serials: &[&str]| {
                db.add_expected_rows(&list.parse()?, serials.iter().map(|serial| machine(serial)))?;
                db.raise_expected_revision()
            };
            add("one", &["A1", "B2"])?;
            add("two", &["B2", "C3"])?;
            let index = RowIndex {
                snapshot: RwLock::new(Some(Snapshot::read(db)?)),
                ..RowIndex::default()
            };

            let found = |serials: &[&str]| {
                let identifiers = Vec::from_iter(serials.iter().flat_map(|serial| machine(serial).identifiers()));
                Vec::from_iter(index.rows_with(db, &identifiers).unwrap().iter().map(|row| row.id.0))
            };
            let before = [found(&["a1"]), found(&["C3", "A1"]), found(&["B2"]), found(&["D4"])];
            add("three", &["D4", "A1"])?;
            Ok((before, [found(&["D4"]), found(&["A1"])]))
        };

        let (before, after) = store.write(compare).await.unwrap();
        assert_eq!(before, [vec![1], vec![1, 4], vec![2, 3], vec![]]);
        assert_eq!(after, [vec![5], vec![1, 6]]);
    }
}
