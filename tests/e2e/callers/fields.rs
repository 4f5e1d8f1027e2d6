//! The three fields in every spelling. An ordinary one joins the clean call's record; any other names its cause.

use serde_json::{Value, json};

use super::*;
use crate::support::awx::{FakeAwx, PROVISIONING};

#[track_caller]
fn assert_all_join(gate: &Gate, field: &str, spellings: Value) {
    let id = taken(gate.post(&clean()));
    for spelling in spellings.as_array().unwrap() {
        let answer = gate.post(&with(field, spelling.clone()));
        assert_eq!(
            (answer.0, &answer.1["id"]),
            (202, &json!(id)),
            "{spelling}: {}",
            answer.1
        );
    }
}

#[track_caller]
fn assert_all_refused(gate: &Gate, field: &str, cases: &[(Value, &str)]) {
    for (value, cause) in cases {
        assert_refused(gate.post(&with(field, value.clone())), 400, cause);
    }
    assert!(gate.records().is_empty());
}

#[test]
fn a_mac_as_any_tool_prints_it_is_the_same_mac() {
    let spellings = json!([
        "00:15:5D:0B:0C:0F",
        "00-15-5D-0B-0C-0F",
        "0015.5d0b.0c0f",
        "00155D0B0C0F",
        "00155d-0b0c0f",
        "0:15:5d:b:c:f",
        "0-15-5d-b-c-f",
        "00 15 5D 0B 0C 0F",
        "01-00-15-5d-0b-0c-0f",
        "00-00-15-5d-0b-0c-0f",
        "01:00:15:5d:0b:0c:0f",
        "00:15:5d:0b:0c:0f\r\n",
        "\u{a0}00:15:5d:0b:0c:0f\t",
        "00:00:00:00:00:00\n00:15:5d:0b:0c:0f\n",
        [MAC],
        ["00:00:00:00:00:00", null, "", MAC],
        [MAC, "00-15-5D-0B-0C-0F"]
    ]);
    assert_all_join(&Gate::open(), "macaddress", spellings);
}

#[test]
fn an_infiniband_address_and_its_guid_are_one_machine() {
    let gate = Gate::open();
    let id = taken(gate.post(&with(
        "macaddress",
        "80:00:02:08:fe:80:00:00:00:00:00:00:00:02:c9:03:00:ab:cd:ef",
    )));
    assert_eq!(taken(gate.post(&with("macaddress", "00:02:c9:03:00:ab:cd:ef"))), id);
    assert_eq!(gate.site.callback(&id)["host_name"], "prov_0002c90300abcdef");
}

#[test]
fn a_mac_that_names_no_one_machine_is_refused_with_its_cause() {
    let cases = [
        (json!(41_135_085_296_u64), "quote it"),
        (json!(525_400_123_456_u64), "quote it"),
        (json!("00:00:00:00:00:00"), "loopback"),
        (json!("ff:ff:ff:ff:ff:ff"), "broadcast"),
        (json!(""), "empty"),
        (json!(null), "empty"),
        (json!([]), "empty"),
        (json!("null"), "not a MAC"),
        (json!("02-52-54-00-ab-cd-ef"), "not a MAC"),
        (json!("52:54:00:ab:cd"), "not a MAC"),
        (json!("{{ mac }}"), "not a MAC"),
        (json!([MAC, "52:54:00:ab:cd:ef"]), "2 addresses"),
        (json!(format!("{MAC}\n52:54:00:ab:cd:ef")), "2 addresses"),
        (json!("System.Object[]"), "ConvertTo-Json"),
        (json!({"MacAddress": MAC}), "a string is needed"),
    ];
    assert_all_refused(&Gate::open(), "macaddress", &cases);
}

#[test]
fn an_address_as_any_tool_prints_it_is_the_same_address() {
    let spellings = json!([
        "127.1.0.1/24",
        "127.1.0.1/255.0.0.0",
        "127.1.0.1 ",
        "127.1.0.1\r\n",
        "127.1.0.1:22",
        "::ffff:127.1.0.1",
        "172.17.0.1 127.1.0.1 ",
        "fe80::1%ens160 fe80::2%docker0 127.1.0.1",
        "127.1.0.1, fe80::1%11",
        [IP, "fe80::1"]
    ]);
    assert_all_join(&Gate::open(), "ipaddress", spellings);
}

