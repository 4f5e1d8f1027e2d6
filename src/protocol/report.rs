//! The report for the next shift, and its text.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{CallbackRow, Counts, HandoverRow, ListSummary};
use crate::domain::attempt::Pause;
use crate::domain::audit::{AuditAction, AuditEntry, NO_REASON};
use crate::domain::callback::{CallbackId, State};
use crate::domain::shift::{Acknowledgement, AlertPeriod, CONTROLLER_TOPIC, KeptHost};
use crate::domain::text::{counted, joined, printable};
use crate::domain::time::age;

/// The period of a report for which nobody has chosen one.
pub const DEFAULT_PERIOD: &str = "12h";
const NOTHING: &str = "nothing";

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Report {
    pub since: Timestamp,
    pub until: Timestamp,
    pub arrived: Vec<Arrivals>,
    pub decisions: Capped<Decisions>,
    #[serde(default)]
    pub provisioned: Capped<Provisioned>,
    pub failures: Capped<Failure>,
    pub notes: Capped<AuditEntry>,
    /// Of the controller, and every other alert.
    pub outages: Capped<AlertPeriod>,
    pub open: StillOpen,
}

/// The first rows of a list that may be too long to read.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Capped<T> {
    pub rows: Vec<T>,
    pub left_out: u64,
}

impl<T> Capped<T> {
    pub const MAX_ROWS: usize = 200;

    pub fn push(&mut self, row: T) {
        if self.is_full() {
            self.left_out += 1;
        } else {
            self.rows.push(row);
        }
    }

    pub fn is_full(&self) -> bool {
        self.rows.len() >= Self::MAX_ROWS
    }
}

impl<T> Default for Capped<T> {
    fn default() -> Self {
        Self {
            rows: Vec::new(),
            left_out: 0,
        }
    }
}

/// The callbacks of one type that came in the period, by the state that they have now.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Arrivals {
    pub server_type: Option<String>,
    pub count: u64,
    pub states: BTreeMap<State, u64>,
}

/// One actor's actions of one kind, for one reason.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Decisions {
    pub by: String,
    pub action: AuditAction,
    pub reason: String,
    pub count: u64,
    /// The latest few.
    pub targets: Vec<String>,
    pub last_at: Timestamp,
}

/// A machine whose last stage has ended well.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Provisioned {
    pub at: Timestamp,
    pub callback: CallbackId,
    pub name: String,
    pub server_type: Option<String>,
    /// None if its type has no lasting inventory.
    pub handover: Option<HandoverRow>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Failure {
    pub at: Timestamp,
    pub callback: CallbackId,
    pub name: String,
    pub reason: String,
    /// The callback's state now. It may have been relaunched since.
    pub state: State,
    pub acknowledged: Option<Acknowledgement>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct StillOpen {
    pub counts: Counts,
    /// The oldest that are pending, queued or running, and the failures that nobody has acknowledged.
    pub callbacks: Vec<CallbackRow>,
    pub pauses: Vec<Pause>,
    pub alerts: Vec<String>,
    pub kept_hosts: Vec<KeptHost>,
    /// Those that still await machines.
    pub lists: Vec<ListSummary>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::Display)]
pub enum Section {
    #[strum(to_string = "Still open")]
    Open,
    Came,
    Decided,
    Done,
    Failed,
    Outages,
    Notes,
}

/// One sentence of the report.
#[derive(Debug, Clone, PartialEq)]
pub struct ReportLine {
    pub section: Section,
    pub at: Option<Timestamp>,
    pub text: String,
    pub callback: Option<CallbackId>,
}

impl Section {
    fn line(self, text: String) -> ReportLine {
        ReportLine {
            section: self,
            at: None,
            text,
            callback: None,
        }
    }

    fn lines<T>(
        self,
        list: &Capped<T>,
        line: impl Fn(&T) -> (Timestamp, Option<CallbackId>, String),
    ) -> Vec<ReportLine> {
        let timed = |(at, callback, text)| ReportLine {
            at: Some(at),
            callback,
            ..self.line(text)
        };
        let mut lines = Vec::from_iter(list.rows.iter().map(line).map(timed));

        if list.left_out > 0 {
            lines.push(self.line(format!("and {} more, which the audit trail has", list.left_out)));
        } else if lines.is_empty() {
            lines.push(self.line(NOTHING.into()));
        }
        lines
    }
}

impl Report {
    /// Every section has at least one line.
    pub fn lines(&self) -> Vec<ReportLine> {
        let mut came = Vec::from_iter(
            self.arrived
                .iter()
                .map(|arrivals| Section::Came.line(arrivals.sentence())),
        );
        if came.is_empty() {
            came.push(Section::Came.line(NOTHING.into()));
        }

        [
            self.open.lines(self.until),
            came,
            Section::Decided.lines(&self.decisions, |group| (group.last_at, None, group.sentence())),
            Section::Done.lines(&self.provisioned, |machine| {
                (machine.at, Some(machine.callback), machine.sentence())
            }),
            Section::Failed.lines(&self.failures, |failure| {
                (failure.at, Some(failure.callback), failure.sentence())
            }),
            Section::Outages.lines(&self.outages, |period| {
                (period.started_at, None, outage_sentence(period, self.until))
            }),
            Section::Notes.lines(&self.notes, |note| {
                (
                    note.at,
                    note.callback,
                    format!("{} on {}: {}", note.actor, note.target, note.reason),
                )
            }),
        ]
        .concat()
    }

