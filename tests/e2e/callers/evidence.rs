//! What an operator learns about who called, and about who was turned away.

use serde_json::json;

use super::*;
use crate::support::awx::{Behavior, FakeAwx, Host, PRODUCTION, PROVISION_LINUX, PROVISIONING};
use crate::support::site::machine;

const PROXY: &str = "127.9.0.1";

fn behind_a_proxy() -> Gate {
    Gate::with_listener("trusted_proxies = [\"127.9.0.0/24\"]")
}

#[test]
fn show_gives_the_claim_beside_what_was_seen_and_why_it_waits() {
    let gate = Gate::with_listener("[types.lab]\ncommand = [\"true\"]\nauto_approve = [\"10.20.0.0/16\"]");
    let body = with("server_type", "lab");
    let id = taken(gate.post(&body));
    taken(gate.post(&body));
    let shown = gate.site.run(&["show", &id]).out;
    assert_contains(&shown, "claims 127.1.0.1, seen from 127.1.0.1 · token rack · 2 calls");
    assert_contains(
        &shown,
        "not approved automatically: 127.1.0.1 is outside lab's auto_approve (10.20.0.0/16)",
    );
    let time = |field: &str| {
        gate.site.callback(&id)[field]
            .as_str()
            .unwrap()
            .parse::<jiff::Timestamp>()
            .unwrap()
    };
    assert!(time("first_seen") < time("last_seen"));
}

#[test]
fn a_strangers_forwarding_header_is_shown_but_not_believed() {
    let gate = behind_a_proxy();
    let id = taken(send(
        gate.request_from(IP)
            .header("x-forwarded-for", "192.0.2.10")
            .json(&clean()),
    ));
    assert_fields(&gate.site.callback(&id), json!({"observed_ip": IP, "via": null}));
    gate.site
        .run(&["show", &id])
        .expect(0, "forwards for 192.0.2.10")
        .expect(0, "listener.trusted_proxies");
}

#[test]
fn behind_trusted_proxies_the_caller_is_the_rightmost_stranger() {
    let gate = behind_a_proxy();
    let call = gate
        .request_from(PROXY)
        .header("x-forwarded-for", "203.0.113.9, 192.0.2.10, 127.9.0.2");
    let id = taken(send(call.header("x-real-ip", "127.9.0.2").body("server_type=RHEL")));
    let wanted = json!({"ip": "192.0.2.10", "observed_ip": "192.0.2.10", "via": PROXY, "warnings": []});
    assert_fields(&gate.site.callback(&id), wanted);
}

#[test]
fn a_proxy_that_names_no_caller_never_becomes_the_target() {
    let gate = behind_a_proxy();
    for header in ["", "unknown"] {
        let call = gate
            .request_from(PROXY)
            .header("x-forwarded-for", header)
            .body("server_type=RHEL");
        assert_refused(send(call), 400, "would run on the proxy");
    }
}

#[test]
fn a_forged_header_that_a_proxy_passes_on_beside_its_own_is_not_believed() {
    let gate = behind_a_proxy();
    let call = gate
        .request_from(PROXY)
        .header("x-real-ip", "203.0.113.9")
        .header("x-forwarded-for", "192.0.2.10");
    let id = taken(send(call.json(&with("ipaddress", "192.0.2.10"))));
    assert_eq!(gate.site.callback(&id)["observed_ip"], PROXY);
    assert_eq!(gate.warnings(&id), ["address_mismatch", "untrusted_forwarding"]);
}

#[test]
fn machines_behind_one_address_get_a_record_each() {
    let gate = Gate::open();
    for number in 2..5 {
        taken(
            gate.post(
                &json!({"server_type": "RHEL", "macaddress": machine(number).mac, "ipaddress": machine(number).ip}),
            ),
        );
    }
    let records = json!(gate.records());
    assert_eq!(column(&records, "ip"), ["127.1.0.2", "127.1.0.3", "127.1.0.4"]);
    assert_eq!(column(&records, "observed_ip"), [IP; 3]);
    assert_eq!(gate.warnings("3"), ["address_mismatch"]);
}

