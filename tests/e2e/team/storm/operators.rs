//! A smaller and much rougher storm, in which jobs fail and operators cancel, relaunch and purge all the while.

use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use fastrand::Rng;

use super::faults::{self, TIMEOUT};
use super::{seed, trail, wait_for_calm};
use crate::support::awx::{Behavior, FakeAwx, PROVISION_LINUX, PROVISIONING, Task};
use crate::support::rig::Rig;
use crate::support::site::Site;
use crate::support::{eventually, wait_until};
use crate::team::shared::{APPROVE_ALL, Process, at_once, rows, text};

const JOBS: &str = "[jobs]\nmax_running = 100\npause_after_failures = 0\nunreachable_retries = 1\nretry_delay = \"0s\"";
const MACHINES_PER_ROUND: u16 = 3;
/// Of all requests to the controller.
const FAULTY_SHARE: f64 = 0.25;

fn any_job(random: &mut Rng) -> Behavior {
    let ending = match random.u8(..12) {
        0 | 1 => Behavior::fail_task("Join domain", "bad password"),
        2 => Behavior::unreachable("Connection refused"),
        3 => Behavior::tasks([Task::IgnoredUnreachable("ping")]),
        4 => Behavior::touch_nothing(),
        _ => Behavior::succeed(),
    };
    let time = Duration::from_millis(random.u64(..8000));
    ending.lasting(time).slow_to_cancel(time / 8)
}

/// The ids of the callbacks in any of these states.
fn ids_in(site: &Site, states: &[&str]) -> Vec<String> {
    let all = site.json(&["callbacks", "--all"]);
    let found = rows(&all).iter().filter(|row| states.contains(&text(&row["state"])));
    found.map(|row| text(&row["id"]).to_owned()).collect()
}

/// Starts an operator's command, which may fail as it likes.
fn start_command(site: &Site, random: &mut Rng) -> Process {
    let (verb, states): (_, &[&str]) = match random.u8(..5) {
        0 => ("purge", &[]),
        1 | 2 => ("cancel", &["running", "queued"]),
        _ => ("relaunch", &["failed", "canceled"]),
    };
    let mut command = site.command(&[verb]);
    if states.is_empty() {
        command.args(["--older-than", "0s", "--yes"]);
    } else {
        let mut ids = ids_in(site, &states[..1]);
        if ids.is_empty() || random.u8(..4) == 0 {
            ids = ids_in(site, &states[1..]);
        }
        random.shuffle(&mut ids);
        command.args(ids.iter().take(3));
    }
    let silent = std::process::Stdio::null;
    Process(
        command
            .stdin(silent())
            .stdout(silent())
            .stderr(silent())
            .spawn()
            .unwrap(),
    )
}

/// Runs one storm and checks what it left. Returns how many faults it injected.
fn weather(seed: u64, rounds: u16) -> usize {
    let awx = FakeAwx::start();
    let mut random = Rng::with_seed(seed);
    let machines = rounds * MACHINES_PER_ROUND;
    (0..machines).for_each(|_| awx.next_jobs(PROVISION_LINUX, 1, any_job(&mut random)));
    let site = Site::on_awx(&awx, &format!("{APPROVE_ALL}{JOBS}"));
    site.edit_config("[awx]", &format!("[awx]\ntimeout = \"{}s\"", TIMEOUT.as_secs()));
    let mut rig = Rig::new(site);
    awx.set_clock(faults::skew(&mut random));
    awx.flaky(seed, FAULTY_SHARE, faults::any_or_late);

    let mut numbers = 1..=machines;
    let mut commands = Vec::new();
    let mut upsets = 0;
    for _ in 0..rounds {
        numbers
            .by_ref()
            .take(MACHINES_PER_ROUND.into())
            .for_each(|number| drop(rig.call("RHEL", number)));
        commands.push(start_command(&rig, &mut random));
        // What follows may catch that command at any step.
        std::thread::sleep(Duration::from_millis(random.u64(..200)));
        upsets += 1;
        match random.u8(..12) {
            0 | 1 => rig.restart(),
            2 => faults::freeze(rig.server(), TIMEOUT.mul_f64(1.2)),
            3 => awx.set_clock(faults::skew(&mut random)),
            _ => upsets -= 1,
        }
        std::thread::sleep(Duration::from_millis(600));
    }

    awx.clear_faults();
    wait_until("the commands have ended", || {
        commands
            .iter_mut()
            .all(|command| command.0.try_wait().unwrap().is_some())
    });
    wait_until("every late launch has landed", || !awx.has_delayed_requests());
    finish_every_machine(&awx, &rig, seed);
    assert_eq!(ids_in(&rig, &["done"]).len(), usize::from(machines), "seed {seed}");
    trail::assert_true(&awx, &rig, seed);
    awx.faults_injected() + upsets
}

/// Relaunches, with jobs that succeed, until every callback is done and its host is gone.
fn finish_every_machine(awx: &FakeAwx, site: &Site, seed: u64) {
    awx.forget_next_jobs(PROVISION_LINUX);
    eventually(|| {
        wait_for_calm(site);
        let ended = ids_in(site, &["failed", "canceled"]);
        if !ended.is_empty() {
            let ran = site.run(
                &["relaunch"]
                    .into_iter()
                    .chain(ended.iter().map(String::as_str))
                    .collect::<Vec<_>>(),
            );
            return Err(format!("seed {seed}: {ended:?} are not done: {ran:#?}"));
        }
        let hosts = awx.host_names(PROVISIONING);
        if hosts.is_empty() {
            Ok(())
        } else {
            Err(format!("seed {seed}: {hosts:?} are left"))
        }
    });
}

#[test]
fn a_storm_with_operators_at_work_leaves_a_trail_that_is_true() {
    println!("{} faults", weather(seed(), 20));
}

/// Each storm mostly waits, so many run at once.
#[test]
#[ignore = "takes minutes"]
fn storms_go_on_until_ten_thousand_faults_were_injected() {
    const STORMS_AT_ONCE: usize = 10;
    let next_seed = AtomicU64::new(seed());
    let injected = AtomicUsize::new(0);
    at_once(0..STORMS_AT_ONCE, |_| {
        while injected.load(Relaxed) < 10_000 {
            let seed = next_seed.fetch_add(1, Relaxed);
            let faults = weather(seed, 50);
            println!(
                "seed {seed}: {faults} faults, {} so far",
                injected.fetch_add(faults, Relaxed) + faults
            );
        }
    });
    println!(
        "{} faults were injected in {} storms",
        injected.into_inner(),
        next_seed.into_inner() - seed()
    );
}