    pub fn to_markdown(&self) -> String {
        let mut page = format!("# Shift report\n\nFrom {:.0} to {:.0}.\n", self.since, self.until);
        for lines in self.lines().chunk_by(|a, b| a.section == b.section) {
            page += &format!("\n## {}\n\n", lines[0].section);
            for line in lines {
                let time = line.at.map(|at| format!("{at:.0} ")).unwrap_or_default();
                page += &format!("- {time}{}\n", as_markdown_text(&line.text));
            }
        }
        page
    }
}

impl Arrivals {
    fn sentence(&self) -> String {
        let states = joined(
            self.states.iter().map(|(state, count)| format!("{count} {state}")),
            ", ",
        );
        let server_type = self.server_type.as_deref().unwrap_or("no type");
        format!(
            "{} of {server_type}: {states}",
            counted(self.count as usize, "callback")
        )
    }
}

impl Decisions {
    fn sentence(&self) -> String {
        let action = self.action.to_string().replace('_', " ");
        let mut text = format!("{action} by {}: {}", self.by, self.targets.join(", "));

        let more = self.count.saturating_sub(self.targets.len() as u64);
        if more > 0 {
            text += &format!(" and {more} more");
        }
        let reason = self.reason.trim_end_matches(NO_REASON).trim_end_matches([':', ' ']);
        if !reason.is_empty() {
            text += &format!("; {reason}");
        }
        text
    }
}

impl Provisioned {
    fn sentence(&self) -> String {
        let server_type = self.server_type.as_deref().unwrap_or("no type");
        let host = self
            .handover
            .as_ref()
            .map_or_else(|| self.name.to_string(), ToString::to_string);
        format!("{host} (callback {}, {server_type})", self.callback)
    }
}

impl Failure {
    fn sentence(&self) -> String {
        let now = match (&self.acknowledged, self.state) {
            (Some(seen), _) => seen.to_string(),
            (None, State::Failed) => "not acknowledged".into(),
            (None, state) => format!("now {state}"),
        };
        format!("{} (callback {}, {now}): {}", self.name, self.callback, self.reason)
    }
}

fn outage_sentence(period: &AlertPeriod, now: Timestamp) -> String {
    let what = if period.topic == CONTROLLER_TOPIC {
        "outage"
    } else {
        "alert"
    };
    let length = age(period.started_at, period.ended_at.unwrap_or(now));
    match period.ended_at {
        Some(end) if end == period.started_at => period.message.clone(),
        Some(end) => format!("{what} of {length}, until {end:.0}: {}", period.message),
        None => format!("{what} for {length} so far: {}", period.message),
    }
}

impl StillOpen {
    fn lines(&self, now: Timestamp) -> Vec<ReportLine> {
        let Counts {
            pending,
            queued,
            running,
            failed,
            ..
        } = self.counts;
        // The count is of one day, and the rows go further back.
        let failed = failed.max(self.callbacks.iter().filter(|row| row.state == State::Failed).count() as u64);
        let mut texts = vec![format!(
            "{pending} pending, {queued} queued, {running} running, {failed} failed and not acknowledged"
        )];
        texts.extend(self.alerts.iter().map(|alert| format!("alert: {alert}")));
        texts.extend(self.pauses.iter().map(ToString::to_string));
        texts.extend(self.kept_hosts.iter().map(|host| format!("{} is {host}", host.name)));
        texts.extend(self.lists.iter().map(|list| {
            format!(
                "list {}: {}; awaited: {}",
                list.name,
                list.progress(),
                list.still_awaited().unwrap_or_default()
            )
        }));

        let of_callback = |row: &CallbackRow| {
            let since = age(row.closed_at.unwrap_or(row.first_seen), now);
            let text = format!(
                "{} (callback {}), {} for {since}: {}",
                row.best_name(),
                row.id,
                row.state,
                row.note()
            );
            ReportLine {
                callback: Some(row.id),
                ..Section::Open.line(text.trim_end_matches([':', ' ']).into())
            }
        };
        let mut lines = Vec::from_iter(texts.into_iter().map(|text| Section::Open.line(text)));
        lines.extend(self.callbacks.iter().map(of_callback));

        let left_out = (pending + queued + running + failed).saturating_sub(self.callbacks.len() as u64);
        lines.extend((left_out > 0).then(|| Section::Open.line(format!("and {left_out} more"))));
        lines
    }
}

/// Text from a caller or a job must not become a link, an image or HTML.
fn as_markdown_text(text: &str) -> String {
    let chars = Vec::from_iter(printable(text).chars());
    let is_in_word = |index: usize| {
        index > 0
            && chars[index - 1].is_alphanumeric()
            && chars.get(index + 1).is_some_and(|next| next.is_alphanumeric())
    };

    let mut escaped = String::new();
    for (index, &c) in chars.iter().enumerate() {
        let is_markup = match c {
            '_' => !is_in_word(index),
            '#' | '-' | '+' => index == 0,
            ':' => chars[index..].starts_with(&[':', '/']),
            '.' => chars[..index].ends_with(&['w'; 3]),
            _ => "\\`*[]<>|~&".contains(c),
        };
        escaped.extend(is_markup.then_some('\\'));
        escaped.push(c);
    }
    escaped
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn markup_is_escaped_and_host_names_are_not() {
        assert_eq!(as_markdown_text("prov_52ab web-01"), "prov_52ab web-01");
        assert_eq!(as_markdown_text("see: http://a www.b"), r"see: http\://a www\.b");
        assert_eq!(as_markdown_text("# ![x](y) <b> _i_"), r"\# !\[x\](y) \<b\> \_i\_");
    }
}
