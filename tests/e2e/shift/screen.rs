//! The cursor, the mouse, bursts of keys, leaving, and what the console says when something is away.

use serde_json::json;

use super::{fail, local_rig};
use crate::console::{Fixture, TYPES};
use crate::support::awx::{FakeAwx, OutsideJob, PRODUCTION};
use crate::support::rig::{Rig, awx_job};
use crate::support::site::{Site, machine};
use crate::support::terminal::{ENTER, ESC, Terminal};
use crate::team::shared::{API, Api};

const WHEEL_DOWN: &str = "\x1b[<65;10;10M";

#[test]
fn a_click_after_scrolling_selects_the_row_under_the_pointer_and_the_list_stays_put() {
    let rig = local_rig();
    (1..=100).for_each(|number| drop(rig.call("note", number)));
    let mut console = Terminal::open(&rig, &[]);
    console
        .see("100 pending")
        .click("Callbacks")
        .see_no("to decide")
        .see("▸ 1 ");
    console.press(&WHEEL_DOWN.repeat(21)).see("▸ 64 ");
    let place = |text: String| text.lines().position(|line| line.contains(&machine(60).host));
    let before = place(console.text());

    console.click(&machine(60).ip).see_line(&["▸ 60 ", &machine(60).ip]);

    assert_eq!(place(console.text()), before);
}

#[test]
fn a_cursor_that_was_never_moved_stays_at_the_top_and_otherwise_new_rows_are_announced() {
    let awx = FakeAwx::start();
    let add_jobs = |count| {
        (0..count)
            .map(|_| awx.add_job(OutsideJob::new(PRODUCTION, "")))
            .last()
            .unwrap()
    };
    add_jobs(1);
    let site = Site::on_awx(&awx, "");
    let mut console = Terminal::open(&site, &[]);
    console.press("2").see("awx:").press("1");

    let newest = add_jobs(20);
    console
        .press("2")
        .see(&format!("▸ {}", awx_job(newest)))
        .press("G")
        .see_no(&awx_job(newest));

    add_jobs(2);
    console.see("↑ 2 new above").press("g").see_no("new above");
}

#[test]
fn q_goes_back_from_a_jobs_output_and_asks_before_it_stops_the_listener() {
    let mut fixture = Fixture::local();
    fixture.send_callback("db", 1);
    fixture
        .console
        .press("a")
        .see("Approve 1")
        .press("y")
        .see_line(&["done", &machine(1).host]);
    fixture
        .console
        .press("l")
        .see("a database")
        .press("q")
        .see("nothing needs you");

    fixture.send_callback("web", 2);
    fixture
        .console
        .see("1 pending")
        .press("q")
        .see("Leave with 1 machine waiting")
        .press("q")
        .see_no("Leave with");

    fixture.send_callback("web", 3);
    fixture.console.quit_anyway();
}

#[test]
fn a_confirmation_never_comes_from_the_burst_of_keys_that_opened_its_dialog() {
    let mut fixture = Fixture::local();
    let id = fixture.send_callback("web", 1);

    for (burst, title) in [("deploy day", "Deny 1"), ("ay", "Approve 1"), ("qy", "Leave with")] {
        fixture.console.press(burst).see(title).press(ESC).see_no(title);
    }

    assert_eq!(fixture.site.callback(&id)["state"], "pending");
}

#[test]
fn any_spelling_of_a_mac_finds_its_callback() {
    let rig = local_rig();
    rig.call("note", 0xabcd);
    rig.call("note", 2);
    let mut console = Terminal::open(&rig, &[]);
    console.press("1").see("2 pending");

    for spelling in [
        "52-54-00-00-AB-CD",
        "5254.0000.abcd",
        "52540000ABCD",
        "mac:52:54:00:00:ab:cd",
    ] {
        console.filter(spelling).see("1 of 2").press(ESC).see(&machine(2).host);
        assert_eq!(rig.json(&["callbacks", "--filter", spelling])[0]["id"], "1");
    }
    rig.run(&["find", "pending"])
        .expect(0, "no host matches")
        .err
        .lines()
        .for_each(|line| assert!(!line.contains("callback"), "{line}"));
    console
        .press("F52-54-00-00-AB-CD")
        .press(ENTER)
        .see("callbacks matching")
        .see_line(&[&machine(0xabcd).host, "pending"]);
}

