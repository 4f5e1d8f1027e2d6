//! An attempt launches at most one job, whatever stands between hostgate and the controller.

#[cfg(unix)]
use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;

use super::{BUILT, exit_code, false_successes, spawn};
use crate::support::awx::{Behavior, FakeAwx, Fault, Node, PROVISION_LINUX, PROVISIONING, Reply, Template};
use crate::support::rig::{LAUNCH, NO_HOSTS, Rig, awx_job, only_launch, text};
use crate::support::site::Site;
use crate::support::{column, eventually, wait_until};
use crate::team::shared::{at_once, rows};

/// Answers that leave open whether the controller got the launch.
fn doubtful_answers() -> Vec<Reply> {
    let pages = [302, 400, 401, 403, 404, 408, 429, 499].map(Reply::proxy_page);
    let documents = [408, 429, 499].map(|status| Reply::json(status, json!({"message": "try again"})));
    let no_job = [Reply::json(202, json!({"status": "accepted"})), Reply::empty(202)];
    [&pages[..], &documents, &no_job, &false_successes()].concat()
}

#[test]
fn a_launch_that_was_acted_on_is_found_and_not_sent_again_whatever_a_proxy_answers() {
    for some in doubtful_answers().chunks(6) {
        at_once(some, |answer| {
            let (awx, rig) = Rig::on_awx("");
            awx.fault_next(1, "POST", LAUNCH, Fault::ActThenProxy(answer.clone()));
            let done = rig.ends(&rig.start("RHEL", 1), "done", "");
            assert_eq!(awx.requests_to("POST", LAUNCH).len(), 1, "{answer:?}");
            assert_eq!(done["jobs"], json!([awx_job(only_launch(&awx).id)]), "{answer:?}");
        });
    }
}

#[test]
fn a_workflow_launch_that_was_acted_on_is_found_too() {
    let (awx, rig) = Rig::on_awx(BUILT);
    awx.add_template(Template::workflow("Build", [Node::Template(PROVISION_LINUX)]));
    awx.fault_next(1, "POST", LAUNCH, Fault::ActThenProxy(Reply::proxy_page(408)));
    rig.provision("built", 1).1.expect(0, "done");
    only_launch(&awx);
}

#[test]
fn a_launch_that_a_proxy_answered_alone_ends_as_unknown_and_is_not_sent_again() {
    at_once(doubtful_answers(), |answer| {
        let (awx, rig) = Rig::on_awx("");
        awx.fault_next(1, "POST", LAUNCH, Fault::Proxy(answer.clone()));
        let failed = rig.ends(&rig.start("RHEL", 1), "failed", "unknown outcome");
        assert_eq!(failed["jobs"], json!([]), "{answer:?}");
        assert_eq!(awx.requests_to("POST", LAUNCH).len(), 1, "{answer:?}");
    });
}

#[test]
fn a_launch_that_the_controller_itself_refused_fails_in_its_words() {
    let (awx, rig) = Rig::on_awx("");
    let refusal = json!({"resources_needed_to_start": ["Job Template 'project' is missing or undefined."]});
    awx.fault_next(1, "POST", LAUNCH, Fault::Json(400, refusal));
    let id = rig.start("RHEL", 1);
    rig.ends(&id, "failed", "'project' is missing");
    rig.wait_for(&id, "cleanup", "removed");
}

#[test]
fn a_job_that_lands_after_an_operators_relaunch_is_recorded_and_canceled() {
    at_once([false, true], |relaunch_ends_first| {
        let awx = FakeAwx::start();
        awx.set_behavior(PROVISION_LINUX, Behavior::succeed().stay_running());
        let mut rig = Rig::new(Site::on_awx(&awx, ""));
        let hung = awx.hold_before("POST", LAUNCH);
        let id = rig.start("RHEL", 1);
        hung.wait();
        rig.restart();
        rig.ends(&id, "failed", "unknown outcome");

        rig.run(&["relaunch", &id]).expect(0, "queued again");
        let wanted = awx.wait_for_launches(1)[0].id;
        if relaunch_ends_first {
            awx.finish_job(wanted);
            rig.wait_for(&id, "cleanup", "removed");
        }
        hung.release();
        let late = awx.launches()[1].id;
        wait_until("the late job is canceled", || awx.job(late).status == "canceled");

        awx.finish_job(wanted);
        let done = rig.wait_for(&id, "cleanup", "removed");
        assert_eq!((text(&done["state"]), awx.job(wanted).status), ("done", "successful"));
        let mut jobs: Vec<&str> = rows(&done["jobs"]).iter().map(text).collect();
        jobs.sort_unstable();
        assert_eq!(jobs, [awx_job(wanted), awx_job(late)]);
        let story = column(&done["timeline"], "reason");
        assert!(story.iter().any(|reason| reason.contains(&awx_job(late))), "{story:#?}");
    });
}

#[test]
#[cfg(unix)]
fn an_engine_that_wakes_to_find_its_attempt_taken_over_launches_nothing() {
    let steps = [("GET", LAUNCH), ("POST", "/hosts/")];
    at_once(
        steps.into_iter().flat_map(|step| [(step, false), (step, true)]),
        |((method, route), other_ends_first)| {
            let awx = FakeAwx::start();
            awx.next_jobs(PROVISION_LINUX, 1, Behavior::succeed().stay_running());
            let mut rig = Rig::new(Site::on_awx(&awx, ""));
            let id = rig.call("RHEL", 1);
            rig.crash();
            rig.run(&["approve", &id]).expect(0, "");
            rig.run(&["cancel", &id]).expect(0, "");

            let reply = awx.hold_after(method, route);
            let mut sleeper = spawn(&rig, &["relaunch", &id, "--wait"], "sleeper.log");
            reply.wait();
            kill_process(Pid::from_child(&sleeper.0), Signal::STOP).unwrap();
            std::fs::remove_dir_all(rig.path("state/processes")).unwrap();
            rig.restart();
            let job = awx.wait_for_launches(1)[0].id;
            if other_ends_first {
                awx.finish_job(job);
                rig.wait_for(&id, "cleanup", "removed");
            }

            reply.release();
            kill_process(Pid::from_child(&sleeper.0), Signal::CONT).unwrap();
            awx.finish_job(job);
            exit_code(&mut sleeper);
            assert_eq!(awx.requests_to("POST", LAUNCH).len(), 1, "after {method} {route}");
            assert_eq!(rig.wait_for(&id, "cleanup", "removed")["jobs"], json!([awx_job(job)]));
            eventually(|| match awx.host_names(PROVISIONING) {
                left if left == NO_HOSTS => Ok(()),
                left => Err(format!("{left:?} is left after {method} {route}")),
            });
        },
    );
}
