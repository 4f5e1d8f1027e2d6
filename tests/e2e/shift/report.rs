//! The report for the next shift, and the record of outages.

use super::{fail, local_rig, saved_file};
use crate::support::rig::{Rig, let_polls_pass, row, text};
use crate::support::site::machine;
#[cfg(unix)]
use crate::support::terminal::Terminal;
use crate::support::{assert_contains, column, wait_until};

#[test]
#[cfg(unix)]
fn it_says_what_came_who_decided_what_failed_and_what_is_open() {
    let rig = local_rig();
    rig.provision("note", 1);
    let (seen, unseen) = (fail(&rig, 2), fail(&rig, 3));
    let denied = rig.call("note", 4);
    let pending = rig.call("note", 5);
    rig.run(&["deny", &denied, "--reason", "not ours"]).expect(0, "");
    rig.run(&["ack", &seen, "--note", "bad disk"]).expect(0, "");
    rig.run(&["note", &pending, "ask ![the](x) vendor"]).expect(0, "");
    rig.run(&["keep", &machine(3).host]).expect(0, "");

    let report = rig.json(&["report"]);
    assert_eq!(row(&report["arrived"], "server_type", "note")["count"], 3);
    assert_eq!(
        row(&report["decisions"]["rows"], "reason", "as broken: no reason given")["count"],
        2
    );
    assert_eq!(column(&report["open"]["callbacks"], "id"), [pending, unseen]);
    assert_eq!(
        row(&report["failures"]["rows"], "callback", &seen)["acknowledged"]["note"],
        "bad disk"
    );

    assert_eq!(column(&report["provisioned"]["rows"], "callback"), ["1"]);

    let page = rig.run(&["report"]).expect(0, "# Shift report").out;
    for words in [
        "1 pending, 0 queued, 0 running, 1 failed and not acknowledged",
        &format!("deny by tester: {} (callback 4); not ours", machine(4).host),
        &format!("{} is kept", machine(3).host),
        &format!("{} (callback 1, note)", machine(1).host),
        "no mirror",
        r"ask !\[the\](x) vendor",
    ] {
        assert_contains(&page, words);
    }

    let later = rig.json(&["report", "--since", "0s"]);
    assert_eq!(later["failures"]["rows"], serde_json::json!([]));
    assert_eq!(later["open"]["counts"], report["open"]["counts"]);
}

#[test]
fn an_outage_is_on_record_once_with_its_start_and_end_even_across_a_restart() {
    let (awx, mut rig) = Rig::on_awx("");
    let actions = |rig: &Rig| column(&rig.json(&["audit", "--filter", "action:outage"]), "action");
    let_polls_pass(&awx, 1);

    awx.go_down();
    wait_until("its start is on record", || actions(&rig) == ["outage"]);
    rig.run(&["report"]).expect(0, "so far");

    rig.restart();
    wait_until("the new engine knows", || {
        rig.json(&["status"])["alerts"] != serde_json::json!([])
    });
    awx.come_back();
    wait_until("its end is on record", || actions(&rig) == ["outage", "outage_end"]);

    let outages = rig.json(&["report"])["outages"]["rows"].take();
    let time = |field: &str| {
        text(&row(&outages, "topic", "controller")[field])
            .parse::<jiff::Timestamp>()
            .unwrap()
    };
    assert!(time("started_at") < time("ended_at"));
}

#[test]
#[cfg(unix)]
fn the_console_shows_it_and_writes_it_to_a_file() {
    let rig = local_rig();
    fail(&rig, 1);

    let mut console = Terminal::open(&rig, &[]);
    console
        .see("1 failed")
        .press("H")
        .see_line(&["Decided", "approve by tester"])
        .press("W")
        .see("saved");

    assert_contains(&saved_file(&rig, "hostgate-report-"), "## Failed");
}
