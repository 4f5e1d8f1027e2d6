//! The exit codes, and the one place that picks the code for a problem.

use std::process::ExitCode;

use crate::domain::{Problem, ProblemKind};

/// How a command ends. A command that has already printed its result or its failures returns this instead of an error.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Exit {
    Success = 0,
    /// An action failed.
    Failure = 1,
    /// The arguments, the input or the config are wrong. clap exits with the same code.
    BadUsage = 2,
}

impl Exit {
    pub fn success_if(has_succeeded: bool) -> Self {
        if has_succeeded { Self::Success } else { Self::Failure }
    }

    /// The exit code of a command that ends with this problem. Scripts rely on it, so it must not change once released.
    pub fn for_problem(problem: &Problem) -> Self {
        match problem.kind {
            ProblemKind::Invalid => Self::BadUsage,
            ProblemKind::NotFound
            | ProblemKind::Refused
            | ProblemKind::Forbidden
            | ProblemKind::Unauthorized
            | ProblemKind::Unavailable => Self::Failure,
        }
    }
}

impl From<Exit> for ExitCode {
    fn from(exit: Exit) -> Self {
        Self::from(exit as u8)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::domain::Retry;

    #[test]
    fn only_wrong_input_exits_2_and_whether_to_retry_makes_no_difference() {
        assert_eq!(Exit::for_problem(&Problem::invalid("typo")) as u8, 2);

        for problem in [
            Problem::not_found("gone"),
            Problem::refused("no"),
            Problem::forbidden("viewer"),
            Problem::unauthorized("expired"),
            Problem::unavailable("down"),
            Problem::unavailable("damaged").with_retry(Retry::Never),
        ] {
            assert_eq!(Exit::for_problem(&problem) as u8, 1, "{problem}");
        }
    }
}
