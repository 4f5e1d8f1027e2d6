//! Deciding minions' keys when the master misleads, changes or goes away.

use serde_json::json;

use super::{WEB, arrive, record_of, site_with_salt};
use crate::support::salt::{ACCEPTED, DENIED, PENDING, Twist, public_key};
#[cfg(unix)]
use crate::support::terminal::Terminal;
use crate::support::{column, wait_until};

#[test]
fn a_success_that_accepted_nothing_is_not_believed() {
    let (salt, site) = site_with_salt(WEB);
    let id = arrive(&salt, &site, "web1");
    salt.master().twists.insert("key.accept_dict", Twist::Ignore);
    site.run(&["approve", &id]).expect(1, "nothing was accepted");
    assert_eq!(site.callback(&id)["state"], "pending");

    // The approval that failed is not taken for someone else's later one.
    salt.master().keys.clear();
    salt.master().put(ACCEPTED, "web1", public_key("web1"));
    let row = record_of(&site, "web1");
    assert_eq!(
        (&row["state"], &row["decided_by"]),
        (&json!("done"), &json!("someone (on the Salt master)"))
    );
}

#[test]
fn another_key_under_the_same_id_is_never_accepted_in_place_of_the_one_that_was_shown() {
    let (salt, site) = site_with_salt("");
    let (before, during) = (arrive(&salt, &site, "db1"), arrive(&salt, &site, "db2"));
    salt.master().put(PENDING, "db1", public_key("impostor"));
    site.run(&["approve", &before]).expect(1, "expired");
    assert!(salt.master().calls_of("key.accept_dict").is_empty());

    let swap = Twist::After(|master| master.put(PENDING, "db2", public_key("impostor")));
    salt.master().twists.insert("key.accept_dict", swap);
    site.run(&["approve", &during]).expect(1, "has been deleted again");
    assert_eq!(salt.master().ids(ACCEPTED), [""; 0]);
}

#[test]
fn one_key_in_another_text_form_is_the_same_request() {
    let (salt, site) = site_with_salt("");
    let id = arrive(&salt, &site, "db1");
    for form in [
        public_key("db1").replace('\n', "\r\n"),
        public_key("db1").trim_end().into(),
    ] {
        salt.master().put(PENDING, "db1", form);
        assert_eq!(column(&site.json(&["callbacks", "--all"]), "id"), [id.as_str()]);
    }
    salt.master().put(DENIED, "db1", public_key("db1"));
    site.run(&["approve", &id]).expect(0, "done");
    assert_eq!(site.json(&["callbacks"]), json!([]));
}

#[test]
fn of_several_denied_keys_none_can_be_accepted_and_denying_them_keeps_the_accepted_one() {
    let (salt, site) = site_with_salt("");
    salt.master().put(ACCEPTED, "db1", public_key("first"));
    salt.master()
        .put(DENIED, "db1", vec![public_key("second"), public_key("third")]);
    let ids = column(&site.json(&["callbacks"]), "id");
    site.run(&["approve", "--force", &ids[1]])
        .expect(1, "2 denied keys share this id");
    site.run(&["deny", &ids[1]]).expect(0, "denied");
    assert_eq!(
        column(&site.json(&["callbacks", "--all"]), "state"),
        ["expired", "denied"]
    );
    assert_eq!(Vec::from_iter(salt.master().keys.values()), [&public_key("first")]);
}

#[test]
fn an_acceptance_keeps_its_operator_and_its_plan_through_a_lost_reply_and_through_a_crash() {
    let (salt, site) = site_with_salt(WEB);
    let (lost, crashed) = (arrive(&salt, &site, "web1"), arrive(&salt, &site, "web2"));
    let server = site.serve();
    salt.master().twists.insert("key.accept_dict", Twist::LoseReply);
    site.run(&["approve", &lost, "--wait"]).expect(0, "done");

    salt.master().twists.insert("key.accept_dict", Twist::Hang);
    std::thread::scope(|scope| {
        scope.spawn(|| site.run(&["approve", &crashed, "--reason", "rack 7"]).expect(1, ""));
        wait_until("the master has accepted it", || salt.master().ids(PENDING).is_empty());
        drop(server);
    });
    let _server = site.serve();
    let done = site.wait_for(&crashed, "state", "done");
    assert_eq!(
        (&done["decided_by"], &done["jobs"]),
        (&json!("tester"), &json!(["salt:2"]))
    );
    assert_eq!(done["timeline"][1]["reason"], "as web: rack 7");
}

