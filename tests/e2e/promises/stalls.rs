//! No work stalls or dies in silence.

use serde_json::json;

use super::{approval_arrives, exit_code, minion_arrives, spawn, timeline, wait_for_alert, wait_for_no_alert};
use crate::support::awx::{Behavior, FakeAwx, Fault, PROVISIONING, Reply};
use crate::support::puppet::{FakeCa, Request, queued};
use crate::support::rig::{LAUNCH, NO_HOSTS, Rig, text};
use crate::support::salt::FakeSalt;
use crate::support::site::{Site, send};
use crate::support::{column, wait_until};
use crate::team::shared::{API, APPROVE_ALL, Api, NOTE, at_once};

#[test]
fn a_minion_that_is_switched_off_is_retried_and_then_fails_and_frees_its_slot() {
    let (salt, site) = (FakeSalt::start(), Site::without_config());
    let jobs = "[jobs]\nunreachable_retries = 1\nretry_delay = \"50ms\"\nmax_running = 1";
    salt.serve(
        &site,
        &format!("{jobs}\n[types.web]\nstate = \"web\"\nminions = [\"web*\"]{NOTE}"),
    );
    let rig = Rig::new(site);
    salt.master().minions_are_silent = true;
    let id = minion_arrives(&salt, &rig, "web1");
    rig.run(&["approve", &id]).expect(0, "queued");

    wait_until("it is retried", || timeline(&rig, &id).contains(&"retry".into()));
    rig.ends(&id, "failed", "unreachable");
    assert!(salt.master().calls_of("state.apply").is_empty());
    rig.provision("note", 1).1.expect(0, "done");
}

/// Waits for an alert that says `words` to show in `status` and in the metrics, and for it to go after `mend`.
#[track_caller]
fn assert_alert_until_mended(rig: &Rig, words: &str, mend: impl FnOnce()) {
    let (api, viewer) = (Api::of(rig), rig.token(&["prometheus", "--role", "viewer"]));
    let is_counted = || !text(&send(api.get("/metrics").bearer_auth(&viewer)).1).contains("\nhostgate_alerts 0\n");
    wait_for_alert(rig, words);
    assert!(is_counted());

    mend();
    wait_for_no_alert(rig);
    assert!(!is_counted());
}

#[test]
fn a_route_that_keeps_failing_is_an_alert_until_it_works_whichever_task_needs_it() {
    let routes = [
        ("GET", "job_host_summaries"),
        ("GET", "unified_jobs"),
        ("POST", "/hosts/"),
        ("DELETE", "/hosts/"),
    ];
    at_once(routes, |(method, route)| {
        let (awx, rig) = Rig::on_awx(API);
        awx.fault(method, route, Fault::Status(503));
        let id = rig.start("RHEL", 1);
        assert_alert_until_mended(&rig, "503", || awx.clear_faults());
        assert_eq!(
            rig.wait_for(&id, "cleanup", "removed")["state"],
            "done",
            "{method} {route}"
        );
    });
}

/// Damages or mends the store under the running engine.
fn alter_store(site: &Site, sql: &str) {
    let store = rusqlite::Connection::open(site.path("state/hostgate.db")).unwrap();
    store.busy_timeout(crate::support::PATIENCE).unwrap();
    store.execute_batch(sql).unwrap();
}

#[test]
fn a_scheduler_that_cannot_start_work_is_an_alert_until_it_can() {
    let rig = Rig::new(Site::new(&format!("{NOTE}{API}")));
    alter_store(
        &rig,
        "CREATE TRIGGER jam BEFORE INSERT ON reservations BEGIN SELECT RAISE(ABORT, 'jammed'); END",
    );
    let id = rig.start("note", 1);
    assert_alert_until_mended(&rig, "jammed", || alter_store(&rig, "DROP TRIGGER jam"));
    rig.ends(&id, "done", "");
}

#[test]
fn a_queued_callback_that_cannot_be_read_is_an_alert_and_holds_up_no_other() {
    let rig = Rig::new(Site::new(&format!("{NOTE}{API}")));
    rig.run(&["pause"]).expect(0, "paused");
    let damaged = rig.start("note", 1);
    let healthy = rig.start("note", 2);
    alter_store(
        &rig,
        &format!("UPDATE callbacks SET data = '[' || data || ']' WHERE id = {damaged}"),
    );

    rig.run(&["resume"]).expect(0, "resumed");

    rig.ends(&healthy, "done", "");
    let mend = format!("UPDATE callbacks SET data = substr(data, 2, length(data) - 2) WHERE id = {damaged}");
    assert_alert_until_mended(&rig, "queued work cannot be started: callback 1", || {
        alter_store(&rig, &mend)
    });
    rig.ends(&damaged, "done", "");
}

