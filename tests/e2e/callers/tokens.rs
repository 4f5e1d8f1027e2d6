//! What a caller's token allows, and when it stops.

use serde_json::json;

use super::*;
use crate::support::site::machine;
use crate::support::wait_until;

#[test]
fn a_token_works_until_it_expires() {
    let gate = Gate::open();
    let [long, short] =
        [["long", "1h"], ["short", "1s"]].map(|[name, time]| gate.site.token(&[name, "--expires", time]));
    wait_until("the token expires", || {
        gate.server.post_callback(IP, &short, &clean()).0 != 202
    });
    assert_refused(
        gate.server.post_callback(IP, &short, &clean()),
        401,
        "token short has expired",
    );
    taken(gate.server.post_callback(IP, &long, &clean()));
}

#[test]
fn a_single_use_token_lets_one_machine_repeat_its_call_and_read_its_state() {
    let gate = Gate::open();
    let token = gate.site.token(&["once", "--uses", "1"]);
    assert_refused(
        gate.server.post_callback(IP, &token, &with("macaddress", "x")),
        400,
        "not a MAC",
    );
    let id = taken(gate.server.post_callback(IP, &token, &clean()));
    assert_eq!(
        taken(gate.server.post_callback(IP, &token, &with("server_type", "rocky"))),
        id
    );
    assert_eq!(
        send(gate.get(&format!("/v1/callbacks/{id}")).bearer_auth(&token)).1["state"],
        "pending"
    );

    assert_refused(
        gate.server.post_callback("127.1.0.2", &token, &clean()),
        403,
        "no uses left",
    );
    assert_refused(
        gate.server.post_callback(IP, &token, &with("server_type", "broken")),
        403,
        "no uses left",
    );
    gate.site.run(&["token", "list"]).expect(0, "spent").expect(0, "1/1");
}

#[test]
fn machines_that_race_for_a_tokens_uses_get_no_more_than_it_has() {
    let gate = Gate::open();
    let token = gate.site.token(&["three", "--uses", "3"]);
    let call = |number| {
        gate.server
            .post_callback(&machine(number).ip, &token, &json!({"server_type": "RHEL"}))
            .0
    };
    let mut statuses = std::thread::scope(|scope| {
        [1, 2, 3, 4, 5, 6, 7, 8]
            .map(|number| scope.spawn(move || call(number)))
            .map(|caller| caller.join().unwrap())
    });
    statuses.sort_unstable();
    assert_eq!(statuses, [202, 202, 202, 403, 403, 403, 403, 403]);
}

#[test]
fn a_tokens_networks_are_held_against_the_observed_address() {
    let gate = Gate::open();
    let token = gate.site.token(&["net", "--network", "127.1.0.0/24,127.3.0.7"]);
    taken(gate.server.post_callback(IP, &token, &clean()));
    taken(gate.server.post_callback("127.3.0.7", &token, &clean()));
    let outside = gate
        .server
        .post_from("127.2.0.1", "/v1/callbacks")
        .bearer_auth(&token)
        .header("x-forwarded-for", IP);
    assert_refused(send(outside.json(&clean())), 403, "not from 127.2.0.1");
}

#[test]
fn a_pre_approved_token_needs_no_operator_unless_the_call_is_doubtful() {
    let gate = Gate::open();
    let token = gate.site.token(&["image", "--auto-approve"]);
    let done = gate
        .site
        .wait_for(&gate.server.call(&token, "RHEL", 2), "state", "done");
    assert_eq!(
        done["auto_approval"],
        "approved automatically: token image is pre-approved"
    );

    let held = gate
        .site
        .callback(&taken(gate.server.post_callback("127.1.0.3", &token, &clean())));
    let why = "not approved automatically, because of: address mismatch";
    assert_fields(&held, json!({"state": "pending", "auto_approval": why}));
}

#[test]
fn a_relays_claimed_address_stands_in_for_the_observed_one() {
    let gate = Gate::with_listener("[types.lab]\ncommand = [\"true\"]\nauto_approve = [\"192.0.2.0/24\"]");
    let relay = gate.site.token(&["relay", "--relay"]);
    let body = json!({"server_type": "lab", "ipaddress": "192.0.2.10", "macaddress": MAC});
    let done = gate
        .site
        .wait_for(&taken(gate.server.post_callback(IP, &relay, &body)), "state", "done");
    assert_fields(&done, json!({"observed_ip": "192.0.2.10", "via": IP, "warnings": []}));

    let direct = taken(gate.post(&json!({"server_type": "lab", "ipaddress": "192.0.2.11"})));
    assert_fields(
        &gate.site.callback(&direct),
        json!({"state": "pending", "observed_ip": IP}),
    );
    assert_refused(
        gate.server.post_callback(IP, &relay, &json!({"server_type": "lab"})),
        400,
        "exactly one ipaddress",
    );
}

