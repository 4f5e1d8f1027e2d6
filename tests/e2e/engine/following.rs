//! Following a job on the controller, judging what it did, and reading its output.

use std::time::Duration;

use serde_json::json;

use super::{Rig, awx_job, let_polls_pass, only_launch, text};
use crate::support::awx::{
    Behavior, FakeAwx, Outcome, OutsideJob, PRODUCTION, PROVISION_LINUX, PROVISIONING, numbered_lines,
};
use crate::support::site::{Site, machine};
use crate::support::{assert_contains, column, wait_until};

const QUICK_RETRIES: &str = "[jobs]\nunreachable_retries = 2\nretry_delay = \"50ms\"\npause_after_failures = 0";

#[test]
fn only_a_job_that_did_work_on_the_host_is_done_and_a_failed_host_stays() {
    let (awx, rig) = Rig::on_awx(QUICK_RETRIES);
    let endings = [
        (Behavior::touch_nothing(), "nothing ran"),
        (Behavior::ending(Outcome::SkipEverything), "nothing ran"),
        (
            Behavior::fail_task("Join domain", "bad password").ignoring_error("harmless"),
            "Join domain: bad password",
        ),
        (
            Behavior::ending(Outcome::LostMidway("timed out".into())),
            "Reboot: timed out",
        ),
        (Behavior::unreachable("Host key verification failed."), "SSH host key"),
        // Its events are never finished, and nothing waits for them.
        (Behavior::error("pod was evicted"), "pod was evicted"),
    ];
    let mut started = Vec::new();
    for ((behavior, reason), number) in endings.into_iter().zip(1..) {
        awx.next_jobs(PROVISION_LINUX, 1, behavior);
        started.push((rig.start("RHEL", number), reason));
        awx.wait_for_launches(number.into());
    }
    for (id, reason) in &started {
        let failed = rig.ends(id, "failed", reason);
        assert_eq!(failed["cleanup"], "kept");
        assert_contains(text(&rig.job(text(&failed["jobs"][0]))["reason"]), reason);
    }
    assert_eq!(awx.launches().len(), started.len(), "none of these is retried");
    assert_eq!(awx.host_names(PROVISIONING).len(), started.len());
}

#[test]
fn a_job_that_fails_before_any_task_gives_the_error_that_it_printed() {
    let (awx, rig) = Rig::behaving(Behavior::succeed().stay_pending(), "");
    awx.add_host(PROVISIONING, crate::support::awx::Host::new("bastion"));
    let (id, _) = rig.start_job("RHEL", 1);
    awx.remove_host(awx.host(PROVISIONING, &machine(1).host).unwrap().id);
    awx.finish_all_jobs();
    rig.ends(&id, "failed", "leaves us with no hosts to target");
}

#[test]
fn a_host_whose_ssh_is_not_up_is_retried_a_bounded_number_of_times() {
    let (awx, rig) = Rig::on_awx(QUICK_RETRIES);
    awx.next_jobs(PROVISION_LINUX, 4, Behavior::unreachable("Connection refused"));
    let (never_up, ran) = rig.provision("RHEL", 1);
    ran.expect(1, "unreachable: Install packages: Connection refused");
    assert_eq!(rig.callback(&never_up)["jobs"].as_array().unwrap().len(), 3);

    let (late, ran) = rig.provision("RHEL", 2);
    ran.expect(0, "done");
    assert_eq!(
        column(&rig.callback(&late)["timeline"], "action")[2..],
        [
            "add_host",
            "launch",
            "retry",
            "add_host",
            "launch",
            "done",
            "remove_host"
        ]
    );
    assert_eq!(awx.host_names(PROVISIONING), [machine(1).host]);
}

#[test]
fn a_job_is_shown_as_waiting_then_running_then_overdue_and_is_left_to_finish() {
    let (awx, rig) = Rig::behaving(Behavior::succeed().stay_pending(), "timeout = \"10m\"");
    let (id, job) = rig.start_job("RHEL", 1);
    let number = only_launch(&awx).id;
    awx.age_job(number, Duration::from_hours(1));
    rig.wait_for(&id, "reason", "waiting in the controller");
    assert_eq!(
        (&rig.job(&job)["status"], &rig.job(&job)["overdue"]),
        (&json!("waiting"), &json!(false))
    );

    awx.start_job(number);
    rig.wait_for(&id, "reason", "is running");
    awx.age_job(number, Duration::from_mins(11));
    rig.wait_for(&id, "reason", "overdue");
    rig.run(&["jobs"]).expect(0, "overdue");
    awx.finish_job(number);
    rig.ends(&id, "done", "");
}

