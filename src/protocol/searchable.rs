//! Lists the fields that a filter can search in each kind of row.

use jiff::Timestamp;

use super::filter::Searchable;
use super::rows::*;
use super::status::Replica;
use crate::domain::audit::{AuditEntry, Refusal};
use crate::domain::host::Host;
use crate::domain::text::joined;
use crate::domain::variables;

pub(super) fn text_or_empty(value: &Option<impl ToString>) -> String {
    value.as_ref().map(ToString::to_string).unwrap_or_default()
}

impl CallbackRow {
    fn names(&self) -> impl Iterator<Item = &String> {
        let lasting_name = self.handover.as_ref().and_then(|handover| handover.name.as_ref());
        let listed_name = self.expected.as_ref().and_then(|row| row.name.as_ref());
        [&self.host_name]
            .into_iter()
            .chain(&self.reported_name)
            .chain(lasting_name)
            .chain(listed_name)
    }

    fn other_facts(&self) -> impl Iterator<Item = &String> {
        let facts = &self.facts;
        [&facts.uuid, &facts.vendor, &facts.model, &facts.os]
            .into_iter()
            .flatten()
    }

    fn proof_words(&self) -> impl Iterator<Item = String> {
        let of_proofs = self.proofs.iter().flat_map(|proof| {
            [
                proof.kind.to_string(),
                proof.subject.clone(),
                text_or_empty(&proof.account),
            ]
        });
        self.proof_word().map(str::to_owned).into_iter().chain(of_proofs)
    }
}

impl Searchable for CallbackRow {
    const FIELDS: &[&str] = &[
        "state",
        "type",
        "host",
        "ip",
        "mac",
        "id",
        "source",
        "token",
        "job",
        "note",
        "fingerprint",
        "serial",
        "facts",
        "list",
        "expected",
        "rule",
        "proof",
    ];
    const TIME: Option<fn(&Self) -> Timestamp> = Some(|row| row.closed_at.unwrap_or_default().max(row.last_seen));

    fn parts_of(&self, field: &str) -> Option<Vec<String>> {
        fn texts(parts: impl IntoIterator<Item = impl ToString>) -> Option<Vec<String>> {
            Some(parts.into_iter().map(|part| part.to_string()).collect())
        }

        match field {
            "host" => texts(self.names()),
            "ip" => texts(self.ip.iter().chain(&self.observed_ip)),
            "job" => texts(&self.jobs),
            "facts" => texts(self.other_facts()),
            "proof" => texts(self.proof_words()),
            _ => None,
        }
    }

    fn values(&self) -> Vec<String> {
        let other_observed_ip = self.observed_ip.filter(|seen| Some(*seen) != self.ip);
        vec![
            self.state.to_string(),
            text_or_empty(&self.server_type),
            joined(self.names(), " "),
            joined(self.ip.iter().chain(&other_observed_ip), " "),
            text_or_empty(&self.mac),
            self.id.to_string(),
            self.source.to_string(),
            text_or_empty(&self.token),
            joined(&self.jobs, " "),
            self.note(),
            text_or_empty(&self.fingerprint),
            text_or_empty(&self.facts.serial),
            joined(self.other_facts(), " "),
            text_or_empty(&self.expected.as_ref().map(|row| &row.list)),
            self.is_expected()
                .map_or("", |is_expected| if is_expected { "yes" } else { "no" })
                .into(),
            text_or_empty(&self.rule),
            joined(self.proof_words(), " "),
        ]
    }
}

impl Searchable for JobRow {
    const FIELDS: &[&str] = &["state", "name", "type", "limit", "id", "inventory", "by", "note"];
    /// An active job is part of any period.
    const TIME: Option<fn(&Self) -> Timestamp> = Some(|row| match row.job.finished_at {
        _ if row.job.status.is_active() => Timestamp::MAX,
        finished_at => finished_at.unwrap_or(row.job.created_at),
    });

    fn parts_of(&self, field: &str) -> Option<Vec<String>> {
        (field == "state").then(|| vec![self.state(), self.job.status.to_string()])
    }

