//! The calls that the listener refused, counted by address and reason.

use jiff::Timestamp;

use super::Db;
use super::value::to_json;
use crate::domain::Result;
use crate::domain::audit::Refusal;

/// Anyone who can reach the listener can add refusals, so only the latest are kept.
const MOST_REFUSALS: usize = 1000;

impl Db<'_> {
    /// Adds each one's count to that of the stored refusal with the same address and reason.
    pub fn add_refusals(&self, refusals: Vec<Refusal>) -> Result<()> {
        for refusal in refusals {
            self.add_refusal(refusal)?;
        }
        self.execute(self.dialect().trim_refusals, &[&MOST_REFUSALS])
    }

    fn add_refusal(&self, mut refusal: Refusal) -> Result<()> {
        let address = refusal.observed_ip.to_string();

        let find = "SELECT data FROM refusals WHERE address = ?1 AND reason = ?2";
        if let Some(stored) = self.record::<Refusal>(find, &[&address, &refusal.reason])? {
            refusal.count += stored.count;
            refusal.first_seen = stored.first_seen;
        }

        let save = "INSERT INTO refusals (address, reason, last_seen, data) VALUES (?1, ?2, ?3, ?4)
                    ON CONFLICT (address, reason) DO UPDATE SET last_seen = ?3, data = ?4";
        self.execute(
            save,
            &[&address, &refusal.reason, &refusal.last_seen, &to_json(&refusal)?],
        )
    }

    /// Newest first.
    pub fn refusals(&self) -> Result<Vec<Refusal>> {
        self.records("SELECT data FROM refusals ORDER BY last_seen DESC", &[])
    }

    /// The sum of the counts of the refusals that were last seen at `time` or later.
    pub fn refused_since(&self, time: Timestamp) -> Result<u64> {
        self.count(self.dialect().count_refused_since, &[&time])
    }
}
