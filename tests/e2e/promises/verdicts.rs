//! `done`, `failed` and "host removed" are said only when they are true.

use serde_json::json;

use super::{
    BUILT, approval_arrives, false_successes, gateway_404, timeline, trail, wait_for_alert, wait_for_no_alert,
};
use crate::support::awx::{
    Behavior, FakeAwx, Fault, Host, Node, Outcome, OutsideJob, PROVISION_LINUX, PROVISIONING, Reply, Task, Template,
};
use crate::support::rig::{LAUNCH, NO_HOSTS, Rig, let_polls_pass, only_launch, text};
use crate::support::site::{Site, machine};
use crate::support::{assert_contains, eventually, wait_until};
use crate::team::shared::{at_once, rows};

const ONE_RETRY: &str = "[jobs]\nunreachable_retries = 1\nretry_delay = \"50ms\"";

/// The workflow Build: the node Harden, which behaves like this, and an on-failure node that succeeds on the host.
fn recovering_workflow(awx: &FakeAwx, name: &str, behavior: Behavior) -> u64 {
    let main = awx.add_template(Template {
        behavior,
        ..Template::new("Harden")
    });
    let nodes = [
        Node::Template(main),
        Node::OnFailure(PROVISION_LINUX),
        Node::Template(PROVISION_LINUX),
    ];
    awx.add_template(Template::workflow(name, nodes))
}

#[track_caller]
fn assert_failed_at_harden(awx: &FakeAwx, rig: &Rig, id: &str) {
    assert_eq!(rig.ends(id, "failed", "Harden")["cleanup"], "kept");
    assert_eq!(
        only_launch(awx).status,
        "successful",
        "the controller itself saw no fault"
    );
    assert_eq!(awx.host_names(PROVISIONING), [machine(1).host]);
}

#[test]
fn a_workflow_with_a_node_that_failed_is_failed_although_its_failure_node_succeeded() {
    let failures = [
        Behavior::ending(Outcome::SyntaxError),
        Behavior::error("pod was evicted"),
        Behavior::fail_task("Lock root", "no such user"),
    ];
    at_once(failures, |failure| {
        let (awx, rig) = Rig::on_awx(BUILT);
        recovering_workflow(&awx, "Build", failure);
        assert_failed_at_harden(&awx, &rig, &rig.start("built", 1));
    });
}

#[test]
fn a_workflow_with_a_canceled_node_is_failed() {
    let (awx, rig) = Rig::on_awx(BUILT);
    recovering_workflow(&awx, "Build", Behavior::succeed().stay_running());
    let (id, _) = rig.start_job("built", 1);
    awx.cancel_job(awx.jobs().iter().find(|job| job.name == "Harden").unwrap().id);
    assert_failed_at_harden(&awx, &rig, &id);
}

#[test]
fn a_failed_node_counts_inside_a_nested_workflow_too() {
    let (awx, rig) = Rig::on_awx(BUILT);
    let inner = recovering_workflow(&awx, "Finish", Behavior::ending(Outcome::SyntaxError));
    awx.add_template(Template::workflow(
        "Build",
        [Node::Template(PROVISION_LINUX), Node::Template(inner)],
    ));
    assert_failed_at_harden(&awx, &rig, &rig.start("built", 1));
}

#[test]
fn a_failure_node_that_was_not_needed_fails_nothing() {
    let (awx, rig) = Rig::on_awx(BUILT);
    recovering_workflow(&awx, "Build", Behavior::succeed());
    rig.provision("built", 1).1.expect(0, "done");
}

#[test]
fn a_type_can_allow_a_workflow_to_recover_from_a_failed_node() {
    let failures = [
        Behavior::ending(Outcome::SyntaxError),
        Behavior::fail_task("Lock root", "no such user"),
    ];
    at_once(failures, |failure| {
        let (awx, rig) = Rig::on_awx(&format!("{BUILT}allow_failed_nodes = true"));
        recovering_workflow(&awx, "Build", failure);
        rig.provision("built", 1).1.expect(0, "done");
        wait_until("the host is removed", || awx.hosts(PROVISIONING).is_empty());
    });
}

#[test]
fn a_host_that_no_task_reached_is_unreachable_and_retried_although_the_play_ignored_that() {
    let missed = Task::IgnoredUnreachable("ansible.builtin.ping");
    let plays = [
        vec![missed],
        vec![Task::IgnoredUnreachable("gather_facts"), missed],
        vec![Task::Ok("set_fact"), missed, Task::Ok("ansible.builtin.debug")],
        vec![missed, Task::Delegated("ansible.builtin.command")],
        [vec![Task::Ok("debug"); 80], vec![missed]].concat(),
    ];
    at_once(plays, |tasks| {
        let (awx, rig) = Rig::behaving(Behavior::tasks(tasks), ONE_RETRY);
        let failed = rig.ends(&rig.start("RHEL", 1), "failed", "unreachable");
        assert_contains(text(&failed["reason"]), "Connection refused");
        assert_eq!(rows(&failed["jobs"]).len(), 2);
        assert_eq!(awx.host_names(PROVISIONING), [machine(1).host]);
    });
}

