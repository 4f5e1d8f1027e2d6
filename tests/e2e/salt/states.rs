//! State runs as jobs, when a minion is late, busy or not the one that was approved.

use serde_json::json;

use super::{WEB, arrive, site_with_salt};
use crate::support::column;
use crate::support::salt::{ACCEPTED, Twist, public_key};
use crate::support::site::Site;

#[test]
fn nothing_is_published_until_the_minion_answers_and_then_only_to_that_minion() {
    let (salt, site) = site_with_salt(&format!(
        "{WEB}[types.edge]\nstate = \"highstate\"\nminions = [\"web-edge*\"]"
    ));
    let _server = site.serve();
    let (late, given_up) = (arrive(&salt, &site, "web-edge1,db1"), arrive(&salt, &site, "web2"));
    salt.master().minions_are_silent = true;
    site.run(&["approve", &late, &given_up]).expect(0, "queued");
    site.wait_for(&late, "reason", "the minion does not answer");
    site.run(&["cancel", &given_up]).expect(0, "");
    site.wait_for(&given_up, "state", "canceled");
    assert!(salt.master().calls_of("state.apply").is_empty());

    salt.master().minions_are_silent = false;
    assert_eq!(site.wait_for(&late, "state", "done")["server_type"], "edge");
    let [run] = &salt.master().calls_of("state.apply")[..] else {
        panic!("one run")
    };
    assert_eq!(
        (&run["tgt"], &run["tgt_type"], &run["kwarg"]),
        (&json!(["web-edge1,db1"]), &json!("list"), &json!({}))
    );
}

#[test]
fn a_run_whose_reply_was_lost_is_followed_and_one_that_never_arrived_fails_and_neither_is_sent_again() {
    let (salt, site) = site_with_salt(WEB);
    for (minion, twist, code, words) in [
        ("web1", Twist::LoseReply, 0, "done"),
        ("web2", Twist::LoseRequest, 1, "the minion is not running it"),
    ] {
        salt.master().twists.insert("state.apply", twist);
        site.run(&["approve", &arrive(&salt, &site, minion), "--wait"])
            .expect(code, words);
    }
    assert_eq!(salt.master().calls_of("state.apply").len(), 2);
}

#[test]
fn a_minion_that_is_busy_with_its_own_highstate_is_tried_again() {
    let (salt, site) = site_with_salt(&format!("[jobs]\nretry_delay = \"1s\"\n{WEB}"));
    salt.master()
        .returns
        .push(json!(["The function \"state.highstate\" is running as PID 7"]));
    let id = arrive(&salt, &site, "web1");
    site.run(&["approve", &id, "--wait"]).expect(0, "done");
    assert_eq!(site.callback(&id)["jobs"], json!(["salt:1", "salt:2"]));
}

#[test]
fn a_relaunch_runs_nothing_on_another_key_that_has_since_taken_the_id() {
    let (salt, site) = site_with_salt(WEB);
    site.run(&["approve", &arrive(&salt, &site, "web1"), "--wait"])
        .expect(0, "done");
    salt.master().put(ACCEPTED, "web1", public_key("another machine"));
    site.run(&["relaunch", "salt:1", "--wait"])
        .expect(1, "no longer the accepted one");
    assert_eq!(salt.master().calls_of("state.apply").len(), 1);
}

#[test]
fn an_id_that_salt_would_also_match_to_another_minion_is_flagged_and_gets_no_run() {
    let (salt, site) = site_with_salt(WEB);
    let id = arrive(&salt, &site, ",db1,");
    site.run(&["approve", &id, "--type", "web"]).expect(1, "odd_name");
    site.run(&["approve", &id, "--type", "web", "--force", "--wait"])
        .expect(1, "starts and ends with a comma");
    assert!(salt.master().calls.iter().all(|call| call["tgt"].is_null()));
}

#[test]
fn no_minion_keeps_its_slot_by_an_unreadable_result_or_by_ignoring_a_cancel_nor_does_a_master_that_is_dropped() {
    let (salt, site) = site_with_salt(WEB);
    let _server = site.serve();
    salt.master()
        .returns
        .push((0..200).fold(json!(0), |inner, _| json!([inner])));
    site.run(&["approve", &arrive(&salt, &site, "web1"), "--wait"])
        .expect(1, "its result cannot be read");

    let [deaf, dropped] = ["web2", "web3"].map(|minion| {
        let id = arrive(&salt, &site, minion);
        salt.master().returns.push(json!(null));
        site.run(&["approve", &id]).expect(0, "");
        site.wait_for(&id, "state", "running");
        id
    });
    site.run(&["cancel", &deaf]).expect(0, "");
    site.wait_for(&deaf, "state", "canceled");
    site.run(&["logs", &deaf]).expect(0, "may still be running");
    site.configure("");
    assert_eq!(site.wait_for(&dropped, "reason", "no [salt] table")["state"], "failed");
}

#[test]
fn a_state_type_runs_on_no_machine_that_came_another_way() {
    let (_salt, site) = site_with_salt(WEB);
    let id = site.serve().call(&site.token(&["rack"]), "web", 1);
    site.run(&["approve", &id])
        .expect(1, "only on machines that come in by salt");
    site.run(&["provision", "--type", "web", "--host", "127.0.0.1"])
        .expect(1, "only on machines that come in by salt");
}

#[test]
fn mistakes_in_the_salt_settings_name_the_fix() {
    let salt = "[salt]\nurl = \"salt.invalid\"\nusername = \"u\"\npassword = \"env:P\"\n";
    for (config, wanted) in [
        (WEB.to_owned(), "needs a [salt] table"),
        (
            salt.replace("salt.invalid", "http://salt.invalid"),
            "in clear; use https",
        ),
        (format!("{salt}[types.a]\nstate = \"web.sls\""), "like web or web.nginx"),
        (
            format!("{salt}[types.a]\nstate = [\"highstate\", \"web\"]"),
            "cannot be combined with other states",
        ),
        (
            format!("{salt}[types.a]\nstate = true"),
            "a list of them, or \"highstate\"",
        ),
        (
            "[types.a]\ncommand = [\"true\"]\nminions = [\"*\"]".to_owned(),
            "only a `state` type",
        ),
        (
            "[salt_keygen]\ndomain = \"my_corp\"".to_owned(),
            "Salt would drop characters",
        ),
    ] {
        Site::new(&config).run(&["types"]).expect(2, wanted);
    }
}

#[test]
fn types_are_filtered_by_each_column_of_text() {
    let (_salt, site) = site_with_salt(&format!(
        "{WEB}[types.lab]\ncommand = [\"true\"]\nauto_approve = [\"127.0.0.0/8\"]"
    ));
    for (filter, wanted) in [
        ("inventory:local", "lab"),
        ("auto-approve:127", "lab"),
        ("runs:state", "web"),
    ] {
        assert_eq!(
            column(&site.run(&["types", "--json", "--filter", filter]).json(), "name"),
            [wanted]
        );
    }
}
