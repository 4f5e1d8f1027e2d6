//! The events that a playbook run emits, with Ansible's own wording and colours.

use jiff::Timestamp;
use serde_json::{Value, json};

use super::job::{Job, Recap};
use super::rows::{extend, time};
use super::{Host, Outcome, Task};

/// The task that a job is in for as long as it runs.
const MAIN_TASK: &str = "Install packages";
const MAIN_ACTION: &str = "ansible.builtin.package";
const LINES_PER_EVENT: usize = 50;

const GREEN: &str = "0;32";
const YELLOW: &str = "0;33";
const CYAN: &str = "0;36";
const RED: &str = "0;31";
const PURPLE: &str = "1;35";

const SYNTAX_ERROR: &str = "\
ERROR! couldn't resolve module/action 'no_such_module'. This often indicates a misspelling, missing collection, or \
incorrect module path.

The error appears to be in '/runner/project/broken.yml': line 5, column 7, but may
be elsewhere in the file depending on the exact syntax problem.";
const REFUSED: &str =
    "Failed to connect to the host via ssh: ssh: connect to host 127.0.0.1 port 1: Connection refused";

/// Emits what comes before the job's wait. False means that Ansible refused to run.
pub fn open(job: &mut Job, inventory_is_empty: bool, unmatched: &[&str]) -> bool {
    if inventory_is_empty {
        let warning = "[WARNING]: provided hosts list is empty, only localhost is available. Note that";
        say(job, PURPLE, warning);
        say(job, PURPLE, "the implicit localhost does not match 'all'");
    }
    for pattern in unmatched {
        say(
            job,
            PURPLE,
            &format!("[WARNING]: Could not match supplied host pattern, ignoring: {pattern}"),
        );
    }
    if job.targets.is_empty() && !inventory_is_empty {
        say(
            job,
            RED,
            "ERROR! Specified inventory, host pattern and/or --limit leaves us with no hosts to target.",
        );
        return false;
    }
    if matches!(job.behavior.outcome, Outcome::SyntaxError) {
        SYNTAX_ERROR.lines().for_each(|line| say(job, RED, line));
        return false;
    }
    emit(job, "playbook_on_start", String::new(), None, json!({}));
    emit(job, "playbook_on_play_start", banner("PLAY [all]"), None, json!({}));
    let Some(first) = job.targets.first().cloned() else {
        return true;
    };
    start_task(job, MAIN_TASK);
    let output = job.behavior.output.clone();
    for lines in output.lines().collect::<Vec<_>>().chunks(LINES_PER_EVENT) {
        emit(
            job,
            "runner_item_on_ok",
            lines.join("\r\n"),
            Some(&first),
            json!({ "task": MAIN_TASK }),
        );
    }
    true
}

/// Emits the rest, sets the recap and returns the final status.
pub fn close(job: &mut Job) -> &'static str {
    let mut recap = Recap::default();
    match job.behavior.outcome.clone() {
        Outcome::Error(explanation) => {
            job.explanation = explanation;
            return "error";
        }
        Outcome::SyntaxError => return "failed",
        _ if job.targets.is_empty() => no_hosts(job),
        Outcome::TouchNothing => no_hosts(job),
        Outcome::Succeed => main_task(job, &mut recap),
        Outcome::Tasks(tasks) => tasks.into_iter().for_each(|task| run_task(job, &mut recap, task)),
        Outcome::SkipEverything => {
            recap.skipped = 1;
            each_host(
                job,
                "runner_on_skipped",
                json!({ "task": MAIN_TASK }),
                CYAN,
                "skipping",
                "",
            );
        }
        Outcome::FailTask { task, message } => {
            if task != MAIN_TASK {
                main_task(job, &mut recap);
                start_task(job, &task);
            }
            recap.failures = 1;
            fail(job, &task, &message, false);
        }
        Outcome::Unreachable(message) => unreachable(job, &mut recap, MAIN_TASK, &message),
        Outcome::LostMidway(message) => {
            main_task(job, &mut recap);
            start_task(job, "Reboot");
            unreachable(job, &mut recap, "Reboot", &message);
        }
    }
    let Recap {
        ok,
        changed,
        dark,
        failures,
        skipped,
        ignored,
    } = recap;
    let mut text = banner("PLAY RECAP");
    for host in &job.targets {
        text += &format!(
            "\r\n{:<26} : ok={ok:<4} changed={changed:<4} unreachable={dark:<4} failed={failures:<4} ",
            host.name
        );
        text += &format!("skipped={skipped:<4} rescued=0    ignored={ignored:<4}");
    }
    emit(job, "playbook_on_stats", text, None, json!({}));
    job.recap = Some(recap);
    if recap.failed() { "failed" } else { "successful" }
}

fn no_hosts(job: &mut Job) {
    job.targets.clear();
    emit(
        job,
        "playbook_on_no_hosts_matched",
        paint(CYAN, "skipping: no hosts matched"),
        None,
        json!({}),
    );
}

fn main_task(job: &mut Job, recap: &mut Recap) {
    each_host(
        job,
        "runner_on_ok",
        json!({ "task": MAIN_TASK, "res": { "changed": true } }),
        YELLOW,
        "changed",
        "",
    );
    recap.ok += 1;
    recap.changed += 1;
    if let Some(message) = job.behavior.ignored_error.clone() {
        start_task(job, "Try something optional");
        fail(job, "Try something optional", &message, true);
        recap.ok += 1;
        recap.ignored += 1;
    }
}

