//! Purging stale temporary hosts, whoever left them.

use std::time::Duration;

use serde_json::{Value, json};

use super::{NO_HOSTS, Rig, row, text};
use crate::support::awx::{Access, Behavior, FakeAwx, Fault, Host, OutsideJob, PRODUCTION, PROVISIONING};
use crate::support::site::Site;
use crate::support::{assert_contains, column, wait_until};

const WEEK: Duration = Duration::from_hours(7 * 24);

/// A controller whose provisioning inventory holds these week-old hosts.
fn with_old_hosts(names: &[&str]) -> (FakeAwx, Site) {
    let awx = FakeAwx::start();
    for name in names {
        awx.add_host(PROVISIONING, Host::new(name).aged(WEEK));
    }
    let site = Site::on_awx(&awx, "");
    (awx, site)
}

#[track_caller]
fn assert_kept(rows: &Value, name: &str, reason: &str) {
    assert_eq!(row(rows, "name", name)["action"], "kept");
    assert_contains(text(&row(rows, "name", name)["reason"]), reason);
}

#[test]
fn purge_shows_its_plan_and_then_removes_only_idle_temporary_hosts() {
    let (awx, site) = with_old_hosts(&[
        "prov_old",
        "prov_busy",
        "prov_edited",
        "bastion",
        "PROV_upper",
        "x_prov_a",
    ]);
    awx.add_host(PRODUCTION, Host::new("prov_elsewhere").aged(WEEK));
    awx.add_host(PROVISIONING, Host::new("prov_recent").aged(Duration::from_hours(2)));
    awx.edit_host(awx.host(PROVISIONING, "prov_edited").unwrap().id, |host| {
        host.modified = jiff::Timestamp::now()
    });
    awx.add_job(OutsideJob::new(PROVISIONING, "prov_busy").behaving(Behavior::succeed()));

    let plan = site.json(&["purge"]);
    assert_eq!(column(&plan, "action"), ["would_remove", "kept", "kept", "kept"]);
    assert_eq!(plan[0]["inventory"], "Provisioning Servers");
    assert_kept(&plan, "prov_recent", "not stale until it has been idle for 24h");
    site.run(&["purge"]).expect(0, "nothing was removed");
    assert_eq!(
        awx.requests().iter().filter(|request| request.method != "GET").count(),
        0
    );

    assert_eq!(
        row(&site.json(&["purge", "--yes"]), "action", "removed")["name"],
        "prov_old"
    );
    assert_eq!(
        row(
            &site.json(&["purge", "--yes", "--older-than", "1h"]),
            "action",
            "removed"
        )["name"],
        "prov_recent"
    );
    assert_eq!(
        awx.host_names(PROVISIONING),
        ["prov_busy", "prov_edited", "bastion", "PROV_upper", "x_prov_a"]
    );
    assert!(awx.host(PRODUCTION, "prov_elsewhere").is_some());
    assert_eq!(
        column(&site.json(&["audit", "--filter", "action:purge"]), "target"),
        ["prov_old", "prov_recent"]
    );
}

#[test]
fn purge_spares_hosts_that_a_job_names_by_name_or_by_group() {
    let (awx, site) = with_old_hosts(&["prov_named", "prov_free", "prov_free2"]);
    awx.add_host(PROVISIONING, Host::new("prov_grouped").aged(WEEK).in_group("rack7"));
    let pending = OutsideJob::new(PROVISIONING, "prov_named").behaving(Behavior::succeed().stay_pending());
    let (by_name, by_group) = (
        awx.add_job(pending),
        awx.add_job(OutsideJob::new(PROVISIONING, "rack7").ad_hoc()),
    );
    for rows in [site.json(&["purge"]), site.json(&["purge", "--yes"])] {
        assert_kept(&rows, "prov_named", &format!("awx:{by_name}"));
        assert_kept(&rows, "prov_grouped", &format!("awx:{by_group}"));
    }
    assert_eq!(awx.host_names(PROVISIONING), ["prov_named", "prov_grouped"]);
}

