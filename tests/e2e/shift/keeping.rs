//! Keeping one temporary host, and removing one early.

use std::time::Duration;

use crate::support::awx::{Behavior, FakeAwx, Host, OutsideJob, PROVISIONING};
use crate::support::rig::row;
use crate::support::site::Site;
#[cfg(unix)]
use crate::support::terminal::{ENTER, ESC, Terminal};
use crate::support::{assert_contains, column, wait_until};

const WEEK: Duration = Duration::from_secs(7 * 24 * 3600);

fn site_with_hosts(more: &str) -> (FakeAwx, Site) {
    let awx = FakeAwx::start();
    for host in [
        Host::new("prov_old").aged(WEEK),
        Host::new("prov_suspect").aged(WEEK),
        Host::new("prov_young"),
    ] {
        awx.add_host(PROVISIONING, host);
    }
    let site = Site::on_awx(&awx, more);
    (awx, site)
}

#[test]
fn a_kept_host_is_spared_by_every_purge_until_that_is_lifted() {
    let (awx, site) = site_with_hosts("");
    site.run_line("keep prov_suspect --reason 'ticket 4711'")
        .expect(0, "prov_suspect");

    let purged = site.json(&["purge", "--older-than", "0s", "--yes"]);
    assert_contains(
        row(&purged, "name", "prov_suspect")["reason"].as_str().unwrap(),
        "ticket 4711",
    );
    site.run_line("purge prov_suspect --yes").expect(1, "ticket 4711");
    assert_eq!(awx.host_names(PROVISIONING), ["prov_suspect"]);

    site.run_line("keep prov_suspect --lift").expect(0, "");
    site.run_line("keep prov_suspect --lift").expect(1, "nothing to lift");
    site.run_line("purge --yes").expect(0, "removed");
    assert_eq!(
        column(&site.json(&["audit", "--filter", "action:keep"]), "action"),
        ["keep", "unkeep"]
    );
}

#[test]
fn a_sweep_takes_a_kept_host_only_once_its_time_is_over() {
    let (awx, site) = site_with_hosts("[cleanup]\nsweep_every = \"1s\"");
    site.run_line("keep prov_suspect --for 1h").expect(0, "");
    site.run_line("keep prov_old --for 2s").expect(0, "");

    let _server = site.serve();

    wait_until("a sweep", || awx.host(PROVISIONING, "prov_old").is_none());
    assert_eq!(awx.host_names(PROVISIONING), ["prov_suspect", "prov_young"]);
}

#[test]
fn a_named_host_goes_early_but_never_a_lasting_or_a_busy_one() {
    let (awx, site) = site_with_hosts("");
    awx.add_host(PROVISIONING, Host::new("db01"));
    awx.add_job(OutsideJob::new(PROVISIONING, "prov_suspect").behaving(Behavior::succeed().stay_running()));

    site.run_line("purge prov_young").expect(0, "nothing was removed");
    site.run_line("purge prov_young --yes --json --csv")
        .expect(2, "give one of them");
    assert!(awx.host(PROVISIONING, "prov_young").is_some());
    site.run_line("purge db01 --yes").expect(1, "no temporary host");
    site.run_line("keep db01").expect(1, "no temporary host");
    site.run_line("purge prov_young prov_suspect --yes")
        .expect(1, "job awx:");

    assert_eq!(awx.host_names(PROVISIONING), ["prov_old", "prov_suspect", "db01"]);
}

#[test]
#[cfg(unix)]
fn the_console_keeps_one_host_removes_another_and_changes_the_age() {
    let (awx, site) = site_with_hosts("");
    let mut console = Terminal::open(&site, &[]);

    console
        .press("5")
        .see("prov_young")
        .filter("suspect")
        .press("K")
        .see("Keep prov_suspect");
    console
        .press("3d\tticket\r")
        .see_line(&["kept", "prov_suspect", "by tester"]);
    console
        .filter("young")
        .press("D")
        .see("Purge 1 host")
        .press("y")
        .see_no("Purge 1 host");
    wait_until("it has gone", || awx.host(PROVISIONING, "prov_young").is_none());

    console
        .press(ESC)
        .see_line(&["stale", "prov_old"])
        .press("o")
        .see("stale after")
        .press("30d")
        .press(ENTER);
    console.see_line(&["not stale", "prov_old"]);
    assert_eq!(awx.host_names(PROVISIONING), ["prov_old", "prov_suspect"]);
}

#[test]
#[cfg(unix)]
fn a_keep_outlasts_a_relaunch_and_holds_a_later_callback_back() {
    let rig = super::local_rig();
    let (first, host) = (super::fail(&rig, 1), crate::support::site::machine(1).host);
    rig.run(&["keep", &host, "--reason", "ticket"]).expect(0, "");
    rig.run(&["relaunch", &first, "--wait"]).expect(1, "failed");
    rig.run(&["purge", &host, "--yes"]).expect(1, "kept by tester");

    let second = rig.call("note", 1);
    rig.run(&["approve", &second, "--force"]).expect(0, "");
    rig.wait_for(&second, "reason", "it is kept by tester: ticket");
    rig.run(&["keep", &host, "--lift"]).expect(0, "");

    rig.ends(&second, "done", "");
}

#[test]
fn a_keep_can_be_lifted_after_someone_has_deleted_its_host() {
    let (awx, site) = site_with_hosts("");
    site.run_line("keep prov_old").expect(0, "");
    awx.remove_all_hosts(PROVISIONING);

    site.run_line("keep prov_old --lift").expect(0, "has gone already");

    assert_eq!(site.json(&["report"])["open"]["kept_hosts"], serde_json::json!([]));
}