#[test]
fn a_clone_that_calls_during_its_twins_job_is_held_and_changes_nothing() {
    let awx = FakeAwx::start();
    awx.set_behavior(PROVISION_LINUX, Behavior::succeed().stay_running());
    let gate = Gate::on(Site::on_awx(&awx, "auto_approve = [\"127.0.0.0/8\"]"));
    let first = taken(gate.post(&clean()));
    awx.wait_for_launches(1);

    let clone = taken(
        gate.server
            .post_callback("127.1.0.2", &gate.token, &with("ipaddress", "127.1.0.2")),
    );
    assert_eq!([gate.warnings(&first), gate.warnings(&clone)], [["duplicate_mac"]; 2]);
    gate.site.run(&["approve", &clone]).expect(1, "--force");
    assert_contains(&awx.host(PROVISIONING, "prov_00155d0b0c0f").unwrap().variables, IP);
    assert_eq!(
        (awx.launches().len(), &gate.site.callback(&clone)["state"]),
        (1, &json!("pending"))
    );
}

#[test]
fn a_provisioned_machine_that_calls_again_is_held_and_linked_to_its_past() {
    let awx = FakeAwx::start();
    let gate = Gate::on(Site::on_awx(&awx, "auto_approve = [\"127.0.0.0/8\"]"));
    let permanent = || {
        awx.hosts(PRODUCTION)
            .into_iter()
            .map(|Host { name, variables, .. }| (name, variables))
            .collect()
    };
    let before: Vec<_> = permanent();
    let first = taken(gate.post(&clean()));
    gate.site.wait_for(&first, "state", "done");
    assert_eq!(taken(gate.post(&clean())), first, "a late retry is not a rebuild");

    let store = rusqlite::Connection::open(gate.site.path("state/hostgate.db")).unwrap();
    gate.site.wait_for(&first, "cleanup", "removed");
    store
        .execute(
            "UPDATE callbacks SET data = json_set(data, '$.closed_at', '2020-01-01T00:00:00Z')",
            [],
        )
        .unwrap();
    let again = taken(gate.post(&clean()));
    assert_fields(
        &gate.site.callback(&again),
        json!({"state": "pending", "previous": first}),
    );
    gate.site
        .run(&["show", &again])
        .expect(0, "which was provisioned")
        .expect(0, "callback 1: prov_00155d0b0c0f");
    assert_eq!((awx.launches().len(), permanent()), (1, before));
}

#[test]
fn refused_calls_are_counted_by_source_and_cause_without_their_secrets() {
    let gate = Gate::open();
    for guess in ["hunter2", "hunter3", "hunter4"] {
        assert_refused(
            gate.server.post_callback("127.1.0.2", guess, &clean()),
            401,
            "not known",
        );
    }
    assert_eq!(gate.post(&with("macaddress", "eth0")).0, 400);
    assert_eq!(send(gate.get("/favicon.ico")).0, 404);

    let mut refused = gate.site.json(&["callbacks", "--refused"]).as_array().unwrap().clone();
    refused.sort_by_key(|row| row["status"].as_u64());
    let [bad_mac, bad_token] = &refused[..] else {
        panic!("{refused:#?}")
    };
    assert_fields(bad_mac, json!({"observed_ip": IP, "status": 400, "count": 1}));
    assert_fields(
        bad_token,
        json!({"observed_ip": "127.1.0.2", "status": 401, "count": 3}),
    );
    let table = gate
        .site
        .run(&["callbacks", "--refused"])
        .expect(0, "`eth0` is not a MAC")
        .out;
    assert!(!(table + &gate.site.read("serve.log")).contains("hunter"));
    gate.site.run(&["status"]).expect(0, "4 refused");
}

#[test]
fn a_flood_of_different_refusals_is_kept_within_a_bound() {
    let (gate, client) = (Gate::open(), client_at(IP));
    for number in 0..1100 {
        let call = client
            .post(format!("{}/v1/callbacks", gate.server.url))
            .bearer_auth(&gate.token);
        assert_eq!(send(call.json(&with("macaddress", format!("bad{number}!")))).0, 400);
    }
    assert_eq!(
        gate.site.json(&["callbacks", "--refused"]).as_array().unwrap().len(),
        1000
    );
    taken(gate.post(&clean()));
}
