//! Reserving a host name, so that only one attempt or one removal works on a host of that name at a time.
//!
//! A reservation's holder is an attempt's marker, or the process that is removing the host.

use super::Db;
use crate::domain::Result;
use crate::domain::attempt::Attempt;
use crate::domain::callback::CallbackId;

impl Db<'_> {
    pub fn is_being_removed(&self, host_name: &str) -> Result<bool> {
        Ok(self.count(
            "SELECT count(*) FROM reservations WHERE host_name = ?1 AND removing",
            &[&host_name],
        )? > 0)
    }

    /// The callback whose attempt has reserved this name.
    pub fn holding_host(&self, host_name: &str) -> Result<Option<CallbackId>> {
        let sql = "SELECT callback FROM reservations r JOIN attempts ON marker = holder WHERE r.host_name = ?1";
        Ok(self.integer(sql, &[&host_name])?.map(CallbackId))
    }

    /// Returns whether the name is now the attempt's. It is safe to repeat.
    pub fn reserve_for_attempt(&self, attempt: &Attempt) -> Result<bool> {
        let sql = "INSERT INTO reservations (host_name, holder, removing) VALUES (?1, ?2, FALSE)
                   ON CONFLICT (host_name) DO UPDATE SET holder = ?2 WHERE reservations.holder = ?2";
        let changed = self.execute_counting(sql, &[&attempt.plan.host_name, &attempt.marker])?;
        Ok(changed > 0)
    }

    /// Returns whether the name was free.
    pub fn reserve_for_removal(&self, host_name: &str, owner: &str) -> Result<bool> {
        let sql = "INSERT INTO reservations (host_name, holder, removing) VALUES (?1, ?2, TRUE) ON CONFLICT DO NOTHING";
        let changed = self.execute_counting(sql, &[&host_name, &owner])?;
        Ok(changed > 0)
    }

    pub fn release_after_removal(&self, host_name: &str, owner: &str) -> Result<()> {
        let sql = "DELETE FROM reservations WHERE host_name = ?1 AND holder = ?2";
        self.execute(sql, &[&host_name, &owner])
    }

    /// The processes that have reserved names in order to remove their hosts.
    pub fn removing_owners(&self) -> Result<Vec<String>> {
        let sql = "SELECT DISTINCT holder FROM reservations WHERE removing";
        self.rows(sql, &[], |row| Ok(row.text(0)?.to_owned()))
    }

    pub fn release_all_of(&self, owner: &str) -> Result<()> {
        self.execute("DELETE FROM reservations WHERE holder = ?1", &[&owner])
    }
}
