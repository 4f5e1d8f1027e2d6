//! The ways in which any store can fail, and the `Problem` that each becomes.

use std::error::Error;

use crate::domain::{Code, Problem, Retry};

/// The error of the database's library, or of the JSON parser.
pub type Cause = Box<dyn Error + Send + Sync>;

#[derive(Debug, thiserror::Error)]
pub enum StoreError {
    #[error("the store cannot be written ({0}); free some space on its disk")]
    Full(#[source] Cause),

    /// The database rolled the batch back by itself, after an earlier write in it had met a full disk.
    #[error("the store cannot be written; free some space on its disk")]
    RolledBack,

    #[error("the store is damaged ({0}); restore a backup with `hostgate restore FILE`")]
    Damaged(#[source] Cause),

    #[error("a stored record is unreadable ({0}); restore a backup with `hostgate restore FILE`")]
    UnreadableRecord(#[source] Cause),

    #[error("the store failed ({0}); try again, and if it keeps failing, run `hostgate doctor`")]
    Failed(#[source] Cause),

    #[error("the store has stopped; restart hostgate")]
    Stopped,

    #[error("the store's database cannot be reached ({0}); check PostgreSQL and the network, and hostgate will resume")]
    Unreachable(String),

    /// The text says what is wrong, and how to mend it.
    #[error("the store's database cannot be used: {0}")]
    Unusable(String),

    /// Why the last try for a lease failed.
    #[error("{0}")]
    NoLease(Problem),

    #[error("this process lost touch with the store's database, and others have taken over its work; try again")]
    LeaseEnded,

    /// SQLite's driver never gives this. It runs in this process, so its answer to a commit cannot be lost.
    #[error("the store did not confirm the change ({0}), which may have been saved; check before you repeat it")]
    CommitUnknown(#[source] Cause),
}

impl StoreError {
    pub fn unreadable(cause: impl Into<Cause>) -> Self {
        Self::UnreadableRecord(cause.into())
    }

    fn code(&self) -> Code {
        match self {
            Self::Full(_) | Self::RolledBack => Code::StoreFull,
            Self::Damaged(_) | Self::UnreadableRecord(_) => Code::StoreDamaged,
            Self::Failed(_) | Self::Stopped => Code::StoreFailed,
            Self::Unreachable(_) | Self::LeaseEnded => Code::StoreUnreachable,
            Self::Unusable(_) => Code::StoreUnusable,
            Self::NoLease(problem) => problem.code,
            Self::CommitUnknown(_) => Code::CommitUnknown,
        }
    }

    fn retry(&self) -> Retry {
        match self {
            // A write that was saved after all would be saved twice.
            Self::CommitUnknown(_) => Retry::Never,
            _ => Retry::Later,
        }
    }

    fn into_cause(self) -> Option<Cause> {
        match self {
            Self::Full(cause)
            | Self::Damaged(cause)
            | Self::UnreadableRecord(cause)
            | Self::Failed(cause)
            | Self::CommitUnknown(cause) => Some(cause),
            Self::RolledBack
            | Self::Stopped
            | Self::Unreachable(_)
            | Self::Unusable(_)
            | Self::NoLease(_)
            | Self::LeaseEnded => None,
        }
    }
}

impl From<StoreError> for Problem {
    fn from(error: StoreError) -> Self {
        let problem = Self::unavailable(error.to_string())
            .with_code(error.code())
            .with_retry(error.retry());

        match error.into_cause() {
            Some(cause) => problem.caused_by(cause),
            None => problem,
        }
    }
}
