//! Actions whose targets a filter picks.

use serde_json::json;

use super::{fail, local_rig};
use crate::support::awx::{Behavior, FakeAwx, OutsideJob, PRODUCTION};
use crate::support::column;
use crate::support::rig::Rig;
use crate::support::site::{Site, machine};
#[cfg(unix)]
use crate::support::terminal::Terminal;

fn states(rig: &Rig) -> Vec<String> {
    column(&rig.json(&["callbacks", "--all"]), "state")
}

#[test]
#[cfg(unix)]
fn the_targets_are_shown_and_nothing_is_done_without_yes_or_a_confirmation() {
    let rig = local_rig();
    rig.call("note", 1);
    rig.call("broken", 2);

    let shown = rig.run_line("deny --filter type:note").expect(0, "nothing was done");
    assert!(shown.out.contains(&machine(1).host) && !shown.out.contains(&machine(2).host));
    Terminal::open(&rig, &["deny", "--filter", "type:note"])
        .see("deny 1 target")
        .press("n\r")
        .see("nothing was done");
    assert_eq!(states(&rig), ["pending", "pending"]);

    assert_eq!(
        Terminal::open(&rig, &["deny", "--filter", "type:note"])
            .see("Type y")
            .press("y\r")
            .exit_code(),
        0
    );
    assert_eq!(states(&rig), ["denied", "pending"]);
}

#[test]
#[cfg(unix)]
fn a_term_must_name_a_field_and_match_its_whole_value_or_a_glob() {
    let rig = local_rig();
    for (number, server_type) in [(1, "note"), (2, "notebook"), (3, "broken"), (4, "other")] {
        rig.call(server_type, number);
    }

    rig.run_line("deny --yes --filter note").expect(2, "is not FIELD:VALUE");
    rig.run_line("deny --yes --filter kind:note")
        .expect(2, "there is no field");
    rig.run_line("deny --yes --filter ''").expect(2, "the filter is empty");
    rig.run_line("deny 1 --filter type:note")
        .expect(2, "cannot be used with");
    rig.run_line("deny --yes --filter type:not")
        .expect(0, "nothing to deny matches");
    assert_eq!(states(&rig), ["pending"; 4]);

    assert_eq!(
        column(&rig.json(&["deny", "--yes", "--filter", "type:note|broken"]), "id"),
        ["1", "3"]
    );
    assert_eq!(
        column(&rig.json(&["deny", "--yes", "--filter", "type:NOTE*"]), "id"),
        ["2"]
    );
}

#[test]
#[cfg(unix)]
fn an_approval_by_filter_skips_clones() {
    let rig = local_rig();
    rig.call("note", 1);
    rig.call("note", 2);
    let clone = json!({"server_type": "note", "macaddress": machine(2).mac});
    rig.server().post_callback("127.1.0.9", &rig.token, &clone);

    rig.run_line("approve --filter type:note --yes --wait")
        .expect(0, "it has warnings");

    assert_eq!(states(&rig), ["done", "pending", "pending"]);
    rig.run_line("approve --filter type:note --yes --force")
        .expect(2, "cannot be used with");
}

#[test]
#[cfg(unix)]
fn failures_are_relaunched_and_acknowledged_by_filter() {
    let rig = local_rig();
    let (first, second) = (fail(&rig, 1), fail(&rig, 2));
    let done = rig.provision("note", 3).0;

    rig.run_line(&format!(
        "relaunch --filter mac:{} --yes --wait",
        machine(1).mac.replace(':', "-")
    ))
    .expect(1, "failed");
    rig.run_line("ack --filter id:* --yes").expect(0, "acknowledged");

    let job_counts = [&first, &second, &done].map(|id| rig.callback(id)["jobs"].as_array().unwrap().len());
    assert_eq!(job_counts, [2, 1, 1]);
    assert_eq!(rig.json(&["status"])["counts"]["failed"], 0);
}

#[test]
fn a_cancel_by_filter_reaches_waiting_jobs_too() {
    let awx = FakeAwx::start();
    let start = |limit, behavior| awx.add_job(OutsideJob::new(PRODUCTION, limit).behaving(behavior));
    let jobs = [
        start("web01.example.com", Behavior::succeed().stay_running()),
        start("web02.example.com", Behavior::succeed().stay_pending()),
        start("db01.example.com", Behavior::succeed().stay_running()),
    ];

    let ran = Site::on_awx(&awx, "")
        .run_line("cancel --filter limit:web* --yes")
        .expect(0, "");

    assert_eq!(jobs.map(|job| awx.job(job).status), ["canceled", "canceled", "running"]);
    assert!(
        ran.out.lines().all(|line| line.matches("awx:").count() <= 1),
        "{}",
        ran.out
    );
}

#[test]
fn a_negated_term_spares_a_callback_and_its_job_alike() {
    let (awx, rig) = Rig::behaving(Behavior::succeed().stay_running(), "");
    let started = [1, 2, 3].map(|number| rig.start_job("RHEL", number));

    let filter = format!("type:RHEL !id:{}|{}", started[0].0, started[1].1);
    rig.run(&["cancel", "--yes", "--filter", &filter]).expect(0, "");

    assert_eq!(
        Vec::from_iter(awx.launches().iter().map(|job| job.status)),
        ["running", "running", "canceled"]
    );
}

#[test]
#[cfg(unix)]
fn a_relaunch_skips_a_machine_that_called_again_and_jobs_that_were_not_asked_for() {
    let (awx, rig) = Rig::on_awx(crate::team::shared::BROKEN);
    fail(&rig, 1);
    let later = rig.call("RHEL", 1);
    awx.add_job(OutsideJob::new(PRODUCTION, "web01.example.com").behaving(Behavior::succeed()));
    crate::support::wait_until("it has ended", || {
        rig.json(&["jobs", "--filter", "state:successful"]) != json!([])
    });

    rig.run_line("relaunch --filter state:failed --yes")
        .expect(0, &format!("called again, as callback {later}"));
    rig.run_line("relaunch --filter id:* --yes")
        .expect(0, "it belongs to no callback");
    rig.run_line("relaunch --filter limit:web* --yes")
        .expect(0, "it was successful");

    assert_eq!(rig.json(&["jobs"]).as_array().unwrap().len(), 2);
}
