//! Spares a batch the round trips of the statements that every call, and every row of an import, makes.
//!
//! A batch holds the write lock, so nothing changes but by its own statements. It can therefore give out ids and
//! revisions itself, hold new rows back to insert them together, and answer a query from memory. All that is held back
//! is sent before any other statement, and any other write empties the memory.

use std::collections::{BTreeMap, HashMap};

use super::cell::{Cell, size_of_all};
use super::dialect::{INSERT_CALLBACK, RAISE_REVISION, REVISION};
use super::session::{Form, Rows, Session};
use crate::domain::callback::State;
use crate::store::audit::ADD_ENTRY;
use crate::store::callbacks::{BY_ADDRESS, BY_KEY, BY_MAC, CallLookup, MOST_RELATED, OPEN_FOR_TOKEN};
use crate::store::error::StoreError;
use crate::store::expected_rows::{ADD_IDENTIFIER, ADD_ROW};
use crate::store::tokens::{SAVE_TOKEN_USE, TOKEN};
use crate::store::value::Row;

const MOST_HELD_ROWS: usize = 2000;
const MOST_REMEMBERED: usize = 2048;
const LARGEST_REMEMBERED: usize = 8 * 1024;

/// An insert of one row, and the statement that inserts many from one array for each column.
struct Insert {
    of_one: &'static str,
    of_many: &'static str,
    /// If it has one, the row's id is its last column.
    sequence: Option<&'static str>,
}

const INSERTS: [Insert; 4] = [
    Insert {
        of_one: INSERT_CALLBACK,
        of_many: "INSERT INTO callbacks (revision, source, key, state, since, token, mac, address, data, id)
                  SELECT * FROM unnest(?1::bigint[], ?2::text[], ?3::text[], ?4::text[], ?5::bigint[], ?6::bigint[],
                                       ?7::text[], ?8::text[], ?9::text[], ?10::bigint[])",
        sequence: Some("callbacks_id_seq"),
    },
    Insert {
        of_one: ADD_ENTRY,
        of_many: "INSERT INTO audit (at, actor, action, target, callback, reason, id)
                  SELECT * FROM unnest(?1::bigint[], ?2::text[], ?3::text[], ?4::text[], ?5::bigint[], ?6::text[],
                                       ?7::bigint[])",
        sequence: Some("audit_id_seq"),
    },
    Insert {
        of_one: ADD_ROW,
        of_many: "INSERT INTO expected_rows (list, name, data, id, state, is_spent, revision)
                  SELECT *, 'awaited', 0, 0 FROM unnest(?1::text[], ?2::text[], ?3::text[], ?4::bigint[])",
        sequence: Some("expected_rows_id_seq"),
    },
    Insert {
        of_one: ADD_IDENTIFIER,
        of_many: "INSERT INTO expected_identifiers (identifier, row_id)
                  SELECT * FROM unnest(?1::text[], ?2::bigint[]) ON CONFLICT DO NOTHING",
        sequence: None,
    },
];

/// The tables that a held row changes.
const HELD_TABLES: [&str; 7] = [
    "callbacks",
    "totals",
    "activity",
    "audit",
    "tokens",
    "expected_rows",
    "expected_identifiers",
];
/// The queries of those tables whose remembered answers `hold` corrects.
const CORRECTED: [&str; 5] = [BY_KEY, BY_MAC, BY_ADDRESS, OPEN_FOR_TOKEN, TOKEN];

/// The revision, the last id of each of `INSERTS`, and the oldest schema version that may write.
pub const READ_COUNTERS: &str = "
    SELECT value::bigint, pg_sequence_last_value('callbacks_id_seq'), pg_sequence_last_value('audit_id_seq'),
           pg_sequence_last_value('expected_rows_id_seq'), NULL::bigint, oldest_usable
    FROM meta, schema_version WHERE key = 'revision'";
pub const OLDEST_USABLE_COLUMN: usize = 1 + INSERTS.len();

