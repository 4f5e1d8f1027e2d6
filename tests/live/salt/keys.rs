//! Deciding keys on a real master, beside people who use salt-key.

use serde_json::json;

use super::Master;
use crate::support::assert_contains;

/// Files a real public key as pending, without the cost of a minion.
fn file_as_pending(master: &Master, id: &str) {
    let make = "openssl genrsa 2048 | openssl rsa -pubout";
    let key = crate::programs::run(std::process::Command::new("sh").args(["-c", make]))
        .expect(0, "PUBLIC KEY")
        .out;
    master
        .site
        .write(&format!("master/etc/salt/pki/master/minions_pre/{id}"), &key);
}

#[test]
fn awkward_ids_are_decided_exactly_and_decisions_made_with_salt_key_show_up_even_after_a_restart() {
    let mut master = Master::start("");
    let ids = ["a", "b", "a,b", "db1", "db[1]", "taken", "refused", "dropped"];
    ids.into_iter().for_each(|id| file_as_pending(&master, id));
    // The master cannot print this one, nor any list that holds it.
    std::fs::write(
        master.site.path("master/etc/salt/pki/master/minions_pre/garbled"),
        b"\xff\xfe",
    )
    .unwrap();
    let _server = master.site.serve();
    let garbled = master.queued("garbled").0;
    master
        .site
        .run(&["approve", "--force", &garbled])
        .expect(1, "not one plain public key");
    master.site.run(&["deny", &garbled]).expect(0, "denied");
    let [_, _, comma, _, bracket, taken, refused, dropped] = ids.map(|id| master.queued(id).0);

    master.site.run(&["approve", &comma]).expect(0, "done");
    master.restart();
    let site = &master.site;
    site.run(&["deny", &bracket, "--reason", "not ours"])
        .expect(0, "denied");
    let lists = master.lists();
    assert_eq!(
        (&lists["minions"], &lists["minions_rejected"]),
        (&json!(["a,b"]), &json!(["db[1]"]))
    );
    assert_eq!(
        lists["minions_pre"],
        json!(["a", "b", "db1", "dropped", "refused", "taken"])
    );

    for (flag, id) in [("--accept", "taken"), ("--reject", "refused"), ("--delete", "dropped")] {
        master.salt_key(&[flag, id]);
    }
    // Salt would accept a rejected key that is named as pending.
    site.run(&["approve", &refused])
        .expect(1, "already denied by someone (on the Salt master)");
    site.wait_for(&taken, "state", "done");
    site.wait_for(&dropped, "state", "expired");
    assert_eq!(master.lists()["minions_rejected"], json!(["db[1]", "refused"]));
}

#[test]
fn a_second_key_under_a_taken_id_is_a_conflict_that_harms_the_first_only_by_force() {
    let master = Master::start("");
    let site = &master.site;
    let first = master.minion("first", "web1");
    site.run(&["approve", &master.queued("web1").0]).expect(0, "done");

    let second = master.minion("second", "web1");
    let (id, row) = master.queued("web1");
    assert_eq!(
        (&row["fingerprint"], &row["warnings"][0]["code"]),
        (&master.fingerprint("second").into(), &json!("name_taken"))
    );
    assert_contains(
        row["warnings"][0]["message"].as_str().unwrap(),
        &master.fingerprint("first"),
    );
    site.run(&["approve", &id]).expect(1, "--force");
    drop(second);
    site.run(&["deny", &id]).expect(0, "denied");
    let lists = master.lists();
    assert_eq!(
        (&lists["minions"], &lists["minions_denied"]),
        (&json!(["web1"]), &json!([]))
    );
    master.await_ping("web1");

    // The machine was rebuilt after all.
    drop(first);
    let second = master.minion("second", "web1");
    let (again, row) = master.queued("web1");
    assert_eq!(
        (&row["previous"], &row["warnings"][1]["code"]),
        (&json!(id), &json!("seen_before"))
    );
    drop(second);
    site.run(&["approve", &again, "--force"]).expect(0, "done");
    let _second = master.minion("second", "web1");
    master.await_ping("web1");
}

#[test]
fn doctor_names_the_permission_and_the_setting_that_the_master_lacks() {
    let lacking = |settings: String| settings.replace(" key.reject_dict,", "").replace(", local_async", "");
    let master = Master::start_with("[types.web]\nstate = \"web\"", lacking);
    let site = &master.site;
    site.run(&["doctor"])
        .expect(1, "lacks '@wheel': [key.reject_dict]")
        .expect(1, "\"local_async\" switched off");
    file_as_pending(&master, "web1");
    site.run(&["deny", &master.queued("web1").0])
        .expect(1, "may not call key.reject_dict");

    site.write("password", "wrong");
    site.run(&["doctor"])
        .expect(1, "refused the login of hostgate; check file:password");
    site.edit_config("ca_file = \"api.crt\"", "");
    site.run(&["doctor"]).expect(1, "set salt.ca_file");
}
