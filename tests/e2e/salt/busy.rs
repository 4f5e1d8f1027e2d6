//! A minion that is busy with another state run is waited for.

use serde_json::json;

use super::{WEB, arrive, site_with_salt};
use crate::support::salt::{ACCEPTED, FakeSalt, public_key};
use crate::support::site::Site;
use crate::support::{assert_contains, wait_until};

/// Approves a minion that is busy with the job `other`, and returns its callback's id once that is waiting.
fn approve_busy(salt: &FakeSalt, site: &Site, minion: &str, other: &'static str) -> String {
    salt.master().busy_with = Some(other);
    let id = arrive(salt, site, minion);
    site.run(&["approve", &id]).expect(0, "");
    site.wait_for(&id, "reason", "waiting for the minion to finish");
    id
}

#[test]
fn a_minion_that_runs_its_startup_states_gets_one_run_with_the_pillar_afterwards() {
    let (salt, site) = site_with_salt(&format!("{WEB}extra_vars = {{ tier = \"front\" }}"));
    let _server = site.serve();
    let id = approve_busy(&salt, &site, "web1", "req");
    wait_until("it has been asked again", || {
        salt.master().calls_of("saltutil.find_job").len() > 1
    });
    assert!(salt.master().calls_of("state.apply").is_empty());

    salt.master().busy_with = None;
    assert_eq!(site.wait_for(&id, "state", "done")["jobs"], json!(["salt:1"]));
    let [run] = &salt.master().calls_of("state.apply")[..] else {
        panic!("one run")
    };
    assert_eq!(run["kwarg"], json!({"mods": ["web"], "pillar": {"tier": "front"}}));
}

#[test]
fn a_run_that_the_minion_refused_for_another_is_published_again_only_once_that_has_ended() {
    let (salt, site) = site_with_salt(WEB);
    let _server = site.serve();
    let id = approve_busy(&salt, &site, "web1", "20260102030405060708");
    wait_until("it has been asked again", || {
        salt.master().calls_of("saltutil.find_job").len() > 2
    });
    assert_eq!(salt.master().calls_of("state.apply").len(), 1);

    salt.master().busy_with = None;
    assert_eq!(site.wait_for(&id, "state", "done")["jobs"], json!(["salt:1"]));
    assert_eq!(salt.master().calls_of("state.apply").len(), 2);
}

#[test]
fn nothing_is_published_after_a_cancel_past_the_timeout_or_to_another_key() {
    let (salt, site) = site_with_salt(&format!("{WEB}[types.hasty]\nstate = \"web\"\ntimeout = \"1s\""));
    let _server = site.serve();
    let canceled = approve_busy(&salt, &site, "web1", "req");
    let replaced = approve_busy(&salt, &site, "web2", "req");
    site.run(&["cancel", &canceled]).expect(0, "");
    site.wait_for(&canceled, "state", "canceled");

    let hasty = arrive(&salt, &site, "db1");
    site.run(&["approve", &hasty, "--type", "hasty", "--wait"])
        .expect(1, "did not finish its startup_states within 1s");
    assert_eq!(site.callback(&hasty)["jobs"].as_array().unwrap().len(), 1);

    salt.master().put(ACCEPTED, "web2", public_key("another machine"));
    salt.master().busy_with = None;
    let failed = site.wait_for(&replaced, "state", "failed");
    assert_contains(failed["reason"].as_str().unwrap(), "no longer the accepted one");
    assert!(salt.master().calls_of("state.apply").is_empty());
}

#[test]
fn after_a_crash_a_listing_publishes_nothing_and_the_next_engine_runs_the_state_once() {
    let (salt, site) = site_with_salt(&format!("[jobs]\nretry_delay = \"1s\"\n{WEB}"));
    let server = site.serve();
    let id = approve_busy(&salt, &site, "web1", "req");
    drop(server);

    salt.master().busy_with = None;
    site.run(&["jobs"])
        .expect(0, "hostgate stopped while the minion was busy");
    assert!(salt.master().calls_of("state.apply").is_empty());

    let _server = site.serve();
    site.wait_for(&id, "state", "done");
    assert_eq!(salt.master().calls_of("state.apply").len(), 1);
}
