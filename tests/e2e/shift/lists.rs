//! `--since` and `--csv` on lists, and their keys in the console.

use rusqlite::Connection;
use serde_json::json;

use super::{fail, local_rig, saved_file};
use crate::support::rig::Rig;
use crate::support::site::machine;
use crate::support::terminal::{ENTER, Terminal};
use crate::support::{assert_contains, column};

fn add_old_entry(rig: &Rig) {
    let sql = "INSERT INTO audit (at, actor, action, target, reason)
               VALUES ((unixepoch() - 36000) * 1000, 'root', 'purge', 'prov_old', '')";
    Connection::open(rig.path("state/hostgate.db"))
        .unwrap()
        .execute(sql, [])
        .unwrap();
}

#[test]
fn since_takes_a_duration_or_a_time() {
    let rig = local_rig();
    add_old_entry(&rig);
    rig.call("note", 1);
    let actions = |since: &str| {
        column(
            &rig.json(&["audit", "--since", since, "--filter", "action:purge|call"]),
            "action",
        )
    };
    let an_hour_ago = jiff::Timestamp::now() - jiff::SignedDuration::from_hours(1);

    assert_eq!(actions("8h"), ["call"]);
    assert_eq!(actions(&an_hour_ago.strftime("%H:%M").to_string()), ["call"]);
    assert_eq!(actions("2020-01-01"), ["purge", "call"]);
    assert_eq!(rig.json(&["callbacks", "--since", "0s"]), json!([]));

    rig.run_line("audit --since yesterday")
        .expect(2, "is not a duration or a time");
    rig.run_line("audit --since 18446744073709551615s1000000000ns")
        .expect(2, "is not a duration or a time");
    rig.run_line("audit --since 2999-01-01").expect(2, "in the future");
    rig.run_line("types --since 1h").expect(2, "no time");
}

#[test]
fn every_list_prints_csv_with_a_header_and_whole_rows() {
    let rig = local_rig();
    fail(&rig, 1);

    for list in [
        "callbacks --all",
        "callbacks --refused",
        "jobs",
        "audit",
        "inventories",
        "hosts local",
        "find prov",
        "types",
        "purge",
        "token list",
        "expected",
        "expected lists",
        "rules",
    ] {
        let text = rig.run_line(&format!("{list} --csv")).expect(0, ",").out;
        let mut reader = csv::Reader::from_reader(text.as_bytes());
        assert!(
            reader
                .headers()
                .unwrap()
                .iter()
                .all(|title| title == title.to_uppercase()),
            "{list}: {text}"
        );
        assert!(reader.records().all(|record| record.is_ok()), "{list}: {text}");
    }
    rig.run_line("jobs --csv --json").expect(2, "give one of them");
}

#[test]
fn no_cell_of_a_command_or_of_the_consoles_export_is_a_formula() {
    let rig = local_rig();
    let id = rig.call("note", 1);
    rig.run(&["deny", &id, "--reason", "=HYPERLINK(\"x\"), or so"])
        .expect(0, "");
    let safe_cell = "\"'=HYPERLINK(\"\"x\"\"), or so\"";

    rig.run_line("audit --csv").expect(0, safe_cell);

    Terminal::open(&rig, &[])
        .press("6")
        .see("HYPERLINK")
        .filter("action:deny")
        .see("1 of")
        .press("E")
        .see("saved");
    let exported = saved_file(&rig, "hostgate-audit-");
    assert_contains(&exported, safe_cell);
    assert_eq!(exported.lines().count(), 2);
}

#[test]
fn the_console_narrows_a_list_to_a_period() {
    let rig = local_rig();
    add_old_entry(&rig);
    rig.call("note", 1);

    let mut console = Terminal::open(&rig, &[]);
    console
        .press("6")
        .see("prov_old")
        .press("wsoon")
        .press(ENTER)
        .see("is not a duration");
    console
        .press("\x158h")
        .press(ENTER)
        .see("/since:8h")
        .see_no("prov_old")
        .see(&machine(1).host);
}
