//! Server types, each with the health of its mapping.

use super::Clock;
use crate::console::style::{Fact, Text, Tone, fact, or_dash, plain};
use crate::console::table::{Column, Item, SortKey, column};
use crate::domain::health::Level;
use crate::domain::plan;
use crate::protocol::TypeRow;

fn tone(level: Level) -> Tone {
    match level {
        Level::Ok => Tone::Good,
        Level::Warning => Tone::Attention,
        Level::Error => Tone::Bad,
    }
}

impl Item for TypeRow {
    type Key = String;
    const COLUMNS: &[Column] = &[
        column("TYPE", 20, 0),
        column("HEALTH", 7, 0),
        column("RUNS", 48, 0),
        column("INVENTORY", 24, 120),
        column("AUTO-APPROVE", 32, 100),
        column("NOTE", 0, 0),
    ];

    fn key(&self) -> String {
        self.name.clone()
    }

    fn cells(&self, _: &Clock) -> Vec<Text> {
        let health = if self.paused.is_some() {
            Tone::Attention.text("paused")
        } else {
            tone(self.health).text(self.health)
        };
        let networks = or_dash(Some(self.auto_approve.join(" ")));
        vec![
            plain(&self.name),
            health,
            plain(&self.action),
            plain(&self.inventory),
            networks,
            plain(self.note()),
        ]
    }

    fn sort_key(&self, column: Option<usize>) -> SortKey {
        match column.map(|at| Self::COLUMNS[at].title) {
            Some("HEALTH") => SortKey::ranked(self.paused.is_none().into(), -(self.health as i64)),
            Some("RUNS") => SortKey::text(&self.action),
            Some("INVENTORY") => SortKey::text(&self.inventory),
            Some("AUTO-APPROVE") => SortKey::text(&self.auto_approve.concat()),
            Some("NOTE") => SortKey::text(&self.note()),
            _ => SortKey::text(&self.name),
        }
    }

    fn facts(&self, _: &Clock) -> Vec<Fact> {
        let (faults, fine): (Vec<_>, Vec<_>) = self.findings.iter().partition(|finding| finding.status != Level::Ok);
        let mut facts: Vec<Fact> = self
            .paused
            .iter()
            .map(|pause| fact("Paused", Tone::Attention.text(pause)))
            .collect();
        facts.extend(
            faults
                .iter()
                .map(|finding| fact("Fix", tone(finding.status).text(&finding.message))),
        );
        let inventory = Some(&self.inventory).filter(|name| !name.is_empty());
        facts.push(fact("Plan", plain(plan::steps(inventory, &self.action))));
        let networks = self.auto_approve.join(", ");
        facts.push(fact(
            "Approval",
            plain(if networks.is_empty() {
                "by an operator".into()
            } else {
                format!("automatic from {networks}")
            }),
        ));
        facts.push(fact("Time-out", plain(&self.timeout)));
        facts.extend((!self.aliases.is_empty()).then(|| fact("Aliases", plain(self.aliases.join(", ")))));
        facts.extend(fine.iter().map(|finding| {
            fact(
                "Checked",
                Tone::Quiet.text(format!("{}: {}", finding.check, finding.message)),
            )
        }));
        facts
    }

    fn copy_text(&self) -> String {
        self.name.clone()
    }
}
