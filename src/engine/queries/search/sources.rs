//! The lists that the engine searches: how their rows are read, and what each column sorts by.

use std::cmp::Reverse;
use std::ops::Range;

use strum::IntoEnumIterator;

use super::line::{Head, Order, millis};
use crate::domain::Result;
use crate::domain::audit::AuditEntry;
use crate::domain::callback::State;
use crate::domain::expected::{ListName, RowState};
use crate::engine::queries::callback_rows::RowContext;
use crate::protocol::filter::Searchable;
use crate::protocol::{CallbackRow, ListedMachine};
use crate::secrets::hashing::sha256;
use crate::store::{Db, SearchedList};

/// Raise this when the same row would give another line, so that saved blocks are made again.
const LINE_FORMAT: u32 = 1;

/// The ids at the top of a list's usual order, and how many rows it has.
pub struct FirstIds {
    pub ids: Vec<u64>,
    pub total: usize,
}

pub trait Source {
    type Row: Searchable;
    const LIST: SearchedList;
    const USUAL_ORDER: Order;

    /// Ascending.
    fn rows(&self, db: &Db, ids: Range<u64>) -> Result<Vec<Self::Row>>;
    fn head(row: &Self::Row) -> Head;
    /// For a column that is not sorted as the text of the field of its name.
    fn special_order(column: &str) -> Option<Order>;

    fn row(&self, db: &Db, id: u64) -> Result<Option<Self::Row>> {
        Ok(self.rows(db, id..id.saturating_add(1))?.pop())
    }

    /// Stands for all that goes into a line besides its row in the store.
    fn stamp(&self) -> String {
        LINE_FORMAT.to_string()
    }

    /// Whether its line can change while the row and the stamp do not.
    fn is_volatile(_row: &Self::Row) -> bool {
        false
    }

    /// None if the store has no index that gives them.
    fn first_ids(&self, _db: &Db, _limit: usize) -> Result<Option<FirstIds>> {
        Ok(None)
    }

    fn order(column: Option<&str>) -> Order {
        let by_column = |title: &str| {
            Self::special_order(title).or_else(|| field::<Self::Row>(&title.to_lowercase()).map(Order::Text))
        };
        column.and_then(by_column).unwrap_or(Self::USUAL_ORDER)
    }
}

fn field<T: Searchable>(name: &str) -> Option<usize> {
    T::FIELDS.iter().position(|field| *field == name)
}

/// Open callbacks come oldest first, like a queue. Then come the failures and the other ended ones, newest first.
fn group_of(state: State) -> u8 {
    match state {
        State::Pending => 0,
        State::Running => 1,
        State::Queued => 2,
        State::Failed => 3,
        State::Done | State::Canceled | State::Denied | State::Expired => 4,
    }
}

impl Source for RowContext {
    type Row = CallbackRow;
    const LIST: SearchedList = SearchedList::Callbacks;
    const USUAL_ORDER: Order = Order::Usual { newest_first_from: 3 };

    fn rows(&self, db: &Db, ids: Range<u64>) -> Result<Vec<CallbackRow>> {
        RowContext::rows(self, db, db.callbacks_with_ids(ids)?)
    }

    fn head(row: &CallbackRow) -> Head {
        let name = Some(row.best_name()).filter(|name| *name != row.host_name);
        Head {
            id: row.id.0.unsigned_abs(),
            group: group_of(row.state),
            place: millis(row.closed_at.unwrap_or(row.first_seen)),
            started: row.first_seen,
            name: name.unwrap_or_default().into(),
        }
    }

    fn special_order(column: &str) -> Option<Order> {
        match column {
            "ID" => Some(Order::Id),
            "AGE" => Some(Order::NewestFirst),
            "HOST" => field::<CallbackRow>("host").map(Order::Name),
            "ADDRESS" => field::<CallbackRow>("ip").map(Order::Address),
            "FROM" => field::<CallbackRow>("source").map(Order::Text),
            _ => None,
        }
    }

    fn stamp(&self) -> String {
        sha256(format!("{LINE_FORMAT} {:?} {}", self.config.types, self.has_expected_lists).as_bytes())
    }

    /// A queued row says what it waits for, a first approval lapses, and a list can come that has a proved key.
    fn is_volatile(row: &CallbackRow) -> bool {
        row.state == State::Queued || row.needs_second_approver || (row.state.is_open() && !row.proofs.is_empty())
    }

    fn first_ids(&self, db: &Db, limit: usize) -> Result<Option<FirstIds>> {
        let mut first = Vec::new();
        for state in State::iter() {
            let found = db.first_ids_in(state, limit)?.into_iter();
            first.extend(found.map(|(since, id)| {
                let place = (since, id.0.unsigned_abs());
                (group_of(state), state.is_open().then_some(place), Reverse(place))
            }));
        }
        first.sort_unstable();

        Ok(Some(FirstIds {
            ids: first.into_iter().take(limit).map(|(.., Reverse((_, id)))| id).collect(),
            total: db.totals()?.values().sum::<u64>() as usize,
        }))
    }
}

pub struct AuditTrail;

impl Source for AuditTrail {
    type Row = AuditEntry;
    const LIST: SearchedList = SearchedList::Audit;
    const USUAL_ORDER: Order = Order::Usual { newest_first_from: 0 };

    fn rows(&self, db: &Db, ids: Range<u64>) -> Result<Vec<AuditEntry>> {
        db.audit_with_ids(ids)
    }

    fn head(entry: &AuditEntry) -> Head {
        Head {
            id: entry.id.parse().unwrap_or_default(),
            ..Head::default()
        }
    }

    fn special_order(column: &str) -> Option<Order> {
        field::<AuditEntry>("callback")
            .filter(|_| column == "CALLBACK")
            .map(Order::Number)
    }
}

pub struct RowsOfList(pub ListName);

impl Source for RowsOfList {
    type Row = ListedMachine;
    const LIST: SearchedList = SearchedList::ExpectedRows;
    const USUAL_ORDER: Order = Order::Group;

    fn rows(&self, db: &Db, ids: Range<u64>) -> Result<Vec<ListedMachine>> {
        Ok(db
            .expected_rows_with_ids(&self.0, ids)?
            .into_iter()
            .map(Into::into)
            .collect())
    }

    fn head(row: &ListedMachine) -> Head {
        Head {
            id: row.id.0.unsigned_abs(),
            group: row.state as u8,
            ..Head::default()
        }
    }

    fn special_order(column: &str) -> Option<Order> {
        match column {
            "STATE" => Some(Order::Group),
            "CALLBACK" => field::<ListedMachine>("callback").map(Order::Number),
            "MACS" => field::<ListedMachine>("mac").map(Order::Text),
            _ => None,
        }
    }

    /// Only while awaited rows fill the page. A list that is nearly through has to be read whole.
    fn first_ids(&self, db: &Db, limit: usize) -> Result<Option<FirstIds>> {
        let counts = db.expected_counts(&self.0)?;
        if counts
            .get(&RowState::Awaited)
            .is_none_or(|awaited| *awaited < limit as u64)
        {
            return Ok(None);
        }
        Ok(Some(FirstIds {
            ids: db
                .awaited_rows(&self.0, limit)?
                .iter()
                .map(|row| row.id.0.unsigned_abs())
                .collect(),
            total: counts.values().sum::<u64>() as usize,
        }))
    }
}
