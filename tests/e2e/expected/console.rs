//! Lists, rules and second approvals in the console.

use super::*;
use crate::support::terminal::{ENTER, ESC, TAB, Terminal};
use crate::team::shared::Api;

#[test]
fn an_admin_imports_a_list_and_sees_its_progress_and_the_exceptions() {
    let rig = with_web(RULE);
    rig.write("order.csv", &rack::vendors_file(3));
    let mut console = Terminal::open(&rig, &[]);

    console
        .see("No machine has called")
        .press("8")
        .see("No machine is expected yet")
        .press("a")
        .see("Import an expected list");
    console
        .press(&format!("absent.csv{TAB}order{TAB}web{TAB}{ENTER}"))
        .see("absent.csv does not exist");
    std::fs::rename(rig.path("order.csv"), rig.path("absent.csv")).unwrap();
    console.press(ENTER).see_line(&["order", "0 of 3 arrived"]);

    rack::call(&rig, 1);
    rig.call("web", 9);
    console.see_line(&["order", "1 of 3 arrived", "awaits node02, node03"]);
    console
        .press(ENTER)
        .see_line(&["awaited", "node02", "G0WQ002"])
        .see_line(&["done", "node01"]);
    console
        .press("GR")
        .see("Reset 1 row")
        .press("y")
        .see_line(&["awaited", "node01"]);

    console
        .press("1")
        .see_line(&["pending", "unexpected"])
        .see_line(&["done", "node01", "order"]);
    console.filter("expected:no").see_no("node01").press(ESC);
    console
        .press("u")
        .see_line(&["order 4711", "approve", "expected = order"]);
    console.press("t").see_line(&["hold", "no rule matches"]);

    console
        .press("8d")
        .see("Remove 1 list")
        .press("y")
        .see("No machine is expected yet");
}

#[test]
fn the_second_person_sees_who_approved_first_why_and_with_what() {
    let rig = with_web("approvers = 2\n");
    let id = rig.call("web", 1);
    rig.run_line(&format!("approve {id} --reason 'ticket 7' --name chosen --var rack=7"))
        .expect(0, "");

    let remote = Api::of(&rig).jump_host(&rig.token(&["second", "--role", "operator"]));
    let mut console = Terminal::open(&remote, &[]);
    console
        .see("needs a second")
        .press("a")
        .see("first by tester: ticket 7")
        .see_line(&["Name", "chosen"]);
    console.see("rack = 7 (by tester)").press("y");

    rig.wait_for(&id, "reason", "now chosen");
    assert_eq!(rig.read("ran"), "chosen 7\n");
}
