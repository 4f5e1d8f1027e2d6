//! A run as a job: confirmation, output, audit and cancel.

use std::process::{Child, Stdio};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use super::{APPLY, calls, next_apply_gives, site_with};
use crate::support::site::Site;
use crate::support::terminal::Terminal;
use crate::support::{assert_contains, column, wait_until};

fn statuses(site: &Site) -> Vec<String> {
    column(&site.json(&["jobs"]), "status")
}

/// Starts an apply that stays until the file `hold` goes.
fn held_apply(site: &Site) -> Child {
    site.write("hold", "");
    let child = site
        .command(&APPLY)
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    wait_until("the apply has begun", || {
        site.read("state/jobs/1/output.log").contains("Creating")
    });
    child
}

/// Lets the tool finish once it has been interrupted, and checks that nothing else reached it.
fn let_it_save(site: &Site) {
    wait_until("the tool is interrupted", || !site.read("signals").is_empty());
    std::fs::remove_file(site.path("hold")).unwrap();
    wait_until("the state is saved", || {
        site.read("state/jobs/1/output.log").contains("state saved")
    });
    assert_eq!(site.read("signals"), "INT\n");
}

#[test]
fn an_apply_is_an_audited_job_that_reports_changes_and_hides_secrets() {
    let mut site = site_with(
        "",
        "input_variables: [{name: pin, secret: 'env:PIN'}]\nprovider_upgrade: yes",
    );
    site.env.insert("PIN".into(), "s3cret".into());
    next_apply_gives(
        &site,
        json!({"ip": [1], "key": "s3cret", "old": "s3cret", "hostgate_visible": {"ip": true, "key": false}}),
    );
    let outputs = json!({"ip": [1], "key": "<hidden>", "old": "<hidden>"});
    let changes = json!([{"address": "box.one", "action": "create"}]);
    let wanted =
        json!({"job": "local:1", "changed": true, "changes": changes, "outputs": outputs, "hosts": [], "warnings": []});
    assert_eq!(site.json(&APPLY), wanted);

    assert_eq!(
        serde_json::from_str::<Value>(&site.read("piped")).unwrap(),
        json!({"pin": "s3cret"})
    );
    assert_contains(&site.read("calls"), "-upgrade\n");
    assert_contains(&site.read("calls"), "apply -no-color -input=false hostgate.tfplan\n");
    let log = site.run(&["logs", "local:1"]).expect(0, "plan: 1 to create").out;
    let shown = site
        .run(&["stack", "output", "site.yml"])
        .expect(0, "key  <hidden>")
        .out;
    assert!(
        ![log, shown, site.read("calls"), site.read("site.stack/main.tf.json")]
            .concat()
            .contains("s3cret")
    );
    assert!(!site.path("site.stack/hostgate.tfplan").exists());
    let audit = site.json(&["audit"]);
    assert_eq!(column(&audit, "action"), ["launch", "approve", "done"]);
    assert_eq!(
        (&audit[1]["actor"], &audit[1]["reason"]),
        (&json!("tester"), &json!("1 to create (--yes)"))
    );

    assert_eq!(site.json(&APPLY)["changed"], false);
    assert_eq!(calls(&site).iter().filter(|call| *call == "apply").count(), 1);
    site.run(&["relaunch", "local:1"])
        .expect(1, "run `hostgate stack` again");
}

#[test]
fn nothing_is_applied_until_yes_is_typed() {
    let site = site_with("", "");
    site.run(&["stack", "plan", "site.yml"]).expect(0, "create   box.one");
    site.run_with_input(&APPLY[..3], "yes\n")
        .expect(1, "--yes goes ahead without asking");
    for keys in ["\r", "no\r", "\x03"] {
        let mut terminal = Terminal::open(&site, &["stack", "destroy", "site.yml"]);
        assert_eq!(terminal.see("Type yes").press(keys).exit_code(), 1);
    }
    assert!(!calls(&site).contains(&"apply".into()));
    assert_eq!(
        statuses(&site),
        ["canceled", "canceled", "canceled", "canceled", "successful"]
    );

    site.write("calls", "");
    assert_eq!(
        Terminal::open(&site, &APPLY[..3])
            .see("plan: 1 to create")
            .see("Type yes")
            .press("yes\r")
            .exit_code(),
        0
    );
    assert_eq!(calls(&site), ["init", "plan", "show", "output", "apply", "output"]);
}