#[test]
fn a_workflow_whose_only_result_is_an_ignored_unreachable_is_retried() {
    let (awx, rig) = Rig::on_awx(&format!("{BUILT}{ONE_RETRY}"));
    awx.add_template(Template::workflow("Build", [Node::Template(PROVISION_LINUX)]));
    awx.next_jobs(PROVISION_LINUX, 1, Behavior::tasks([Task::IgnoredUnreachable("ping")]));
    let done = rig.ends(&rig.start("built", 1), "done", "");
    assert_eq!(rows(&done["jobs"]).len(), 2);
}

#[test]
fn an_ignored_unreachable_beside_a_task_that_reached_the_host_is_done() {
    let missed = Task::IgnoredUnreachable("ping");
    let late = [
        vec![missed],
        vec![Task::Ok("debug"); 250],
        vec![Task::Ok("ansible.builtin.dnf")],
    ]
    .concat();
    at_once([vec![Task::Ok("command"), missed], late], |tasks| {
        let (awx, rig) = Rig::behaving(Behavior::tasks(tasks), ONE_RETRY);
        rig.provision("RHEL", 1).1.expect(0, "done");
        only_launch(&awx);
    });
}

/// An engine that follows one running job. Also returns the callback's id and the job's number.
fn following() -> (FakeAwx, Rig, String, u64) {
    let (awx, rig) = Rig::behaving(Behavior::succeed().stay_running(), "");
    let (id, _) = rig.start_job("RHEL", 1);
    rig.wait_for(&id, "reason", "is running");
    let job = only_launch(&awx).id;
    (awx, rig, id, job)
}

#[track_caller]
fn assert_still_followed(awx: &FakeAwx, rig: &Rig, id: &str) {
    let_polls_pass(awx, 2);
    assert_eq!(rig.callback(id)["state"], "running");
    rig.run(&["relaunch", id]).expect(1, "running");
}

#[test]
fn a_job_that_the_list_leaves_out_is_followed_at_its_own_route() {
    let (awx, rig, id, job) = following();
    awx.set_listed(job, false);
    assert_still_followed(&awx, &rig, &id);
    awx.finish_job(job);
    rig.ends(&id, "done", "");
}

#[test]
fn a_job_is_gone_only_when_the_controller_itself_says_so() {
    at_once(
        [gateway_404(), Reply::proxy_page(404), Reply::json(200, json!({}))],
        |answer| {
            let (awx, rig, id, job) = following();
            awx.fault("GET", &format!("/jobs/{job}/"), Fault::Proxy(answer));
            awx.set_listed(job, false);
            assert_still_followed(&awx, &rig, &id);

            awx.delete_job(job);
            awx.clear_faults();
            rig.ends(&id, "failed", "");
        },
    );
}

#[test]
fn a_job_that_the_account_may_no_longer_read_is_followed_on_with_an_alert() {
    let (awx, rig, id, job) = following();
    awx.set_readable(job, false);
    assert_still_followed(&awx, &rig, &id);
    wait_for_alert(&rig, &job.to_string());

    awx.set_readable(job, true);
    awx.finish_job(job);
    rig.ends(&id, "done", "");
    wait_for_no_alert(&rig);
}

/// Provisions a machine while this route gives `answer`, and checks that its host counts as removed only once it is.
fn assert_removal_waits(awx: &FakeAwx, rig: &Rig, method: &str, route: &str, answer: Reply) {
    awx.fault(method, route, Fault::Proxy(answer));
    let id = rig.start("RHEL", 1);
    eventually(|| {
        let callback = rig.callback(&id);
        assert_ne!(callback["cleanup"], "removed", "{callback:#}");
        if awx.requests_to(method, route).len() > 1 {
            Ok(())
        } else {
            Err(format!("no second try: {callback:#}"))
        }
    });
    assert!(!timeline(rig, &id).contains(&"remove_host".into()));

    awx.clear_faults();
    rig.wait_for(&id, "cleanup", "removed");
    assert!(awx.host(PROVISIONING, &machine(1).host).is_none());
}

