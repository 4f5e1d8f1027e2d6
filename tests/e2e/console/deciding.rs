//! Dialogs: what they act on, what confirms them, and what they report.

use serde_json::json;

use super::{Fixture, TYPES};
use crate::support::site::{Site, machine};
use crate::support::terminal::{ENTER, ESC, Terminal};
use crate::support::{assert_contains, column};

#[test]
fn a_row_that_arrives_while_a_dialog_is_open_is_not_acted_on() {
    let mut fixture = Fixture::local();
    let first = fixture.send_callback("web", 1);

    fixture.console.press("*a").see("Approve 1 callback");
    let second = fixture.listener.call(&fixture.token, "web", 2);
    fixture
        .console
        .see("2 pending")
        .press("y")
        .see_line(&["done", &machine(1).host]);

    assert_eq!(fixture.site.callback(&first)["state"], "done");
    assert_eq!(fixture.site.callback(&second)["state"], "pending");
}

#[test]
fn a_row_that_leaves_while_a_dialog_is_open_does_not_pass_the_action_to_its_neighbour() {
    let mut fixture = Fixture::local();
    let first = fixture.send_callback("web", 1);
    let second = fixture.send_callback("web", 2);

    fixture
        .console
        .filter("state:pending")
        .press("a")
        .see_line(&["Target", &machine(1).host]);
    fixture.site.json(&["deny", &first]);

    fixture
        .console
        .see("1 pending")
        .press("y")
        .see("already denied by tester");

    assert_eq!(fixture.site.callback(&second)["state"], "pending");
}

#[test]
fn a_warning_or_a_plan_that_changes_behind_a_dialog_stops_the_approval() {
    let mut fixture = Fixture::local();
    let id = fixture.send_callback("web", 1);

    fixture.console.press("a").see("Variables");
    fixture.listener.post_callback(
        "127.1.0.9",
        &fixture.token,
        &json!({"server_type": "web", "macaddress": machine(1).mac}),
    );
    fixture
        .console
        .see("2 pending")
        .press("y")
        .see("changed after you looked")
        .press(ESC)
        .see("duplicate MAC");

    fixture.console.press("a").see("Variables");
    fixture.site.edit_config("[\"true\"]", "[\"true\", \"--other\"]");
    fixture.site.json(&["types"]);
    fixture.console.press("y").see("changed after you looked");

    assert_eq!(fixture.site.callback(&id)["state"], "pending");
}

#[test]
fn enter_a_key_release_and_a_paste_never_confirm() {
    let mut fixture = Fixture::local();
    let id = fixture.send_callback("web", 1);

    fixture
        .console
        .press("\x1b[200~ay\x1b[201~")
        .see("pasted text was ignored");
    // The press and release of `a`, then the release alone of `y`, as terminals that report both send them.
    fixture
        .console
        .press("\x1b[97;1:1u\x1b[97;1:3u\x1b[121;1:3u")
        .see("Approve 1 callback")
        .press(ENTER)
        .see("Enter never does");
    fixture
        .console
        .press("\x1b[27;1:1u\x1b[27;1:3u")
        .see_no("Approve 1 callback");

    assert_eq!(fixture.site.callback(&id)["state"], "pending");
}

#[test]
fn a_bulk_approval_reports_each_item_and_goes_on_past_a_failure() {
    let mut fixture = Fixture::local();
    for (number, server_type) in [(1, "web"), (2, "nonesuch"), (3, "db"), (4, "web")] {
        fixture.send_callback(server_type, number);
    }
    fixture
        .console
        .press("   a")
        .see("Approve 3 callbacks")
        .press("y")
        .see("3 of 3, 1 not done");

    fixture
        .console
        .see_line(&["✗", &machine(2).host, "choose its type"])
        .see_line(&["✓", &machine(3).host]);
    fixture
        .console
        .see_line(&["╰", "esc close"])
        .press("2")
        .see("press esc to close these results");
    fixture.site.wait_for("3", "state", "done");
    assert_eq!(
        column(&fixture.site.json(&["callbacks", "--filter", "state:pending"]), "id"),
        ["2", "4"]
    );
}

