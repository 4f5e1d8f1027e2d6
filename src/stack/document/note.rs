//! A place in a stack file, and an error or a warning about that place.

use std::fmt;
use std::sync::Arc;

use serde_saphyr::Location;

/// An error or a warning about one place in the file. It never quotes a value, which may be a secret.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Note {
    place: Place,
    message: String,
}

pub type Checked<T> = Result<T, Note>;

impl fmt::Display for Note {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Place { line, column, keys } = &self.place;
        write!(f, "line {line}, column {column}: {}", self.message)?;
        if !keys.is_empty() {
            write!(f, " (at {keys})")?;
        }
        Ok(())
    }
}

impl std::error::Error for Note {}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Place {
    line: u64,
    column: u64,
    /// The path to it, such as `modules.app.arguments.zones[0]`. This is for a stack that Ansible generates, whose author
    /// never sees its lines.
    keys: Arc<str>,
}

impl Place {
    pub(super) fn of(location: Location, keys: &str) -> Self {
        Self {
            line: location.line().max(1),
            column: location.column().max(1),
            keys: keys.into(),
        }
    }

    pub fn note(&self, message: impl Into<String>) -> Note {
        Note {
            place: self.clone(),
            message: message.into(),
        }
    }
}
