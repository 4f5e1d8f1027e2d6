//! What a new user meets: the demo, and a plain start with no config.

use crate::support::site::{Site, finish};
use crate::support::terminal::{ENTER, ESC, Terminal};
use crate::support::{assert_contains, column};

#[test]
fn the_demo_lets_you_approve_deny_cancel_relaunch_and_purge_and_leaves_nothing_behind() {
    let site = Site::without_config();
    let mut demo = Terminal::open(&site, &["demo"]);

    demo.see("DEMO")
        .see("unknown type")
        .see("duplicate MAC")
        .see_line(&["failed", "legacy", "Install package"]);

    demo.filter("abcdef")
        .press("a")
        .see("Approve 1 callback")
        .see_line(&["Name", "web25"])
        .press("y")
        .see_no("Approve 1")
        .see_line(&["done", "web25", "now web25 in local:fleet"]);
    demo.filter("webb")
        .press("d")
        .see("Deny 1 callback")
        .press("y")
        .see_no("Deny 1")
        .see_line(&["denied", "webb"]);
    demo.filter("storage")
        .see_line(&["running", "storage"])
        .press("c")
        .see("Cancel 1 callback")
        .press("y")
        .see_no("Cancel 1");
    demo.see_line(&["canceled", "storage"])
        .press("r")
        .see("Relaunch 1 callback")
        .see("Variables")
        .press("y")
        .see_no("Relaunch 1")
        .see_line(&["running", "storage"]);
    demo.press("5")
        .see_line(&["stale", "prov_525400de0001"])
        .press("p")
        .see("Purge 3 hosts")
        .press("y")
        .see("3 of 3");
    demo.press(ESC)
        .see_no("prov_525400de0001")
        .see_line(&["not stale", "prov_525400de0004"]);

    // The question rests on the engine's status, which can arrive a moment after the rows. The header shows it.
    demo.see_line(&["DEMO", "1 running"]);
    demo.press("q").see("interrupt 1 local job").press("y");

    assert_eq!(demo.exit_code(), 0);
    assert!(demo.is_restored());
    assert_eq!(
        std::fs::read_dir(site.root()).unwrap().count(),
        0,
        "the real home is not touched"
    );
}

#[test]
fn with_no_config_the_screen_shows_a_first_callback_that_works() {
    let mut site = Site::without_config();
    // A first start writes the starter config, whose fixed port may be in use on a busy machine.
    let mut console = Terminal::open(&site, &[]);

    console.see("No machine has called in yet").press("q").exit_code();

    assert_contains(&site.read("config.toml"), "# A server type says what to run");
    site.edit_config("127.0.0.1:8470", "127.0.0.1:0");

    let mut console = Terminal::open(&site, &[]);
    console.see("hostgate token create first").see("macaddress=");
    let text = console.text();
    let script: Vec<&str> = text
        .lines()
        .skip_while(|line| !line.contains("TOKEN="))
        .take(4)
        .collect();
    let folder = std::path::Path::new(crate::support::site::BINARY).parent().unwrap();
    site.env
        .insert("PATH".into(), format!("{}:{}", folder.display(), site.env["PATH"]));
    finish(
        std::process::Command::new("sh").env_clear().envs(&site.env),
        &script.join("\n"),
    )
    .expect(0, "pending");

    console
        .see("prov_525400abcdef")
        .press("a")
        .see("Approve 1")
        .see("command echo")
        .press("y")
        .see_no("Approve 1")
        .see("host removed")
        .press("l")
        .see("hello from hostgate");
    console
        .press(ESC)
        .press(ENTER)
        .see("timeline")
        .see_line(&["approve by tester"])
        .see("remove host");

    assert_eq!(column(&site.json(&["callbacks", "--all"]), "state"), ["done"]);
}

#[test]
fn a_bad_config_is_told_on_the_normal_screen() {
    let site = Site::new("[jobs]\nmax_runing = 2");
    let mut console = Terminal::open_sized(&site, &[], (200, 24));
    assert_eq!(console.exit_code(), 2);

    console.see("did you mean `max_running`?");

    assert!(console.is_restored());
}

#[test]
fn without_a_terminal_the_console_points_to_the_commands() {
    Site::without_config().run(&[]).expect(2, "needs a terminal");
}

#[test]
fn a_port_that_is_taken_is_an_alert_and_the_console_works_on() {
    let taken = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let site = Site::new(super::TYPES);
    site.edit_config("127.0.0.1:0", &taken.local_addr().unwrap().to_string());
    Terminal::open(&site, &[])
        .see("cannot listen on")
        .press("4")
        .see_line(&["web", "ok"]);
}
