//! The text in which long lists are searched, saved in blocks of ids.
//!
//! A trigger drops a block when one of its rows changes. New rows go only into a list's last block, which is never
//! saved, so taking a call costs nothing more.

use std::ops::{ControlFlow, Range};

use super::Db;
use super::value::{from_json, to_json};
use crate::domain::Result;

/// The migration's triggers divide by the same number.
pub const IDS_PER_BLOCK: u64 = 512;

#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum SearchedList {
    Callbacks,
    Audit,
    /// Its blocks are not saved.
    ExpectedRows,
}

pub struct SearchBlock<Text> {
    /// How many lines it has.
    pub count: u64,
    /// The ids of the rows whose text can change while the row does not. They have no line.
    pub left_out: Vec<u64>,
    pub lines: Text,
}

/// Differs after any change to a block's rows.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct BlockVersion {
    rows: i64,
    revision: Option<i64>,
}

pub fn ids_of_block(block: u64) -> Range<u64> {
    block * IDS_PER_BLOCK..(block + 1) * IDS_PER_BLOCK
}

impl Db<'_> {
    /// The first block from `block` on that has any rows.
    pub fn next_block(&self, list: SearchedList, block: u64) -> Result<Option<u64>> {
        let sql = match list {
            SearchedList::Callbacks => "SELECT min(id) FROM callbacks WHERE id >= ?1",
            SearchedList::Audit => "SELECT min(id) FROM audit WHERE id >= ?1",
            SearchedList::ExpectedRows => "SELECT min(id) FROM expected_rows WHERE id >= ?1",
        };
        let id = self.integer(sql, &[&ids_of_block(block).start])?;
        Ok(id.map(|id| id.unsigned_abs() / IDS_PER_BLOCK))
    }

    /// Calls `visit` with the number and the text of each saved block that has `stamp`, in order.
    pub fn for_each_saved_block(
        &self,
        list: SearchedList,
        stamp: &str,
        mut visit: impl FnMut(u64, SearchBlock<&str>) -> Result<()>,
    ) -> Result<()> {
        let sql =
            "SELECT block, count, left_out, lines FROM search_blocks WHERE list = ?1 AND stamp = ?2 ORDER BY block";
        self.for_each_row(sql, &[&<&str>::from(list), &stamp], |row| {
            let saved = SearchBlock {
                count: row.integer(1)?.unsigned_abs(),
                left_out: from_json(row.text(2)?)?,
                lines: row.text(3)?,
            };
            visit(row.integer(0)?.unsigned_abs(), saved).map(ControlFlow::Continue)
        })
    }

    /// Ascending.
    pub fn saved_block_numbers(&self, list: SearchedList, stamp: &str) -> Result<Vec<u64>> {
        let sql = "SELECT block FROM search_blocks WHERE list = ?1 AND stamp = ?2 ORDER BY block";
        self.rows(sql, &[&<&str>::from(list), &stamp], |row| {
            Ok(row.integer(0)?.unsigned_abs())
        })
    }

    pub fn block_version(&self, list: SearchedList, block: u64) -> Result<Option<BlockVersion>> {
        let sql = match list {
            SearchedList::Callbacks => "SELECT count(*), max(revision) FROM callbacks WHERE id >= ?1 AND id < ?2",
            SearchedList::Audit => "SELECT count(*), max(id) FROM audit WHERE id >= ?1 AND id < ?2",
            SearchedList::ExpectedRows => return Ok(None),
        };
        let ids = ids_of_block(block);
        self.row(sql, &[&ids.start, &ids.end], |row| {
            Ok(BlockVersion {
                rows: row.integer(0)?,
                revision: row.optional_integer(1)?,
            })
        })
    }

    pub fn save_block(&self, list: SearchedList, block: u64, stamp: &str, text: &SearchBlock<String>) -> Result<()> {
        let sql =
            "INSERT INTO search_blocks (list, block, stamp, count, left_out, lines) VALUES (?1, ?2, ?3, ?4, ?5, ?6)
                   ON CONFLICT (list, block) DO UPDATE SET stamp = ?3, count = ?4, left_out = ?5, lines = ?6";
        self.execute(
            sql,
            &[
                &<&str>::from(list),
                &block,
                &stamp,
                &text.count,
                &to_json(&text.left_out)?,
                &text.lines,
            ],
        )
    }
}
