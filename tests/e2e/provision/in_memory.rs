//! An order that brings a secret runs in its own process, and nowhere else.

use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;

use super::{PASSWORD, site, start_with_password};
use crate::support::site::{Ran, Site, wait_for_end};
use crate::support::{assert_contains, column, wait_until};
use crate::team::shared::files_under;

fn wait_for_playbook(site: &Site, name: &str) {
    wait_until("the playbook starts", || {
        !site.read(&format!("seen/{name}/parent")).is_empty()
    });
}

#[test]
fn a_password_reaches_the_playbook_and_no_file_or_argument() {
    let site = site("");
    let Ran { code, out, .. } = wait_for_end(start_with_password(&site, "win1"));
    assert_eq!(code, 0, "{out}");
    assert_contains(&out, &format!("password: {} bytes, inherited: []", PASSWORD.len()));

    let files = files_under(site.root());
    assert!(files.contains(&site.path("seen/win1/argv")) && files.iter().any(|file| file.ends_with("hostgate.db")));
    for file in files {
        assert!(
            !String::from_utf8_lossy(&std::fs::read(&file).unwrap()).contains("planted"),
            "{}",
            file.display()
        );
    }
    site.run(&["relaunch", "local:1"]).expect(1, "its keys are gone");
}

#[test]
fn many_run_at_once_within_max_running_each_in_its_own_process() {
    for with_engine in [false, true] {
        let site = site("[jobs]\nmax_running = 4");
        let _server = with_engine.then(|| site.serve());
        site.write("hold", "");
        let children: Vec<_> = (0..8)
            .map(|number| start_with_password(&site, &format!("win{number}")))
            .collect();
        wait_until("four run and four wait", || {
            let mut states = column(&site.json(&["callbacks"]), "state");
            states.sort();
            states == [["queued"; 4], ["running"; 4]].concat()
        });
        std::fs::remove_file(site.path("hold")).unwrap();
        for (number, child) in children.into_iter().enumerate() {
            let (pid, Ran { code, out, .. }) = (child.id(), wait_for_end(child));
            assert_eq!(code, 0, "{out}");
            assert_eq!(site.read(&format!("seen/win{number}/parent")).trim(), pid.to_string());
        }
        assert_eq!(site.json(&["hosts", "local"]), json!([]));
    }
}

#[test]
fn the_retry_of_an_unreachable_host_stays_with_the_password() {
    let site = site("[jobs]\nretry_delay = \"1s\"");
    let _server = site.serve();
    site.write("unreachable", "");
    let Ran { code, out, .. } = wait_for_end(start_with_password(&site, "win1"));
    assert_eq!(
        (
            code,
            out.matches(&format!("password: {} bytes", PASSWORD.len())).count()
        ),
        (0, 2),
        "{out}"
    );
}

#[test]
fn an_engine_fails_the_orders_of_killed_commands_saying_that_the_keys_are_gone() {
    let site = site("[jobs]\nmax_running = 1");
    let _server = site.serve();
    site.write("hold", "");
    let running = start_with_password(&site, "win1");
    wait_for_playbook(&site, "win1");
    let queued = start_with_password(&site, "win2");
    wait_until("both are on record", || {
        column(&site.json(&["callbacks"]), "id").len() == 2
    });

    for (id, mut child) in [("2", queued), ("1", running)] {
        child.kill().unwrap();
        child.wait().unwrap();
        assert_eq!(site.wait_for(id, "reason", "its keys are gone")["state"], "failed");
    }
    assert_eq!(column(&site.json(&["jobs"]), "id"), ["local:1"]);
}

#[test]
fn with_no_engine_a_killed_command_does_not_block_the_next() {
    let site = site("[jobs]\nmax_running = 1");
    site.write("hold", "");
    let mut first = start_with_password(&site, "win1");
    wait_for_playbook(&site, "win1");
    first.kill().unwrap();
    first.wait().unwrap();

    std::fs::remove_file(site.path("hold")).unwrap();
    assert_eq!(wait_for_end(start_with_password(&site, "win1")).code, 0);
    assert_contains(&site.callback("1")["reason"].to_string(), "its keys are gone");
}

#[test]
fn it_is_canceled_by_an_interrupt_or_from_another_process() {
    let site = site("");
    let _server = site.serve();
    site.write("hold", "");
    let interrupted = start_with_password(&site, "win1");
    wait_for_playbook(&site, "win1");
    let canceled = start_with_password(&site, "win2");
    wait_for_playbook(&site, "win2");

    kill_process(Pid::from_child(&interrupted), Signal::INT).unwrap();
    site.json(&["cancel", "2"]);
    for child in [interrupted, canceled] {
        let Ran { code, out, .. } = wait_for_end(child);
        assert_eq!(code, 1, "{out}");
        assert_contains(&out, "canceled: by tester");
    }
}
