//! The numbers of the local and Salt jobs whose files are in PostgreSQL, and who runs each. SQLite has no such table.
//!
//! `folder` is the one that holds a backend's jobs, such as `jobs`.

use std::ops::{ControlFlow, RangeInclusive};

use super::{Db, Lease};
use crate::domain::Result;

#[derive(Clone, Copy)]
pub enum JobOrder {
    OldestFirst,
    NewestFirst,
}

impl Db<'_> {
    /// Returns the new job's number.
    pub fn add_job(&self, folder: &str, owner: Option<&Lease>) -> Result<u64> {
        let sql = "INSERT INTO jobs (folder, number, owner)
                   SELECT ?1, coalesce(max(number), 0) + 1, ?2 FROM jobs WHERE folder = ?1 RETURNING number";
        self.count(sql, &[&folder, &owner.map(Lease::id)])
    }

    pub(super) fn add_job_number(&self, folder: &str, number: u64) -> Result<()> {
        self.execute(
            "INSERT INTO jobs (folder, number) VALUES (?1, ?2) ON CONFLICT DO NOTHING",
            &[&folder, &number],
        )
    }

    /// Stops at the first number for which `visit` breaks or fails.
    pub fn for_each_job_number(
        &self,
        folder: &str,
        range: RangeInclusive<u64>,
        order: JobOrder,
        mut visit: impl FnMut(u64) -> Result<ControlFlow<()>>,
    ) -> Result<()> {
        let sql = match order {
            JobOrder::OldestFirst => {
                "SELECT number FROM jobs WHERE folder = ?1 AND number BETWEEN ?2 AND ?3 ORDER BY number"
            }
            JobOrder::NewestFirst => {
                "SELECT number FROM jobs WHERE folder = ?1 AND number BETWEEN ?2 AND ?3 ORDER BY number DESC"
            }
        };
        self.for_each_row(sql, &[&folder, range.start(), range.end()], |row| {
            visit(row.integer(0)?.unsigned_abs())
        })
    }

    /// 0 if there is none.
    pub fn highest_job_number(&self, folder: &str) -> Result<u64> {
        self.count("SELECT max(number) FROM jobs WHERE folder = ?1", &[&folder])
    }

    /// Whether the lease under which it was started still has it.
    pub fn job_has_owner(&self, folder: &str, number: u64) -> Result<bool> {
        let sql = "SELECT count(*) FROM jobs JOIN leases ON id = owner WHERE folder = ?1 AND number = ?2";
        Ok(self.count(sql, &[&folder, &number])? > 0)
    }

    pub fn disown_job(&self, folder: &str, number: u64) -> Result<()> {
        let sql = "UPDATE jobs SET owner = NULL WHERE folder = ?1 AND number = ?2";
        self.execute(sql, &[&folder, &number])
    }

    pub fn request_job_cancel(&self, folder: &str, number: u64) -> Result<()> {
        let sql = "UPDATE jobs SET is_cancel_requested = 1 WHERE folder = ?1 AND number = ?2";
        self.execute(sql, &[&folder, &number])
    }

    pub fn is_job_cancel_requested(&self, folder: &str, number: u64) -> Result<bool> {
        let sql = "SELECT is_cancel_requested FROM jobs WHERE folder = ?1 AND number = ?2";
        Ok(self.count(sql, &[&folder, &number])? > 0)
    }

    /// With its files.
    pub fn drop_job(&self, folder: &str, number: u64) -> Result<()> {
        self.execute("DELETE FROM files WHERE folder = ?1", &[&format!("{folder}/{number}")])?;
        self.execute(
            "DELETE FROM jobs WHERE folder = ?1 AND number = ?2",
            &[&folder, &number],
        )
    }
}
