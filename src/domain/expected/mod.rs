//! Lists of the machines that are expected to call, and the tie between a callback and a row of such a list.

mod columns;
pub mod csv_file;
mod identifier;
mod machine;

use std::path::PathBuf;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

pub use self::columns::ColumnChoice;
pub use self::identifier::{Identifier, IdentifierKind};
pub use self::machine::{ExpectedMachine, Field, NetboxKind, Origin, SourceRows};
use super::callback::CallbackId;
use super::checked::{checked_text, word};
use super::variables::Variables;
use super::{Code, Problem};

/// The most rows that a file or a source may have.
pub const MAX_ROWS: usize = 200_000;

checked_text!(
    /// Always in lower case, so that a rule finds a list however either spells it.
    ListName,
    |text| word(text, ".-", "a list's name").map(|name| name.to_lowercase())
);

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct RowId(pub i64);

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum ListSource {
    Csv,
    Netbox,
    Inventory,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ExpectedList {
    pub name: ListName,
    pub source: ListSource,
    /// The name of the file, the URL of NetBox, or the name of the inventory.
    pub origin: String,
    /// When its rows were last read.
    pub read_at: Option<Timestamp>,
    /// Why its source could not be read at the last try.
    pub problem: Option<String>,
    pub skipped: Skipped,
    /// A hash of what its source last gave, so that an unchanged source costs no comparison of rows.
    pub content_hash: Option<String>,
    /// What the last import gave the rows that name no type.
    #[serde(default)]
    pub server_type: Option<String>,
}

impl ExpectedList {
    pub fn new(name: ListName, source: ListSource, origin: String) -> Self {
        Self {
            name,
            source,
            origin,
            read_at: None,
            problem: None,
            skipped: Skipped::default(),
            content_hash: None,
            server_type: None,
        }
    }
}

/// What an admin gives to import a list from a file.
#[derive(Debug, Clone, PartialEq)]
pub struct FileImport {
    pub file: PathBuf,
    pub list: ListName,
    /// For the rows that name none.
    pub server_type: Option<String>,
    pub columns: Vec<ColumnChoice>,
    pub reason: Option<String>,
}

/// The entries of a source that cannot be rows.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Skipped {
    pub count: u64,
    /// The first of them, and what is wrong with it.
    pub first: Option<String>,
}

#[derive(
    Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, strum::Display, strum::EnumString,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum RowState {
    Awaited,
    /// A machine that fits it has called.
    Arrived,
    Done,
}

#[derive(Debug, Clone, PartialEq)]
pub struct ExpectedRow {
    pub id: RowId,
    pub list: ListName,
    pub machine: ExpectedMachine,
    pub state: RowState,
    /// The callback that spent it, or until then the first one that fits it.
    pub callback: Option<CallbackId>,
    /// A row lets in one machine, and is spent when that is approved.
    pub is_spent: bool,
}

impl ExpectedRow {
    pub fn spent_by(&self) -> Option<CallbackId> {
        self.callback.filter(|_| self.is_spent)
    }

    /// Such as `web07 of list po-4711`.
    pub fn label(&self) -> String {
        format!("{} of list {}", self.machine.label(), self.list)
    }
}

/// The row that a callback's claims fit.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct RowMatch {
    pub row: RowId,
    pub list: ListName,
    pub machine: ExpectedMachine,
    pub matched: Vec<IdentifierKind>,
    /// False if another callback has spent the row, or if this one fits several rows. The row then gives it nothing.
    pub is_usable: bool,
}

/// A change that is owed to NetBox, because a machine from its list is done.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct WriteBack {
    pub list: ListName,
    pub origin: Origin,
    pub fields: Variables,
    pub callback: CallbackId,
    /// The machine's name, for the audit trail.
    pub name: String,
}

/// The problem for a list that is past `MAX_ROWS`.
pub fn too_many_rows(what: &str) -> Problem {
    let message = format!("{what} has more than the limit of {MAX_ROWS} rows; split it into several lists");
    Problem::invalid(message).with_code(Code::ListInvalid)
}

/// What is wrong with the lines of a file.
#[derive(Default)]
pub struct Mistakes {
    first: Vec<String>,
    count: usize,
}

impl Mistakes {
    const NAMED: usize = 5;

    pub fn add(&mut self, line: u32, what: impl std::fmt::Display) {
        self.count += 1;
        if self.first.len() < Self::NAMED {
            self.first.push(format!("line {line}: {what}"));
        }
    }

    /// Fails if there is any.
    pub fn finish(self) -> super::Result<()> {
        if self.count == 0 {
            return Ok(());
        }

        let mut message = self.first.join(". ");
        if self.count > Self::NAMED {
            message += &format!(". There are {} mistakes in all", self.count);
        }
        Err(Problem::invalid(format!("{message}. Nothing was imported")).with_code(Code::ListInvalid))
    }
}
