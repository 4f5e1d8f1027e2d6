//! Reads what Ansible prints: makes it safe to show, and finds the result of a job that has left no events.

use serde_json::Value;

use super::job::{HostSummary, TaskFailure};
use super::text::is_unprintable;
use super::variables::shown;

/// How the line of a failed task starts, after any colour codes.
pub const FAILURE_STARTS: [&str; 4] = ["fatal: [", "failed: [", "ERROR! ", "[ERROR]: "];

/// Modules that succeed without connecting to the host.
pub const RUN_ON_THE_CONTROLLER: [&str; 14] = [
    "add_host",
    "assert",
    "debug",
    "fail",
    "group_by",
    "include",
    "include_role",
    "include_tasks",
    "include_vars",
    "meta",
    "pause",
    "set_fact",
    "set_stats",
    "validate_argument_spec",
];

/// How an escape sequence starts. One that sets a colour goes on with numbers and an `m`.
const SEQUENCE_START: &str = "\x1b[";

/// Collects what a terminal would print, and drops escape sequences.
struct PrintedText(String);

impl anstyle_parse::Perform for PrintedText {
    fn print(&mut self, c: char) {
        if !is_unprintable(c) {
            self.0.push(c);
        }
    }

    fn execute(&mut self, byte: u8) {
        if byte == b'\t' {
            self.0.push('\t');
        }
    }
}

/// The text with no escape sequences, and no control characters but line ends and tabs.
pub fn plain(text: &str) -> String {
    let mut printed = PrintedText(String::with_capacity(text.len()));

    for line in text.split_inclusive('\n') {
        // Each line gets a new parser, so that an unfinished sequence cannot hide the lines after it.
        let mut parser = anstyle_parse::Parser::<anstyle_parse::DefaultCharAccumulator>::new();
        for byte in line.bytes() {
            parser.advance(&mut printed, byte);
        }
        if line.ends_with('\n') {
            printed.0.push('\n');
        }
    }
    printed.0
}

/// Like `plain`, but colour codes stay.
pub fn coloured(line: &str) -> String {
    let mut kept = String::with_capacity(line.len());
    let mut rest = line;

    while let Some(start) = rest.find(SEQUENCE_START) {
        let after_start = start + SEQUENCE_START.len();
        let after_numbers = rest[after_start..].trim_start_matches(|c: char| c.is_ascii_digit() || c == ';');

        if let Some(after_colour) = after_numbers.strip_prefix('m') {
            kept += &plain(&rest[..start]);
            kept += &rest[start..rest.len() - after_colour.len()];
            rest = after_colour;
        } else {
            // This sequence is not a colour. `plain` drops it, and keeps the text up to the next one.
            let next = rest[after_start..]
                .find(SEQUENCE_START)
                .map_or(rest.len(), |at| after_start + at);
            kept += &plain(&rest[..next]);
            rest = &rest[next..];
        }
    }
    kept + &plain(rest)
}

fn task_name(line: &str) -> Option<&str> {
    let after_bracket = line
        .strip_prefix("TASK [")
        .or_else(|| line.strip_prefix("RUNNING HANDLER ["))?;
    let (name, _) = after_bracket.rsplit_once(']')?;
    Some(name)
}

/// The task that plain `output` ends in.
pub fn current_task(output: &str) -> Option<String> {
    output.lines().rev().find_map(task_name).map(str::to_owned)
}

/// The host's counts in the last recap. Tasks print before that, so they cannot forge it.
pub fn recap(output: &str, host: &str) -> Option<HostSummary> {
    let start = output.rfind("\nPLAY RECAP")?;
    let counts = output[start..]
        .lines()
        .find_map(|line| line.strip_prefix(host)?.trim_start().strip_prefix(':'))?;

    let count = |name: &str| {
        counts
            .split_whitespace()
            .find_map(|pair| pair.strip_prefix(name)?.parse().ok())
    };
    Some(HostSummary {
        ok: count("ok=")?,
        failed: count("failed=")?,
        unreachable: count("unreachable=")?,
    })
}

/// Why a task failed, from its result. For a loop or a command, `msg` alone says only that it failed.
pub fn cause(result: &Value) -> Option<String> {
    if let Some(item_cause) = failed_item(result).and_then(cause) {
        return Some(item_cause);
    }

    let printed = || first_text(result, &["stderr", "module_stderr", "stdout"]).map(|text| last_lines(&text));
    let Some(message) = first_text(result, &["msg", "censored"]) else {
        return printed();
    };

    let is_failed_command = result["rc"].as_i64().is_some_and(|code| code != 0);
    if is_failed_command
        && let Some(printed) = printed()
        && !message.contains(&printed)
    {
        return Some(format!("{message}: {printed}"));
    }
    Some(message)
}

/// The first item of a loop that failed.
fn failed_item(result: &Value) -> Option<&Value> {
    let items = result["results"].as_array()?;
    items
        .iter()
        .find(|item| item["failed"] == true || item["unreachable"] == true)
}

