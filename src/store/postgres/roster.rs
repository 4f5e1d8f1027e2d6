//! The leases that the database held at one moment, and which of them led.

use std::collections::BTreeMap;

use tokio_postgres::{Client, Error};

/// One lease's time as the leader. It ends with that lease, or when its replica begins to stop.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Term {
    pub number: u64,
    /// Whether the leader before it lost its lease, and did not stop in order.
    pub follows_failure: bool,
}

#[derive(Default, PartialEq)]
pub struct Roster {
    /// By the lease's id. A command announces nothing.
    announcements: BTreeMap<String, Option<String>>,
    lease_prefix: String,
    last_lease: i64,
    term: i64,
    /// The lease that was last elected. It may have gone since.
    elected: Option<String>,
    pub(super) has_lapsed_leases: bool,
    pub(super) oldest_usable: i64,
}

impl Roster {
    pub(super) async fn read(client: &Client) -> Result<Self, Error> {
        let sql = "SELECT lease_prefix, last_lease, term, leader, EXISTS (SELECT FROM lapsed_leases), oldest_usable,
                          ARRAY(SELECT id FROM leases ORDER BY id), ARRAY(SELECT announcement FROM leases ORDER BY id)
                   FROM election, schema_version";
        let row = client.query_typed_one(sql, &[]).await?;
        let (ids, announcements): (Vec<String>, Vec<Option<String>>) = (row.try_get(6)?, row.try_get(7)?);

        Ok(Self {
            announcements: ids.into_iter().zip(announcements).collect(),
            lease_prefix: row.try_get(0)?,
            last_lease: row.try_get(1)?,
            term: row.try_get(2)?,
            elected: row.try_get(3)?,
            has_lapsed_leases: row.try_get(4)?,
            oldest_usable: row.try_get(5)?,
        })
    }

    pub(super) fn term_following(&self, before: &Self) -> Term {
        Term {
            number: self.term.unsigned_abs(),
            follows_failure: before.elected.is_some(),
        }
    }

    /// The id of the lease that leads.
    pub fn leader(&self) -> Option<&str> {
        self.elected
            .as_deref()
            .filter(|id| self.announcements.contains_key(*id))
    }

    /// Each replica's lease and announcement.
    pub fn replicas(&self) -> impl Iterator<Item = (&str, &str)> {
        self.announcements
            .iter()
            .filter_map(|(id, announcement)| Some((id.as_str(), announcement.as_deref()?)))
    }

    /// A lease that was taken after this roster was read counts as alive, since its work must not be done twice.
    pub fn is_alive(&self, id: &str) -> bool {
        let number = id.strip_prefix(&self.lease_prefix).and_then(|rest| rest.parse().ok());
        let is_newer = self.lease_prefix.is_empty() || number.is_some_and(|number: i64| number > self.last_lease);
        is_newer || self.announcements.contains_key(id)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_lease_that_is_listed_or_is_newer_than_the_list_is_alive() {
        let roster = Roster {
            announcements: [("ours-6".to_owned(), None)].into(),
            lease_prefix: "ours-".into(),
            last_lease: 7,
            ..Roster::default()
        };

        let ids = ["ours-6", "ours-7", "ours-8", "theirs-8", "0123456789012345"];
        assert_eq!(ids.map(|id| roster.is_alive(id)), [true, false, true, false, false]);
        assert!(Roster::default().is_alive("ours-6"), "before the first reading");
    }
}
