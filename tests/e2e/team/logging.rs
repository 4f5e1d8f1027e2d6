//! A log that nobody reads, and a panic: neither leaves a service that seems alive and does nothing.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use super::shared::{API, APPROVE_ALL, Api, NOTE, Process};
use crate::support::site::Site;
use crate::support::{eventually, wait_until};

/// `serve`, with standard error on a pipe that is full, and more lines logged than it can queue. Returns how many.
fn serve_with_a_stuck_log(site: &Site) -> (Process, usize) {
    const DECISIONS: usize = 400;
    let process = Process(
        site.command(&["serve", "--json"])
            .stderr(Stdio::piped())
            .spawn()
            .unwrap(),
    );
    eventually(|| site.listener().ok_or_else(|| "no listener".to_owned()));
    let token = site.token(&["ada", "--role", "operator"]);
    let api = Api::of(site);

    // Four bytes for each character.
    let reason = "𝑥".repeat(1000);
    for turn in 0..DECISIONS {
        let (status, answer) = api.ask(
            &token,
            &json!({"set_pause": {"paused": turn % 2 == 0, "reason": reason}}),
        );
        assert_eq!(status, 200, "{answer}");
    }
    (process, DECISIONS)
}

fn exit_code(process: &mut Process) -> Option<i32> {
    eventually(|| process.0.try_wait().unwrap().ok_or_else(|| "it still runs".to_owned())).code()
}

#[test]
fn work_goes_on_while_nobody_reads_the_log_and_the_lost_lines_are_counted() {
    let site = Site::new(&format!("{API}{NOTE}{APPROVE_ALL}"));
    let (mut process, decisions) = serve_with_a_stuck_log(&site);
    let id = site.listener().unwrap().call(&site.token(&["rack"]), "note", 1);
    site.wait_for(&id, "cleanup", "removed");
    let has_alert = || site.run(&["status"]).out.contains("the log cannot be written");
    wait_until("the lost lines are an alert", has_alert);

    let mut written = 0;
    let mut log = BufReader::new(process.0.stderr.take().unwrap()).lines();
    let dropped = loop {
        let line: Value = log.next().unwrap().unwrap().parse().unwrap();
        written += usize::from(line["action"] == "pause" || line["action"] == "resume");
        if let Some(dropped) = line["dropped"].as_u64() {
            break dropped as usize;
        }
    };
    assert!(
        written < decisions && written + dropped >= decisions,
        "{written} written and {dropped} dropped"
    );
    wait_until("the alert is gone", || !has_alert());
}

#[test]
fn a_service_whose_log_is_stuck_still_stops_when_it_is_told_to() {
    let site = Site::new(API);
    let (mut process, _) = serve_with_a_stuck_log(&site);
    kill_process(Pid::from_child(&process.0), Signal::TERM).unwrap();
    assert_eq!(exit_code(&mut process), Some(0));
}

/// Only a debug build has the switch that causes one.
#[cfg(debug_assertions)]
mod panics {
    use super::*;
    use crate::support::assert_contains;
    use crate::support::terminal::Terminal;

    fn site_that_panics() -> Site {
        let mut site = Site::new(API);
        site.env
            .insert("HOSTGATE_PANIC_WHEN".into(), site.path("panic").display().to_string());
        site
    }

    #[test]
    fn a_panic_in_a_background_thread_ends_the_service_even_if_its_message_cannot_be_written() {
        let site = site_that_panics();
        let (mut process, _) = serve_with_a_stuck_log(&site);
        site.write("panic", "");
        assert_eq!(exit_code(&mut process), Some(101));
    }

    #[test]
    fn a_panic_ends_the_console_with_the_terminal_restored_and_the_message_on_it() {
        let site = site_that_panics();
        let mut console = Terminal::open(&site, &[]);
        console.see("No machine has called in yet");
        site.write("panic", "");
        assert_eq!(console.exit_code(), 101);
        assert!(console.is_restored());
        assert_contains(&console.text(), "a test asked for this panic");
    }
}
