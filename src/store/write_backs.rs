//! Changes that are owed to NetBox. Each is saved with the end of its callback, so a crash loses none.

use super::Db;
use super::value::{from_json, to_json};
use crate::domain::Result;
use crate::domain::expected::{ListName, WriteBack};

impl Db<'_> {
    pub fn add_write_back(&self, write_back: &WriteBack) -> Result<()> {
        let sql = "INSERT INTO write_backs (list, data) VALUES (?1, ?2)";
        self.execute(sql, &[&write_back.list, &to_json(write_back)?])
    }

    /// The oldest ones after the id `after`, each with its id.
    pub fn write_backs(&self, after: i64, limit: usize) -> Result<Vec<(i64, WriteBack)>> {
        let sql = "SELECT id, data FROM write_backs WHERE id > ?1 ORDER BY id LIMIT ?2";
        self.rows(sql, &[&after, &limit], |row| {
            Ok((row.integer(0)?, from_json(row.text(1)?)?))
        })
    }

    pub fn count_write_backs(&self, list: &ListName) -> Result<u64> {
        self.count("SELECT count(*) FROM write_backs WHERE list = ?1", &[list])
    }

    pub fn drop_write_back(&self, id: i64) -> Result<()> {
        self.execute("DELETE FROM write_backs WHERE id = ?1", &[&id])
    }
}
