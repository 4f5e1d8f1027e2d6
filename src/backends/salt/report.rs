//! What a state run returned: its judgement, and its output for a person.

use std::fmt::Write;
use std::time::Duration;

use serde_json::Value;

use crate::domain::job::{HostSummary, TaskFailure};
use crate::domain::text::joined;
use crate::domain::variables::shown;

/// Of one run's output, in MiB. The verdict is drawn from all of its states, shown or not.
const MOST_OUTPUT_MIB: usize = 8;
const MOST_OUTPUT: usize = MOST_OUTPUT_MIB << 20;
const LONGEST_JID: usize = 64;

pub struct Report {
    pub summary: HostSummary,
    /// None if the run did all that it should.
    pub failure: Option<TaskFailure>,
    pub text: String,
    /// How long its states took, as the minion timed them.
    pub duration: Option<Duration>,
}

fn lines_of(value: &Value) -> String {
    value
        .as_array()
        .map_or_else(|| shown(value), |lines| joined(lines.iter().map(shown), "\n"))
}

/// Such as `[nginx] pkg.installed`, from a key such as `pkg_|-nginx_|-nginx-light_|-installed`.
fn title(key: &str) -> String {
    match key.split("_|-").collect::<Vec<_>>()[..] {
        [module, id, .., function] => format!("[{id}] {module}.{function}"),
        _ => format!("[{key}]"),
    }
}

fn write_indented(text: &mut String, label: &str, value: &str) {
    for (at, line) in value.lines().enumerate() {
        if text.len() > MOST_OUTPUT {
            return;
        }
        let _ = writeln!(
            text,
            "    {}{line}",
            if at == 0 || label.is_empty() { label } else { "  " }
        );
    }
}

fn cut_to_limit(text: &mut String) {
    if text.len() > MOST_OUTPUT {
        text.truncate(text.floor_char_boundary(MOST_OUTPUT));
        let _ = writeln!(
            text,
            "\x1b[0m\nhostgate: the rest is left out, past the limit of {MOST_OUTPUT_MIB} MiB"
        );
    }
}

/// Whether this is the minion's refusal to start a state run beside another.
fn says_busy(message: &str) -> bool {
    message.starts_with("The function \"state.") && message.contains("\" is running as PID ")
}

/// The jid of the state run that kept ours from starting, if the minion names one.
pub fn run_in_the_way(returned: &Value) -> Option<String> {
    let message = returned["return"][0].as_str().filter(|message| says_busy(message))?;
    let (_, jid) = message.rsplit_once(" with jid ")?;
    let is_jid = (1..=LONGEST_JID).contains(&jid.len()) && jid.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    is_jid.then(|| jid.into())
}

/// For a run that gave errors in place of states.
fn nothing_ran(message: String) -> Report {
    // Another run is in the way, and there is no jid to wait for. As with a silent host, a later try is harmless.
    let summary = HostSummary {
        unreachable: says_busy(&message).into(),
        ..HostSummary::default()
    };
    let mut text = format!("\x1b[31mERROR! {message}\x1b[0m\n");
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

/// `returned` is one minion's part of a job's results.
pub fn read(returned: &Value) -> Report {
    let results = &returned["return"];
    let Some(states) = results
        .as_object()
        .filter(|states| states.values().all(Value::is_object))
    else {
        return nothing_ran(lines_of(results));
    };
    if states.is_empty() {
        return nothing_ran("nothing ran: no state applies to this minion; check the state and its conditions".into());
    }
    let milliseconds = states
        .values()
        .filter_map(|state| state["duration"].as_f64())
        .reduce(|sum, each| sum + each);
    let duration = milliseconds.and_then(|milliseconds| Duration::try_from_secs_f64(milliseconds / 1000.0).ok());
    let mut states: Vec<_> = states.iter().collect();
    states.sort_by_key(|(_, state)| state["__run_num__"].as_u64());
    let (mut summary, mut failure, mut text, mut changed) = (HostSummary::default(), None, String::new(), 0);
    for (key, state) in states {
        let (task, comment) = (title(key), lines_of(&state["comment"]));
        let changes = state["changes"].as_object().filter(|changes| !changes.is_empty());
        let (colour, word, fault) = match state["result"].as_bool() {
            Some(true) if changes.is_some() => (33, "changed", None),
            Some(true) => (32, "ok", None),
            Some(false) => (
                31,
                "failed",
                Some(format!(
                    "{comment} {}",
                    state["changes"]["stderr"].as_str().unwrap_or_default()
                )),
            ),
            None => (
                31,
                "failed",
                Some("it was only tried out; switch `test` off on the minion".into()),
            ),
        };
        let _ = writeln!(text, "\x1b[{colour}m{word}: {task}\x1b[0m");
        write_indented(&mut text, "", &comment);
        for (name, change) in changes.into_iter().flatten() {
            write_indented(&mut text, &format!("{name}: "), &shown(change));
        }
        changed += usize::from(changes.is_some());
        *(if fault.is_some() {
            &mut summary.failed
        } else {
            &mut summary.ok
        }) += 1;
        failure = failure.or(fault.map(|message| TaskFailure { task, message }));
    }
    if let Some(code) = returned["retcode"]
        .as_i64()
        .filter(|code| *code != 0 && failure.is_none())
    {
        let message = format!("no state failed, but the minion ended the run with the code {code}; see its log");
        failure = Some(TaskFailure {
            task: String::new(),
            message,
        });
    }
    cut_to_limit(&mut text);
    let _ = writeln!(text, "\nok={} changed={changed} failed={}", summary.ok, summary.failed);
    Report {
        summary,
        failure,
        text,
        duration,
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
