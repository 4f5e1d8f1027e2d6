//! Several consoles on one queue, and one console on several profiles.

use super::{Fixture, TYPES};
use crate::support::awx::{FakeAwx, PRODUCTION};
use crate::support::site::{Site, machine};
use crate::support::terminal::{ENTER, ESC, Terminal};
use crate::support::{column, eventually};
use crate::team::shared::Api;

/// A site with no engine, whose console reaches `server` with a new token.
fn jump_host(server: &Site, name: &str, role: &str) -> Site {
    Api::of(server).jump_host(&server.token(&[name, "--role", role]))
}

#[test]
fn two_remote_consoles_work_one_queue_over_tls_and_catch_up_after_a_restart() {
    let site = Site::new(&format!("[api]\nbind = \"127.0.3.7:0\"\n{TYPES}"));
    let server = site.serve();
    let token = site.token(&["rack"]);
    let day = jump_host(&site, "day-shift", "operator");
    let night = jump_host(&site, "night-shift", "operator");
    assert!(day.env["HOSTGATE_SERVER"].starts_with("https://"));

    let mut first = Terminal::open(&day, &[]);
    let mut second = Terminal::open(&night, &[]);
    server.call(&token, "web", 1);
    first.see(&machine(1).host).press("a").see("Approve 1 callback");
    second.see(&machine(1).host).press("d").see("Deny 1 callback");
    first.press("y").see_line(&["done", &machine(1).host]);
    second
        .press("y")
        .see("already approved by day-shift")
        .press(ESC)
        .see_line(&["done", &machine(1).host]);

    site.edit_config("127.0.3.7:0", day.env["HOSTGATE_SERVER"].trim_start_matches("https://"));
    drop(server);
    second
        .see("NO ENGINE")
        .press("r")
        .see("try again once the console reconnects");
    site.serve().call(&token, "web", 2);
    let _server = site.serve();
    second
        .see_no("NO ENGINE")
        .see(&machine(2).host)
        .press("gd")
        .see("Deny 1 callback")
        .press("y");
    first.see_line(&["denied", &machine(2).host]);
    let decisions = site.json(&["audit", "--filter", "by:shift"]);
    assert_eq!(column(&decisions, "actor"), ["day-shift", "night-shift"]);

    site.json(&["token", "revoke", "day-shift"]);
    first.see("was revoked");

    assert!(
        !day.path("state").exists(),
        "a remote console keeps no queue of its own"
    );
}

#[test]
fn a_viewers_console_is_read_only() {
    let site = Site::new(&format!("[api]\nbind = \"127.0.0.1:0\"\n{TYPES}"));
    let server = site.serve();
    server.call(&site.token(&["rack"]), "web", 1);
    Terminal::open(&jump_host(&site, "wallboard", "viewer"), &[])
        .see("READ-ONLY")
        .see(&machine(1).host)
        .press("a")
        .see("has the viewer role");
}

#[test]
fn a_second_console_attaches_and_takes_over_when_the_first_quits() {
    let mut fixture = Fixture::local();
    fixture.send_callback("web", 1);
    let mut second = Terminal::open(&fixture.site, &[]);
    second.see(&machine(1).host);

    fixture.console.quit_anyway();
    second.see("NO ENGINE").see_no("NO ENGINE");
    eventually(|| fixture.site.listener().ok_or_else(|| "no listener".to_owned())).call(&fixture.token, "web", 2);
    second
        .see(&machine(2).host)
        .press("a")
        .see("Approve 1")
        .press("y")
        .see_line(&["done", &machine(1).host]);
}

#[test]
fn more_consoles_ask_the_controller_for_nothing_more() {
    let awx = FakeAwx::start();
    let site = Site::on_awx(&awx, "");
    let _server = site.serve();
    let mut consoles: Vec<Terminal> = (0..3).map(|_| Terminal::open(&site, &[])).collect();
    for console in &mut consoles {
        console
            .press("3")
            .see("Production")
            .filter("production")
            .press(ENTER)
            .see_line(&["enabled", "Production"]);
    }
    // An answer is kept for a while, which a very slow machine may outlast once.
    assert!(
        awx.requests_to("GET", &format!("inventories/{PRODUCTION}/script/"))
            .len()
            < consoles.len()
    );
    assert_eq!(
        awx.requests_to("GET", "order_by=-finished").len(),
        1,
        "one poller serves them all"
    );
}

#[test]
fn switching_profiles_shows_the_other_site_and_a_broken_one_leaves_you_where_you_were() {
    let site = Site::new(TYPES);
    site.write("profiles/broken/config.toml", "nonsense = 1");
    site.write(
        "profiles/lab/config.toml",
        "[listener]\nbind = \"127.0.0.1:0\"\n[types.bench]\ncommand = [\"true\"]",
    );
    let mut fixture = Fixture::new(site);
    fixture.send_callback("web", 1);

    fixture
        .console
        .press("P")
        .see("Profiles")
        .press("j\r")
        .see("1 machine waiting")
        .press("y")
        .see("unknown key `nonsense`")
        .see(&machine(1).host);
    fixture
        .console
        .press("Pjj\r")
        .see("1 machine waiting")
        .press("y")
        .see("hostgate  lab")
        .see("No machine has called in yet")
        .press("4")
        .see("bench");
    eventually(|| {
        fixture
            .site
            .listener()
            .map_or(Ok(()), |_| Err("the first profile's engine still runs".to_owned()))
    });
}

#[test]
fn two_profiles_can_take_turns_on_one_port() {
    let Fixture {
        mut console,
        site,
        listener,
        ..
    } = Fixture::local();
    let bind = listener.url.trim_start_matches("http://");
    site.write("profiles/lab/config.toml", &format!("[listener]\nbind = \"{bind}\""));

    console.press("q").exit_code();
    site.edit_config("127.0.0.1:0", bind);
    Terminal::open(&site, &[])
        .see(bind)
        .press("Pj\r")
        .see("hostgate  lab")
        .see("--profile lab")
        .see(bind);
}