#[test]
fn a_token_for_one_type_supplies_it_and_allows_no_other() {
    let gate = Gate::open();
    let token = gate.site.token(&["typed", "--type", "RHEL"]);
    let call = |body| gate.server.post_callback(IP, &token, &body);
    let id = taken(call(json!({})));
    assert_eq!(taken(call(json!({"server_type": "rocky"}))), id);
    assert_eq!(gate.site.callback(&id)["server_type"], "RHEL");
    assert_refused(call(with("server_type", "broken")), 403, "only for type RHEL");
}

#[test]
fn revoking_an_adopted_password_also_ends_the_logins_made_with_it() {
    let gate = Gate::open();
    gate.adopt("provisioner", "old password\r\n");
    let login = || {
        send(
            gate.server
                .post_from(IP, "/api/v2/tokens/")
                .basic_auth("provisioner", Some("old password")),
        )
    };
    let session = login().1["token"].as_str().unwrap().to_owned();
    let id = taken(gate.server.post_callback(IP, &session, &clean()));

    gate.site.json(&["token", "revoke", "provisioner"]);
    assert_refused(login(), 401, "revoked");
    assert_refused(gate.server.post_callback(IP, &session, &clean()), 401, "revoked");
    assert_refused(
        send(gate.get(&format!("/v1/callbacks/{id}")).bearer_auth(&session)),
        401,
        "revoked",
    );
    assert!(!gate.site.read("serve.log").contains("old password"));
}

#[test]
fn a_callers_token_reads_its_own_state_and_nothing_else() {
    let gate = Gate::open();
    let (own, other) = (
        taken(gate.post(&clean())),
        gate.server.call(&gate.site.token(&["other"]), "RHEL", 2),
    );
    gate.site.json(&["deny", &own, "--reason", "for operators' eyes"]);
    let get = |path: &str| send(gate.get(path).bearer_auth(&gate.token));
    assert_eq!(
        get(&format!("/v1/callbacks/{own}/")),
        (200, json!({"id": own, "state": "denied"}))
    );
    assert!(!get(&format!("/api/v2/jobs/{own}/")).1.to_string().contains("eyes"));

    for route in ["/v1/callbacks", "/api/v2/jobs"] {
        assert_refused(get(&format!("{route}/{other}")), 404, "made no callback with that id");
        assert_eq!(get(&format!("{route}/{other}")), get(&format!("{route}/999")));
        assert_refused(send(gate.get(&format!("{route}/{own}"))), 401, "no token");
    }
    for rest in [
        "jobs",
        "hosts",
        "inventories",
        "credentials",
        "users",
        &format!("jobs/{own}/stdout"),
    ] {
        assert_refused(get(&format!("/api/v2/{rest}/")), 404, "may only launch");
    }
    for rest in [
        format!("jobs/{own}/relaunch"),
        format!("workflow_approvals/{other}/approve"),
    ] {
        let action = gate
            .server
            .post_from(IP, &format!("/api/v2/{rest}/"))
            .bearer_auth(&gate.token);
        assert_refused(send(action), 404, "may only launch");
    }
}

#[test]
fn tokens_for_machines_and_for_people_do_not_open_each_others_door() {
    let gate = Gate::with_listener("[api]\nbind = \"127.0.0.1:0\"\ntls = false");
    let person = gate.site.token(&["on-call", "--role", "admin"]);
    assert_refused(gate.server.post_callback(IP, &person, &clean()), 403, "is for a person");

    let mut laptop = Site::without_config();
    laptop.env.insert(
        "HOSTGATE_SERVER".into(),
        gate.site.json(&["status"])["api"]["url"].as_str().unwrap().into(),
    );
    for (token, code) in [(&person, 0), (&gate.token, 1)] {
        laptop.env.insert("HOSTGATE_TOKEN".into(), token.clone());
        laptop.run(&["callbacks"]).expect(code, "");
    }
}