#[derive(Clone, Copy, Default, PartialEq)]
pub struct Counters {
    revision: i64,
    last_ids: [i64; INSERTS.len()],
}

impl Counters {
    pub fn read(row: &dyn Row) -> Result<Self, StoreError> {
        let mut last_ids = [0; INSERTS.len()];
        for (index, last_id) in last_ids.iter_mut().enumerate() {
            *last_id = row.optional_integer(index + 1)?.unwrap_or_default();
        }
        Ok(Self {
            revision: row.integer(0)?,
            last_ids,
        })
    }

    pub fn save_changes_since(&self, before: &Self, session: &mut Session) -> Result<(), StoreError> {
        if self.revision != before.revision {
            let sql = "UPDATE meta SET value = ?1 WHERE key = 'revision'";
            session.send(sql, Form::AsWritten, vec![Cell::Integer(self.revision)])?;
        }

        for (index, insert) in INSERTS.iter().enumerate() {
            if let Some(sequence) = insert.sequence
                && self.last_ids[index] != before.last_ids[index]
            {
                let params = vec![Cell::Text(sequence.into()), Cell::Integer(self.last_ids[index])];
                session.send("SELECT setval(?1::text::regclass, ?2)", Form::AsWritten, params)?;
            }
        }
        Ok(())
    }
}

