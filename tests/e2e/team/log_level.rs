//! `HOSTGATE_LOG`, for commands, the service and the console.

use serde_json::Value;

use super::shared::{API, Api, NOTE};
use crate::support::awx::FakeAwx;
use crate::support::site::{Site, send};
#[cfg(unix)]
use crate::support::terminal::Terminal;
use crate::support::{assert_contains, wait_until};

/// The debug event of every process that uses an engine.
const CONNECTED: &str = "connected to the engine";

fn site_at(level: &str) -> Site {
    let mut site = Site::new(NOTE);
    site.env.insert("HOSTGATE_LOG".into(), level.into());
    site
}

#[test]
fn a_command_logs_nothing_unless_it_is_asked_to() {
    for site in [Site::new(NOTE), site_at(""), site_at("warn")] {
        assert_eq!(site.run(&["pause"]).expect(0, "").err, "");
    }

    let at_info = site_at("info").run(&["pause"]).expect(0, "action=pause");
    assert!(!at_info.err.contains("DEBUG"), "{at_info:#?}");
}

#[test]
fn a_commands_debug_log_goes_to_standard_error_as_text_or_json() {
    let site = site_at("debug");

    let text = site.run(&["status"]).expect(0, "");
    assert_contains(&text.err, &format!("DEBUG {CONNECTED} engine=\"standalone\""));
    assert!(!text.out.contains(CONNECTED));

    let json = site.run(&["status", "--json"]).expect(0, "");
    assert_eq!(json.json()["engine_running"], false);
    let lines: Vec<Value> = json.err.lines().map(|line| line.parse().unwrap()).collect();
    assert!(
        lines
            .iter()
            .any(|line| line["level"] == "DEBUG" && line["message"] == CONNECTED)
    );
}

#[test]
fn a_command_logs_its_requests_to_the_controller_and_no_debug_event_of_a_library() {
    let awx = FakeAwx::start();
    let mut site = Site::on_awx(&awx, "");
    site.env.insert("HOSTGATE_LOG".into(), "debug".into());

    let ran = site.run(&["inventories"]).expect(0, "outside request");
    assert_contains(&ran.err, "status=200");
    assert!(!ran.err.contains(&site.read("awx-token")));
    assert!(
        !ran.err.contains("connecting to"),
        "hyper's events are logged: {ran:#?}"
    );
}

#[test]
fn the_level_applies_to_the_service() {
    let debug = site_at("DEBUG");
    let _server = debug.serve();
    wait_until("the debug event is logged", || {
        debug.read("serve.log").contains(CONNECTED)
    });

    // The log is written in order, so the alert for a bad config comes after any line about the start.
    let quiet = site_at("error");
    let _server = quiet.serve();
    quiet.write("config.toml", "not a config");
    wait_until("the alert is logged", || quiet.read("serve.log").contains("ERROR"));
    assert!(!quiet.read("serve.log").contains("INFO"));
}

#[test]
#[cfg(unix)]
fn a_console_logs_to_its_file_and_never_to_the_screen() {
    for args in [&[][..], &["--read-only"]] {
        let site = site_at("debug");
        let mut console = Terminal::open(&site, args);
        console.see("Callbacks");

        wait_until("the debug event is logged", || {
            site.read("state/hostgate.log").contains(CONNECTED)
        });
        assert!(!console.written().contains(CONNECTED));
    }
}

#[test]
fn a_token_in_a_logged_reason_is_masked() {
    let site = site_at("info");
    let token = site.token(&["rack"]);

    let ran = site
        .run(&["pause", "--reason", &format!("{token} has leaked")])
        .expect(0, "");
    assert_contains(&ran.err, "<hidden> has leaked");
    assert!(!ran.err.contains(&token));
}

#[test]
fn at_debug_level_a_failed_command_prints_the_code_and_the_causes() {
    let args = ["man", "--dir", "config.toml"];

    let debug = site_at("debug").run(&args).expect(1, "hostgate: cannot write pages");
    // Windows words the cause in its own way, and in the user's language.
    let cause = if cfg!(windows) { "" } else { "File exists" };
    assert_contains(&debug.err, &format!("\n  code: file_error\n  caused by: {cause}"));

    let usual = Site::new(NOTE).run(&args).expect(1, "hostgate: cannot write pages");
    assert_eq!(usual.err.lines().count(), 1);
}

#[test]
fn an_unknown_level_is_refused_and_the_help_names_the_known_ones() {
    let site = site_at("loud");

    site.run(&["status"])
        .expect(2, "HOSTGATE_LOG is \"loud\", which is not a log level");
    site.run(&["--help"]).expect(0, "error, warn, info or debug");
    Site::without_config().run(&["man"]).expect(0, "HOSTGATE_LOG");
}

#[test]
fn the_listener_logs_each_request_and_no_token() {
    const PASSWORD: &str = "plainpassword";
    let site = site_at("debug");
    let token = site.token(&["rack"]);
    let server = site.serve();

    server.call(&token, "note", 1);
    for path in [
        format!("/v1/phone-home/{token}?token={token}"),
        format!("/{PASSWORD}/api/v2/{PASSWORD}/"),
    ] {
        send(server.post_from("127.1.0.2", &path));
    }

    wait_until("the last request is logged", || {
        site.read("serve.log").contains("code=unknown_route")
    });
    let log = site.read("serve.log");
    assert_contains(
        &log,
        r#"method="POST" route="/v1/callbacks" from=127.1.0.1 status=202 ms="#,
    );
    assert_contains(&log, r#"route="/v1/phone-home/*" from=127.1.0.2 status=202"#);
    assert!(!log.contains(&token) && !log.contains(PASSWORD), "{log}");
}

#[test]
fn a_command_logs_each_request_to_another_process_and_no_token() {
    let site = Site::new(&format!("{API}{NOTE}"));
    let _server = site.serve();
    let token = site.token(&["vic", "--role", "viewer"]);
    let mut laptop = Api::of(&site).jump_host(&token);
    laptop.env.insert("HOSTGATE_LOG".into(), "debug".into());

    let ran = laptop.run(&["pause"]).expect(1, "viewer");

    assert_contains(&ran.err, r#"request="set_pause" status=403 ms="#);
    assert!(!ran.err.contains(&token), "{}", ran.err);
}
