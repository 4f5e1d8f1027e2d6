//! A count and a checksum of each table, and of the files, by which a copy is compared with its source.

use std::collections::BTreeMap;
use std::path::Path;

use aws_lc_rs::digest::{Context, SHA256};

use super::pieces::{self, Secrets};
use super::tables::TABLES;
use crate::domain::text::joined;
use crate::domain::{Code, Problem, Result};
use crate::store::Db;
use crate::store::value::{Param, Value};

const FILES: &str = "files";
const COUNTERS: &str = "counters";

/// The sum of its rows' hashes, so that their order does not matter.
#[derive(Default, PartialEq)]
struct Tally {
    count: u64,
    checksum: u128,
}

impl Tally {
    fn add(&mut self, values: &[Value]) {
        let mut hash = Context::new(&SHA256);
        for value in values {
            let (kind, bytes): (u8, &[u8]) = match value {
                Value::Null => (0, &[]),
                Value::Bool(flag) => (1, &i64::from(*flag).to_le_bytes()),
                Value::Integer(number) => (1, &number.to_le_bytes()),
                Value::Text(text) => (2, text.as_bytes()),
                Value::Bytes(bytes) => (3, bytes),
            };
            for part in [&[kind][..], &bytes.len().to_le_bytes(), bytes] {
                hash.update(part);
            }
        }

        let start = hash.finish().as_ref().first_chunk().copied().unwrap_or_default();
        self.checksum = self.checksum.wrapping_add(u128::from_le_bytes(start));
        self.count += 1;
    }
}

#[derive(Default)]
pub struct Summary {
    tallies: BTreeMap<&'static str, Tally>,
    pub file_count: u64,
}

impl Summary {
    fn of_tables(db: &Db) -> Result<Self> {
        let mut summary = Self::default();
        summary.add(COUNTERS, &[db.revision()?.value()]);

        for table in TABLES.iter() {
            summary.add(COUNTERS, &[table.name.value(), table.last_id(db)?.value()]);
            table.for_each_row(db, |values| {
                summary.add(table.name, values);
                Ok(())
            })?;
        }
        Ok(summary)
    }

    pub fn of_database(db: &Db) -> Result<Self> {
        let mut summary = Self::of_tables(db)?;
        db.for_each_piece(|name, part, bytes| summary.add_piece(name, part, bytes))?;
        Ok(summary)
    }

    /// For a SQLite store and its state folder.
    pub fn of_home(db: &Db, state_dir: &Path, secrets: Secrets) -> Result<Self> {
        let mut summary = Self::of_tables(db)?;
        pieces::for_each_piece(state_dir, secrets, |name, part, bytes| {
            summary.add_piece(name, part, bytes)
        })?;
        Ok(summary)
    }

    fn add(&mut self, table: &'static str, values: &[Value]) {
        self.tallies.entry(table).or_default().add(values);
    }

    fn add_piece(&mut self, name: &str, part: u64, bytes: &[u8]) -> Result<()> {
        self.add(FILES, &[name.value(), part.value(), bytes.value()]);
        self.file_count += u64::from(part == 0);
        Ok(())
    }

    pub fn rows_in(&self, table: &str) -> u64 {
        self.tallies.get(table).map_or(0, |tally| tally.count)
    }

    pub fn require_same_as(&self, source: &Self) -> Result<()> {
        let mut names = Vec::from_iter(self.tallies.keys().chain(source.tallies.keys()));
        names.sort_unstable();
        names.dedup();
        names.retain(|name| self.tallies.get(*name) != source.tallies.get(*name));
        if names.is_empty() {
            return Ok(());
        }

        Err(Problem::refused(format!(
            "the copy differs from its source in {}; do not use it, and copy again into an empty store",
            joined(names, ", ")
        ))
        .with_code(Code::StoreDamaged))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn summary(rows: &[(&'static str, &[Value])]) -> Summary {
        let mut summary = Summary::default();
        rows.iter().for_each(|(table, values)| summary.add(table, values));
        summary
    }

    #[test]
    fn the_order_of_rows_does_not_matter_and_every_value_does() {
        let (ab, c) = (Value::Text("ab"), Value::Text("c"));
        let source = summary(&[("audit", &[ab, c]), ("audit", &[Value::Null])]);

        let reordered = summary(&[("audit", &[Value::Null]), ("audit", &[ab, c])]);
        assert_eq!(reordered.require_same_as(&source), Ok(()));

        for other in [
            summary(&[
                ("audit", &[Value::Text("a"), Value::Text("bc")]),
                ("audit", &[Value::Null]),
            ]),
            summary(&[("audit", &[ab, c]), ("audit", &[Value::Text("")])]),
            summary(&[]),
        ] {
            let refusal = other.require_same_as(&source).unwrap_err();
            assert!(refusal.message.contains("source in audit;"), "{refusal}");
        }
    }
}
