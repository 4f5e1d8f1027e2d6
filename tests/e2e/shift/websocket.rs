//! The controller's websocket wakes the polls, and nothing depends on it.

use crate::support::awx::{Behavior, FakeAwx, Options, OutsideJob, PRODUCTION, PROVISION_LINUX, Websocket};
use crate::support::rig::{Rig, awx_job, let_polls_pass};
use crate::support::site::Site;
#[cfg(unix)]
use crate::support::terminal::Terminal;
use crate::support::wait_until;

fn set(awx: &FakeAwx, mode: Websocket) {
    awx.configure(|settings| settings.websocket = mode);
}

fn wait_for_state(site: &Site, state: &str) {
    wait_until(state, || {
        site.json(&["status"])["controller"]["websocket"]["state"] == state
    });
}

fn polls(awx: &FakeAwx) -> usize {
    awx.requests_to("GET", "or__id__gt").len()
}

#[test]
#[cfg(unix)]
fn an_idle_engine_stops_polling_and_a_hint_makes_it_look() {
    let (awx, unhinted) = (FakeAwx::start(), Rig::on_awx(""));
    set(&awx, Websocket::Working);
    let site = Site::on_awx(&awx, "");
    let mut console = Terminal::open(&site, &[]);
    console.press("2").see("· live");

    // The engine that has no websocket serves as the clock.
    let_polls_pass(&unhinted.0, 1);
    let before = polls(&awx);
    let_polls_pass(&unhinted.0, 3);
    assert!(polls(&awx) - before <= 1);

    // Polls that are not woken are 30 seconds apart, and this takes six of them.
    for _ in 0..3 {
        let job = awx.add_job(OutsideJob::new(PRODUCTION, "").behaving(Behavior::succeed().stay_running()));
        console.see_line(&[&awx_job(job), "running"]);
        awx.finish_job(job);
        console.see_line(&[&awx_job(job), "successful"]);
    }
    assert!(polls(&unhinted.0) < 25);
}

#[test]
#[cfg(unix)]
fn when_it_drops_the_header_and_doctor_say_so_and_machines_are_still_provisioned() {
    let awx = FakeAwx::start();
    set(&awx, Websocket::Working);
    let rig = Rig::new(Site::on_awx(&awx, ""));
    let mut console = Terminal::open(&rig, &[]);
    console.see("· live");
    rig.run(&["doctor"]).expect(0, "jobs show as soon as they change");

    set(&awx, Websocket::Blocked);
    console.see("no websocket");
    rig.run(&["doctor"]).expect(0, "let any proxy pass /websocket/");
    rig.provision("RHEL", 1).1.expect(0, "done");

    set(&awx, Websocket::Working);
    console.see("· live");
}

#[test]
fn one_that_is_open_and_says_nothing_brings_the_usual_polls_back() {
    let awx = FakeAwx::start();
    set(&awx, Websocket::Silent);
    awx.set_behavior(PROVISION_LINUX, Behavior::succeed().stay_running());
    let rig = Rig::new(Site::on_awx(&awx, ""));
    wait_for_state(&rig, "open");

    let (id, _) = rig.start_job("RHEL", 1);
    let_polls_pass(&awx, 2);
    awx.finish_all_jobs();
    rig.ends(&id, "done", "");

    rig.run(&["status"]).expect(0, "did not announce a job's change");
}

#[test]
fn it_is_found_behind_a_gateway_and_can_be_switched_off() {
    let awx = FakeAwx::start_with(Options {
        gateway: true,
        ..Options::default()
    });
    set(&awx, Websocket::Working);
    let rig = Rig::new(Site::on_awx(&awx, ""));
    wait_for_state(&rig, "open");

    rig.edit_config("[awx]", "[awx]\nwebsocket = false");

    wait_for_state(&rig, "off");
}
