//! The files that replicas keep in PostgreSQL in place of a state folder. SQLite has no such table.
//!
//! A file is named by its path from the state folder, with `/` between its parts.

use std::fs::File;
use std::io;
use std::ops::{ControlFlow, Range};

use super::Db;
use crate::domain::Result;
use crate::files;
use crate::secrets::masking;

/// Every piece of a file but its last has this size, so a byte's place tells its piece.
pub const PIECE_BYTES: u64 = 32 * 1024;

/// Up to `count` pieces of a job's output from the piece `first` on, with our secrets blanked out. Unlike a file in
/// the state folder, the database is read by others.
pub fn read_masked_pieces(output: &mut File, first: u64, count: u64) -> io::Result<Vec<u8>> {
    masking::read_blanked(first * PIECE_BYTES..(first + count) * PIECE_BYTES, |range| {
        files::read_range(output, range)
    })
}

fn folder_and_name(path: &str) -> (&str, &str) {
    path.rsplit_once('/').unwrap_or(("", path))
}

impl Db<'_> {
    /// `None` if there is no such file.
    pub fn file_size(&self, path: &str) -> Result<Option<u64>> {
        let (folder, name) = folder_and_name(path);
        let sql =
            "SELECT part * ?3 + length(data) FROM files WHERE folder = ?1 AND name = ?2 ORDER BY part DESC LIMIT 1";
        Ok(self
            .integer(sql, &[&folder, &name, &PIECE_BYTES])?
            .map(i64::unsigned_abs))
    }

    /// As much of the range as the file has. `None` if it has no piece there.
    pub fn file_range(&self, path: &str, range: Range<u64>) -> Result<Option<Vec<u8>>> {
        let (folder, name) = folder_and_name(path);
        let (first, last) = (range.start / PIECE_BYTES, range.end / PIECE_BYTES);

        let sql = "SELECT data FROM files WHERE folder = ?1 AND name = ?2 AND part BETWEEN ?3 AND ?4 ORDER BY part";
        let pieces = self.rows(sql, &[&folder, &name, &first, &last], |row| Ok(row.bytes(0)?.to_vec()))?;
        if pieces.is_empty() {
            return Ok(None);
        }

        let mut bytes = pieces.concat();
        bytes.truncate(usize::try_from(range.end - first * PIECE_BYTES).unwrap_or(usize::MAX));
        bytes.drain(..bytes.len().min((range.start % PIECE_BYTES) as usize));
        Ok(Some(bytes))
    }

    /// Writes `bytes` from the start of the piece `first` on, over what is there.
    pub fn write_file_pieces(&self, path: &str, first: u64, bytes: &[u8]) -> Result<()> {
        let (folder, name) = folder_and_name(path);
        let sql = "INSERT INTO files (folder, name, part, data) VALUES (?1, ?2, ?3, ?4)
                   ON CONFLICT (folder, name, part) DO UPDATE SET data = ?4";

        // An empty file has one empty piece.
        let pieces = bytes
            .chunks(PIECE_BYTES as usize)
            .chain(bytes.is_empty().then_some(bytes));
        for (part, piece) in (first..).zip(pieces) {
            self.execute(sql, &[&folder, &name, &part, &piece])?;
        }
        Ok(())
    }

    pub fn replace_file(&self, path: &str, contents: &[u8]) -> Result<()> {
        self.remove_file(path)?;
        self.write_file_pieces(path, 0, contents)
    }

    /// Returns whether it was there.
    pub fn remove_file(&self, path: &str) -> Result<bool> {
        let (folder, name) = folder_and_name(path);
        Ok(self.execute_counting("DELETE FROM files WHERE folder = ?1 AND name = ?2", &[&folder, &name])? > 0)
    }

    /// The names of a folder's files, in order.
    pub fn file_names(&self, folder: &str) -> Result<Vec<String>> {
        let sql = "SELECT name FROM files WHERE folder = ?1 AND part = 0 ORDER BY name";
        self.rows(sql, &[&folder], |row| Ok(row.text(0)?.to_owned()))
    }

    /// The contents of a folder's files whose names start with `prefix`, in the order of their names.
    pub fn file_contents(&self, folder: &str, prefix: &str) -> Result<Vec<Vec<u8>>> {
        let sql = "SELECT string_agg(data, '' ORDER BY part) FROM files
                   WHERE folder = ?1 AND starts_with(name, ?2) GROUP BY name ORDER BY name";
        self.rows(sql, &[&folder, &prefix], |row| Ok(row.bytes(0)?.to_vec()))
    }

    /// The names of the folders in `parent` that hold files, in order.
    pub fn folder_names(&self, parent: &str) -> Result<Vec<String>> {
        // `0` is the byte after `/`.
        let sql = "SELECT DISTINCT substr(folder, length(?1) + 2) FROM files
                   WHERE folder > ?1 || '/' AND folder < ?1 || '0' ORDER BY 1";
        self.rows(sql, &[&parent], |row| Ok(row.text(0)?.to_owned()))
    }

    /// Shows `visit` every piece of every file, in order: the file's path, the piece's number and its bytes.
    pub(super) fn for_each_piece(&self, mut visit: impl FnMut(&str, u64, &[u8]) -> Result<()>) -> Result<()> {
        let sql = "SELECT folder || '/' || name, part, data FROM files ORDER BY folder, name, part";
        self.for_each_row(sql, &[], |row| {
            visit(row.text(0)?, row.integer(1)?.unsigned_abs(), row.bytes(2)?).map(ControlFlow::Continue)
        })
    }
}
