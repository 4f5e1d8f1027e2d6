//! The error that every layer returns to its caller. Its message is for the operator: the cause, then the next step.

use std::error::Error;
use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::problem_code::Code;

pub type Result<T, E = Problem> = std::result::Result<T, E>;

/// The broad class of a problem. It gives the defaults for the code and for whether to retry.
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

/// Whether the work that met a problem should wait and try again.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Retry {
    Later,
    Never,
}

impl ProblemKind {
    fn default_retry(self) -> Retry {
        match self {
            // An operator can log in again while the work waits.
            Self::Unavailable | Self::Unauthorized => Retry::Later,
            Self::Invalid | Self::NotFound | Self::Refused | Self::Forbidden => Retry::Never,
        }
    }
}

/// Branch on `code` or `kind`, and never on `message`.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(from = "ReceivedProblem")]
pub struct Problem {
    pub kind: ProblemKind,
    pub code: Code,
    pub message: String,
    #[serde(skip)]
    retry: Retry,
    /// The error of the layer below. It stays in this process, and the debug log shows it.
    #[serde(skip)]
    source: Option<Arc<dyn Error + Send + Sync>>,
}

/// A problem as another hostgate sends it. An older one sends no code, and a newer one may send an unknown code.
#[derive(Deserialize)]
struct ReceivedProblem {
    kind: ProblemKind,
    #[serde(default)]
    code: String,
    message: String,
}

impl From<ReceivedProblem> for Problem {
    fn from(received: ReceivedProblem) -> Self {
        let problem = Self::new(received.kind, received.message);
        match received.code.parse() {
            Ok(code) => problem.with_code(code),
            Err(_) => problem,
        }
    }
}

impl PartialEq for Problem {
    fn eq(&self, other: &Self) -> bool {
        self.kind == other.kind && self.code == other.code && self.message == other.message
    }
}

impl Eq for Problem {}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl Error for Problem {
    fn source(&self) -> Option<&(dyn Error + 'static)> {
        self.source.as_deref().map(|source| source as &(dyn Error + 'static))
    }
}

impl Problem {
    pub fn new(kind: ProblemKind, message: impl Into<String>) -> Self {
        Self {
            kind,
            code: kind.into(),
            message: message.into(),
            retry: kind.default_retry(),
            source: None,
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

    pub fn forbidden(message: impl Into<String>) -> Self {
        Self::new(ProblemKind::Forbidden, message)
    }

    pub fn unauthorized(message: impl Into<String>) -> Self {
        Self::new(ProblemKind::Unauthorized, message)
    }

    pub fn unavailable(message: impl Into<String>) -> Self {
        Self::new(ProblemKind::Unavailable, message)
    }

    /// A failed file operation, where `doing` is a verb such as "read".
    pub fn io(doing: &str, path: &std::path::Path, error: impl Into<Box<dyn Error + Send + Sync>>) -> Self {
        let error = error.into();
        let message = format!("cannot {doing} {}: {error}", path.display());
        Self::unavailable(message).with_code(Code::FileError).caused_by(error)
    }

    pub fn with_code(self, code: Code) -> Self {
        Self { code, ..self }
    }

    pub fn with_retry(self, retry: Retry) -> Self {
        Self { retry, ..self }
    }

    /// Keeps the error that led to this problem.
    pub fn caused_by(self, source: impl Into<Box<dyn Error + Send + Sync>>) -> Self {
        Self {
            source: Some(source.into().into()),
            ..self
        }
    }

    /// The same problem in other words.
    pub fn with_message(self, message: impl Into<String>) -> Self {
        Self {
            message: message.into(),
            ..self
        }
    }

    /// Puts the subject in front of the message.
    pub fn about(self, subject: impl fmt::Display) -> Self {
        let message = format!("{subject}: {}", self.message);
        self.with_message(message)
    }

    /// Whether work should wait and try again instead of failing.
    pub fn is_retryable(&self) -> bool {
        self.retry == Retry::Later
    }

    /// The errors below this one, nearest first.
    pub fn causes(&self) -> impl Iterator<Item = &(dyn Error + 'static)> {
        std::iter::successors(self.source(), |&cause| cause.source())
    }
}

#[cfg(test)]
mod tests {
    use std::io;
    use std::path::Path;

    use serde_json::json;

    use super::*;

    #[test]
    fn json_has_the_kind_the_code_and_the_message() {
        let problem = Problem::io("read", Path::new("a.toml"), io::Error::other("no medium"));

        let expected = json!({"kind": "unavailable", "code": "file_error", "message": "cannot read a.toml: no medium"});
        assert_eq!(serde_json::to_value(&problem).unwrap(), expected);
        assert_eq!(serde_json::from_value::<Problem>(expected).unwrap(), problem);
    }

    #[test]
    fn a_missing_or_unknown_code_falls_back_to_that_of_the_kind() {
        let older = json!({"kind": "not_found", "message": "gone"});
        let newer = json!({"kind": "not_found", "code": "from_a_later_release", "message": "gone"});

        for received in [older, newer] {
            assert_eq!(
                serde_json::from_value::<Problem>(received).unwrap().code,
                Code::NotFound
            );
        }
    }

    #[test]
    fn the_cause_survives_a_change_of_words() {
        let problem = Problem::io(
            "read",
            Path::new("a.toml"),
            io::Error::from(io::ErrorKind::PermissionDenied),
        );

        let reworded = problem.about("the config");

        let cause = reworded.causes().find_map(|cause| cause.downcast_ref::<io::Error>());
        assert_eq!(cause.map(io::Error::kind), Some(io::ErrorKind::PermissionDenied));
    }

    #[test]
    fn whether_to_retry_can_differ_from_the_kind() {
        assert!(Problem::unavailable("down").is_retryable());
        assert!(!Problem::unavailable("damaged").with_retry(Retry::Never).is_retryable());
    }
}
