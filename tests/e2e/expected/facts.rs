//! What a machine says about itself.

use super::*;
use crate::support::site::send;

const UUID: &str = "421F245C-7FA8-60FA-8A1B-0123456789AB";

#[test]
fn facts_come_in_every_dialect_and_junk_counts_as_absent() {
    let rig = with_web("");
    let calls = [
        (
            "/v1/callbacks",
            r#"{"server_type": "web", "Facts": {"Serial": " A1B ", "vendor": "To Be Filled By O.E.M.", "cpus": 4}}"#,
        ),
        (
            "/v1/callbacks",
            "server_type=web&facts.serial=A1B&facts[model]=Default+string&facts.uuid=",
        ),
        (
            "/v1/callbacks",
            r#"{"extra_vars": "server_type: web\nfacts:\n  serial: A1B\n  os: {family: x}\n"}"#,
        ),
        ("/v1/phone-home?type=web&serial=A1B", "hostname=localhost"),
        (
            "/v1/phone-home?type=web",
            "facts.serial=A1B&facts.uuid=00000000-0000-0000-0000-000000000000",
        ),
    ];

    for (number, (path, body)) in (1..).zip(calls) {
        let (status, answer) = send(
            rig.server()
                .post_from(&machine(number).ip, path)
                .bearer_auth(&rig.token)
                .body(body),
        );
        assert_eq!(status, 202, "{body}: {answer}");
        assert_eq!(
            rig.callback(text(&answer["id"]))["facts"],
            json!({"serial": "A1B"}),
            "{body}"
        );
    }
}

#[test]
fn a_fact_that_cannot_be_kept_as_it_came_is_refused_by_name() {
    let rig = with_web("");
    let refusal = |facts: Value| {
        rig.server()
            .post_callback("127.1.0.1", &rig.token, &json!({"server_type": "web", "facts": facts}))
    };

    for (facts, words) in [
        (json!({"serial": 7123}), "facts.serial came as a number"),
        (json!({"model": "\u{1b}[2J"}), "facts.model must be one line"),
        (json!({"os": "x".repeat(256)}), "at most 255 bytes"),
    ] {
        let (status, answer) = refusal(facts);
        assert_eq!(status, 400);
        assert_contains(text(&answer["error"]), words);
    }
    assert_eq!(
        refusal(json!(true)).0,
        202,
        "a script's own variable of that name is dropped, as it always was"
    );
}

#[test]
fn the_first_facts_stand_and_another_serial_or_uuid_makes_another_record() {
    let rig = with_web("");
    let first = rack::call_with(&rig, 1, json!({"serial": "A1B", "uuid": UUID, "hostname": "image"}));

    let other_order = "5c241f42-a87f-fa60-8a1b-0123456789ab";
    assert_eq!(
        rack::call_with(
            &rig,
            1,
            json!({"serial": "a1b", "uuid": other_order, "hostname": "renamed"})
        ),
        first
    );
    assert_eq!(
        rig.callback(&first)["facts"],
        json!({"hostname": "image", "serial": "A1B", "uuid": UUID})
    );

    assert_ne!(rack::call_with(&rig, 1, json!({"serial": "C2D", "uuid": UUID})), first);
    assert_ne!(
        rack::call_with(&rig, 1, json!({"serial": "A1B", "uuid": UUID.replace("AB", "AC")})),
        first
    );
    rig.run(&["callbacks"]).expect(0, "image?");
}

#[test]
fn a_name_from_a_fact_needs_a_person() {
    let rig = with_web("auto_approve = [\"127.0.0.0/8\"]");
    rig.edit_config("node{n:02}", "web-{serial}");
    rig.run(&["status"]);

    let body = json!({"server_type": "web", "facts": {"serial": "A1B"}});
    let id = text(&rig.server().post_callback("127.1.0.1", &rig.token, &body).1["id"]).to_owned();
    rig.wait_for(&id, "auto_approval", "its own claims");
    rig.run(&["approve", &id, "--wait"])
        .expect(0, "now web-A1B in local:fleet");
}

#[test]
#[cfg(target_os = "linux")]
fn hostgate_call_sends_what_it_can_read() {
    let rig = with_web("");
    let ini = format!(
        "[provision]\nhostname={}\ntoken={}\nserver_type=web\n",
        rig.server().url,
        rig.token
    );
    rig.write("provision.ini", &ini);

    let id = rig.json(&["call", "--ini", "provision.ini"])["id"].clone();
    let os = rig.callback(text(&id))["facts"]["os"].clone();
    let release = std::fs::read_to_string("/etc/os-release").unwrap_or(std::env::consts::OS.into());
    assert!(!text(&os).is_empty() && release.contains(text(&os)), "{os}");
}