#[test]
fn the_verdict_waits_for_late_events_even_when_the_controllers_clock_is_behind() {
    let (awx, rig) = Rig::behaving(Behavior::succeed().stay_running().events_held(), "");
    let behind = Duration::from_mins(20);
    awx.configure(|settings| settings.clock_behind = behind);
    let (id, _) = rig.start_job("RHEL", 1);
    let number = only_launch(&awx).id;
    let detail = format!("jobs/{number}/");
    let first_look = awx.hold_before("GET", &detail);
    awx.finish_job(number);
    awx.age_job(number, behind);
    first_look.wait();
    first_look.release();
    wait_until("it looks again", || awx.requests_to("GET", &detail).len() > 1);
    assert_eq!(rig.callback(&id)["state"], "running");
    awx.save_events(number);
    rig.ends(&id, "done", "");
}

#[test]
fn requests_do_not_grow_with_the_number_of_jobs_followed() {
    let (awx, rig) = Rig::behaving(
        Behavior::succeed().stay_running(),
        "auto_approve = [\"127.0.0.0/8\"]\n[jobs]\nmax_running = 25",
    );
    (1..=25).for_each(|number| drop(rig.call("RHEL", number)));
    awx.wait_for_launches(25);
    let before = awx.requests().len();
    let_polls_pass(&awx, 3);
    let mut since = awx.requests().split_off(before);
    since.retain(|request| !request.target.contains("workflow_approvals"));
    assert!(
        since.iter().all(|request| request.target.contains("or__id__gt")),
        "{since:#?}"
    );
    let widest = since
        .iter()
        .filter_map(|request| request.param("or__id__in"))
        .map(|ids| ids.split(',').count());
    assert_eq!(widest.max(), Some(25), "one request asks after them all");
}

#[test]
fn a_job_is_still_followed_among_more_active_jobs_than_a_page_holds() {
    let (awx, rig) = Rig::behaving(Behavior::succeed().stay_running(), "");
    let waiting = OutsideJob::new(PRODUCTION, "web01.example.com").behaving(Behavior::succeed().stay_pending());
    for _ in 0..205 {
        awx.add_job(waiting.clone());
    }
    let (id, _) = rig.start_job("RHEL", 1);
    assert_eq!(rig.json(&["jobs"]).as_array().unwrap().len(), 206);
    awx.finish_job(only_launch(&awx).id);
    rig.ends(&id, "done", "");
}

fn printing(awx: &FakeAwx, behavior: Behavior) -> u64 {
    awx.add_job(OutsideJob::new(PRODUCTION, "web01.example.com").behaving(behavior))
}

#[test]
fn five_megabytes_of_output_come_whole_and_in_order() {
    let (awx, lines) = (FakeAwx::start(), numbered_lines(5_000_000));
    let job = printing(&awx, Behavior::succeed().printing(&lines));
    let log = Site::on_awx(&awx, "").run(&["logs", &awx_job(job)]);
    assert!(
        log.code == 0 && log.out.contains(&lines) && log.out.contains("PLAY RECAP"),
        "{}",
        log.err
    );
    assert!(!log.out.contains('\x1b') && !log.out.contains("too large"));
}

#[test]
fn following_output_waits_at_a_gap_and_prints_each_line_once() {
    let awx = FakeAwx::start();
    let job = printing(&awx, Behavior::succeed().printing("first\nsecond").events_held());
    let site = Site::on_awx(&awx, "");
    assert!(
        !site
            .run(&["logs", &awx_job(job)])
            .expect(0, "PLAY [all]")
            .out
            .contains("first")
    );

    let reads = || awx.requests_to("GET", "job_events").len();
    let before = reads();
    let followed = std::thread::scope(|scope| {
        let follower = scope.spawn(|| site.run(&["logs", &awx_job(job), "-f"]));
        wait_until("it reads up to the gap", || reads() > before);
        awx.save_events(job);
        follower.join().unwrap()
    });
    assert_contains(&followed.out, "*\nfirst\nsecond\nchanged: [web01.example.com]\n");
    assert_eq!(
        followed.out,
        site.run(&["logs", &awx_job(job)]).expect(0, "PLAY RECAP").out
    );
}