/// The value of the first of `keys` that is not blank.
fn first_text(result: &Value, keys: &[&str]) -> Option<String> {
    keys.iter()
        .map(|key| &result[key])
        .filter(|value| !value.is_null())
        .map(shown)
        .find(|text| !text.trim().is_empty())
}

fn last_lines(text: &str) -> String {
    const COUNT: usize = 3;

    let lines: Vec<&str> = text.trim().lines().collect();
    lines[lines.len().saturating_sub(COUNT)..].join(" ")
}

/// The last failure in plain `output` that the play did not ignore.
pub fn last_failure(output: &str) -> Option<TaskFailure> {
    let mut task = "";
    let mut failure = None;
    let mut failure_before_task = None;
    let mut rest = output;

    while !rest.is_empty() {
        let (line, after) = rest.split_once('\n').unwrap_or((rest, ""));

        if let Some(name) = task_name(line) {
            task = name;
            failure_before_task.clone_from(&failure);
        } else if line.starts_with("...ignoring") {
            failure.clone_from(&failure_before_task);
        } else if FAILURE_STARTS.iter().any(|start| line.starts_with(start)) {
            let message = printed_result(line, rest).as_ref().and_then(cause);
            failure = Some(TaskFailure {
                task: task.into(),
                message: message.unwrap_or_else(|| line.into()),
            });
        }
        rest = after;
    }
    failure
}

/// The JSON after `=>` in `line`. It may run over several lines, so it is read from `output`, which starts with `line`.
fn printed_result(line: &str, output: &str) -> Option<Value> {
    let start = line.find(" => {")? + " => ".len();
    let mut values = serde_json::Deserializer::from_str(&output[start..]).into_iter::<Value>();
    values.next()?.ok()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const RUN: &str = "\nTASK [Probe] ****\nfatal: [h]: FAILED! => {\"msg\": \"harmless\"}\n...ignoring\n\n\
        TASK [Say] ****\nPLAY RECAP\nh : ok=9 changed=0 unreachable=0 failed=0\n\n\
        TASK [base : Install [x]] ****\nfatal: [h]: FAILED! => {\n  \"msg\": \"No package\"\n}\n\n\
        TASK [Late probe] ****\nfatal: [h]: FAILED! => {\"msg\": \"harmless\"}\n...ignoring\n\n\
        PLAY RECAP ****\nh2 : ok=5 changed=0 unreachable=0 failed=0\nh  : ok=2 changed=0 unreachable=0 failed=1 skipped=0\n";

    #[test]
    fn the_recap_is_the_last_one_and_the_hosts_own_line() {
        assert_eq!(
            recap(RUN, "h"),
            Some(HostSummary {
                ok: 2,
                failed: 1,
                unreachable: 0
            })
        );
        assert_eq!(recap(RUN, "other"), None);
    }

    #[test]
    fn the_failure_is_the_one_that_was_not_ignored() {
        assert_eq!(last_failure(RUN).unwrap().to_string(), "base : Install [x]: No package");
    }

    #[test]
    fn the_cause_is_the_failed_items_or_what_the_command_printed_last() {
        use serde_json::json;
        let command = json!({"failed": true, "msg": "non-zero return code", "rc": 1, "stderr": "a\nb\nc\nexpired\n"});
        for (result, wanted) in [
            (
                json!({"msg": "One or more items failed", "results": [{"msg": "ok"}, command]}),
                "non-zero return code: b c expired",
            ),
            (
                json!({"msg": "non-zero return code", "rc": 2, "stderr": "", "stdout": "usage"}),
                "non-zero return code: usage",
            ),
            (
                json!({"msg": "No package", "rc": 0, "stdout": "noise", "results": ["text"]}),
                "No package",
            ),
            (json!({"censored": "hidden by no_log"}), "hidden by no_log"),
        ] {
            assert_eq!(cause(&result).as_deref(), Some(wanted));
        }
        assert_eq!(cause(&json!(null)), None);
    }

    #[test]
    fn only_colour_survives() {
        let line = "\x1b[0;31mred\x1b[0m\x1b[2J\x1b]52;c;aGk=\x07 \x1b[?25lok\r\x00";
        assert_eq!(coloured(line), "\x1b[0;31mred\x1b[0m ok");
        assert_eq!(plain("\x1b]never ends\nnext\n"), "\nnext\n");
    }

    proptest! {
        #![proptest_config(crate::domain::seeded())]

        #[test]
        fn no_output_gets_a_control_past_us(text in "(\x1b|\\[|\\]|[0-9;]|[mJé\u{9b}\x07\r\n ]|fatal: \\[| => \\{|TASK \\[){0,40}") {
            prop_assert!(!plain(&text).chars().any(|c| c.is_control() && c != '\n'));
            let without_colour = regex::Regex::new("\x1b\\[[0-9;]*m").unwrap().replace_all(&coloured(&text), "").into_owned();
            prop_assert!(!without_colour.chars().any(|c| c.is_control() && c != '\n'));
            prop_assert!(last_failure(&text).is_none() || text.contains("fatal: ["));
        }
    }
}