#[test]
fn an_approval_can_take_another_type_and_a_reason() {
    let mut fixture = Fixture::local();
    let id = fixture.send_callback("nonesuch", 1);

    fixture
        .console
        .press("a")
        .see("choose its type")
        .see_no("y yes")
        .see_no("y confirm")
        .press("t")
        .see("command echo")
        .see("y yes")
        .press("rany yard\r")
        .see("any yard")
        .press("y");
    let done = fixture.site.wait_for(&id, "state", "done");
    assert_eq!(done["server_type"], "db");
    assert_contains(&done["timeline"].to_string(), "as db: any yard");
}

#[test]
fn a_key_that_cannot_act_says_why() {
    let mut fixture = Fixture::local();
    fixture.send_callback("web", 1);

    fixture
        .console
        .press("c")
        .see("only a queued or running one can be canceled")
        .press("l")
        .see("no job has run");
    fixture.console.press("2a").see("a works in Now, Callbacks");
}

#[test]
fn a_read_only_console_offers_nothing_and_starts_nothing() {
    let site = Site::new(TYPES);
    let server = site.serve();
    let token = site.token(&["rack"]);
    let queued = server.call(&token, "web", 1);
    server.call(&token, "web", 2);
    drop(server);
    site.json(&["approve", &queued]);
    let mut console = Terminal::open(&site, &["--read-only"]);

    console
        .see("READ-ONLY")
        .see("/ filter")
        .see(&machine(2).host)
        .press("a")
        .see("read-only");

    assert!(!console.text().contains("a approve"));
    console.press("4").see_line(&["web", "ok"]);

    assert_eq!(site.callback(&queued)["state"], "queued");
}

#[test]
fn pausing_holds_an_approval_until_it_is_resumed() {
    let mut fixture = Fixture::local();
    fixture.send_callback("web", 1);

    fixture
        .console
        .press("z")
        .see("Pause web")
        .press("y")
        .see("paused web;")
        .see("! web is paused by tester")
        .press("a")
        .see("it will wait")
        .press("y");
    fixture
        .console
        .see(": approved")
        .see_line(&["queued", "web is paused"])
        .press("z")
        .see("Resume web")
        .press("y")
        .see_line(&["done", &machine(1).host]);
}

#[test]
fn the_config_is_edited_from_the_types_view_and_a_bad_edit_changes_nothing() {
    let mut site = Site::new(TYPES);
    let editor = site.write("editor", "#!/bin/sh\ncat addition >> \"$1\"\n");
    site.env.insert("EDITOR".into(), editor.display().to_string());
    let Fixture { mut console, site, .. } = Fixture::new(site);
    site.write("addition", "[types.cache]\ncommand = [\"true\"]\n");

    console
        .press("4")
        .see_line(&["web", "ok"])
        .press("e")
        .see_line(&["cache", "ok"]);
    site.write("addition", "[types.broken]\ncomand = 1\n");
    console
        .press("e")
        .see("the old config stays in force")
        .see_line(&["cache", "ok"]);
}

#[test]
fn refused_calls_are_one_key_away() {
    let mut fixture = Fixture::local();
    fixture
        .listener
        .post_callback("127.1.0.7", "stale", &json!({"server_type": "web"}));

    fixture
        .console
        .see("1 refused")
        .press("x")
        .see_line(&["127.1.0.7", "401", "not known"]);
}

#[test]
fn the_cursor_moves_on_to_the_next_waiting_host_and_hidden_marks_are_pointed_out() {
    let mut fixture = Fixture::local();
    for number in 1..=3 {
        fixture.send_callback("web", number);
    }

    fixture
        .console
        .press("d")
        .see("Deny 1")
        .press("y")
        .see(": denied")
        .see_line(&["▸", &machine(2).host]);

    fixture
        .console
        .press(" ")
        .filter(&machine(3).host)
        .press("*a")
        .see("Approve 2")
        .see("the filter hides 1 marked row");
}

#[test]
fn keys_do_nothing_on_a_screen_too_small_to_show_what_they_would_do() {
    let mut fixture = Fixture::local();
    let id = fixture.send_callback("web", 1);

    fixture.console.resize((80, 11));
    fixture.console.see("hostgate needs 40x12").press("dyq");

    assert_eq!(fixture.console.exit_code(), 0);
    assert_eq!(fixture.site.callback(&id)["state"], "pending");
}