#[test]
fn an_address_that_no_job_can_use_is_refused_with_its_cause() {
    let cases = [
        (json!("fe80::1%11"), "link-local"),
        (json!("169.254.1.2"), "no DHCP lease"),
        (json!("0.0.0.0"), "not the address of one machine"),
        (json!("224.0.0.1"), "not the address of one machine"),
        (json!("192.000.002.010"), "leading zeros"),
        (json!("web01.example.com"), "no host name"),
        (json!("{{ 7*7 }}"), "not an IP address"),
        (json!({"IPAddress": "192.0.2.10"}), "a string is needed"),
        (json!("@{IPAddress=192.0.2.10}"), "ConvertTo-Json"),
        (json!(3_221_225_994_u32), "quote it"),
    ];
    assert_all_refused(&Gate::open(), "ipaddress", &cases);
}

#[test]
fn loopback_is_refused_from_a_caller_that_is_elsewhere() {
    let gate = Gate::with_listener("trusted_proxies = [\"127.9.0.1\"]");
    let call = gate.request_from("127.9.0.1").header("x-forwarded-for", "192.0.2.10");
    assert_refused(
        send(call.json(&with("ipaddress", "127.0.1.1"))),
        400,
        "the controller itself",
    );
}

#[test]
fn with_no_address_the_observed_one_is_used_and_the_record_says_so() {
    let gate = Gate::open();
    let id = taken(gate.post(&json!({"server_type": "RHEL", "macaddress": MAC})));
    for empty in [json!(""), json!(" \n"), json!(null), json!([])] {
        assert_eq!(taken(gate.post(&with("ipaddress", empty))), id);
    }
    gate.site
        .run(&["show", &id])
        .expect(0, "127.1.0.1 (the address it called from)");
}

#[test]
fn several_addresses_of_which_none_was_observed_are_held() {
    let gate = Gate::open();
    let token = gate.site.token(&["trusted", "--auto-approve"]);
    let id = taken(
        gate.server
            .post_callback(IP, &token, &with("ipaddress", "192.0.2.10 172.17.0.1 ")),
    );
    assert_eq!(gate.warnings(&id), ["ambiguous_address"]);
    assert_eq!(gate.site.callback(&id)["state"], "pending");
}

#[test]
fn a_type_matches_in_any_case_and_by_its_aliases() {
    assert_all_join(
        &Gate::open(),
        "server_type",
        json!(["rhel", " Rhel\r\n", "Rocky", "ROCKY", ["RHEL"]]),
    );
}

#[test]
fn a_type_that_is_not_configured_is_held_with_a_suggestion_and_makes_no_host() {
    let gate = Gate::open();
    let token = gate.site.token(&["trusted", "--auto-approve"]);
    for (server_type, hint) in [
        ("\"RHEL\"", "did you mean RHEL?"),
        ("RHEL # note", "did you mean RHEL?"),
        ("Ubuntu", "no type `Ubuntu`"),
        ("{{ 7*7 }}", "no type `{{ 7*7 }}`"),
        ("", "names no type"),
    ] {
        let id = taken(gate.server.post_callback(IP, &token, &with("server_type", server_type)));
        gate.site.run(&["show", &id]).expect(0, hint);
        assert_ne!(gate.site.run(&["approve", &id, "--force"]).code, 0);
    }
    assert_eq!(column(&json!(gate.records()), "state"), ["pending"; 5]);
    assert_eq!(gate.site.json(&["hosts", "local"]), json!([]));
}

#[test]
fn a_type_that_is_not_one_line_of_text_is_refused() {
    let cases = [
        (json!(8.1), "quote it"),
        (json!(false), "quote it"),
        (json!("RHEL\u{1b}[2J"), "control characters"),
        (json!("x".repeat(256)), "at most 255"),
    ];
    assert_all_refused(&Gate::open(), "server_type", &cases);
}

#[test]
fn only_the_known_fields_reach_the_job_and_an_ipv6_address_has_no_brackets() {
    let awx = FakeAwx::start();
    let gate = Gate::on(Site::on_awx(&awx, ""));
    let mut variables = with("ipaddress", "[2001:DB8::10]");
    variables["ansible_host"] = "192.0.2.66".into();
    variables["note"] = "{{ 7*7 }}".into();
    let id = taken(gate.post(&json!({"extra_vars": variables, "limit": "all", "inventory": 3})));
    gate.site.json(&["approve", &id, "--force", "--wait"]);

    let job = &awx.launches()[0];
    let names: Vec<_> = job.extra_vars.as_object().unwrap().keys().collect();
    assert_eq!(names, ["hostgate_marker", "ipaddress", "macaddress", "server_type"]);
    assert_eq!(
        (job.limit.as_str(), job.inventory),
        ("prov_00155d0b0c0f", Some(PROVISIONING))
    );
    let variables: Value = serde_json::from_str(&job.hosts[0].variables).unwrap();
    assert_eq!(variables, json!({"ansible_host": "2001:db8::10"}));
}
