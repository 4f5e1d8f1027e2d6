//! Reading what Ansible prints, to show it, and for the jobs that have left no events.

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

/// Text with no escape sequences, and no controls but line ends and tabs.
pub fn plain(text: &str) -> String {
    struct Printed(String);

    impl anstyle_parse::Perform for Printed {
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

    let mut printed = Printed(String::with_capacity(text.len()));
    // Each line starts afresh, so that an unfinished sequence cannot hide the lines after it.
    for line in text.split_inclusive('\n') {
        let mut parser = anstyle_parse::Parser::<anstyle_parse::DefaultCharAccumulator>::new();
        line.bytes().for_each(|byte| parser.advance(&mut printed, byte));
        printed.0.extend(line.ends_with('\n').then_some('\n'));
    }
    printed.0
}

/// Like `plain`, but colour codes stay.
pub fn coloured(line: &str) -> String {
    let mut kept = String::with_capacity(line.len());
    let mut rest = line;
    while let Some((before, after)) = rest.split_once("\x1b[") {
        let codes = after
            .find(|c: char| !c.is_ascii_digit() && c != ';')
            .unwrap_or(after.len());
        let end = before.len() + 2 + codes;
        if after[codes..].starts_with('m') {
            kept += &plain(before);
            kept += &rest[before.len()..=end];
            rest = &rest[end + 1..];
        } else {
            let next = rest[end..].find("\x1b[").map_or(rest.len(), |at| end + at);
            kept += &plain(&rest[..next]);
            rest = &rest[next..];
        }
    }
    kept + &plain(rest)
}

fn task_name(line: &str) -> Option<&str> {
    let named = line
        .strip_prefix("TASK [")
        .or_else(|| line.strip_prefix("RUNNING HANDLER ["))?;
    Some(named.rsplit_once(']')?.0)
}

/// The task that plain `output` ends in.
pub fn current_task(output: &str) -> Option<String> {
    output.lines().rev().find_map(task_name).map(str::to_owned)
}

/// The host's line in the last recap. Tasks print before it, so they cannot forge it.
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

/// Why a task failed, from its result. For a loop or a command, `msg` alone says only that it did.
pub fn cause(result: &Value) -> Option<String> {
    const LAST_LINES: usize = 3;
    let mut items = result["results"].as_array().into_iter().flatten();
    if let Some(cause) = items
        .find(|item| item["failed"] == true || item["unreachable"] == true)
        .and_then(cause)
    {
        return Some(cause);
    }
    let first_of = |keys: &[&str]| {
        let given = keys.iter().map(|key| &result[key]).filter(|value| !value.is_null());
        given.map(shown).find(|text| !text.trim().is_empty())
    };
    let message = first_of(&["msg", "censored"]);
    let printed_says_more = message.is_none() || result["rc"].as_i64().is_some_and(|code| code != 0);
    let printed = first_of(&["stderr", "module_stderr", "stdout"])
        .filter(|_| printed_says_more)
        .map(|text| {
            let lines: Vec<&str> = text.trim().lines().collect();
            lines[lines.len().saturating_sub(LAST_LINES)..].join(" ")
        });
    match (message, printed) {
        (Some(message), Some(printed)) if !message.contains(&printed) => Some(format!("{message}: {printed}")),
        (message, printed) => message.or(printed),
    }
}

/// The last failure in plain `output` that the play did not ignore.
pub fn last_failure(output: &str) -> Option<TaskFailure> {
    let (mut task, mut failure, mut before_it) = ("", None, None);
    let mut rest = output;
    while !rest.is_empty() {
        let (line, after) = rest.split_once('\n').unwrap_or((rest, ""));
        if let Some(name) = task_name(line) {
            (task, before_it) = (name, failure.clone());
        } else if line.starts_with("...ignoring") {
            failure.clone_from(&before_it);
        } else if FAILURE_STARTS.iter().any(|start| line.starts_with(start)) {
            // The result is JSON, which may run over several lines.
            let result = line.find(" => {").and_then(|at| {
                serde_json::Deserializer::from_str(&rest[at + 4..])
                    .into_iter::<Value>()
                    .next()?
                    .ok()
            });
            let said = result.as_ref().and_then(cause);
            failure = Some(TaskFailure {
                task: task.into(),
                message: said.unwrap_or_else(|| line.into()),
            });
        }
        rest = after;
    }
    failure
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
