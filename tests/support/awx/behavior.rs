//! What a job does: how it ends, when, and what it prints on the way.

use std::time::Duration;

use serde_json::Value;

/// How a job ends on the hosts that its limit matched. With no such host, the real rules decide instead.
#[derive(Clone, Debug, Default)]
pub enum Outcome {
    #[default]
    Succeed,
    FailTask {
        task: String,
        message: String,
    },
    /// No task ran: the summary has `dark` 1 and `ok` 0.
    Unreachable(String),
    /// A task ran before the host went away: `dark` 1 and `ok` 1.
    LostMidway(String),
    /// Green, with no summary for any host, like a play on localhost alone.
    TouchNothing,
    /// Green, with a summary whose `ok` is 0.
    SkipEverything,
    /// The playbook does not parse: failed, with no task, no recap and no summary.
    SyntaxError,
    /// Green, after these tasks.
    Tasks(Vec<Task>),
    /// Status `error` with this explanation. `event_processing_finished` never turns true.
    Error(String),
}

/// A task's result, by its module as the playbook spells it. Ansible counts each of them as `ok`.
#[derive(Clone, Copy, Debug)]
pub enum Task {
    Ok(&'static str),
    /// It succeeds under `delegate_to: localhost`.
    Delegated(&'static str),
    /// The connection is refused under `ignore_unreachable`.
    IgnoredUnreachable(&'static str),
}

#[derive(Clone, Copy, Debug, Default)]
pub(super) enum Pace {
    #[default]
    AtOnce,
    StayPending,
    StayRunning,
    Lasting(Duration),
}

/// When the last events are saved, counted from the final status.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) enum Saving {
    #[default]
    AtOnce,
    After(Duration),
    Held,
}

/// Start from an outcome, then add to it: `Behavior::succeed().stay_running().printing("hello")`.
#[derive(Clone, Debug, Default)]
pub struct Behavior {
    pub(super) outcome: Outcome,
    pub(super) pace: Pace,
    pub(super) saving: Saving,
    pub(super) output: String,
    pub(super) ignored_error: Option<String>,
    pub(super) rename_to: Option<String>,
    pub(super) cancel_takes: Duration,
    pub(super) artifacts: Option<Value>,
}

impl Behavior {
    pub fn ending(outcome: Outcome) -> Self {
        Self {
            outcome,
            ..Self::default()
        }
    }

    pub fn succeed() -> Self {
        Self::ending(Outcome::Succeed)
    }

    pub fn fail_task(task: &str, message: &str) -> Self {
        Self::ending(Outcome::FailTask {
            task: task.into(),
            message: message.into(),
        })
    }

    pub fn unreachable(message: &str) -> Self {
        Self::ending(Outcome::Unreachable(message.into()))
    }

    pub fn tasks(tasks: impl Into<Vec<Task>>) -> Self {
        Self::ending(Outcome::Tasks(tasks.into()))
    }

    pub fn touch_nothing() -> Self {
        Self::ending(Outcome::TouchNothing)
    }

    pub fn error(explanation: &str) -> Self {
        Self::ending(Outcome::Error(explanation.into()))
    }

    /// Until the test calls `start_job` or `finish_job`.
    pub fn stay_pending(self) -> Self {
        Self {
            pace: Pace::StayPending,
            ..self
        }
    }

    /// Until the test calls `finish_job`. Meanwhile the job is in the task "Install packages".
    pub fn stay_running(self) -> Self {
        Self {
            pace: Pace::StayRunning,
            ..self
        }
    }

    pub fn lasting(self, time: Duration) -> Self {
        Self {
            pace: Pace::Lasting(time),
            ..self
        }
    }

    /// An early event, the recap and the summaries are all missing until this long after the final status.
    pub fn events_late(self, delay: Duration) -> Self {
        Self {
            saving: Saving::After(delay),
            ..self
        }
    }

    /// Like `events_late`, but until the test calls `save_events`.
    pub fn events_held(self) -> Self {
        Self {
            saving: Saving::Held,
            ..self
        }
    }

    /// Printed as soon as the job starts, 50 lines to an event.
    pub fn printing(self, text: &str) -> Self {
        Self {
            output: text.into(),
            ..self
        }
    }

    /// A task fails under `ignore_errors` before the outcome.
    pub fn ignoring_error(self, message: &str) -> Self {
        Self {
            ignored_error: Some(message.into()),
            ..self
        }
    }

    /// The playbook gives its host this name in the inventory.
    pub fn renaming_host(self, name: &str) -> Self {
        Self {
            rename_to: Some(name.into()),
            ..self
        }
    }

    /// The playbook gives this object to `set_stats`.
    pub fn setting_stats(self, artifacts: Value) -> Self {
        Self {
            artifacts: Some(artifacts),
            ..self
        }
    }

    /// A running job stays `running` this long after a cancel is accepted.
    pub fn slow_to_cancel(self, time: Duration) -> Self {
        Self {
            cancel_takes: time,
            ..self
        }
    }
}

/// At least `bytes` of text in lines of 100 bytes, which start with `line 000001`, `line 000002` and so on.
pub fn numbered_lines(bytes: usize) -> String {
    let filler = ".".repeat(87);
    (1..=bytes.div_ceil(100))
        .map(|number| format!("line {number:06} {filler}\n"))
        .collect()
}

/// Work that somebody else started, from a template that is not otherwise modelled.
#[derive(Clone, Debug)]
pub struct OutsideJob {
    pub name: String,
    pub inventory: u64,
    pub limit: String,
    pub user: String,
    pub ad_hoc: bool,
    pub readable: bool,
    pub behavior: Behavior,
}

impl OutsideJob {
    /// A readable job that runs until the test finishes it. Like any job, it fails at once if the inventory has
    /// hosts and the limit matches none of them.
    pub fn new(inventory: u64, limit: &str) -> Self {
        Self {
            name: "Nightly Patching".into(),
            inventory,
            limit: limit.into(),
            user: "alice".into(),
            ad_hoc: false,
            readable: true,
            behavior: Behavior::succeed().stay_running(),
        }
    }

    pub fn ad_hoc(self) -> Self {
        Self {
            name: "ping".into(),
            ad_hoc: true,
            ..self
        }
    }

    pub fn unreadable(self) -> Self {
        Self {
            readable: false,
            ..self
        }
    }

    pub fn behaving(self, behavior: Behavior) -> Self {
        Self { behavior, ..self }
    }
}