#[test]
fn a_proxys_answer_to_a_delete_removes_no_host() {
    at_once(false_successes().into_iter().chain([gateway_404()]), |answer| {
        let (awx, rig) = Rig::on_awx("");
        assert_removal_waits(&awx, &rig, "DELETE", "/hosts/", answer);
    });
}

#[test]
fn a_proxys_answer_to_a_bulk_delete_removes_no_host() {
    at_once(false_successes(), |answer| {
        let (awx, rig) = Rig::on_awx("");
        awx.add_host(PROVISIONING, Host::new("bastion"));
        awx.add_job(OutsideJob::new(PROVISIONING, "bastion"));
        assert_removal_waits(&awx, &rig, "POST", "bulk/host_delete", answer);
    });
}

#[test]
fn no_job_runs_until_the_controller_itself_has_added_the_host() {
    at_once(false_successes(), |answer| {
        let (awx, rig) = Rig::on_awx("");
        awx.fault_next(1, "POST", "/hosts/", Fault::Proxy(answer));
        rig.provision("RHEL", 1).1.expect(0, "done");
        assert_eq!(only_launch(&awx).hosts[0].name, machine(1).host);
    });
}

#[test]
fn no_job_runs_until_the_controller_itself_has_reset_a_kept_host() {
    at_once(false_successes(), |answer| {
        let (awx, rig) = Rig::on_awx("");
        awx.next_jobs(PROVISION_LINUX, 1, Behavior::fail_task("Join domain", "bad password"));
        let (id, _) = rig.provision("RHEL", 1);
        let kept = awx.hosts(PROVISIONING)[0].id;
        awx.edit_host(kept, |host| {
            host.variables = json!({"ansible_host": "127.9.9.9"}).to_string()
        });

        awx.fault_next(1, "PATCH", "/hosts/", Fault::Proxy(answer));
        rig.run(&["relaunch", &id, "--wait"]).expect(0, "done");
        assert_eq!(awx.launches()[1].hosts[0].variable("ansible_host"), machine(1).ip);
    });
}

#[test]
fn a_proxys_answer_to_a_cancel_cancels_nothing() {
    at_once(false_successes(), |answer| {
        let (awx, rig, id, job) = following();
        awx.fault("POST", "/cancel/", Fault::Proxy(answer));
        rig.run(&["cancel", &id]).expect(1, "");
        assert_eq!(trail(&rig, "cancel"), json!([]));
        assert_eq!(awx.job(job).status, "running");
    });
}

#[test]
fn a_proxys_answer_to_an_approval_or_a_relaunch_is_no_success() {
    at_once(false_successes(), |answer| {
        let awx = FakeAwx::start();
        let site = Site::on_awx(&awx, "");
        let (_, id) = approval_arrives(&awx, &site);
        let finished = awx.add_finished_jobs(1)[0];
        awx.fault("POST", "", Fault::Proxy(answer));

        site.run(&["approve", &id]).expect(1, "");
        assert_eq!(site.callback(&id)["state"], "pending");
        site.run(&["relaunch", &format!("awx:{finished}")]).expect(1, "");
        assert_eq!(
            [trail(&site, "approve"), trail(&site, "relaunch")],
            [json!([]), json!([])]
        );
    });
}

#[test]
fn an_empty_object_in_place_of_a_read_holds_the_work_up_and_fails_nothing() {
    at_once(
        [
            LAUNCH,
            "job_templates/?",
            "credentials/?",
            "inventories/?",
            "job_host_summaries",
        ],
        |route| {
            let (awx, rig) = Rig::on_awx("");
            awx.fault("GET", route, Fault::Proxy(Reply::json(200, json!({}))));
            let id = rig.start("RHEL", 1);
            wait_until("it is asked for again and again", || {
                assert_ne!(rig.callback(&id)["state"], "failed", "{route}");
                awx.requests_to("GET", route).len() > 3
            });
            awx.clear_faults();

            assert_eq!(rig.wait_for(&id, "cleanup", "removed")["state"], "done", "{route}");
            only_launch(&awx);
            assert_eq!(awx.host_names(PROVISIONING), NO_HOSTS);
        },
    );
}

#[test]
fn an_empty_object_in_place_of_a_list_is_an_error_and_not_an_empty_list() {
    let awx = FakeAwx::start();
    let site = Site::on_awx(&awx, "");
    let lists: [(&str, &[&str]); 3] = [
        ("/script/", &["hosts", "Production"]),
        ("unified_jobs", &["jobs"]),
        ("/hosts/", &["purge"]),
    ];
    for (route, command) in lists {
        awx.fault("GET", route, Fault::Proxy(Reply::json(200, json!({}))));
        site.run(command).expect(1, "proxy");
        awx.clear_faults();
    }
}
