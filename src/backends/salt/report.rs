//! Reads what a state run returned: decides whether it succeeded, and formats its output.

use std::fmt::Write;
use std::time::Duration;

use serde_json::{Map, Value};

use crate::domain::job::{HostSummary, TaskFailure};
use crate::domain::text::joined;
use crate::domain::variables::shown;

/// The limit on one run's output. The verdict takes all of its states into account, shown or not.
const MOST_OUTPUT_MIB: usize = 8;
const MOST_OUTPUT: usize = MOST_OUTPUT_MIB << 20;
const LONGEST_JID: usize = 64;

const RED: &str = "\x1b[31m";
const GREEN: &str = "\x1b[32m";
const YELLOW: &str = "\x1b[33m";
const RESET: &str = "\x1b[0m";

pub struct Report {
    pub summary: HostSummary,
    /// `None` if the run did all that it should.
    pub failure: Option<TaskFailure>,
    pub text: String,
    /// How long its states took, as the minion timed them.
    pub duration: Option<Duration>,
}

/// The result of one state.
struct StateResult<'a> {
    title: String,
    comment: String,
    /// `None` if the state changed nothing.
    changes: Option<&'a Map<String, Value>>,
    /// Why the state failed, if it did.
    error: Option<String>,
}

impl<'a> StateResult<'a> {
    fn read(key: &str, state: &'a Value) -> Self {
        let comment = lines_of(&state["comment"]);
        let error = match state["result"].as_bool() {
            Some(true) => None,
            Some(false) => {
                let stderr = state["changes"]["stderr"].as_str().unwrap_or_default();
                Some(format!("{comment} {stderr}"))
            }
            None => Some("the state ran in test mode and changed nothing; switch `test` off on the minion".into()),
        };

        Self {
            title: title(key),
            comment,
            changes: state["changes"].as_object().filter(|changes| !changes.is_empty()),
            error,
        }
    }

    fn write_to(&self, text: &mut String) {
        let (colour, word) = if self.error.is_some() {
            (RED, "failed")
        } else if self.changes.is_some() {
            (YELLOW, "changed")
        } else {
            (GREEN, "ok")
        };
        let _ = writeln!(text, "{colour}{word}: {}{RESET}", self.title);

        write_indented(text, "", &self.comment);
        for (name, change) in self.changes.into_iter().flatten() {
            write_indented(text, &format!("{name}: "), &shown(change));
        }
    }
}

fn lines_of(value: &Value) -> String {
    match value {
        Value::Array(lines) => joined(lines.iter().map(shown), "\n"),
        other => shown(other),
    }
}

/// Makes `[nginx] pkg.installed` from a key such as `pkg_|-nginx_|-nginx-light_|-installed`.
fn title(key: &str) -> String {
    match key.split("_|-").collect::<Vec<_>>()[..] {
        [module, id, .., function] => format!("[{id}] {module}.{function}"),
        _ => format!("[{key}]"),
    }
}

fn write_indented(text: &mut String, label: &str, value: &str) {
    for (index, line) in value.lines().enumerate() {
        if text.len() > MOST_OUTPUT {
            return;
        }
        let prefix = if index == 0 || label.is_empty() { label } else { "  " };
        let _ = writeln!(text, "    {prefix}{line}");
    }
}

fn cut_to_limit(text: &mut String) {
    if text.len() > MOST_OUTPUT {
        text.truncate(text.floor_char_boundary(MOST_OUTPUT));
        let _ = writeln!(
            text,
            "{RESET}\nhostgate: the rest is left out, past the limit of {MOST_OUTPUT_MIB} MiB"
        );
    }
}

/// Whether this is the minion's refusal to start a state run while another is running.
fn says_busy(minion_text: &str) -> bool {
    minion_text.starts_with("The function \"state.") && minion_text.contains("\" is running as PID ")
}

/// The jid of the state run that kept ours from starting, if the minion names one.
pub fn blocking_run(returned: &Value) -> Option<String> {
    let refusal = returned["return"][0].as_str().filter(|text| says_busy(text))?;
    let (_, jid) = refusal.rsplit_once(" with jid ")?;

    let is_jid = (1..=LONGEST_JID).contains(&jid.len()) && jid.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    is_jid.then(|| jid.into())
}

