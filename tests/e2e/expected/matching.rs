//! How callbacks fit rows, and how a row is spent.

use super::*;

const CONFLICT: &str = "expected_conflict";

#[test]
fn a_mac_a_serial_and_a_uuid_match_however_they_are_spelled() {
    let rig = with_web("");
    import(
        &rig,
        "name,mac,serial,uuid\n\
         by-mac,52:54:00:00:00:0A,,\n\
         by-serial,,mxq53203w0,\n\
         by-uuid,,,421F245C7FA860FA8A1B0123456789AB\n\
         on-vmware,,,423bb546-a2cf-05c6-3709-57e242354873\n",
    );

    for (number, facts, name, kind) in [
        (10, json!({}), "by-mac", "mac"),
        (11, json!({"serial": "MXQ53203W0"}), "by-serial", "serial"),
        (
            12,
            json!({"uuid": "5c241f42-a87f-fa60-8a1b-0123456789ab"}),
            "by-uuid",
            "uuid",
        ),
        (
            13,
            json!({"serial": "VMware-42 3b b5 46 a2 cf 05 c6-37 09 57 e2 42 35 48 73"}),
            "on-vmware",
            "uuid",
        ),
    ] {
        let callback = rig.callback(&rack::call_with(&rig, number, facts));
        assert_eq!(
            callback["expected"],
            json!({"list": "order", "name": name, "matched": [kind]})
        );
        assert_eq!(
            (&callback["server_type"], &callback["warnings"]),
            (&json!("web"), &json!([]))
        );
        assert_eq!(listed(&rig, name)["callback"], callback["id"]);
    }

    let stranger = rack::call(&rig, 20);
    assert_eq!(
        column(&rig.json(&["callbacks", "--filter", "expected:no"]), "id"),
        [stranger]
    );
    assert_eq!(
        column(&rig.json(&["callbacks", "--filter", "expected:yes"]), "id").len(),
        4
    );
}

#[test]
fn a_list_that_comes_after_the_call_matches_and_its_row_gives_name_groups_and_variables() {
    let rig = with_web(RULE);
    let id = rack::call(&rig, 1);
    assert_contains(
        text(&rig.callback(&id)["rule_reason"]),
        "needs expected = order, and it has none",
    );

    assert_eq!(
        import(&rig, "name,serial,groups,var:rack\nedge01,G0WQ001,edge,r7\n")["matched"],
        1
    );

    rig.wait_for(&id, "reason", "now edge01 in local:fleet");
    assert_eq!(rig.read("ran"), "edge01 r7\n");
    assert_eq!(rig.json(&["hosts", "local:fleet"])[0]["groups"], json!(["edge"]));
    assert_eq!(listed(&rig, "edge01")["state"], "done");
}

#[test]
fn two_callers_for_one_row_conflict_until_one_is_denied_and_then_a_person_decides() {
    let rig = with_web(RULE);
    let [first, second] = [11, 12].map(|number| rack::call_with(&rig, number, json!({"serial": rack::serial(1)})));
    import(&rig, &rack::vendors_file(1));

    for id in [&first, &second] {
        rig.wait_for(id, "auto_approval", "list conflict");
        rig.run(&["approve", id])
            .expect(1, "also fits row node01 of list order");
    }

    rig.run(&["deny", &first]).expect(0, "");
    assert_eq!(warnings(&rig, &second), [""; 0]);
    assert_eq!(listed(&rig, "node01")["callback"], second);
    rig.run(&["approve", &second, "--wait"]).expect(0, "now node01");
}

