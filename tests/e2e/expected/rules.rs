//! Rules that approve, hold and deny.

use super::*;
use crate::support::salt::{FakeSalt, PENDING, public_key};
use crate::surface::id_of;
use crate::team::shared::NOTE;

const RULES: &str = r#"auto_approve = ["127.0.0.0/8"]

[[rules]]
name = "no laptops"
when = { model = ["Latitude*", "ThinkPad*"] }
then = "deny"

[[rules]]
name = "look at lab machines"
when = { mac = "52-54-00-00-00-1?" }
then = "hold"

[[rules]]
name = "dell"
when = { vendor = "dell*", token = "rack" }
then = "approve"
type = "note"
max_per_hour = 2
"#;

fn call(rig: &Rig, number: u16, facts: Value) -> Value {
    let own = machine(number);
    let body = json!({"server_type": "web", "macaddress": own.mac, "facts": facts});
    rig.server().post_callback(&own.ip, &rig.token, &body).1
}

#[test]
#[cfg(unix)]
fn the_first_rule_that_matches_decides_before_auto_approve() {
    let rig = with_web(&format!("{RULES}{NOTE}"));

    let denied = call(&rig, 1, json!({"vendor": "Dell Inc.", "model": "Latitude 5440"}));
    assert_eq!(denied["state"], "denied", "the caller is told");
    let entry = &rig.callback(text(&denied["id"]))["timeline"][1];
    assert_eq!(
        (&entry["actor"], &entry["action"]),
        (&json!("hostgate"), &json!("deny"))
    );
    assert_contains(text(&entry["reason"]), "rule `no laptops`");

    let held = rig.callback(text(&call(&rig, 0x11, json!({"vendor": "Dell Inc."}))["id"]));
    assert_eq!(
        (&held["state"], &held["rule"]),
        (&json!("pending"), &json!("look at lab machines"))
    );

    let approved = rig.wait_for(
        text(&call(&rig, 2, json!({"vendor": "Dell Inc."}))["id"]),
        "state",
        "done",
    );
    assert_eq!(
        (&approved["server_type"], &approved["rule"]),
        (&json!("note"), &json!("dell"))
    );

    let by_network = rig.wait_for(text(&call(&rig, 3, json!({}))["id"]), "state", "done");
    assert_contains(text(&by_network["auto_approval"]), "auto_approve");
    assert_contains(
        text(&by_network["rule_reason"]),
        "the nearest, `dell`, needs vendor = dell*, and it has none",
    );
}

#[test]
#[cfg(unix)]
fn a_rule_that_has_reached_its_limit_holds_even_after_a_restart() {
    let mut rig = with_web(&format!("{RULES}{NOTE}"));
    for number in [1, 2] {
        rig.wait_for(
            text(&call(&rig, number, json!({"vendor": "Dell"}))["id"]),
            "state",
            "done",
        );
    }
    rig.restart();

    let third = rig.callback(text(&call(&rig, 3, json!({"vendor": "Dell"}))["id"]));
    assert_eq!(third["state"], "pending");
    assert_contains(text(&third["auto_approval"]), "has reached its max_per_hour of 2");
    rig.run(&["rules"]).expect(0, "approve as note, 2 of 2 this hour");
}

#[test]
#[cfg(unix)]
fn neither_a_rule_nor_a_row_overrides_the_type_of_a_token() {
    let mut rig = with_web(&format!("{RULES}{NOTE}"));
    rig.token = rig.token(&["for-web", "--type", "web"]);
    rig.edit_config("token = \"rack\"", "token = \"for-*\"");
    import(&rig, "name,serial,type\nlisted,A1B,note\n");

    let id = text(&call(&rig, 1, json!({"vendor": "Dell", "serial": "A1B"}))["id"]).to_owned();
    let callback = rig.wait_for(&id, "state", "done");
    assert_eq!(
        (&callback["server_type"], &callback["rule"]),
        (&json!("web"), &json!("dell"))
    );
    assert_eq!(column(&callback["notices"], "code"), ["row_type_ignored"]);
}

#[test]
#[cfg(unix)]
fn rules_test_says_what_would_happen_and_changes_nothing() {
    let rig = with_web(NOTE);
    call(&rig, 1, json!({"model": "ThinkPad T14"}));
    call(&rig, 2, json!({"vendor": "Dell"}));
    // Two records of one machine, which both get a warning.
    call(&rig, 3, json!({"vendor": "Dell", "serial": "A1B"}));
    call(&rig, 3, json!({"serial": "C2D"}));
    rig.configure(&format!("{API}{WEB}{RULES}{NOTE}"));
    let before = (rig.json(&["callbacks"]).as_array().unwrap().len(), rig.json(&["audit"]));

    let tested = rig.json(&["rules", "test"]);
    assert_eq!(column(&tested, "rule"), ["no laptops", "dell", "dell", "null"]);
    assert_eq!(column(&tested, "then"), ["deny", "approve", "approve", "null"]);
    assert_eq!(column(&tested, "outcome"), ["deny", "approve", "hold", "hold"]);
    assert_contains(text(&tested[2]["why"]), "duplicate MAC");
    assert_eq!(column(&rig.json(&["rules", "test", "2"]), "id"), ["2"]);
    assert_eq!((4, rig.json(&["audit"])), before);
}