/// The report of a run that returned errors in place of states.
fn nothing_ran(message: String) -> Report {
    // A busy minion that names no jid to wait for counts as unreachable, because a later try is just as harmless.
    let summary = HostSummary {
        unreachable: says_busy(&message).into(),
        ..HostSummary::default()
    };

    let mut text = format!("{RED}ERROR! {message}{RESET}\n");
    cut_to_limit(&mut text);

    Report {
        summary,
        failure: Some(TaskFailure {
            task: String::new(),
            message,
        }),
        text,
        duration: None,
    }
}

fn total_duration(states: &Map<String, Value>) -> Option<Duration> {
    let durations = states.values().filter_map(|state| state["duration"].as_f64());
    let milliseconds = durations.reduce(|sum, each| sum + each)?;
    Duration::try_from_secs_f64(milliseconds / 1000.0).ok()
}

fn exit_code_failure(returned: &Value) -> Option<TaskFailure> {
    let code = returned["retcode"].as_i64().filter(|code| *code != 0)?;
    Some(TaskFailure {
        task: String::new(),
        message: format!("no state failed, but the minion ended the run with the code {code}; see its log"),
    })
}

/// `returned` is one minion's part of a job's results.
pub fn read(returned: &Value) -> Report {
    let states = match &returned["return"] {
        Value::Object(states) if states.values().all(Value::is_object) => states,
        errors => return nothing_ran(lines_of(errors)),
    };
    if states.is_empty() {
        return nothing_ran("nothing ran: no state applies to this minion; check the state and its conditions".into());
    }

    let mut in_running_order: Vec<_> = states.iter().collect();
    in_running_order.sort_by_key(|(_, state)| state["__run_num__"].as_u64());

    let mut summary = HostSummary::default();
    let mut changed = 0;
    let mut first_failure = None;
    let mut text = String::new();
    for (key, state) in in_running_order {
        let result = StateResult::read(key, state);
        result.write_to(&mut text);

        if result.changes.is_some() {
            changed += 1;
        }
        if let Some(message) = result.error {
            summary.failed += 1;
            first_failure.get_or_insert(TaskFailure {
                task: result.title,
                message,
            });
        } else {
            summary.ok += 1;
        }
    }

    cut_to_limit(&mut text);
    let _ = writeln!(text, "\nok={} changed={changed} failed={}", summary.ok, summary.failed);

    Report {
        summary,
        failure: first_failure.or_else(|| exit_code_failure(returned)),
        text,
        duration: total_duration(states),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn judged(results: Value) -> (HostSummary, Option<String>) {
        let report = read(&json!({"return": results}));
        (report.summary, report.failure.map(|failure| failure.to_string()))
    }

    #[test]
    fn the_first_failure_in_running_order_is_the_cause() {
        let (summary, cause) = judged(json!({
            "file_|-a_|-/a_|-managed": {"result": false, "comment": "One or more requisite failed", "__run_num__": 2},
            "cmd_|-b_|-make_|-run": {"result": false, "comment": "ran", "changes": {"stderr": "no rule"}, "__run_num__": 1},
            "pkg_|-c_|-c_|-installed": {"result": true, "comment": "", "changes": {}, "__run_num__": 0},
        }));
        assert_eq!(
            (summary.ok, summary.failed, cause.unwrap().as_str()),
            (1, 2, "[b] cmd.run: ran no rule")
        );
    }

    #[test]
    fn a_run_that_changed_nothing_because_it_could_not_is_a_failure() {
        for (results, wanted) in [
            (json!(["No matching sls found for 'web'"]), "No matching sls"),
            (json!({}), "nothing ran"),
            (json!("The minion function caused an exception"), "exception"),
            (
                json!({"test_|-a_|-a_|-nop": {"result": null, "comment": "would change"}}),
                "switch `test` off",
            ),
        ] {
            let (summary, cause) = judged(results);
            assert!(
                summary.ok + summary.unreachable == 0 && cause.unwrap().contains(wanted),
                "{wanted}"
            );
        }
    }

    #[test]
    fn a_minion_may_return_names_of_any_length() {
        let changes = json!({"x".repeat(70_000): "one\ntwo"});
        let report = read(&json!({"return": {"a": {"result": true, "changes": changes}}}));
        assert!(report.text.contains("x: one\n      two\n"));
    }

    #[test]
    fn only_a_run_that_another_was_in_the_way_of_may_be_tried_again() {
        let busy = json!(["The function \"state.highstate\" is running as PID 7 and was started at 12:00"]);
        assert_eq!(
            judged(busy).0,
            HostSummary {
                ok: 0,
                failed: 0,
                unreachable: 1
            }
        );
    }
}