#[test]
fn a_clean_up_that_cannot_read_its_work_is_an_alert_until_it_can() {
    let (awx, rig) = Rig::behaving(Behavior::succeed(), API);
    alter_store(
        &rig,
        "CREATE TRIGGER garble AFTER INSERT ON removals BEGIN UPDATE removals SET data = '[' || data || ']'; END",
    );
    let id = rig.start("RHEL", 1);
    let mend = "DROP TRIGGER garble; UPDATE removals SET data = substr(data, 2, length(data) - 2)";
    assert_alert_until_mended(&rig, "", || alter_store(&rig, mend));
    rig.wait_for(&id, "cleanup", "removed");
    assert_eq!(awx.host_names(PROVISIONING), NO_HOSTS);
}

#[test]
fn a_proxys_refusal_makes_the_queue_wait_as_an_outage_does() {
    let refusals = [
        ("*", "", Reply::proxy_page(403)),
        ("*", "", Reply::json(403, json!({"message": "Forbidden"}))),
        ("POST", "/hosts/", Reply::proxy_page(403)),
        ("GET", LAUNCH, Reply::proxy_page(400)),
        ("GET", LAUNCH, super::gateway_404()),
    ];
    at_once(refusals, |(method, route, refusal)| {
        let (awx, rig) = Rig::on_awx(APPROVE_ALL);
        rig.wait_for(&rig.call("RHEL", 1), "cleanup", "removed");
        awx.fault(method, route, Fault::Proxy(refusal));
        let ids: Vec<String> = (2..=8).map(|number| rig.call("RHEL", number)).collect();
        let first = rig.wait_for(&ids[0], "reason", "waiting: ");
        assert_eq!(first["state"], "queued", "{first:#}");

        awx.clear_faults();
        ids.iter().for_each(|id| drop(rig.ends(id, "done", "")));
        assert_eq!(awx.launches().len(), 8);
        assert_eq!(rig.json(&["status"])["pauses"], json!([]));
    });
}

#[test]
fn a_config_that_was_empty_for_a_moment_is_back_in_force_once_its_text_is() {
    let rig = Rig::new(Site::new(""));
    // A read-only command cannot ask for the reload, so the engine has seen the file by itself.
    let knows_the_type = || rig.json(&["status", "--read-only"])["types"] == json!(["note"]);
    rig.configure(NOTE);
    wait_until("the engine reads the config", knows_the_type);

    let config = rig.read("config.toml");
    rig.write("config.toml", "");
    rig.run(&["status"]);
    rig.write("config.toml", &config);
    wait_until("the engine reads it again", knows_the_type);
}

/// The `[salt]` table that leads to the stand-in.
fn salt_table(salt: &FakeSalt, site: &Site) -> String {
    salt.serve(site, "");
    format!("[salt]{}", site.read("config.toml").split_once("[salt]").unwrap().1)
}

#[track_caller]
fn assert_minions_get_in(salt: &FakeSalt, site: &Site) {
    for minion in ["db1", "db2"] {
        let id = minion_arrives(salt, site, minion);
        assert_eq!(exit_code(&mut spawn(site, &["approve", &id], "minion.log")), Some(0));
    }
}

#[test]
fn a_hung_puppet_ca_does_not_delay_salt() {
    let (ca, salt, site) = (FakeCa::start(), FakeSalt::start(), Site::without_config());
    ca.set_up(&site, &format!("timeout = \"10m\"\n{}", salt_table(&salt, &site)));
    let _server = site.serve();
    let id = queued(&site, &ca.submit(Request::plain("web1.test")));

    // The stand-in answers nothing while its state is locked.
    let hang = ca.state();
    let mut signing = spawn(&site, &["approve", &id], "puppet.log");
    assert_minions_get_in(&salt, &site);
    drop(hang);
    assert_eq!(exit_code(&mut signing), Some(0));
}

#[test]
fn a_hung_approval_in_the_controller_does_not_delay_salt() {
    let (awx, salt) = (FakeAwx::start(), FakeSalt::start());
    let site = Site::on_awx(&awx, "");
    let config = site.read("config.toml").replace("[awx]", "[awx]\ntimeout = \"10m\"");
    site.write("config.toml", &(config + &salt_table(&salt, &site)));
    let _server = site.serve();
    let (_, id) = approval_arrives(&awx, &site);

    let hang = awx.hold_before("POST", "/approve/");
    let mut approving = spawn(&site, &["approve", &id], "awx.log");
    hang.wait();
    assert_minions_get_in(&salt, &site);
    hang.release();
    assert_eq!(exit_code(&mut approving), Some(0));
    assert_eq!(column(&site.json(&["callbacks", "--all"]), "state"), ["done"; 3]);
}
