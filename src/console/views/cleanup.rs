//! Temporary hosts, each with why it is stale or kept.

use super::Clock;
use crate::console::style::{Fact, Text, Tone, fact, plain};
use crate::console::table::{Column, Item, SortKey, column};
use crate::protocol::{PurgeAction, PurgeRow};

impl Item for PurgeRow {
    type Key = String;
    const COLUMNS: &[Column] = &[
        column("STATE", 6, 0),
        column("HOST", 32, 0),
        column("INVENTORY", 24, 0),
        column("IDLE", 4, 0),
        column("WHY", 0, 0),
    ];

    fn key(&self) -> String {
        self.id.clone()
    }

    fn cells(&self, clock: &Clock) -> Vec<Text> {
        let state = if self.action == PurgeAction::WouldRemove {
            Tone::Attention.text("stale")
        } else {
            Tone::Quiet.text(self.action)
        };
        vec![
            state,
            plain(&self.name),
            plain(&self.inventory),
            clock.age(self.last_active),
            plain(&self.reason),
        ]
    }

    fn sort_key(&self, column: Option<usize>) -> SortKey {
        match column.map(|at| Self::COLUMNS[at].title) {
            Some("HOST") => SortKey::text(&self.name),
            Some("INVENTORY") => SortKey::text(&self.inventory),
            Some("IDLE") => SortKey::newest_first(self.last_active),
            Some("WHY") => SortKey::text(&self.reason),
            _ => SortKey::ranked(self.action as u8, self.last_active.as_microsecond()),
        }
    }

    fn facts(&self, clock: &Clock) -> Vec<Fact> {
        vec![
            fact(
                if self.action == PurgeAction::WouldRemove {
                    "Stale"
                } else {
                    "Kept"
                },
                plain(&self.reason),
            ),
            fact("Host", plain(format!("{} in {}", self.name, self.inventory))),
            fact(
                "Last used",
                plain(format!(
                    "{}: the latest of its creation, last change and last job",
                    clock.stamp(self.last_active)
                )),
            ),
        ]
    }

    fn copy_text(&self) -> String {
        self.name.clone()
    }
}