    fn values(&self) -> Vec<String> {
        let job = &self.job;
        vec![
            self.state(),
            job.name.clone(),
            text_or_empty(&self.server_type),
            job.limit.clone(),
            job.id.to_string(),
            text_or_empty(&job.inventory),
            text_or_empty(&job.started_by),
            self.note().into(),
        ]
    }
}

impl Searchable for InventoryRow {
    const FIELDS: &[&str] = &["name", "org", "id", "use"];

    fn values(&self) -> Vec<String> {
        let inventory = &self.summary.inventory;
        vec![
            inventory.name.clone(),
            text_or_empty(&inventory.organization),
            self.summary.id.clone(),
            self.purpose().into(),
        ]
    }
}

impl Searchable for Host {
    const FIELDS: &[&str] = &["name", "ip", "state", "inventory", "group", "vars"];

    fn values(&self) -> Vec<String> {
        let state = if self.enabled { "enabled" } else { "disabled" };
        let assignments = self
            .variables
            .iter()
            .map(|(name, value)| format!("{name}={}", variables::shown(value)));

        vec![
            self.name.clone(),
            text_or_empty(&self.address),
            state.into(),
            self.inventory.clone(),
            self.groups.join(" "),
            joined(assignments, " "),
        ]
    }
}

impl Searchable for TypeRow {
    const FIELDS: &[&str] = &[
        "type",
        "state",
        "backend",
        "action",
        "inventory",
        "auto-approve",
        "note",
    ];

    fn values(&self) -> Vec<String> {
        let names = joined([&self.name].into_iter().chain(&self.aliases), " ");
        let state = match self.paused {
            Some(_) => format!("{} paused", self.health),
            None => self.health.to_string(),
        };

        vec![
            names,
            state,
            self.backend.to_string(),
            self.action.clone(),
            self.inventory.clone(),
            self.auto_approve.join(" "),
            self.note(),
        ]
    }
}

impl Searchable for PurgeRow {
    const FIELDS: &[&str] = &["state", "host", "inventory", "reason"];
    const TIME: Option<fn(&Self) -> Timestamp> = Some(|row| row.last_active);

    fn values(&self) -> Vec<String> {
        let state = if self.action == PurgeAction::WouldRemove {
            "stale".into()
        } else {
            self.action.to_string()
        };
        vec![state, self.name.clone(), self.inventory.clone(), self.reason.clone()]
    }
}

impl Searchable for AuditEntry {
    const FIELDS: &[&str] = &["who", "action", "target", "callback", "reason"];
    const TIME: Option<fn(&Self) -> Timestamp> = Some(|entry| entry.at);

    fn values(&self) -> Vec<String> {
        vec![
            self.actor.clone(),
            self.action.to_string(),
            self.target.clone(),
            text_or_empty(&self.callback),
            self.reason.clone(),
        ]
    }
}

impl Searchable for Refusal {
    const FIELDS: &[&str] = &["ip", "state", "reason"];
    const TIME: Option<fn(&Self) -> Timestamp> = Some(|refusal| refusal.last_seen);

    fn values(&self) -> Vec<String> {
        vec![
            self.observed_ip.to_string(),
            self.status.to_string(),
            self.reason.clone(),
        ]
    }
}

impl Searchable for Replica {
    const FIELDS: &[&str] = &["name", "role", "version"];

    fn values(&self) -> Vec<String> {
        vec![self.name.clone(), self.role().into(), self.version.clone()]
    }
}

impl Searchable for TokenRow {
    const FIELDS: &[&str] = &["name", "state", "role", "type"];
    const TIME: Option<fn(&Self) -> Timestamp> = Some(|row| row.token.revoked_at.unwrap_or(row.token.created_at));

    fn values(&self) -> Vec<String> {
        let token = &self.token;
        vec![
            token.name.clone(),
            self.state.clone(),
            token.role.to_string(),
            text_or_empty(&token.server_type),
        ]
    }
}
