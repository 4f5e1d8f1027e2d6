//! `kill -9` on either side of every step of an attempt, and SIGTERM in the middle of a launch.

use super::shared::{APPROVE_ALL, at_once, text};
use crate::support::awx::{Behavior, FakeAwx, Hold, PROVISION_LINUX, PROVISIONING};
use crate::support::site::{Server, Site, machine};
use crate::support::{assert_contains, column, wait_until};

/// What becomes of the request that the engine died waiting for.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Fate {
    NeverArrives,
    ReplyIsLost,
    /// It is acted on once the next engine is running.
    ArrivesLate,
}

struct Scene {
    awx: FakeAwx,
    site: Site,
    id: String,
}

impl Scene {
    /// An approved callback, and an engine that is waiting for the held request.
    fn held_at(awx: FakeAwx, hold: impl FnOnce(&FakeAwx) -> Hold) -> (Self, Server, Hold) {
        let site = Site::on_awx(&awx, APPROVE_ALL);
        let (server, hold) = (site.serve(), hold(&awx));
        let id = server.call(&site.token(&["rack"]), "RHEL", 1);
        hold.wait();
        (Self { awx, site, id }, server, hold)
    }

    fn assert_provisioned_once(&self) {
        self.site.wait_for(&self.id, "state", "done");
        wait_until("no removal is owed", || {
            self.site.json(&["status"])["counts"]["cleanup_pending"] == 0
        });
        let [job] = &self.awx.launches()[..] else {
            panic!("launches: {:#?}", self.awx.launches())
        };
        assert_eq!(
            job.hosts.iter().map(|host| host.name.clone()).collect::<Vec<_>>(),
            [machine(1).host]
        );
        assert_eq!(
            self.site.callback(&self.id)["jobs"],
            serde_json::json!([format!("awx:{}", job.id)])
        );
        assert_eq!(self.awx.host_names(PROVISIONING), [""; 0]);
    }
}

fn survives_a_kill_at(method: &str, part: &str, fates: &[Fate]) {
    at_once(fates, |fate| {
        let hold = |awx: &FakeAwx| match fate {
            Fate::ReplyIsLost => awx.hold_after(method, part),
            _ => awx.hold_before(method, part),
        };
        let (scene, server, hold) = Scene::held_at(FakeAwx::start(), hold);
        drop(server);
        let late = Some(hold).filter(|_| *fate == Fate::ArrivesLate);
        let _server = scene.site.serve();
        late.into_iter().for_each(Hold::release);
        scene.assert_provisioned_once();
    });
}

const EITHER_SIDE: [Fate; 2] = [Fate::NeverArrives, Fate::ReplyIsLost];

#[test]
fn a_kill_while_the_template_is_checked_loses_nothing() {
    survives_a_kill_at("GET", "/job_templates/", &EITHER_SIDE);
}

#[test]
fn a_kill_while_the_host_is_added_leaves_no_second_host() {
    survives_a_kill_at("POST", "/hosts/", &EITHER_SIDE);
}

#[test]
fn a_kill_while_the_launch_is_sent_adopts_its_job() {
    survives_a_kill_at("POST", "/launch/", &[Fate::ReplyIsLost, Fate::ArrivesLate]);
}

#[test]
fn a_kill_while_the_result_is_verified_verifies_it_again() {
    survives_a_kill_at("GET", "job_host_summaries", &EITHER_SIDE);
}

#[test]
fn a_kill_while_the_host_is_read_for_removal_does_not_forget_it() {
    survives_a_kill_at("GET", "name__in", &EITHER_SIDE);
}

#[test]
fn a_kill_while_the_host_is_removed_does_not_forget_it() {
    survives_a_kill_at(
        "DELETE",
        "/hosts/",
        &[Fate::NeverArrives, Fate::ReplyIsLost, Fate::ArrivesLate],
    );
}

#[test]
fn a_kill_while_the_job_is_followed_picks_it_up_whether_or_not_it_has_ended() {
    at_once([false, true], |ends_unwatched| {
        let awx = FakeAwx::start();
        awx.set_behavior(PROVISION_LINUX, Behavior::succeed().stay_running());
        let (scene, server, hold) = Scene::held_at(awx, |awx| awx.hold_after("POST", "/launch/"));
        hold.release();
        scene.site.wait_for(&scene.id, "state", "running");
        drop(server);
        if ends_unwatched {
            scene.awx.finish_all_jobs();
        }
        let _server = scene.site.serve();
        scene.awx.finish_all_jobs();
        scene.assert_provisioned_once();
    });
}

#[test]
fn a_launch_that_may_have_been_sent_is_repeated_only_by_an_operator_and_only_if_it_made_no_job() {
    at_once([Fate::NeverArrives, Fate::ArrivesLate], |fate| {
        let (scene, server, hold) = Scene::held_at(FakeAwx::start(), |awx| awx.hold_before("POST", "/launch/"));
        let Scene { awx, site, id } = &scene;
        drop(server);
        let _server = site.serve();
        assert_contains(text(&site.wait_for(id, "state", "failed")["reason"]), "unknown outcome");
        assert_eq!(awx.requests_to("POST", "/launch/").len(), 1);
        assert_eq!(
            column(&site.json(&["purge", "--older-than", "0s", "--yes"]), "action"),
            ["kept"]
        );
        if fate == Fate::ArrivesLate {
            awx.set_behavior(PROVISION_LINUX, Behavior::succeed().stay_running());
            hold.release();
            site.run(&["relaunch", id]).expect(1, "cannot relaunch");
            awx.finish_all_jobs();
        } else {
            drop(hold);
            site.run(&["relaunch", id]).expect(0, "queued again");
        }
        scene.assert_provisioned_once();
    });
}

#[test]
#[cfg(unix)]
fn a_kill_during_a_local_job_fails_it_as_interrupted_and_never_runs_it_again() {
    let command = "command = [\"sh\", \"-c\", \"echo started >> runs; exec sleep 600\"]";
    let site = Site::new(&format!("[types.slow]\n{command}\n{APPROVE_ALL}"));
    let server = site.serve();
    let id = server.call(&site.token(&["rack"]), "slow", 1);
    wait_until("the job has started", || !site.read("runs").is_empty());
    drop(server);
    let _server = site.serve();
    assert_contains(text(&site.wait_for(&id, "state", "failed")["reason"]), "interrupted");
    assert_eq!(site.read("runs"), "started\n");
    assert_eq!(
        column(&site.json(&["purge", "--older-than", "0s"]), "name"),
        [machine(1).host]
    );
}

#[test]
#[cfg(unix)]
fn sigterm_finishes_the_launch_in_flight_and_then_exits() {
    at_once(["/hosts/", "/launch/"], |part| {
        let awx = FakeAwx::start();
        awx.set_behavior(PROVISION_LINUX, Behavior::succeed().stay_running());
        let (scene, server, hold) = Scene::held_at(awx, |awx| awx.hold_before("POST", part));
        server.send_sigterm();
        wait_until("it is stopping", || scene.site.read("serve.log").contains("stopping"));
        hold.release();
        assert!(server.wait().success());
        assert_eq!(
            scene.site.callback(&scene.id)["state"],
            "running",
            "the job is on record before the exit"
        );

        let _server = scene.site.serve();
        scene.awx.finish_all_jobs();
        scene.assert_provisioned_once();
    });
}