#[test]
fn a_mistake_in_a_rule_is_a_config_error_with_its_line() {
    let site = Site::without_config();
    let good = "[[rules]]\nname = \"first\"\nwhen = { os = \"x\" }\nthen = \"hold\"\n[[rules]]\n";

    for (when, rest, line, words) in [
        ("{ serail = \"A*\" }", "then = \"hold\"", 7, "did you mean `serial`?"),
        ("{}", "then = \"deny\"", 7, "at least one condition"),
        (
            "{ expected = true }",
            "then = \"hold\"",
            7,
            "\"*\" stands for any value",
        ),
        ("{ serial = [] }", "then = \"hold\"", 7, "would match nothing"),
        ("{ network = \"10.20/16\" }", "then = \"hold\"", 7, "network"),
        ("{ mac = \"52:54\" }", "then = \"hold\"", 7, "neither a MAC nor a glob"),
        ("{ source = \"cloud-init\" }", "then = \"hold\"", 7, "phone-home"),
        ("{ expected = \"order\" }", "then = \"approve\"", 7, "trust_claims"),
        ("{ token = [\"rack\", \"*\"] }", "then = \"approve\"", 7, "trust_claims"),
        (
            "{ network = [\"0.0.0.0/1\", \"128.0.0.0/1\"] }",
            "then = \"approve\"",
            7,
            "trust_claims",
        ),
        ("{ os = \"x\" }", "then = \"allow\"", 8, "approve"),
        (
            "{ os = \"x\" }",
            "then = \"hold\"\ntype = \"absent\"",
            9,
            "there is no type `absent`",
        ),
        (
            "{ os = \"x\" }",
            "then = \"deny\"\nmax_per_hour = 3",
            9,
            "limits approvals",
        ),
    ] {
        site.write(
            "config.toml",
            &format!("{good}name = \"second\"\nwhen = {when}\n{rest}\n"),
        );
        site.run(&["rules"])
            .expect(2, &format!("line {line}:"))
            .expect(2, words);
    }

    site.write(
        "config.toml",
        &format!("{good}name = \"second\"\nwhen = {{ expected = \"order\" }}\nthen = \"approve\"\ntrust_claims = true"),
    );
    site.run(&["doctor"]).expect(0, "there is no expected = order");
}

#[test]
fn a_rule_decides_requests_at_a_gate_and_two_people_accept_a_key() {
    let (salt, site) = (FakeSalt::start(), Site::without_config());
    let rules = "[types.db]\nstate = \"db\"\nminions = [\"db*\"]\napprovers = 2\n\
        [[rules]]\nname = \"tests\"\nwhen = { source = \"salt\", hostname = \"test*\" }\nthen = \"deny\"\n\
        [[rules]]\nname = \"databases\"\nwhen = { type = \"db\" }\nthen = \"approve\"\ntrust_claims = true\n";
    salt.serve(&site, &format!("\n{rules}"));
    let _server = site.serve();
    for minion in ["test1", "db1"] {
        salt.master().put(PENDING, minion, public_key(minion));
    }

    site.wait_for(&id_of(&site, "test1"), "state", "denied");
    let id = id_of(&site, "db1");
    site.wait_for(&id, "reason", "needs a second approver; hostgate was the first");
    site.run(&["approve", &id, "--wait"]).expect(0, "done");
    assert_eq!(column(&site.callback(&id)["approvals"], "by"), ["hostgate", "tester"]);
}

#[test]
#[cfg(unix)]
fn a_test_holds_what_cannot_be_planned_and_a_row_that_is_dropped_takes_its_ruling_with_it() {
    let rig = with_web(RULE);
    rig.write("order.csv", "name,serial,groups\nnode01,G0WQ001,admins\n");
    rig.run_line("expected import order.csv --list order")
        .expect(0, "1 added");
    let id = text(&call(&rig, 1, json!({"serial": "G0WQ001"}))["id"]).to_owned();
    rig.wait_for(&id, "auto_approval", "does not allow the group admins");

    let tested = &rig.json(&["rules", "test", &id])[0];
    assert_eq!(tested["outcome"], "hold");
    assert_contains(text(&tested["why"]), "does not allow the group admins");

    import(&rig, "name,serial\nnode02,G0WQ002\n");
    assert_eq!(rig.callback(&id)["rule"], Value::Null);
    rig.run_line("expected import order.csv --list order")
        .expect(0, "no change");
}
