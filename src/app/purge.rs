//! Removes stale temporary hosts, either at once or after a preview that the operator confirms.

use std::time::Duration;

use super::Session;
use crate::domain::text::quoted;
use crate::domain::{Problem, Result};
use crate::protocol::strict_filter::StrictFilter;
use crate::protocol::{self, Listing, PreviewPurge, PurgeAction, PurgeRow};

pub struct Purge {
    /// How long a host must have been idle. `None` takes it from the config.
    pub older_than: Option<Duration>,
    /// For the audit trail.
    pub reason: Option<String>,
}

/// What a purge would do now.
pub struct Preview {
    pub listing: Listing<PurgeRow>,
}

impl Preview {
    /// With no names and no filter, all hosts stay in it. A name that no temporary host has is an error.
    pub fn keep_only(&mut self, names: &[String], filter: Option<&StrictFilter>) -> Result<()> {
        let Listing { rows, problems } = &mut self.listing;
        if let Some(missing) = names.iter().find(|name| rows.iter().all(|row| row.name != **name)) {
            let why = format!(
                "there is no temporary host {}; `hostgate purge` lists them",
                quoted(missing)
            );
            return Err(problems.pop().unwrap_or_else(|| Problem::not_found(why)));
        }

        rows.retain(|row| {
            (names.is_empty() || names.contains(&row.name)) && filter.is_none_or(|filter| filter.matches(row))
        });
        Ok(())
    }

    /// The ids of the hosts that would be removed.
    pub fn stale_hosts(&self) -> Vec<String> {
        let rows = self.listing.rows.iter();
        let stale = rows.filter(|row| row.action == PurgeAction::WouldRemove);
        stale.map(|row| row.id.clone()).collect()
    }
}

impl Purge {
    pub async fn preview(&self, session: &Session) -> Result<Preview> {
        let request = PreviewPurge {
            older_than: self.older_than,
            fresh: true,
        };
        let listing = session.ask_slow("looking", request).await?;
        Ok(Preview { listing })
    }

    /// With a `confirmed` preview, a host that has become stale since then is left alone.
    pub async fn remove(self, session: &Session, confirmed: Option<&Preview>) -> Result<Listing<PurgeRow>> {
        let request = protocol::Purge {
            older_than: self.older_than,
            only: confirmed.map(Preview::stale_hosts),
            reason: self.reason,
        };
        session.ask_slow("removing", request).await
    }
}

/// Whether every inventory was read and no removal failed.
pub fn has_succeeded(listing: &Listing<PurgeRow>) -> bool {
    listing.problems.is_empty() && listing.rows.iter().all(|row| row.action != PurgeAction::Failed)
}
