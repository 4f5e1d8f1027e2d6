//! A launch starts at most one job, and the audit trail says what came of it, whatever is lost.

use super::*;
use crate::support::awx::Fault;
use crate::support::rig::LAUNCH;
use crate::support::wait_until;
use crate::team::shared::Process;

fn results(site: &Site) -> Vec<String> {
    let mut actions = column(&site.json(&["audit"]), "action");
    actions.retain(|action| action != "intent");
    actions
}

#[test]
fn the_job_of_a_launch_whose_answer_was_lost_is_found_however_it_can_be_marked() {
    type Change = fn(&mut Template);
    let cases: [(Change, &str); 3] = [
        (|_| {}, "--limit web"),
        (|patch| patch.ask_variables = false, "--limit web01:db"),
        (|patch| *patch = patch.clone().without_prompts(), "--all-hosts"),
    ];
    for (change, flags) in cases {
        let (awx, site, _) = patching(change);
        awx.fault_next(1, "POST", LAUNCH, Fault::ActThenStatus(504));

        let row = site
            .run_line(&format!("launch Patch {flags} --wait --json"))
            .expect(0, "")
            .json();

        let job = only_launch(&awx);
        assert_eq!(
            (text(&row["id"]), results(&site)),
            (&*awx_job(job.id), vec!["launch".into()])
        );
        assert_eq!(job.hosts.len(), if flags == "--all-hosts" { 3 } else { 2 });
    }
}

#[test]
fn a_launch_with_no_answer_and_no_job_is_not_sent_again() {
    let (awx, site, _) = patching(|_| {});
    awx.fault_next(1, "POST", LAUNCH, Fault::Status(502));

    site.run_line("launch Patch --limit web")
        .expect(1, "may have started a job");

    assert_eq!(
        (awx.requests_to("POST", LAUNCH).len(), results(&site)),
        (1, vec!["error".into()])
    );
}

#[test]
fn the_job_of_a_command_that_was_killed_is_recorded_by_the_next_engine() {
    let (awx, site, _) = patching(|_| {});
    let hold = awx.hold_after("POST", LAUNCH);
    let command = Process(site.command(&["launch", "Patch", "--limit", "web"]).spawn().unwrap());
    hold.wait();
    drop(command);
    hold.release();

    let _server = site.serve();

    wait_until("the launch is on record", || results(&site) == ["launch"]);
    assert_eq!(
        site.json(&["show", &awx_job(only_launch(&awx).id)])["asked_by"],
        "tester"
    );
}

#[test]
fn a_job_that_ignored_its_limit_after_all_is_canceled() {
    let (awx, site, _) = patching(|patch| {
        (patch.ask_limit, patch.claims_all_prompts) = (false, true);
        patch.behavior = Behavior::succeed().stay_pending();
    });

    site.run_line("launch Patch --limit web")
        .expect(1, "started and was canceled");

    assert_eq!(only_launch(&awx).status, "canceled");
}