#[test]
fn a_stack_that_is_to_be_absent_is_destroyed_by_apply() {
    let site = site_with("", "state: absent");
    site.json(&APPLY);
    assert_contains(&site.read("calls"), " -destroy\n");
}

#[test]
fn a_console_on_the_same_home_shows_the_run_and_cancels_it_with_one_interrupt() {
    let site = site_with("", "");
    let mut console = Terminal::open(&site, &[]);
    console.see("Callbacks").press("2");
    let mut apply = held_apply(&site);
    site.run(&APPLY).expect(1, "another run is using");
    console
        .see_line(&["local:1", "running", "stack apply site"])
        .press("c")
        .see("local:1 · stack apply site");
    assert!(!console.text().contains("every host"));
    console.press("y");

    let_it_save(&site);
    assert_eq!(apply.wait().unwrap().code(), Some(1));
    console
        .see_line(&["local:1", "canceled"])
        .press("r")
        .see("run the command that started it again");
}

#[test]
fn however_many_signals_come_the_tool_gets_one_interrupt() {
    let site = site_with("", "");
    let mut apply = held_apply(&site);
    for signal in [Signal::INT, Signal::INT, Signal::TERM, Signal::HUP] {
        kill_process(Pid::from_child(&apply), signal).unwrap();
    }
    site.json(&["cancel", "local:1"]);
    let_it_save(&site);
    assert_eq!(
        (apply.wait().unwrap().code(), statuses(&site)),
        (Some(1), vec!["canceled".into()])
    );
}

#[test]
fn if_hostgate_is_killed_the_tool_is_interrupted_and_still_saves_its_state() {
    let site = site_with("", "");
    let mut apply = held_apply(&site);
    apply.kill().unwrap();
    apply.wait().unwrap();
    let_it_save(&site);
    assert_contains(
        &column(&site.json(&["jobs"]), "reason")[0],
        "`hostgate stack plan` shows what is left",
    );
}

#[test]
fn the_next_run_in_a_folder_records_the_end_of_one_that_was_killed() {
    let site = site_with("", "");
    let mut apply = held_apply(&site);
    apply.kill().unwrap();
    apply.wait().unwrap();
    let_it_save(&site);

    for _ in 0..2 {
        site.json(&["stack", "plan", "site.yml"]);
    }
    let audit = site.json(&["audit"]);
    assert_eq!(
        column(&audit, "action"),
        ["launch", "approve", "fail", "launch", "done", "launch", "done"]
    );
    assert_eq!(audit[2]["target"], "local:1");
}

#[test]
fn a_failure_gives_the_tools_own_cause() {
    let site = site_with("", "");
    site.write(
        "error",
        "\nError: Unsupported argument\n\n  on main.tf.json line 5:\n\nNo argument is\nnamed x.\n\nError: Next\n",
    );
    let cause = "tofu plan failed: Unsupported argument: No argument is named x.";
    site.run(&APPLY).expect(1, cause);
    assert_eq!(column(&site.json(&["jobs"]), "reason"), [cause]);
    assert_eq!(column(&site.json(&["audit"]), "action"), ["launch", "fail"]);
}

#[test]
fn read_only_and_a_remote_server_stop_a_stack_before_it_starts() {
    let mut site = site_with("", "");
    for command in ["render", "plan", "apply", "destroy"] {
        site.run(&["--read-only", "stack", command, "site.yml"])
            .expect(1, "read-only");
    }
    let server = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    site.env.insert(
        "HOSTGATE_SERVER".into(),
        format!("http://{}", server.local_addr().unwrap()),
    );
    site.run(&APPLY).expect(1, "is never sent to");
    server.set_nonblocking(true).unwrap();
    assert_eq!(
        (
            server.accept().is_ok(),
            calls(&site).len(),
            site.path("site.stack").exists()
        ),
        (false, 0, false)
    );
}

#[test]
fn a_secret_that_the_tools_error_quotes_is_kept_out_of_the_record() {
    let mut site = site_with("", "input_variables: [{name: pin, secret: 'env:PIN'}]");
    site.env.insert("PIN".into(), "s3cret-pin".into());
    site.write("error", "Error: The provider refused s3cret-pin\n");
    site.run(&APPLY).expect(1, "plan failed: The provider refused <hidden>");
    assert!(!(site.json(&["audit"]).to_string() + &site.read("state/jobs/1/job.json")).contains("s3cret"));
}