#[test]
fn a_decision_whose_read_back_failed_is_neither_overruled_nor_lost_by_a_second_try() {
    let (salt, site) = site_with_salt(WEB);
    let (taken, unsent) = (arrive(&salt, &site, "web1"), arrive(&salt, &site, "web2"));
    let blind = || Twist::After(|master| master.twists.extend([("key.print", Twist::LoseRequest)]));
    salt.master().twists.insert("key.reject_dict", blind());
    site.run(&["deny", &unsent, "--reason", "not ours"]).expect(1, "502");
    salt.master().keys.retain(|(list, _), _| *list == PENDING);
    salt.master().put(PENDING, "web2", public_key("web2"));
    site.run(&["approve", &unsent])
        .expect(1, "tester has just decided it the other way");

    // The second look is the read-back.
    let blind_twice = Twist::After(|master| {
        let again = Twist::After(|master| master.twists.extend([("key.print", Twist::LoseRequest)]));
        master.twists.insert("key.print", again);
    });
    salt.master().twists.insert("key.accept_dict", blind_twice);
    site.run(&["approve", &taken]).expect(1, "502");
    site.run(&["approve", &taken])
        .expect(1, "already approved by tester and is queued");
}

#[test]
fn a_key_that_has_become_the_second_under_its_id_is_a_new_request_and_both_rivals_are_flagged() {
    let (salt, site) = site_with_salt("");
    let (stale, squatter) = (arrive(&salt, &site, "db1"), arrive(&salt, &site, "db2"));
    salt.master().keys.remove(&(PENDING, "db1".into()));
    salt.master().put(ACCEPTED, "db1", public_key("the good one"));
    salt.master().put(DENIED, "db1", public_key("db1"));
    site.run(&["approve", &stale]).expect(1, "expired");
    assert_eq!(record_of(&site, "db1")["warnings"][0]["code"], "name_taken");

    salt.master().put(DENIED, "db2", public_key("the real one"));
    record_of(&site, "db2");
    site.run(&["approve", &squatter]).expect(1, "claims the same name");
    assert!(salt.master().calls_of("key.accept_dict").is_empty());
}

#[test]
fn a_flood_of_keys_is_bounded_with_an_alert_and_they_expire_only_once_salt_is_no_longer_set_up() {
    let (salt, site) = site_with_salt("");
    site.edit_config("[salt]", "max_open_per_token = 2\nexpire_after = \"0s\"\n[salt]");
    ["a", "b", "c"]
        .into_iter()
        .for_each(|id| salt.master().put(PENDING, id, public_key(id)));
    site.run(&["callbacks"]).expect(0, "2 of them are open already");
    let server = site.serve();
    site.wait_for(&server.call(&site.token(&["rack"]), "any", 1), "state", "expired");
    assert_eq!(column(&site.json(&["callbacks"]), "host_name"), ["a", "b"]);
    site.configure("expire_after = \"0s\"");
    site.wait_for("2", "state", "expired");
}

#[test]
fn a_dead_token_costs_one_login_and_a_refused_login_holds_the_work_and_says_so() {
    let (salt, site) = site_with_salt(WEB);
    let _server = site.serve();
    let (first, second) = (arrive(&salt, &site, "web1"), arrive(&salt, &site, "web2"));
    salt.master().first_valid_login = 2;
    site.run(&["approve", &first, "--wait"]).expect(0, "done");
    assert_eq!(salt.master().logins, 2);

    site.run(&["pause"]).expect(0, "");
    site.run(&["approve", &second]).expect(0, "queued");
    salt.master().password = "rotated".into();
    salt.master().first_valid_login = 3;
    site.run(&["resume"]).expect(0, "");
    assert_eq!(site.wait_for(&second, "reason", "refused the login")["state"], "queued");
    wait_until("the list warns", || {
        site.run(&["callbacks"]).err.contains("salt requests may be missing")
    });
    assert_eq!(salt.master().logins, 3, "a wrong password is not tried at every poll");

    site.write("salt-password", "rotated");
    site.wait_for(&second, "state", "done");
}

#[test]
#[cfg(unix)]
fn the_console_shows_the_whole_fingerprint_and_offers_only_types_that_suit_a_minion() {
    let (salt, site) = site_with_salt(&format!("[types.a-script]\ncommand = [\"true\"]\n{WEB}"));
    let id = arrive(&salt, &site, "db1\x1b[2J");
    let fingerprint = site.callback(&id)["fingerprint"].as_str().unwrap().to_owned();
    site.run(&["approve", &id, "--type", "a-script"])
        .expect(1, "cannot run for a salt request");

    let mut console = Terminal::open(&site, &[]);
    console
        .see_line(&["pending", "db1"])
        .press("a")
        .see("Fingerprint")
        .see(&fingerprint[..20])
        .see(&fingerprint[80..]);
    console.press("t").see("1. accept the key  2. run state web").press("y");
    assert_eq!(site.wait_for(&id, "state", "done")["jobs"], json!(["salt:1"]));
}

#[test]
fn more_keys_that_cannot_be_printed_than_the_limit_are_an_alert() {
    let (salt, site) = site_with_salt("");
    for number in 0..20 {
        salt.master().put(PENDING, &format!("junk{number}"), json!(null));
    }
    let _server = site.serve();
    assert_eq!(record_of(&site, "junk19")["warnings"][0]["code"], "cannot_pass");

    salt.master().put(PENDING, "junk20", json!(null));
    wait_until("it is an alert", || {
        site.run(&["status"]).out.contains("the keys of more than 20 minions")
    });
}
