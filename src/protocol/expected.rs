//! Expected lists and their rows, as replies carry them and `--json` prints them.

use std::collections::BTreeMap;
use std::fmt;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::filter::Searchable;
use super::searchable::text_or_empty;
use crate::domain::callback::CallbackId;
use crate::domain::expected::{ExpectedRow, IdentifierKind, ListName, ListSource, RowId, RowMatch, RowState, Skipped};
use crate::domain::mac::Mac;
use crate::domain::text::joined;

/// A list with its progress.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ListSummary {
    pub name: ListName,
    pub source: ListSource,
    /// The name of the file, the URL of NetBox, or the name of the inventory.
    pub origin: String,
    pub rows: u64,
    /// Those that are done count too.
    pub arrived: u64,
    pub done: u64,
    /// The first few rows that are still awaited.
    pub awaited: Vec<String>,
    pub read_at: Option<Timestamp>,
    /// Why its source could not be read at the last try.
    pub problem: Option<String>,
    pub skipped: Skipped,
    /// How many changes NetBox has yet to accept.
    pub write_backs: u64,
}

impl ListSummary {
    pub fn progress(&self) -> String {
        format!("{} of {} arrived", self.arrived, self.rows)
    }

    /// None once all have arrived.
    pub fn still_awaited(&self) -> Option<String> {
        let names = self.awaited.join(", ");
        match self
            .rows
            .saturating_sub(self.arrived)
            .saturating_sub(self.awaited.len() as u64)
        {
            0 => (!names.is_empty()).then_some(names),
            more => Some(format!("{names} and {more} more")),
        }
    }

    /// What is wrong with it, the worst first.
    pub fn faults(&self) -> Vec<String> {
        let mut faults = Vec::from_iter(self.problem.iter().map(|problem| format!("not read: {problem}")));

        if self.write_backs > 0 {
            faults.push(format!("{} not yet written back", self.write_backs));
        }
        if let Some(first) = &self.skipped.first {
            faults.push(format!("{} skipped, such as {first}", self.skipped.count));
        }
        faults
    }

    /// The NOTE column.
    pub fn note(&self) -> String {
        let awaited = self.still_awaited().map(|names| format!("awaits {names}"));
        joined(self.faults().into_iter().take(1).chain(awaited), "; ")
    }
}

impl Searchable for ListSummary {
    const FIELDS: &[&str] = &["name", "source", "note"];
    const TIME: Option<fn(&Self) -> Timestamp> = Some(|list| list.read_at.unwrap_or_default());

    fn values(&self) -> Vec<String> {
        vec![
            self.name.to_string(),
            format!("{} {}", self.source, self.origin),
            self.note(),
        ]
    }
}

/// One row of a list.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ListedMachine {
    pub id: RowId,
    pub list: ListName,
    pub name: Option<String>,
    pub macs: Vec<Mac>,
    pub serial: Option<String>,
    pub uuid: Option<String>,
    pub tpm_key: Option<String>,
    /// Its fingerprint.
    pub ssh_host_key: Option<String>,
    pub server_type: Option<String>,
    pub groups: Vec<String>,
    pub variables: BTreeMap<String, String>,
    pub state: RowState,
    pub callback: Option<CallbackId>,
    /// Whether an approval has used it up.
    pub spent: bool,
    /// Its name, or else the identifier by which `expected reset` finds it.
    pub label: String,
}

impl From<ExpectedRow> for ListedMachine {
    fn from(row: ExpectedRow) -> Self {
        let machine = row.machine;

        Self {
            id: row.id,
            list: row.list,
            label: machine.label(),
            name: machine.name.map(|name| name.to_string()),
            macs: machine.macs,
            serial: machine.serial.map(|serial| serial.to_string()),
            uuid: machine.uuid.map(|uuid| uuid.to_string()),
            tpm_key: machine.tpm_key.map(|key| key.to_string()),
            ssh_host_key: machine.ssh_host_key.map(|key| key.to_string()),
            server_type: machine.server_type,
            groups: machine.groups.iter().map(ToString::to_string).collect(),
            variables: machine
                .variables
                .into_iter()
                .map(|(name, value)| (name.to_string(), value))
                .collect(),
            state: row.state,
            callback: row.callback,
            spent: row.is_spent,
        }
    }
}

impl Searchable for ListedMachine {
    const FIELDS: &[&str] = &[
        "state", "list", "name", "serial", "mac", "uuid", "type", "callback", "key",
    ];

    fn values(&self) -> Vec<String> {
        vec![
            self.state.to_string(),
            self.list.to_string(),
            text_or_empty(&self.name),
            text_or_empty(&self.serial),
            joined(&self.macs, " "),
            text_or_empty(&self.uuid),
            text_or_empty(&self.server_type),
            text_or_empty(&self.callback),
            joined(self.tpm_key.iter().chain(&self.ssh_host_key), " "),
        ]
    }
}

/// What an import, a reading of a source or a removal did to a list.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ListChange {
    pub list: ListName,
    /// How many it has now.
    pub rows: u64,
    pub added: u64,
    pub changed: u64,
    pub removed: u64,
    /// Rows that the file no longer has, and that stay because they are spent.
    pub kept: u64,
    /// Open callbacks that now fit a row, or fit it differently.
    pub matched: u64,
}

impl ListChange {
    pub fn none(list: ListName) -> Self {
        Self {
            list,
            rows: 0,
            added: 0,
            changed: 0,
            removed: 0,
            kept: 0,
            matched: 0,
        }
    }

    pub fn is_any(&self) -> bool {
        self.added + self.changed + self.removed > 0
    }
}

impl fmt::Display for ListChange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let counts = [
            (self.added, "added"),
            (self.changed, "changed"),
            (self.removed, "removed"),
            (self.kept, "kept because spent"),
            (self.matched, "called already"),
        ];
        let parts = joined(
            counts
                .iter()
                .filter(|(count, _)| *count > 0)
                .map(|(count, what)| format!("{count} {what}")),
            ", ",
        );
        let noun = if self.rows == 1 { "row" } else { "rows" };

        write!(
            f,
            "{} {noun} ({})",
            self.rows,
            if parts.is_empty() { "no change" } else { &parts }
        )
    }
}

/// The row that a callback fits.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ExpectedAs {
    pub list: ListName,
    pub name: Option<String>,
    pub matched: Vec<IdentifierKind>,
}

impl From<&RowMatch> for ExpectedAs {
    fn from(found: &RowMatch) -> Self {
        Self {
            list: found.list.clone(),
            name: found.machine.name.as_ref().map(ToString::to_string),
            matched: found.matched.clone(),
        }
    }
}

/// Says "claimed" or "proved", since matching a list by a claim shows nothing about who called.
impl fmt::Display for ExpectedAs {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let row = self.name.as_deref().unwrap_or("a row");
        let is_proved = self.matched.iter().any(|kind| kind.is_key());
        let strongest = self.matched.iter().filter(|kind| kind.is_key() == is_proved);
        let (how, kinds) = (
            if is_proved { "proved" } else { "claimed" },
            joined(strongest.map(|kind| kind.label()), ", "),
        );
        write!(f, "matches {row} of list {} by its {how} {kinds}", self.list)
    }
}
