//! The table in which a backup carries files beside the store's own tables. Each file is kept in pieces.

use std::io::{Read, Write};
use std::path::Path;

use rusqlite::Connection;

use super::Sqlite;
use crate::domain::{Problem, Result};

const PIECE_BYTES: u64 = 1024 * 1024;

/// Adds files to a copy of the store.
pub struct ArchiveWriter(Sqlite);

impl ArchiveWriter {
    pub fn open(copy: &Path) -> Result<Self> {
        let connection = Connection::open(copy)?;

        // A draft that fails is thrown away whole, so it needs no journal. A store has the table already if it is a
        // backup that was copied into place by hand.
        connection.execute_batch(
            "PRAGMA journal_mode = OFF;
             BEGIN;
             DROP TABLE IF EXISTS backup_files;
             CREATE TABLE backup_files (name TEXT NOT NULL, part INTEGER NOT NULL, data BLOB NOT NULL, UNIQUE (name, part))",
        )?;
        Ok(Self(Sqlite::new(connection)))
    }

    /// Adds `contents` under `name`. An error in reading them names `path`.
    pub fn add(&self, name: &str, mut contents: impl Read, path: &Path) -> Result<()> {
        let sql = "INSERT INTO backup_files VALUES (?1, ?2, ?3)";
        let mut insert = self.0.connection.prepare_cached(sql)?;

        for part in 0_i64.. {
            let mut piece = Vec::new();
            let read = contents.by_ref().take(PIECE_BYTES).read_to_end(&mut piece);
            read.map_err(|error| Problem::io("read", path, error))?;

            insert.execute((name, part, &piece))?;
            if (piece.len() as u64) < PIECE_BYTES {
                break;
            }
        }
        Ok(())
    }

    pub fn finish(self) -> Result<()> {
        self.0.connection.execute_batch("COMMIT")?;
        Ok(self.0.close()?)
    }
}

/// The files in a backup.
pub struct Archive<'a>(&'a Connection);

impl<'a> Archive<'a> {
    /// `None` for a backup of version 0.1.0, and for a store that a restore has set aside, since those hold no files.
    pub fn of(backup: &'a Sqlite) -> Result<Option<Self>> {
        let has_files = backup.connection.table_exists(None, "backup_files")?;
        Ok(has_files.then_some(Self(&backup.connection)))
    }

    /// Visits the names that start with `prefix`, in order.
    pub fn for_each_name(&self, prefix: &str, mut visit: impl FnMut(&str) -> Result<()>) -> Result<()> {
        let sql = "SELECT name FROM backup_files WHERE name >= ?1 AND part = 0 ORDER BY name";
        let mut query = self.0.prepare_cached(sql)?;

        for name in query.query_map([prefix], |row| row.get::<_, String>(0))? {
            let name = name?;
            if !name.starts_with(prefix) {
                break;
            }
            visit(&name)?;
        }
        Ok(())
    }

    /// Writes the file called `name` to `to`. An error in writing names `path`.
    pub fn extract(&self, name: &str, mut to: impl Write, path: &Path) -> Result<()> {
        let sql = "SELECT data FROM backup_files WHERE name = ?1 ORDER BY part";
        let mut query = self.0.prepare_cached(sql)?;

        for piece in query.query_map([name], |row| row.get::<_, Vec<u8>>(0))? {
            to.write_all(&piece?)
                .map_err(|error| Problem::io("write", path, error))?;
        }
        Ok(())
    }
}
