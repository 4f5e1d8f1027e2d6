//! The results of the checks that `hostgate doctor` and the Types view show.

use serde::{Deserialize, Serialize};

use super::Result;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Level {
    Ok,
    Warning,
    Error,
}

/// The result of one check.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Finding {
    pub check: String,
    pub status: Level,
    pub message: String,
    /// Nothing is wrong, and the message says what could be better.
    #[serde(default, skip_serializing_if = "super::is_default")]
    pub advice: bool,
}

impl Finding {
    pub fn new(status: Level, check: impl Into<String>, message: impl Into<String>) -> Self {
        Self {
            check: check.into(),
            status,
            message: message.into(),
            advice: false,
        }
    }

    pub fn advice(check: impl Into<String>, message: impl Into<String>) -> Self {
        Self {
            advice: true,
            ..Self::new(Level::Ok, check, message)
        }
    }

    /// The STATUS column.
    pub fn word(&self) -> String {
        if self.advice {
            "advice".into()
        } else {
            self.status.to_string()
        }
    }

    pub fn from_result(check: impl Into<String>, result: Result<String>) -> Self {
        match result {
            Ok(message) => Self::new(Level::Ok, check, message),
            Err(problem) => Self::new(Level::Error, check, problem.message),
        }
    }
}

pub fn worst(findings: &[Finding]) -> Level {
    findings.iter().map(|finding| finding.status).max().unwrap_or(Level::Ok)
}
