//! The one error type. Its message is written for the operator: the cause, then the next step.

use serde::{Deserialize, Serialize};

pub type Result<T, E = Problem> = std::result::Result<T, E>;

/// What a caller may do about a problem.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ProblemKind {
    /// The request or the config is wrong as written.
    Invalid,
    NotFound,
    /// Understood, but not done; asking again gives the same answer.
    Refused,
    /// The actor's role does not allow it.
    Forbidden,
    /// A credential is missing, wrong or expired.
    Unauthorized,
    /// Something that we depend on is down; the same request may work later.
    Unavailable,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Problem {
    pub kind: ProblemKind,
    pub message: String,
}

impl std::fmt::Display for Problem {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Problem {}

impl Problem {
    pub fn new(kind: ProblemKind, message: impl Into<String>) -> Self {
        Self {
            kind,
            message: message.into(),
        }
    }

    pub fn invalid(message: impl Into<String>) -> Self {
        Self::new(ProblemKind::Invalid, message)
    }

    pub fn not_found(message: impl Into<String>) -> Self {
        Self::new(ProblemKind::NotFound, message)
    }

    pub fn refused(message: impl Into<String>) -> Self {
        Self::new(ProblemKind::Refused, message)
    }

    pub fn unauthorized(message: impl Into<String>) -> Self {
        Self::new(ProblemKind::Unauthorized, message)
    }

    pub fn unavailable(message: impl Into<String>) -> Self {
        Self::new(ProblemKind::Unavailable, message)
    }

    /// A failed file operation, where `doing` is a verb such as "read".
    pub fn io(doing: &str, path: &std::path::Path, error: impl std::fmt::Display) -> Self {
        Self::unavailable(format!("cannot {doing} {}: {error}", path.display()))
    }

    /// Whether work should wait and try again instead of failing.
    pub fn is_retryable(&self) -> bool {
        matches!(self.kind, ProblemKind::Unavailable | ProblemKind::Unauthorized)
    }

    /// Puts the subject in front of the message.
    pub fn about(self, subject: impl std::fmt::Display) -> Self {
        Self {
            message: format!("{subject}: {}", self.message),
            ..self
        }
    }
}