#[test]
fn purge_spares_every_host_while_a_job_that_we_cannot_read_is_active() {
    let (awx, site) = with_old_hosts(&["prov_a", "prov_b"]);
    let hidden = awx.add_job(OutsideJob::new(PROVISIONING, "prov_b").unreadable());
    let rows = site.json(&["purge", "--yes"]);
    assert_kept(&rows, "prov_a", &format!("awx:{hidden}"));
    assert_kept(&rows, "prov_b", "cannot read");
    assert_eq!(awx.host_names(PROVISIONING), ["prov_a", "prov_b"]);
}

#[test]
fn with_no_bulk_route_a_locked_host_is_left_as_it_is_and_goes_at_the_next_purge() {
    let (awx, site) = with_old_hosts(&["prov_a", "prov_b", "bastion"]);
    awx.configure(|settings| settings.bulk_delete = false);
    let other = awx.add_job(OutsideJob::new(PROVISIONING, "bastion"));
    assert_kept(&site.json(&["purge", "--yes"]), "prov_b", &format!("awx:{other}"));
    awx.finish_job(other);
    assert_eq!(
        column(&site.json(&["purge", "--yes"]), "action"),
        ["removed", "removed"]
    );
    assert_eq!(awx.host_names(PROVISIONING), ["bastion"]);
}

#[test]
fn purge_pages_through_hundreds_of_hosts_and_gets_past_one_that_vanished() {
    let names: Vec<String> = (0..260).map(|number| format!("prov_{number:03}")).collect();
    let (awx, site) = with_old_hosts(&names.iter().map(String::as_str).collect::<Vec<_>>());
    let hold = awx.hold_before("POST", "bulk/host_delete");
    let rows = std::thread::scope(|scope| {
        let purge = scope.spawn(|| site.json(&["purge", "--yes"]));
        hold.wait();
        awx.remove_host(awx.host(PROVISIONING, "prov_007").unwrap().id);
        hold.release();
        purge.join().unwrap()
    });
    assert_eq!(column(&rows, "action"), ["removed"; 260]);
    assert_eq!(awx.host_names(PROVISIONING), NO_HOSTS);
    assert!(awx.requests().len() < 20, "{}", awx.requests().len());
}

#[test]
fn a_purge_reports_what_became_of_each_host_when_deletes_go_wrong() {
    let (awx, site) = with_old_hosts(&["prov_a", "prov_b"]);
    awx.fault_next(1, "DELETE", "", Fault::ActThenDrop);
    let rows = site.run(&["purge", "--yes", "--json"]).expect(1, "").json();
    assert_eq!(column(&rows, "action"), ["removed", "failed"]);

    awx.edit_inventory(PROVISIONING, |inventory| inventory.access = Access::Use);
    site.run(&["purge", "--yes"]).expect(1, "Admin role");
    assert_eq!(awx.host_names(PROVISIONING), ["prov_b"]);
}

#[test]
fn a_failed_local_host_is_purged_but_not_while_a_relaunch_wants_it() {
    let rig = Rig::new(Site::new("[types.broken]\ncommand = [\"false\"]"));
    let (id, _) = rig.provision("broken", 1);
    rig.run(&["pause"]).expect(0, "");
    rig.run(&["relaunch", &id]).expect(0, "");
    let purge = || rig.json(&["purge", "--older-than", "0s", "--yes"]);
    assert_kept(&purge(), "prov_525400000001", &format!("wanted by callback {id}"));
    rig.run(&["cancel", &id]).expect(0, "");
    assert_eq!(column(&purge(), "action"), ["removed"]);
    assert_eq!(rig.json(&["hosts", "local"]), json!([]));
}

#[test]
fn the_sweep_comes_even_to_an_engine_that_never_runs_for_a_whole_period() {
    let (awx, site) = with_old_hosts(&["prov_a"]);
    site.edit_config("[awx]", "[cleanup]\nsweep_every = \"4s\"\n[awx]");
    wait_until("the sweep removes the host", || {
        let _short_lived = site.serve();
        std::thread::sleep(Duration::from_millis(1600));
        awx.hosts(PROVISIONING).is_empty()
    });
}
