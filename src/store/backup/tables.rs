//! Copies the tables that both kinds of store have, row by row.

use std::ops::ControlFlow;
use std::sync::LazyLock;

use crate::domain::Result;
use crate::domain::text::joined;
use crate::store::Db;
use crate::store::proofs::CHALLENGE_KEY;
use crate::store::value::{Param, Value};

/// Each table with its columns, after the tables that it refers to. `totals` and `activity` come after `callbacks`, whose
/// triggers change them. `search_blocks` is left out, since it is made again.
const COLUMNS: &[(&str, &str)] = &[
    ("meta", "key, value"),
    ("tokens", "id, name, hash, revoked, data"),
    (
        "callbacks",
        "id, revision, source, key, state, since, token, mac, address, data, is_acknowledged",
    ),
    ("totals", "token, state, count"),
    ("activity", "quarter, event, count"),
    (
        "attempts",
        "id, marker, callback, step, host_name, server_type, backend, relaunch, not_before, job, data, keeper",
    ),
    ("reservations", "host_name, holder, removing"),
    ("removals", "marker, callback, data"),
    ("pauses", "key, data"),
    ("failure_streaks", "key, count"),
    ("audit", "id, at, actor, action, target, callback, reason"),
    ("refusals", "address, reason, last_seen, data"),
    ("outbox", "id, data"),
    ("expected", "source, name, data"),
    ("spent", "source, voucher, callback"),
    ("pending_actions", "id, data"),
    ("lasting_names", "callback, inventory, name, held_until"),
    ("name_checks", "callback"),
    ("launches", "marker, job, at, data"),
    ("expected_lists", "name, data"),
    (
        "expected_rows",
        "id, list, name, state, callback, is_spent, revision, data",
    ),
    ("expected_identifiers", "identifier, row_id"),
    ("expected_callers", "row_id, callback"),
    ("write_backs", "id, list, data"),
    ("rule_approvals", "rule, at"),
    ("spent_challenges", "expires_at, nonce"),
    ("proved_instances", "identity, callback"),
    ("kept_hosts", "name, until, data"),
    ("alerts", "id, topic, message, started_at, ended_at"),
];

pub struct Table {
    pub name: &'static str,
    width: usize,
    select: String,
    delete: String,
    insert: String,
    /// For a table that gives out ids.
    highest_id: Option<String>,
}

pub static TABLES: LazyLock<Vec<Table>> = LazyLock::new(|| COLUMNS.iter().map(Table::new).collect());

impl Table {
    fn new(&(name, columns): &(&'static str, &str)) -> Self {
        // The revision is copied as a number. The others belong to one database alone.
        let filter = match name {
            "meta" => format!("WHERE key NOT IN ('revision', 'headroom', '{CHALLENGE_KEY}')"),
            _ => String::new(),
        };
        let width = columns.split(',').count();
        let places = joined((1..=width).map(|number| format!("?{number}")), ", ");

        Self {
            name,
            width,
            select: format!("SELECT {columns} FROM {name} {filter}"),
            delete: format!("DELETE FROM {name} {filter}"),
            insert: format!("INSERT INTO {name} ({columns}) VALUES ({places})"),
            highest_id: columns
                .starts_with("id,")
                .then(|| format!("SELECT max(id) FROM {name}")),
        }
    }

    pub fn for_each_row(&'static self, db: &Db, mut visit: impl FnMut(&[Value]) -> Result<()>) -> Result<()> {
        db.for_each_row(&self.select, &[], |row| {
            let values: Vec<Value> = (0..self.width)
                .map(|column| row.value(column))
                .collect::<Result<_, _>>()?;
            visit(&values).map(ControlFlow::Continue)
        })
    }

    /// It can be above every id that is left, and no id up to it may be given again.
    pub fn last_id(&'static self, db: &Db) -> Result<Option<u64>> {
        let Some(highest_id) = &self.highest_id else {
            return Ok(None);
        };
        let counted = db.count(db.dialect().last_id, &[&self.name])?;
        Ok(Some(counted.max(db.count(highest_id, &[])?)))
    }

    fn copy(&'static self, from: &Db, to: &Db) -> Result<()> {
        to.execute(&self.delete, &[])?;
        self.for_each_row(from, |values| {
            to.execute(
                &self.insert,
                &Vec::from_iter(values.iter().map(|value| value as &dyn Param)),
            )
        })?;

        let Some(last_id) = self.last_id(from)? else {
            return Ok(());
        };
        let mut statements = to.dialect().set_last_id.iter();
        statements.try_for_each(|sql| to.execute(sql, &[&self.name, &last_id]))
    }
}

pub fn copy_all(from: &Db, to: &Db) -> Result<()> {
    TABLES.iter().try_for_each(|table| table.copy(from, to))?;
    to.execute(
        "UPDATE meta SET value = ?1 WHERE key = 'revision'",
        &[&from.revision()?],
    )
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;
    use crate::clock::Clock;
    use crate::store::Store;

    #[tokio::test]
    async fn every_column_of_the_schema_is_copied() {
        let (store, _folder) = Store::temporary(Clock::System);
        let sql = "SELECT t.name, (SELECT group_concat(name, ', ') FROM pragma_table_info(t.name)) FROM sqlite_schema t
                   WHERE type = 'table' AND name NOT IN ('sqlite_sequence', 'search_blocks')";

        let read = |db: &Db| db.rows(sql, &[], |row| Ok((row.text(0)?.to_owned(), row.text(1)?.to_owned())));
        let in_schema = BTreeMap::from_iter(store.read(read).await.unwrap());

        let copied = COLUMNS.iter().map(|&(name, columns)| (name.into(), columns.into()));
        assert_eq!(BTreeMap::from_iter(copied), in_schema);
    }
}
