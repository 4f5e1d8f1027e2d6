//! What the console sends to a terminal, and the state that it leaves the terminal in.

use rustix::process::Signal;
use serde_json::json;

use super::{Fixture, TYPES};
use crate::support::awx::{Behavior, FakeAwx, Host, OutsideJob, PRODUCTION};
use crate::support::site::{Site, machine};
use crate::support::terminal::{ENTER, ESC, TAB, Terminal};
use crate::support::{assert_contains, wait_until};

const HOSTILE: &str = "a\x1b[2J\x1b]0;owned\x07\x1b]52;c;b3duZWQ=\x07\tb\rc\0d\u{9b}31me";

#[test]
fn control_codes_in_hosts_jobs_and_output_never_reach_the_terminal() {
    let awx = FakeAwx::start();
    awx.add_host(
        PRODUCTION,
        Host::new(&format!("evil{HOSTILE}")).with_variables(json!({"ansible_host": HOSTILE, HOSTILE: HOSTILE})),
    );
    let behavior =
        Behavior::fail_task(HOSTILE, HOSTILE).printing(&format!("before{HOSTILE}after\n\x1b]never ends\nlast line"));
    awx.add_job(OutsideJob::new(PRODUCTION, "").behaving(behavior));
    let site = Site::on_awx(&awx, "");
    let mut console = Terminal::open(&site, &[]);
    let mut is_intact = |keys: &str, words: &str| {
        console.press(keys).see(words).wait_until("an intact frame", |text| {
            let lines: Vec<&str> = text.lines().collect();
            lines[0].starts_with(" hostgate") && lines[22] == "─".repeat(80) && lines[23].contains("? help")
        });
    };
    is_intact("2", "owned");
    is_intact(ENTER, "PLAY RECAP");
    is_intact("g", "last line");
    is_intact("Fevil\r", "Production");
    is_intact(ENTER, "ansible_host");
    let written = console.written();
    for forbidden in ["\x1b]0;owned", "\x1b]52", "\0", "\t", "\u{9b}", "a\x1b[2J"] {
        assert!(!written.contains(forbidden), "{forbidden:?} reached the terminal");
    }
}

/// Everything that the console writes while it shows a job that prints in 24-bit colour.
fn written_with(variable: (&str, &str)) -> String {
    let mut site =
        Site::new("[types.web]\ncommand = [\"printf\", '\\033[38;2;1;2;3mdeep \\033[48;5;200mwide \\033[32mgreen']");
    site.env.insert(variable.0.into(), variable.1.into());
    let mut fixture = Fixture::new(site);
    fixture.send_callback("web", 1);

    fixture
        .console
        .see("pending")
        .press("a")
        .see("Approve 1")
        .press("y")
        .see(": approved")
        .see("done")
        .press("l")
        .see("deep wide green")
        .written()
}

#[test]
fn only_the_terminals_own_sixteen_colours_are_used() {
    let written = written_with(("TERM", "screen"));
    let colours = regex::Regex::new("[34]8;(2|5;([0-9]+))").unwrap();
    let used: Vec<Option<u8>> = colours
        .captures_iter(&written)
        .map(|found| found.get(2).map(|index| index.as_str().parse().unwrap()))
        .collect();
    assert!(
        !used.is_empty() && used.iter().all(|index| index.is_some_and(|index| index < 16)),
        "{used:?}"
    );
}

#[test]
fn no_color_means_no_colour_at_all() {
    let written = written_with(("NO_COLOR", "1"));
    assert!(
        !regex::Regex::new("\x1b\\[[0-9;]*([34]8;|[349][0-7]m)")
            .unwrap()
            .is_match(&written)
    );
    assert_contains(&written, "\x1b[7m");
}

#[test]
#[cfg(target_os = "linux")]
fn with_no_session_bus_the_console_starts_and_takes_its_secret_from_the_environment() {
    let awx = FakeAwx::start();
    let mut site = Site::on_awx(&awx, "");
    site.edit_config("file:awx-token", "keyring:awx");
    Terminal::open(&site, &[])
        .see("keyring is not usable")
        .see("env:NAME")
        .press("6")
        .see("The audit trail is empty");
    site.edit_config("keyring:awx", "env:AWX_SECRET");
    site.env.insert("AWX_SECRET".into(), awx.token());
    Terminal::open(&site, &[]).see("s ago").press("3").see("Production");
}

#[test]
fn the_terminal_is_restored_after_each_signal() {
    for signal in [Signal::TERM, Signal::INT, Signal::HUP] {
        let mut fixture = Fixture::local();
        assert!(!fixture.console.is_restored());
        fixture.console.signal(signal);
        assert_eq!(fixture.console.exit_code(), 0);
        assert!(fixture.console.is_restored(), "{signal:?}");
    }
}

#[test]
fn a_waiting_host_rings_the_bell_counts_in_the_title_and_can_be_copied() {
    let mut fixture = Fixture::local();
    fixture.send_callback("web", 1);

    fixture.console.press("Y").see("copied 127.1.0.1");
    let written = fixture.console.written();
    assert_contains(&written, "\x1b]0;(1) hostgate\x07");
    assert_contains(&written, "\x1b]52;c;MTI3LjEuMC4x");
    assert_eq!(
        written.matches('\x07').count() - written.matches("hostgate\x07").count(),
        1,
        "one bell, beside the titles' own ends"
    );
}

#[test]
fn every_screen_survives_any_size() {
    let mut fixture = Fixture::local();
    fixture.send_callback("web", 1);
    for size in [(1, 1), (39, 11), (40, 12), (47, 13), (300, 12), (40, 100)] {
        fixture.console.resize(size);
        fixture
            .console
            .press(&["a", "r", "x", ESC, ESC, ENTER, "?", ESC, "/", ESC, &TAB.repeat(6)].concat());
    }
    fixture.console.resize((150, 40));

    // A key is dropped for as long as the console takes the screen to be too small.
    fixture
        .console
        .see("0 Now  1 Callbacks  8 Expected  2 Jobs  7 Templates  3 Inventories  5 Cleanup  6 Audit  4 Types")
        .press("1")
        .see_line(&[&machine(1).host, &machine(1).mac])
        .see("last 6 hours");
}

#[test]
fn long_commands_show_a_progress_bar_on_a_terminal_and_purge_asks() {
    let site = Site::new(&format!(
        "{TYPES}[types.slow]\ncommand = [\"sh\", \"-c\", \"while [ ! -e go ]; do sleep 0.05; done; false\"]"
    ));
    let server = site.serve();
    let id = server.call(&site.token(&["rack"]), "slow", 1);
    let mut waiting = Terminal::open(&site, &["approve", &id, "--wait"]);
    waiting.see_line(&["provisioning", "0/1", "running"]);
    site.write("go", "");
    assert_eq!(waiting.exit_code(), 1);

    let mut purge = Terminal::open(&site, &["purge", "--older-than", "0s"]);
    purge
        .see("Type y and press Enter")
        .press("n\r")
        .see("nothing was removed");

    assert_eq!(site.json(&["hosts", "local"]).as_array().unwrap().len(), 1);
    Terminal::open(&site, &["purge", "--older-than", "0s"])
        .see("Type y")
        .press("y\r")
        .see("removed");
    wait_until("the host is gone", || site.json(&["hosts", "local"]) == json!([]));
}