#[test]
fn a_caller_that_differs_from_its_row_or_fits_two_is_held() {
    let rig = with_web(RULE);
    import(&rig, &rack::vendors_file(3));

    let differing = rack::call_with(&rig, 1, json!({"serial": "ANOTHER"}));
    rig.run(&["approve", &differing]).expect(
        1,
        "its serial is not that of row node01 of list order, which has `G0WQ001`",
    );

    let both = rack::call_with(&rig, 2, json!({"serial": rack::serial(3)}));
    rig.run(&["approve", &both, "--type", "web"])
        .expect(1, "it fits several rows: node02 of list order and node03");
    rig.run_line(&format!("approve {both} --force --type web --name node03 --wait"))
        .expect(0, "now node03");
    assert_eq!(
        column(&rig.json(&["expected"]), "state"),
        ["arrived", "awaited", "done"]
    );
}

#[test]
fn a_row_lets_in_one_machine_until_it_is_reset() {
    let rig = with_web(RULE);
    import(&rig, &rack::vendors_file(1));
    rig.run_line("expected reset order node01").expect(1, "is not spent");
    let original = rack::call(&rig, 1);
    rack::wait_until_done(&rig, 1);

    let rebuilt = rack::call_with(&rig, 50, json!({"serial": rack::serial(1)}));
    rig.run(&["approve", &rebuilt, "--type", "web"])
        .expect(1, &format!("was spent on callback {original}"));

    rig.run_line("expected reset order g0wq001")
        .expect(0, "node01 of list order is free again, and callback");
    assert!(!warnings(&rig, &rebuilt).contains(&CONFLICT.into()));
    rig.run(&["approve", &rebuilt, "--adopt", "--wait"])
        .expect(0, "now node01");
    assert_eq!(rig.json(&["hosts", "local:fleet"])[0]["address"], machine(50).ip);
    assert_eq!(listed(&rig, "node01")["callback"], rebuilt);
}

#[test]
fn a_failed_callback_keeps_its_row_until_it_is_released() {
    let rig = with_web(RULE);
    import(&rig, &rack::vendors_file(1));
    rig.write("broken", "");
    let failed = rack::call(&rig, 1);
    rig.wait_for(&failed, "state", "failed");
    std::fs::remove_file(rig.path("broken")).unwrap();

    let spare = rack::call_with(&rig, 50, json!({"serial": rack::serial(1)}));
    assert!(warnings(&rig, &spare).contains(&CONFLICT.into()));
    rig.run_line("expected reset order node01")
        .expect(1, &format!("hostgate release {failed}"));

    rig.run(&["release", &failed]).expect(0, "row node01 of list order");
    rig.run(&["approve", &spare, "--wait"]).expect(0, "now node01");
}

#[test]
fn no_other_machine_gets_the_name_of_an_awaited_row() {
    let rig = with_web("");
    import(&rig, &rack::vendors_file(3));
    let stranger = rig.call("web", 20);

    rig.run(&["approve", &stranger, "--name", "NODE02"])
        .expect(1, "a machine that list order awaits");
    rig.run(&["approve", &stranger, "--wait"]).expect(0, "now node04");
}

#[test]
fn an_approval_that_is_taken_back_frees_its_row() {
    let rig = with_web(RULE);
    import(&rig, &rack::vendors_file(1));
    rig.run(&["pause"]).expect(0, "");
    let id = rack::call(&rig, 1);
    rig.wait_for(&id, "state", "queued");
    assert_eq!(listed(&rig, "node01")["spent"], true);

    rig.run(&["token", "revoke", "rack"]).expect(0, "");
    assert_eq!(listed(&rig, "node01")["spent"], false);
    rig.run(&["deny", &id]).expect(0, "");
    assert_eq!(listed(&rig, "node01")["state"], "awaited");
}

#[test]
fn a_machine_that_was_approved_before_its_list_came_spends_its_row() {
    let rig = with_web("");
    rig.run(&["pause"]).expect(0, "");
    let id = rig.start("web", 1);

    import(&rig, &rack::vendors_file(1).replace("node01", "late"));
    rig.run(&["resume"]).expect(0, "");
    rig.wait_for(&id, "reason", "now node01");
    assert_eq!(listed(&rig, "late")["state"], "done");
}
