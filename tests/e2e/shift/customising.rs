//! The palette, the `[console]` table, saved filters and links.

use crate::console::{Fixture, TYPES};
use crate::support::assert_contains;
use crate::support::awx::{FakeAwx, OutsideJob, PRODUCTION};
use crate::support::site::{Site, machine};
use crate::support::terminal::{ENTER, ESC, Terminal};

const CTRL_P: &str = "\x10";
const CTRL_S: &str = "\x13";
const MOUSE_ON: &str = "\x1b[?1000h";

#[test]
fn the_palette_finds_a_view_or_an_action_by_a_few_letters() {
    let mut fixture = Fixture::local();
    let id = fixture.send_callback("web", 1);

    fixture.console.press(":aud").press(ENTER).see("ACTION");
    fixture
        .console
        .press(":deny")
        .press(ENTER)
        .see("choose a row, then press d");
    fixture
        .console
        .press(":deny")
        .press(ENTER)
        .see("Deny 1 callback")
        .press("y");

    fixture.site.wait_for(&id, "state", "denied");
}

#[test]
fn keys_and_colours_come_from_the_config_and_the_key_bar_follows() {
    let config =
        "[console]\nmouse = false\nkeys = { approve = \"f\", deny = [] }\ncolors = { attention = \"magenta\" }";
    let mut fixture = Fixture::new(Site::new(&format!("{TYPES}{config}")));
    fixture.send_callback("web", 1);

    let console = fixture.console.see("f approve");
    assert!(!console.text().contains("d deny"));
    assert_contains(&console.written(), "\x1b[38;5;5");
    assert!(!console.written().contains(MOUSE_ON));

    console
        .press("M")
        .see("hold shift to select text")
        .press("df")
        .see("Approve 1");
    assert_contains(&console.written(), MOUSE_ON);
}

#[test]
fn a_clash_is_named_by_doctor_and_by_a_console_that_keeps_its_usual_keys() {
    let site = Site::new(&format!("{TYPES}[console.keys]\napprove = \"d\""));
    site.run(&["doctor"]).expect(1, "d is the key of both approve and deny");

    let mut fixture = Fixture::new(site);
    fixture.send_callback("web", 1);
    fixture.console.see("d is the key of both").press("d").see("Deny 1");
}

#[test]
fn a_filter_is_recalled_and_once_saved_the_next_console_finds_it_by_name() {
    let mut fixture = Fixture::new(Site::new(&format!("# our site\n{TYPES}")));
    fixture.send_callback("web", 1);
    fixture.send_callback("db", 2);

    let console = fixture
        .console
        .press("1")
        .filter("type:db")
        .see("1 of 2")
        .press(ESC)
        .see(&machine(1).host);
    console
        .press("/")
        .press(CTRL_P)
        .see("1 of 2")
        .press(CTRL_S)
        .see("save as")
        .press("databases")
        .press(ENTER)
        .see("saved");

    assert_contains(&fixture.site.read("config.toml"), "# our site");
    Terminal::open(&fixture.site, &[])
        .see("2 pending")
        .press(":datab")
        .press(ENTER)
        .see("/type:db")
        .see("1 of 2");
}

#[test]
fn a_job_opens_in_the_controllers_web_ui_and_its_link_can_be_copied() {
    let awx = FakeAwx::start();
    let job = awx.add_job(OutsideJob::new(PRODUCTION, ""));
    let link = format!("{}/#/jobs/playbook/{job}/output", awx.url());
    let mut site = Site::on_awx(&awx, "");
    let browser = site.write("browser", "#!/bin/sh\nprintf %s \"$1\" > \"$HOME/opened\"\n");
    site.env.insert("BROWSER".into(), browser.display().to_string());

    let mut console = Terminal::open(&site, &[]);
    console
        .press("2")
        .see("awx:")
        .press("U")
        .see(&format!("copied {link}"))
        .press("O");

    crate::support::wait_until("the browser has it", || site.read("opened") == link);
}
