//! Inventories, and the hosts inside them.

use super::Clock;
use crate::console::style::{Fact, Text, Tone, fact, or_dash, plain};
use crate::console::table::{Column, Item, SortKey, column};
use crate::domain::host::Host;
use crate::domain::text::counted;
use crate::domain::{address, variables};
use crate::protocol::InventoryRow;

impl Item for InventoryRow {
    type Key = String;
    const COLUMNS: &[Column] = &[
        column("ID", 10, 0),
        column("NAME", 40, 0),
        column("ORGANIZATION", 24, 0),
        column("HOSTS", 7, 0),
        column("USE", 0, 0),
    ];

    fn key(&self) -> String {
        self.summary.id.clone()
    }

    fn cells(&self, _: &Clock) -> Vec<Text> {
        let (summary, purpose) = (&self.summary, self.purpose());
        let organization = or_dash(summary.inventory.organization.as_ref());
        vec![
            Tone::Quiet.text(&summary.id),
            plain(&summary.inventory.name),
            organization,
            plain(summary.hosts),
            Tone::Busy.text(purpose),
        ]
    }

    fn sort_key(&self, column: Option<usize>) -> SortKey {
        let (summary, by_name) = (&self.summary, SortKey::text(&self.summary.inventory.name));
        match column.map(|at| Self::COLUMNS[at].title) {
            Some("ID") => SortKey(summary.id.len() as u128, SortKey::text(&summary.id).0),
            Some("NAME") => by_name,
            Some("ORGANIZATION") => SortKey::text(summary.inventory.organization.as_deref().unwrap_or_default()),
            Some("HOSTS") => SortKey(0, summary.hosts.into()),
            _ => SortKey((!self.provisioning).into(), by_name.0),
        }
    }

    fn facts(&self, _: &Clock) -> Vec<Fact> {
        let purpose = if self.provisioning {
            "temporary hosts go here, and Cleanup looks here"
        } else {
            "hostgate changes nothing here"
        };
        let holds = counted(usize::try_from(self.summary.hosts).unwrap_or(usize::MAX), "host");
        vec![
            fact("Inventory", plain(format!("{} · {holds}", self.summary.inventory.name))),
            fact("Use", plain(purpose)),
        ]
    }

    fn copy_text(&self) -> String {
        self.summary.inventory.name.clone()
    }
}

impl Item for Host {
    type Key = (String, String);
    const COLUMNS: &[Column] = &[
        column("NAME", 40, 0),
        column("ADDRESS", 30, 0),
        column("STATE", 8, 0),
        column("INVENTORY", 24, 0),
        column("GROUPS", 0, 0),
    ];

    fn key(&self) -> Self::Key {
        (self.id.clone(), self.name.clone())
    }

    fn cells(&self, _: &Clock) -> Vec<Text> {
        let state = if self.enabled {
            plain("enabled")
        } else {
            Tone::Attention.text("disabled")
        };
        vec![
            plain(&self.name),
            or_dash(self.address.as_ref()),
            state,
            plain(&self.inventory),
            plain(self.groups.join(", ")),
        ]
    }

    fn sort_key(&self, column: Option<usize>) -> SortKey {
        match column.map(|at| Self::COLUMNS[at].title) {
            Some("ADDRESS") => SortKey::address(self.address.as_deref().and_then(address::parse)),
            Some("STATE") => SortKey::number(self.enabled.into()),
            Some("INVENTORY") => SortKey::text(&self.inventory),
            Some("GROUPS") => SortKey::text(self.groups.first().map_or("", String::as_str)),
            _ => SortKey::text(&self.name),
        }
    }

    fn facts(&self, _: &Clock) -> Vec<Fact> {
        let all: Vec<Fact> = self
            .variables
            .iter()
            .map(|(name, value)| fact(name, plain(variables::shown(value))))
            .collect();
        if all.is_empty() {
            vec![fact("Variables", Tone::Quiet.text("none of its own"))]
        } else {
            all
        }
    }

    fn copy_text(&self) -> String {
        self.address.clone().unwrap_or_else(|| self.name.clone())
    }
}
