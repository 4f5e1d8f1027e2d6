//! Callbacks: what needs a decision first, then what is under way, then history.

use super::Clock;
use crate::console::style::{Fact, Text, Tone, fact, or_dash, plain};
use crate::console::table::{Column, Item, SortKey, column};
use crate::domain::audit::AuditAction;
use crate::domain::callback::{CallbackId, State};
use crate::protocol::{CallbackDetail, CallbackRow};

pub fn tone(state: State) -> Tone {
    match state {
        State::Pending => Tone::Attention,
        State::Queued | State::Running => Tone::Busy,
        State::Done => Tone::Good,
        State::Failed => Tone::Bad,
        State::Canceled | State::Denied | State::Expired => Tone::Quiet,
    }
}

impl Item for CallbackRow {
    type Key = CallbackId;
    const COLUMNS: &[Column] = &[
        column("ID", 7, 100),
        column("STATE", 8, 0),
        column("HOST", 24, 0),
        column("ADDRESS", 24, 0),
        column("TYPE", 14, 0),
        column("MAC", 23, 140),
        column("FROM", 12, 100),
        column("TOKEN", 16, 160),
        column("AGE", 4, 0),
        column("NOTE", 0, 0),
    ];

    fn key(&self) -> CallbackId {
        self.id
    }

    fn cells(&self, clock: &Clock) -> Vec<Text> {
        let note_tone = match self.state {
            State::Pending => Tone::Attention,
            State::Failed | State::Queued | State::Running => Tone::Plain,
            _ => Tone::Quiet,
        };
        vec![
            Tone::Quiet.text(self.id),
            tone(self.state).text(self.state),
            plain(&self.host_name),
            or_dash(self.ip),
            or_dash(self.server_type.as_ref()),
            or_dash(self.mac.as_ref()),
            plain(self.source),
            or_dash(self.token.as_ref()),
            clock.age(self.first_seen),
            note_tone.text(self.note()),
        ]
    }

    fn sort_key(&self, column: Option<usize>) -> SortKey {
        let text = |text: &Option<String>| SortKey::text(text.as_deref().unwrap_or_default());
        match (column.map(|at| Self::COLUMNS[at].title), self.state) {
            (Some("ID"), _) => SortKey::number(self.id.0),
            (Some("STATE"), state) => SortKey::number(state as i64),
            // The host's name is made of its MAC.
            (Some("HOST" | "MAC"), _) => SortKey::text(&self.host_name),
            (Some("ADDRESS"), _) => SortKey::address(self.ip),
            (Some("TYPE"), _) => text(&self.server_type),
            (Some("FROM"), _) => SortKey::number(self.source as i64),
            (Some("TOKEN"), _) => text(&self.token),
            (Some("AGE"), _) => SortKey::newest_first(self.first_seen),
            (Some(_), State::Pending) => {
                SortKey::text(self.warnings.first().map_or("", |warning| warning.code.label()))
            }
            (Some(_), _) => text(&self.reason),
            (None, State::Pending) => SortKey::ranked(0, self.id.0),
            (None, State::Running) => SortKey::ranked(1, self.id.0),
            (None, State::Queued) => SortKey::ranked(2, self.id.0),
            (None, State::Failed) => SortKey::ranked(3, -self.id.0),
            (None, _) => SortKey::ranked(4, -self.id.0),
        }
    }

    fn facts(&self, _: &Clock) -> Vec<Fact> {
        let result_tone = if self.state == State::Failed {
            Tone::Bad
        } else {
            Tone::Plain
        };
        let mut facts: Vec<Fact> = self
            .reason
            .iter()
            .map(|reason| fact("Status", result_tone.text(reason)))
            .collect();
        let warning_tone = if self.state == State::Pending {
            Tone::Attention
        } else {
            Tone::Quiet
        };
        let warnings = self
            .warnings
            .iter()
            .map(|warning| fact("Warning", warning_tone.text(&warning.message)));
        let (label, evidence) = self.evidence();
        facts.push(fact(label, plain(evidence)));
        facts.extend(self.plan.iter().map(|plan| fact("Plan", plain(plan))));
        facts.extend(warnings);
        facts.extend(self.asks_for().map(|detail| fact("Asks for", plain(detail))));
        facts.extend(self.reported_name.iter().map(|name| fact("Own name", plain(name))));
        facts.push(match &self.decided_by {
            Some(by) if by != crate::domain::audit::ENGINE => fact("Decided", plain(format!("by {by}"))),
            _ => fact("Approval", Tone::Quiet.text(&self.auto_approval)),
        });
        facts
    }

    fn copy_text(&self) -> String {
        self.ip.map_or_else(|| self.host_name.clone(), |ip| ip.to_string())
    }
}

/// The page for one host: what happened to it, then all that is known of it.
pub fn timeline(detail: &CallbackDetail, clock: &Clock) -> Vec<Fact> {
    let step = |entry: &crate::domain::audit::AuditEntry| {
        let tone = match entry.action {
            AuditAction::Fail | AuditAction::Error => Tone::Bad,
            AuditAction::Done => Tone::Good,
            _ => Tone::Plain,
        };
        let by = if entry.actor == crate::domain::audit::ENGINE {
            String::new()
        } else {
            format!(" by {}", entry.actor)
        };
        (
            clock.stamp(entry.at),
            tone.text(format!(
                "{}{by} · {}",
                entry.action.to_string().replace('_', " "),
                entry.reason
            )),
        )
    };
    let toned = |(label, value): (&str, String)| match label {
        "State" => fact(label, tone(detail.row.state).text(value)),
        "Warning" => fact(label, Tone::Attention.text(value)),
        _ => fact(label, plain(value)),
    };
    detail
        .timeline
        .iter()
        .map(step)
        .chain([Fact::default()])
        .chain(detail.facts(clock.now).into_iter().map(toned))
        .collect()
}