/// The answers to small queries, for as long as they hold.
#[derive(Default)]
pub struct Memory(HashMap<(&'static str, Vec<Cell>), Rows>);

impl Memory {
    pub fn recall(&self, query: &(&'static str, Vec<Cell>)) -> Option<Rows> {
        self.0.get(query).cloned()
    }

    pub fn remember(&mut self, query: (&'static str, Vec<Cell>), rows: &Rows) {
        if self.0.len() < MOST_REMEMBERED && size_of_all(rows.iter().flatten()) <= LARGEST_REMEMBERED {
            self.0.insert(query, rows.clone());
        }
    }

    pub fn clear(&mut self) {
        self.0.clear();
    }
}

/// Whether a batch may remember this query's answer while it holds rows back.
pub fn may_remember(sql: &str) -> bool {
    CORRECTED.contains(&sql) || !HELD_TABLES.iter().any(|table| sql.contains(table))
}

fn lookup_queries(key: Cell, mac: Cell, address: Cell) -> [(&'static str, Vec<Cell>); 3] {
    let most = Cell::Integer(MOST_RELATED as i64);
    [
        (BY_KEY, vec![key]),
        (BY_MAC, vec![mac, most.clone()]),
        (BY_ADDRESS, vec![address, most]),
    ]
}

/// Finds out, in one query, which of these calls' look-ups will find nothing. For a new machine, that is all three.
pub fn prefetch(
    lookups: impl Iterator<Item = CallLookup>,
    memory: &mut Memory,
    session: &mut Session,
) -> Result<(), StoreError> {
    let cell = |text: Option<String>| text.map_or(Cell::Null, Cell::Text);
    let calls = Vec::from_iter(lookups.map(|call| [Cell::Text(call.key), cell(call.mac), cell(call.address)]));
    if calls.is_empty() {
        return Ok(());
    }

    // As subqueries that give a value, each is one probe of its index, whatever the planner believes of the table.
    let sql = "SELECT (SELECT id FROM callbacks WHERE key = call.key LIMIT 1),
                      (SELECT id FROM callbacks WHERE mac = call.mac LIMIT 1),
                      (SELECT id FROM callbacks WHERE address = call.address LIMIT 1)
               FROM unnest(?1::text[], ?2::text[], ?3::text[]) WITH ORDINALITY AS call (key, mac, address, place)
               ORDER BY place";
    let found = session.ask(sql, Form::AsWritten, columns_of(calls.clone()))?.rows;

    for ([key, mac, address], ids) in calls.into_iter().zip(found) {
        for (query, id) in lookup_queries(key, mac, address).into_iter().zip(ids) {
            if id == Cell::Null {
                memory.remember(query, &Vec::new());
            }
        }
    }
    Ok(())
}

fn columns_of<R: IntoIterator<Item = Cell>>(rows: Vec<R>) -> Vec<Cell> {
    let mut columns: Vec<Vec<Cell>> = Vec::new();
    for row in rows {
        for (index, cell) in row.into_iter().enumerate() {
            columns.resize_with(columns.len().max(index + 1), Vec::new);
            columns[index].push(cell);
        }
    }
    columns.into_iter().map(Cell::Array).collect()
}

/// What became of a statement that was offered to `Held::hold`.
pub enum Offered {
    /// With the id of its row, or 0.
    Held(i64),
    /// It has no short cut. These are its parameters.
    Declined(Vec<Cell>),
}

/// The changes that a batch has not sent yet.
#[derive(Default)]
pub struct Held {
    pub counters: Counters,
    rows: [Rows; INSERTS.len()],
    /// The latest record of each token that was used, by its id.
    tokens: BTreeMap<i64, Cell>,
}

impl Held {
    pub fn starting_at(counters: Counters) -> Self {
        Self {
            counters,
            ..Self::default()
        }
    }

    pub fn answer(&self, sql: &str) -> Option<Rows> {
        (sql == REVISION).then(|| vec![vec![Cell::Integer(self.counters.revision)]])
    }

    pub fn is_full(&self) -> bool {
        self.rows.iter().any(|rows| rows.len() >= MOST_HELD_ROWS)
    }

    pub fn hold(&mut self, sql: &str, mut params: Vec<Cell>, memory: &mut Memory) -> Offered {
        match (sql, params.as_slice()) {
            (RAISE_REVISION, []) => {
                self.counters.revision += 1;
                return Offered::Held(0);
            }
            (SAVE_TOKEN_USE, [record, Cell::Integer(id)]) => {
                memory
                    .0
                    .insert((TOKEN, vec![Cell::Integer(*id)]), vec![vec![record.clone()]]);
                self.tokens.insert(*id, record.clone());
                return Offered::Held(0);
            }
            (INSERT_CALLBACK, [_, _, key, Cell::Text(state), _, token, mac, address, _]) => {
                for query in lookup_queries(key.clone(), mac.clone(), address.clone()) {
                    if query.1[0] != Cell::Null {
                        memory.0.remove(&query);
                    }
                }
                if state.parse().is_ok_and(State::is_open) {
                    count_open_callback(token, memory);
                }
            }
            _ => {}
        }

        let Some(index) = INSERTS.iter().position(|insert| insert.of_one == sql) else {
            return Offered::Declined(params);
        };
        let last_id = &mut self.counters.last_ids[index];
        if INSERTS[index].sequence.is_some() {
            *last_id += 1;
            params.push(Cell::Integer(*last_id));
        }
        self.rows[index].push(params);
        Offered::Held(*last_id)
    }

    pub fn send(&mut self, session: &mut Session) -> Result<(), StoreError> {
        for (id, record) in std::mem::take(&mut self.tokens) {
            session.send(SAVE_TOKEN_USE, Form::AsWritten, vec![record, Cell::Integer(id)])?;
        }
        for (insert, rows) in INSERTS.iter().zip(&mut self.rows) {
            if !rows.is_empty() {
                session.send(insert.of_many, Form::AsWritten, columns_of(std::mem::take(rows)))?;
            }
        }
        Ok(())
    }
}

fn count_open_callback(token: &Cell, memory: &mut Memory) {
    let remembered = memory.0.get_mut(&(OPEN_FOR_TOKEN, vec![token.clone()]));
    for count in remembered.into_iter().flatten().flatten() {
        *count = match count {
            Cell::Integer(open) => Cell::Integer(*open + 1),
            _ => Cell::Integer(1),
        };
    }
}
