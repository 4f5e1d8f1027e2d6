//! The audit trail, and the calls that were refused.

use std::net::IpAddr;

use super::Clock;
use crate::console::style::{Fact, Text, Tone, fact, or_dash, plain};
use crate::console::table::{Column, Item, SortKey, column};
use crate::domain::audit::{AuditAction, AuditEntry, ENGINE, Refusal};

impl Item for AuditEntry {
    type Key = String;
    const COLUMNS: &[Column] = &[
        column("TIME", 12, 0),
        column("WHO", 20, 0),
        column("ACTION", 13, 0),
        column("TARGET", 28, 0),
        column("CALLBACK", 8, 100),
        column("WHY", 0, 0),
    ];

    fn key(&self) -> String {
        self.id.clone()
    }

    fn cells(&self, clock: &Clock) -> Vec<Text> {
        let who = if self.actor == ENGINE { Tone::Quiet } else { Tone::Plain };
        let what = match self.action {
            AuditAction::Fail | AuditAction::Error => Tone::Bad,
            AuditAction::Done => Tone::Good,
            AuditAction::Approve
            | AuditAction::Deny
            | AuditAction::Revoke
            | AuditAction::Cancel
            | AuditAction::Relaunch
            | AuditAction::Purge
            | AuditAction::Pause
            | AuditAction::Resume => Tone::Strong,
            _ => Tone::Plain,
        };
        vec![
            plain(clock.stamp(self.at)),
            who.text(&self.actor),
            what.text(self.action),
            plain(&self.target),
            or_dash(self.callback),
            plain(&self.reason),
        ]
    }

    fn sort_key(&self, column: Option<usize>) -> SortKey {
        match column.map(|at| Self::COLUMNS[at].title) {
            Some("WHO") => SortKey::text(&self.actor),
            Some("ACTION") => SortKey::number(self.action as i64),
            Some("TARGET") => SortKey::text(&self.target),
            Some("CALLBACK") => SortKey::number(self.callback.map_or(i64::MAX, |id| id.0)),
            Some("WHY") => SortKey::text(&self.reason),
            _ => SortKey::number(-self.id.parse().unwrap_or(0)),
        }
    }

    fn facts(&self, _: &Clock) -> Vec<Fact> {
        let what = format!("{} {} by {}, at {:.0}", self.action, self.target, self.actor, self.at);
        vec![fact("What", plain(what)), fact("Why", or_dash(Some(&self.reason)))]
    }

    fn copy_text(&self) -> String {
        format!(
            "{:.0} {} {} {} {}",
            self.at, self.actor, self.action, self.target, self.reason
        )
    }
}

impl Item for Refusal {
    type Key = (IpAddr, String);
    const COLUMNS: &[Column] = &[
        column("FROM", 39, 0),
        column("STATUS", 6, 0),
        column("CALLS", 8, 0),
        column("LAST", 4, 0),
        column("WHY", 0, 0),
    ];

    fn key(&self) -> Self::Key {
        (self.observed_ip, self.reason.clone())
    }

    fn cells(&self, clock: &Clock) -> Vec<Text> {
        vec![
            plain(self.observed_ip),
            plain(self.status),
            plain(self.count),
            clock.age(self.last_seen),
            plain(&self.reason),
        ]
    }

    fn sort_key(&self, column: Option<usize>) -> SortKey {
        match column.map(|at| Self::COLUMNS[at].title) {
            Some("FROM") => SortKey::address(Some(self.observed_ip)),
            Some("STATUS") => SortKey::number(self.status.into()),
            Some("CALLS") => SortKey(0, self.count.into()),
            Some("WHY") => SortKey::text(&self.reason),
            _ => SortKey::newest_first(self.last_seen),
        }
    }

    fn facts(&self, clock: &Clock) -> Vec<Fact> {
        let seen = format!(
            "first {}, last {}",
            clock.stamp(self.first_seen),
            clock.stamp(self.last_seen)
        );
        vec![fact("Refused", plain(&self.reason)), fact("Seen", plain(seen))]
    }

    fn copy_text(&self) -> String {
        self.observed_ip.to_string()
    }
}