#[test]
fn a_remote_console_names_the_true_cause() {
    let (awx, rig) = Rig::on_awx(API);
    let remote = Api::of(&rig).jump_host(&rig.token(&["night", "--role", "operator"]));
    let mut console = Terminal::open(&remote, &[]);

    console.press("4").see("RHEL").press("e").see("edit it there");
    awx.go_down();
    console.see("controller DOWN");

    rig.run(&["token", "revoke", "night"]).expect(0, "");
    console
        .see("TOKEN REFUSED")
        .see("was revoked")
        .see("open the console again");
    assert!(!console.text().contains("NO ENGINE"));
}

#[test]
fn two_clones_get_a_result_each_and_w_approves_only_the_others() {
    let mut fixture = Fixture::local();
    fixture.send_callback("web", 1);
    fixture.send_callback("web", 2);
    let clone = json!({"server_type": "web", "macaddress": machine(2).mac});
    fixture.listener.post_callback("127.1.0.9", &fixture.token, &clone);

    let console = fixture.console.see("3 pending").see("127.1.0.9");
    console
        .press("*a")
        .see("2 of 3 have warnings. y approves all 3; w only the other 1")
        .press("w");
    fixture.site.wait_for("1", "state", "done");
    console
        .see("2 pending")
        .press(ESC)
        .press(ESC)
        .filter("state:pending")
        .see("2 of 3");

    console.press("*a").see("Approve 2").press("y").see("2 of 2");
    let host = machine(2).host;
    console.wait_until("two results", |text| {
        text.lines()
            .filter(|line| line.contains("│") && line.contains(&host))
            .count()
            == 2
    });
}

#[test]
fn a_failed_row_at_80_columns_shows_its_id_and_the_key_to_its_output() {
    let rig = local_rig();
    fail(&rig, 1);

    Terminal::open(&rig, &[])
        .see_line(&["▸ 1 ", "failed"])
        .see_line(&["r relaunch", "l output"]);
}

#[test]
fn output_wraps_between_words() {
    let words = "unmistakable ".repeat(30);
    let mut fixture = Fixture::new(Site::new(&format!("[types.web]\ncommand = [\"echo\", \"{words}\"]")));
    let id = fixture.send_callback("web", 1);
    fixture.site.run(&["approve", &id, "--wait"]).expect(0, "");

    let text = fixture
        .console
        .see_line(&["done", "prov_"])
        .press("l")
        .see("unmistakable")
        .text();

    assert_eq!(text.matches("unmistakable").count(), 30);
}

#[test]
#[cfg(target_os = "linux")]
fn a_huge_terminal_gets_a_bounded_frame() {
    let site = Site::new(TYPES);
    let script = format!("stty rows 5000 cols 5000; exec {}", site.program);
    let mut console = Terminal::run("sh", &["-c", &script], &site.env, site.root(), (500, 210));

    console.see("q quit");

    assert!(crate::team::bulk::peak_memory(console.pid()).unwrap() < 200.0);
    assert_eq!(console.press("q").exit_code(), 0);
}

#[test]
fn closing_the_terminal_is_a_clean_exit() {
    let site = Site::new(TYPES);
    let pty = portable_pty::native_pty_system()
        .openpty(portable_pty::PtySize::default())
        .unwrap();
    let mut command = portable_pty::CommandBuilder::new(&site.program);
    command.env_clear();
    site.env.iter().for_each(|(name, value)| command.env(name, value));
    let mut child = pty.slave.spawn_command(command).unwrap();
    crate::support::wait_until("it listens", || site.listener().is_some());

    drop(pty);

    let status = crate::support::eventually(|| child.try_wait().unwrap().ok_or("it still runs".to_owned()));
    assert!(status.success(), "{status:?}");
}

#[test]
fn w_leaves_a_machine_pending_that_is_on_no_list_and_the_first_screen_opens_at_its_top() {
    let mut fixture = Fixture::local();
    fixture.site.write("order.csv", &format!("mac\n{}\n", machine(1).mac));
    fixture
        .site
        .run_line("expected import order.csv --list order")
        .expect(0, "");
    let (listed, other) = (fixture.send_callback("web", 1), fixture.send_callback("web", 2));

    let console = fixture
        .console
        .press("*a")
        .see("1 of 2 is on no list. y approves all 2; w only the other 1");
    console
        .press("w")
        .see("left pending, since it is on no list")
        .see("2 of 2");
    assert!(!console.text().contains("not done"));
    fixture.site.wait_for(&listed, "state", "done");
    assert_eq!(fixture.site.callback(&other)["state"], "pending");

    console
        .press(ESC)
        .see_line(&["done", "provisioned"])
        .press("G")
        .see_line(&["▸", "done"])
        .press("20")
        .see_line(&["▸", "pending"]);
}
