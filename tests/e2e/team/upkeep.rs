//! Scheduled sweeps, and retention.

use std::time::Duration;

use super::shared::{APPROVE_ALL, NOTE, rows, text};
use crate::support::awx::{FakeAwx, Fault, Host, OutsideJob, PRODUCTION, PROVISIONING};
use crate::support::site::Site;
use crate::support::{assert_contains, column, wait_until};

const TWO_DAYS: Duration = Duration::from_secs(48 * 3600);

#[test]
fn sweeps_are_off_until_set_then_keep_to_their_cap_and_audit_each_removal() {
    let awx = FakeAwx::start();
    let stale: Vec<String> = (1..=5).map(|number| format!("prov_old{number}")).collect();
    for name in stale.iter().map(String::as_str).chain(["prov_busy", "permanent"]) {
        awx.add_host(PROVISIONING, Host::new(name).aged(TWO_DAYS));
    }
    awx.add_host(PROVISIONING, Host::new("prov_fresh"));
    awx.add_host(PRODUCTION, Host::new("prov_elsewhere").aged(TWO_DAYS));
    awx.add_job(OutsideJob::new(PROVISIONING, "prov_busy"));
    let site = Site::on_awx(&awx, "[cleanup]\nmax_per_sweep = 2");
    let _server = site.serve();
    wait_until("the engine has run for a while", || {
        awx.requests_to("GET", "unified_jobs").len() >= 2
    });
    assert!(awx.requests_to("*", "/hosts/").is_empty());

    // The first sweep is stopped as it removes, and the second as it looks.
    let removing = awx.hold_before("DELETE", "/hosts/");
    site.edit_config("max_per_sweep = 2", "max_per_sweep = 2\nsweep_every = \"1s\"");
    removing.wait();
    let looking = awx.hold_before("GET", "name__startswith");
    removing.release();
    looking.wait();
    assert_eq!(awx.hosts(PROVISIONING).len(), 6);
    looking.release();

    let audit = || site.json(&["audit", "--filter", "action:purge"]);
    wait_until("every removal is audited", || rows(&audit()).len() == 5);
    let mut removed = column(&audit(), "target");
    removed.sort();
    assert_eq!(removed, stale);
    assert_eq!(column(&audit(), "actor"), ["hostgate (sweep)"; 5]);
    assert_eq!(awx.host_names(PROVISIONING), ["prov_busy", "permanent", "prov_fresh"]);
    assert!(awx.host(PRODUCTION, "prov_elsewhere").is_some());
}

#[test]
fn retention_drops_ended_records_and_local_logs_but_no_unfinished_business() {
    let awx = FakeAwx::start();
    awx.fault("DELETE", "/hosts/", Fault::Status(503));
    let site = Site::on_awx(
        &awx,
        &format!("{APPROVE_ALL}{NOTE}[retention]\nrecords = \"90d\"\nlogs = \"90d\""),
    );
    let (server, rack) = (site.serve(), site.token(&["rack"]));
    let [old, newer, pending] = [1, 2, 3].map(|number| server.call(&rack, "note", number));
    site.run(&["approve", &old, &newer, "--wait"]).expect(0, "done");
    let uncleaned = server.call(&rack, "RHEL", 4);
    site.wait_for(&uncleaned, "state", "done");
    assert_eq!(rows(&site.json(&["callbacks", "--all"])).len(), 4);
    site.run(&["logs", "local:1"]).expect(0, "");

    site.edit_config("records = \"90d\"\nlogs = \"90d\"", "records = \"0s\"\nlogs = \"0s\"");
    let left = || column(&site.json(&["callbacks", "--all"]), "id");
    wait_until("ended records are dropped", || {
        left() == [pending.as_str(), uncleaned.as_str()]
    });
    wait_until("the old log is dropped", || site.run(&["logs", "local:1"]).code == 1);
    site.run(&["show", &old]).expect(1, "there is no callback");
    assert_eq!(column(&site.callback(&pending)["timeline"], "action"), ["call"]);
    assert!(!column(&site.json(&["audit"]), "callback").contains(&old));

    let next = server.call(&rack, "note", 5);
    assert_eq!(next, "5", "no id is given twice");
    assert_contains(text(&site.json(&["approve", &next, "--wait"])[0]["jobs"][0]), "local:3");
}
