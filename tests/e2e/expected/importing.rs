//! Lists from CSV files.

use super::*;
use crate::handover::with_group_web;
use crate::support::awx::PRODUCTION;
use crate::team::shared::{Api, files_under};

#[test]
fn a_rack_goes_from_the_vendors_file_to_production_and_only_the_exceptions_are_left() {
    let (awx, rig) = with_group_web(&format!("{}{RULE}", crate::handover::TO_WEB));
    rig.write("order.csv", &rack::vendors_file(rack::ORDERED));
    rig.run_line("expected import order.csv --list Order --type RHEL")
        .expect(0, "40 rows (40 added)");

    rack::arrive(&rig);

    let mut members = awx.members(PRODUCTION, "web");
    members.sort();
    assert_eq!(members, Vec::from_iter((1..=rack::ARRIVING).map(rack::name)));
    assert_eq!(
        awx.host(PRODUCTION, "node07").unwrap().variable("ansible_host"),
        machine(7).ip
    );
    assert_eq!(awx.launches().len(), 37);

    let first = rig.callback("1");
    assert_eq!(
        first["expected"],
        json!({"list": "order", "name": "node01", "matched": ["mac", "serial"]})
    );
    assert_contains(text(&first["timeline"][1]["reason"]), "rule `order 4711`");
    for path in files_under(&rig.path("state")) {
        let bytes = std::fs::read(&path).unwrap_or_default();
        assert!(
            memchr::memmem::find(&bytes, b"planted-bmc").is_none(),
            "{}",
            path.display()
        );
    }
}

#[test]
fn one_mistake_imports_nothing_and_is_named_with_its_line() {
    let rig = with_web("");
    import(&rig, "name,serial\nkept,K1X\n");

    for (rest, words) in [
        (
            "b,6.37702E+15,,,",
            "line 3: column `serial`: `6.37702E+15` is in scientific notation",
        ),
        ("b,a1b,,,", "line 3: it has the same serial as line 2"),
        ("A,C2D,,,", "line 3: it has the same name as line 2"),
        ("b,NONE,,,", "line 3: it has no MAC, serial"),
        ("prov_b,C2D,,,", "only temporary hosts start with prov_"),
        ("b,C2D,webb,,", "did you mean web?"),
        ("b,C2D,,admins,", "does not allow the group admins"),
        ("b,C2D,,,{{ 7*7 }}", "rack holds Jinja"),
    ] {
        rig.write(
            "bad.csv",
            &format!("name,serial,type,groups,var:rack\na,A1B,,edge,r7\n{rest}\n"),
        );
        rig.run_line("expected import bad.csv --list order --type web")
            .expect(2, words);
    }
    assert_eq!(column(&rig.json(&["expected"]), "name"), ["kept"]);
}

#[test]
fn a_file_past_a_limit_is_refused_with_that_limit() {
    let site = Site::new(WEB);

    let rows: String = (0..200_001).map(|number| format!("S{number}X\n")).collect();
    site.write("long.csv", &format!("serial\n{rows}"));
    site.run_line("expected import long.csv --list order")
        .expect(2, "limit of 200000 rows");
    site.run_line("expected import /dev/zero --list order")
        .expect(2, "limit of 64 MiB");
}

#[test]
fn importing_again_updates_the_list_and_resets_no_row() {
    let rig = with_web(RULE);
    import(&rig, &rack::vendors_file(4));
    for number in [1, 2] {
        rack::call(&rig, number);
    }
    rack::wait_until_done(&rig, 2);

    // The first has another name, the second and the fourth are gone, the third has other hardware, and one is new.
    let change = import(&rig, "name,serial\nrenamed,G0WQ001\nnode03,SWAPPED\nnode05,G0WQ005\n");
    let counts = ["rows", "added", "changed", "removed", "kept"].map(|name| change[name].clone());
    assert_eq!(counts, [4, 1, 2, 1, 1]);

    let rows = rig.json(&["expected", "--list", "order"]);
    assert_eq!(column(&rows, "name"), ["renamed", "node02", "node03", "node05"]);
    assert_eq!(column(&rows, "state"), ["done", "done", "awaited", "awaited"]);
    assert_eq!(rig.callback(&rack::call(&rig, 3))["expected"], Value::Null);

    rig.run_line("expected remove ordr").expect(1, "did you mean order?");
    rig.run_line("expected remove order --reason delivered")
        .expect(0, "removed list order");
    assert_eq!(rig.json(&["expected"]), json!([]));
    assert_eq!(rig.callback("3")["unexpected"], false);
    assert_contains(
        text(&row(&rig.json(&["audit"]), "action", "remove_list")["reason"]),
        "4 rows: delivered",
    );
}

#[test]
fn only_an_admin_imports_and_a_large_file_goes_over_the_network() {
    let rig = with_web("");
    let api = Api::of(&rig);
    let rows: String = (0..18_000)
        .map(|number| format!("S{number}{}\n", "-padding".repeat(28)))
        .collect();

    for (role, code, words) in [("operator", 1, "needs admin"), ("admin", 0, "18000 added")] {
        let remote = api.jump_host(&rig.token(&[role, "--role", role]));
        remote.write(
            "order.csv",
            if code == 0 {
                format!("serial\n{rows}")
            } else {
                "serial\nA1B\n".into()
            }
            .as_str(),
        );
        remote
            .run_line("expected import order.csv --list order")
            .expect(code, words);
    }
    assert_eq!(row(&rig.json(&["audit"]), "action", "import_list")["actor"], "admin");
}