fn run_task(job: &mut Job, recap: &mut Recap, task: Task) {
    let (Task::Ok(action) | Task::Delegated(action) | Task::IgnoredUnreachable(action)) = task;
    let name = format!("Run {action}");
    let resolved = if action.contains('.') {
        action.to_owned()
    } else {
        format!("ansible.builtin.{action}")
    };
    let data = |res: Value| json!({ "task": name, "task_action": action, "resolved_action": resolved, "res": res });
    start_task(job, &name);

    recap.ok += 1;
    match task {
        Task::Ok(_) => each_host(job, "runner_on_ok", data(json!({ "changed": false })), GREEN, "ok", ""),
        Task::Delegated(_) => {
            recap.changed += 1;
            let res = json!({ "changed": true, "_ansible_delegated_vars": { "ansible_connection": "local" } });
            each_host(job, "runner_on_ok", data(res), YELLOW, "changed", "");
        }
        // Only the printed text says that it was ignored.
        Task::IgnoredUnreachable(_) => {
            recap.ignored += 1;
            let res = json!({ "changed": false, "msg": REFUSED, "unreachable": true });
            let tail = format!(": UNREACHABLE! => {res}\r\n...ignoring");
            each_host(job, "runner_on_unreachable", data(res), RED, "fatal", &tail);
        }
    }
}

fn fail(job: &mut Job, task: &str, message: &str, ignored: bool) {
    let res = json!({ "changed": false, "msg": message });
    let tail = format!(": FAILED! => {res}{}", if ignored { "\r\n...ignoring" } else { "" });
    // The real field is null, not false, when the task does not set it.
    let data = json!({ "task": task, "res": res, "ignore_errors": ignored.then_some(true) });
    each_host(job, "runner_on_failed", data, RED, "fatal", &tail);
}

fn unreachable(job: &mut Job, recap: &mut Recap, task: &str, message: &str) {
    recap.dark = 1;
    let res = json!({ "changed": false, "msg": message, "unreachable": true });
    let tail = format!(": UNREACHABLE! => {res}");
    each_host(
        job,
        "runner_on_unreachable",
        json!({ "task": task, "res": res }),
        RED,
        "fatal",
        &tail,
    );
}

fn start_task(job: &mut Job, task: &str) {
    emit(
        job,
        "playbook_on_task_start",
        banner(&format!("TASK [{task}]")),
        None,
        json!({ "task": task }),
    );
    for host in job.targets.clone() {
        emit(
            job,
            "runner_on_start",
            String::new(),
            Some(&host),
            json!({ "task": task }),
        );
    }
}

fn each_host(job: &mut Job, event: &str, data: Value, colour: &str, verb: &str, tail: &str) {
    for host in job.targets.clone() {
        emit(
            job,
            event,
            paint(colour, &format!("{verb}: [{}]{tail}", host.name)),
            Some(&host),
            data.clone(),
        );
    }
}

fn say(job: &mut Job, colour: &str, line: &str) {
    emit(job, "verbose", paint(colour, line), None, json!({}));
}

fn emit(job: &mut Job, event: &str, stdout: String, host: Option<&Host>, mut data: Value) {
    if data.get("task").is_some() && data.get("task_action").is_none() {
        extend(
            &mut data,
            json!({ "task_action": MAIN_ACTION, "resolved_action": MAIN_ACTION }),
        );
    }
    if let Some(host) = host {
        extend(&mut data, json!({ "host": host.name, "remote_addr": host.name }));
    }

    let counter = job.events.len() as u64 + 1;
    let start_line = job
        .events
        .last()
        .and_then(|last| last["end_line"].as_u64())
        .unwrap_or(0);
    let lines = if stdout.is_empty() {
        0
    } else {
        stdout.split('\n').count() as u64
    };
    job.events.push(json!({
        // Neighbours swap ids, because the real events are not stored in the order in which they happened.
        "id": job.id * 100_000 + (counter ^ 1),
        "type": format!("{}_event", job.order.kind.name()),
        job.order.kind.name(): job.id,
        "created": time(Timestamp::now()),
        "event": event,
        "counter": counter,
        "failed": matches!(event, "runner_on_failed" | "runner_on_unreachable") && data["ignore_errors"] != true,
        "changed": data["res"]["changed"] == true,
        "host": host.map(|host| host.id),
        "host_name": host.map_or("", |host| &host.name),
        "task": data["task"].as_str().unwrap_or_default(),
        "stdout": stdout,
        "start_line": start_line,
        "end_line": start_line + lines,
        "event_data": data,
    }));
}

fn banner(title: &str) -> String {
    format!("\r\n{:*<80}", format!("{title} "))
}

fn paint(colour: &str, text: &str) -> String {
    format!("\x1b[{colour}m{text}\x1b[0m")
}

/// Takes out the colours that `paint` adds.
pub fn unpaint(text: &str) -> String {
    let colours = [GREEN, YELLOW, CYAN, RED, PURPLE, "0"];
    colours.iter().fold(text.to_owned(), |text, colour| {
        text.replace(&format!("\x1b[{colour}m"), "")
    })
}
