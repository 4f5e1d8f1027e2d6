//! Consoles and commands that know several addresses, and what they show of the replicas.

use super::NOTE;
use crate::support::column;
use crate::support::replicas::Replicas;
use crate::support::site::{Site, machine};
use crate::support::terminal::{ESC, Terminal};

#[test]
fn a_console_moves_on_from_a_replica_that_is_frozen_cut_off_or_killed() {
    let mut replicas = Replicas::start(&Site::new(NOTE), 3);
    let laptop = replicas.laptop();
    let mut console = Terminal::open(&laptop, &[]);
    console
        .see("live")
        .press("V")
        .see_line(&["r0", "leader", "this console uses it"]);

    replicas[0].server().freeze();
    console.see_line(&["r1", "this console uses it"]);
    replicas[1].network.cut();
    console.see_line(&["r2", "leader", "this console uses it"]);

    replicas[0].server().thaw();
    replicas.all[2].kill();
    console.see_line(&["r0", "leader", "this console uses it"]).press(ESC);

    replicas[0].listener().call(&replicas.token, "note", 1);
    console
        .see_line(&["pending", &machine(1).host])
        .press("a")
        .see("Approve 1 callback")
        .press("y");
    console.see_line(&["done", &machine(1).host]);
}

#[test]
fn a_console_says_that_the_database_is_away_and_recovers_by_itself() {
    let mut replicas = Replicas::start(&Site::new(NOTE), 2);
    let mut console = Terminal::open(&replicas[1], &[]);
    replicas[0].listener().call(&replicas.token, "note", 1);
    console.see("1 pending");

    replicas.postgres.crash();
    console.see("NO DATABASE").see("database cannot be reached");

    replicas.postgres.start();
    console.see_no("NO DATABASE").see("live");
}

#[test]
fn a_command_skips_the_replicas_that_are_down_and_says_so_if_all_are() {
    let mut replicas = Replicas::start(&Site::new(NOTE), 2);
    let laptop = replicas.laptop();
    let id = replicas[0].listener().call(&replicas.token, "note", 1);

    replicas.all[0].kill();
    laptop.run(&["approve", &id, "--wait"]).expect(0, "done");
    assert_eq!(
        column(&laptop.json(&["audit", "--filter", "action:approve"]), "actor"),
        ["ada"]
    );

    replicas.all[1].kill();
    laptop.run(&["status"]).expect(1, "none of the 2 servers can answer");
}
