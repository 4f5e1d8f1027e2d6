//! Long lists are filtered, sorted and paged by the engine, from blocks of text that it saves.

use rusqlite::Connection;
use serde_json::{Value, json};

use super::local_rig;
use crate::support::rig::Rig;
use crate::support::site::machine;
use crate::support::terminal::Terminal;
use crate::support::{column, wait_until};
use crate::team::bulk::{add_audit_entries, copy_first_callback};
use crate::team::shared::Api;

/// Callbacks 1 to 5999 are copies of one another, and 6000 is the only one of type `broken`.
fn long_queue() -> Rig {
    let mut rig = local_rig();
    rig.call("note", 1);
    rig.crash();
    copy_first_callback(&rig, 5998);
    add_audit_entries(&rig, 3000, 5);
    rig.restart();
    rig.call("broken", 2);
    rig
}

fn saved_blocks(rig: &Rig) -> u32 {
    let store = Connection::open(rig.path("state/hostgate.db")).unwrap();
    store
        .query_row(
            "SELECT count(*) FROM search_blocks WHERE list = 'callbacks'",
            [],
            |row| row.get(0),
        )
        .unwrap()
}

#[test]
fn a_search_gives_the_rows_around_a_place_and_follows_changes_to_saved_blocks() {
    let rig = long_queue();
    let (api, token) = (Api::of(&rig), rig.token(&["wall", "--role", "viewer"]));
    let search = |filter: &str, reversed: bool, around: Value| {
        let search = json!({"filter": filter, "sort": "ID", "reversed": reversed, "around": around, "limit": 3});
        let (status, mut answer) = api.ask(&token, &json!({"search_callbacks": {"search": search}}));
        assert_eq!(status, 200, "{answer}");
        let found = answer["search_callbacks"].take();
        format!(
            "{} after {} of {}",
            column(&found["rows"], "id").join(" "),
            found["before"],
            found["matching"]
        )
    };
    wait_until("every full block is saved", || saved_blocks(&rig) == 11);

    assert_eq!(search("type:note", false, json!("top")), "1 2 3 after 0 of 5999");
    assert_eq!(
        search("type:note", false, json!("bottom")),
        "5997 5998 5999 after 5996 of 5999"
    );
    assert_eq!(search("", true, json!({"row": 512})), "513 512 511 after 5487 of 6000");
    assert_eq!(search("52-54-00-00-00-02", false, json!("top")), "6000 after 0 of 1");

    rig.run(&["deny", "700", "--reason", "needle"]).expect(0, "");
    assert_eq!(search("needle", false, json!("top")), "700 after 0 of 1");
    wait_until("its block is saved again", || saved_blocks(&rig) == 11);
    assert_eq!(search("state:denied|failed", false, json!("top")), "700 after 0 of 1");
    assert_eq!(
        search("!needle", false, json!({"row": 701})),
        "699 701 702 after 698 of 5999"
    );
}

#[test]
fn a_remote_console_reaches_every_row_and_marks_no_more_than_its_limit() {
    let rig = long_queue();
    let remote = Api::of(&rig).jump_host(&rig.token(&["night", "--role", "operator"]));
    let mut console = Terminal::open(&remote, &[]);

    console
        .press("1")
        .see(" 6000 ─")
        .press("*")
        .see("6000 rows match, and the limit is 5000");
    console
        .press("G")
        .see_line(&["▸ 6000", &machine(2).host])
        .press("g")
        .see("▸ 1 ");
    console
        .press("6")
        .see("call")
        .filter("host2999")
        .see("1 of 30")
        .see_line(&["▸", "host2999"]);

    console
        .press("1")
        .filter("type:broken")
        .press("*")
        .see("1 marked")
        .press("d")
        .see("Deny 1 callback")
        .press("y");
    rig.wait_for("6000", "state", "denied");
    assert_eq!(rig.json(&["status"])["counts"]["pending"], 5999);
}

#[test]
fn a_pause_or_a_reload_leaves_the_cursor_far_down_a_list() {
    let rig = long_queue();
    let mut console = Terminal::open(&rig, &[]);
    console
        .press("1")
        .see(" 6000 ─")
        .press("G")
        .see("▸ 6000")
        .press("kk")
        .see("▸ 5998");

    rig.run(&["pause"]).expect(0, "");
    console.see("paused by tester").press("\x12");
    rig.run(&["deny", "5999"]).expect(0, "");

    console
        .see_line(&["▸ 5998", "pending"])
        .see_no("   5999  pending")
        .see("▸ 5998");
}

#[test]
fn when_marked_rows_leave_the_filter_the_cursor_stays_near_and_the_marks_are_pointed_out() {
    let rig = long_queue();
    let mut console = Terminal::open(&rig, &[]);
    console
        .see("to decide")
        .press("1")
        .filter("state:pending")
        .see("6000 of 6000")
        .see_no("searching")
        .press("jj  k")
        .see("2 marked");

    rig.run(&["deny", "4", "5"]).expect(0, "");

    console
        .see("5998 of 6000")
        .see("▸ 6 ")
        .press("a")
        .see("Approve 1 callback")
        .see("1 marked row is skipped");
}

#[test]
fn the_first_screen_marks_nothing_while_it_has_only_a_part_of_the_queue() {
    let rig = long_queue();
    let mut console = Terminal::open(&rig, &[]);

    console
        .see("6000 to decide")
        .filter("broken")
        .see("/broken · view 1 has them all")
        .press("*")
        .see("only the first of many rows");
}
