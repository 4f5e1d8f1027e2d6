//! Reserving lasting names, so that no two callbacks are given the same one.
//!
//! A name still counts for a while after its hand-over, because a list of hosts that was read before then lacks it.

use std::ops::ControlFlow;

use jiff::Timestamp;

use super::Db;
use crate::domain::Result;
use crate::domain::callback::CallbackId;
use crate::domain::host::InventoryRef;
use crate::domain::name_pattern::Counter;

const STILL_HELD: i64 = i64::MAX;

/// The organization is left out, since one type may name it and another leave it open.
fn inventory_key(inventory: &InventoryRef) -> String {
    format!("{}/{}", inventory.backend, inventory.name.to_lowercase())
}

impl Db<'_> {
    /// Replaces any name that the callback had.
    pub fn reserve_lasting_name(&self, callback: CallbackId, inventory: &InventoryRef, name: &str) -> Result<()> {
        self.execute(
            "INSERT INTO lasting_names (callback, inventory, name, held_until) VALUES (?1, ?2, ?3, ?4)
             ON CONFLICT (callback) DO UPDATE SET inventory = ?2, name = ?3, held_until = ?4",
            &[&callback, &inventory_key(inventory), &name.to_lowercase(), &STILL_HELD],
        )
    }

    pub fn mark_lasting_name_as_used(&self, callback: CallbackId) -> Result<()> {
        let sql = "UPDATE lasting_names SET held_until = ?1 WHERE callback = ?2";
        self.execute(sql, &[&self.now(), &callback])
    }

    /// Returns whether the callback was holding a name.
    pub fn release_lasting_name(&self, callback: CallbackId) -> Result<bool> {
        let sql = "DELETE FROM lasting_names WHERE callback = ?1 AND held_until = ?2";
        Ok(self.execute_counting(sql, &[&callback, &STILL_HELD])? > 0)
    }

    /// A callback other than `asking` that holds the name, or that held it at some time from `since` on.
    pub fn holder_of_lasting_name(
        &self,
        inventory: &InventoryRef,
        name: &str,
        since: Timestamp,
        asking: CallbackId,
    ) -> Result<Option<CallbackId>> {
        let sql = "SELECT callback FROM lasting_names
                   WHERE inventory = ?1 AND name = ?2 AND held_until >= ?3 AND callback != ?4
                   ORDER BY held_until DESC LIMIT 1";
        let holder = self.integer(sql, &[&inventory_key(inventory), &name.to_lowercase(), &since, &asking])?;
        Ok(holder.map(CallbackId))
    }

    /// The highest number of `counter` among the names that were held at some time from `since` on.
    pub fn highest_reserved_number(
        &self,
        inventory: &InventoryRef,
        counter: &Counter,
        since: Timestamp,
    ) -> Result<Option<u64>> {
        let sql = "SELECT name FROM lasting_names WHERE inventory = ?1 AND held_until >= ?2";

        let mut highest = None;
        self.for_each_row(sql, &[&inventory_key(inventory), &since], |row| {
            highest = highest.max(counter.number_in(row.text(0)?));
            Ok(ControlFlow::Continue(()))
        })?;
        Ok(highest)
    }

    pub fn add_name_check(&self, callback: CallbackId) -> Result<()> {
        let sql = "INSERT INTO name_checks (callback) VALUES (?1) ON CONFLICT (callback) DO NOTHING";
        self.execute(sql, &[&callback])
    }

    /// The oldest ones after the callback `after`.
    pub fn name_checks(&self, after: CallbackId, limit: usize) -> Result<Vec<CallbackId>> {
        let sql = "SELECT callback FROM name_checks WHERE callback > ?1 ORDER BY callback LIMIT ?2";
        self.rows(sql, &[&after, &limit], |row| Ok(CallbackId(row.integer(0)?)))
    }

    pub fn drop_name_check(&self, callback: CallbackId) -> Result<()> {
        self.execute("DELETE FROM name_checks WHERE callback = ?1", &[&callback])
    }
}
