//! Choosing a name, groups and variables in the console's dialogs.

use super::*;
use crate::support::awx::{Behavior, PROVISION_LINUX, Template};
use crate::support::terminal::{ENTER, ESC, Terminal};

/// Ctrl-U, which empties a field.
const CLEAR: &str = "\x15";

#[test]
fn the_dialog_shows_and_changes_where_the_machine_goes_and_h_follows_it_there() {
    let (awx, rig) = with_group_web(TO_WEB);
    awx.add_group(PRODUCTION, "db");
    awx.add_host(PRODUCTION, Host::new("db01"));
    rig.call("RHEL", 1);
    let mut console = Terminal::open(&rig, &[]);

    console
        .see(&machine(1).host)
        .press("a")
        .see_line(&["Name", "web01"])
        .see_line(&["Inventory", "Production"]);
    console
        .press(&format!("N{CLEAR}db01{ENTER}"))
        .see("has a host called db01");
    console.press("A").see("whose existing host it takes over");
    console.press(&format!("m{CLEAR}db{ENTER}")).see_line(&["Groups", "db"]);
    console
        .press(&format!("vrack='r 7'{ENTER}"))
        .see("rack = r 7 (by tester)");
    console.press("y").see_line(&["done", "  now db01 in"]);

    console.press("h").see_line(&["db01", "127.1.0.1", "Production", "db"]);
    assert_eq!(awx.host(PRODUCTION, "db01").unwrap().groups, ["db"]);
    assert_eq!(awx.launches()[0].extra_vars["rack"], "r 7");
}

#[test]
fn marked_machines_are_shown_their_own_names_and_a_relaunch_says_where_it_starts() {
    let (awx, rig) = with_group_web(&format!("then = [{{ template = \"Harden\" }}]\n{TO_WEB}"));
    let harden = awx.add_template(Template::new("Harden"));
    awx.set_behavior(harden, Behavior::fail_task("Close ports", "no firewall"));
    let ids = [1, 2].map(|number| rig.call("RHEL", number));
    let mut console = Terminal::open(&rig, &[]);

    console
        .see(&machine(2).host)
        .press("*a")
        .see("becomes web01")
        .see("becomes web02");
    console.press("y").see("2 of 2").press(ESC);
    for id in &ids {
        rig.ends(id, "failed", "stage 2 of 2");
    }

    console
        .see_no("running")
        .press("r")
        .see_line(&["Starts at", "stage 2 of 2"]);
    console
        .press("s")
        .see("all of them run again")
        .see_no("Starts at")
        .see_line(&["Name", "web0"])
        .press("y");
    crate::support::wait_until("the first stage runs again", || {
        awx.launches()
            .iter()
            .filter(|job| job.template == Some(PROVISION_LINUX))
            .count()
            == 3
    });
}

#[test]
fn marked_machines_that_are_relaunched_as_another_type_each_get_a_number() {
    let other =
        "[types.db]\ntemplate = \"Provision Linux\"\nhandover = { inventory = \"Production\", name = \"db{n:02}\" }";
    let (awx, rig) = with_group_web(&format!("{TO_WEB}\n{other}"));
    awx.set_behavior(PROVISION_LINUX, Behavior::fail_task("Close ports", "no firewall"));
    for number in [1, 2] {
        rig.ends(&rig.start("RHEL", number), "failed", "no firewall");
    }
    let mut console = Terminal::open(&rig, &[]);

    console.see("web01").see("web02").press("*r").see("becomes web02");
    console.press("t").see("◂ RHEL ▸");
    console.press("t").see("becomes db01").see("becomes db02");
    console.press("y").see("2 of 2");
    crate::support::wait_until("both run again", || awx.launches().len() == 4);
}

#[test]
fn a_marked_machine_that_its_list_names_takes_no_number_from_the_next() {
    let (_awx, rig) = with_group_web(TO_WEB);
    let rows = format!("name,mac\ndb01,{}\n,{}\n", machine(1).mac, machine(2).mac);
    rig.write("order.csv", &rows);
    rig.json(&["expected", "import", "order.csv", "--list", "order", "--type", "RHEL"]);
    for number in [1, 2] {
        rig.call("RHEL", number);
    }

    let mut console = Terminal::open(&rig, &[]);
    console.see(&machine(2).ip).press("*a").see("becomes db01");
    console.see("y yes").see("becomes web01").see_no("web02");
}
