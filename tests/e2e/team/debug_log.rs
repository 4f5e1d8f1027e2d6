//! `HOSTGATE_LOG=debug` shows each outside request and each local program, and no secret.

use base64::prelude::{BASE64_STANDARD, Engine as _};
use regex::Regex;

use super::shared::{APPROVE_ALL, Webhook};
use crate::support::awx::{FakeAwx, PASSWORD, PROVISION_LINUX, USERNAME};
use crate::support::eventually;
use crate::support::site::Site;

/// A type that fails, so that the webhook is told, and that has a secret among its arguments.
const FAILING: &str = "\n[types.failing]\ncommand = [\"sh\", \"-c\", \"exit 3\", \"planted-argument\"]\n";

fn log_at_debug(site: &mut Site) {
    site.env.insert("HOSTGATE_LOG".into(), "debug".into());
}

/// Waits for a line of the service's log that has all of these fields, each as `name=pattern` or `name="pattern"`.
fn wait_for_line(site: &Site, fields: &[(&str, &str)]) {
    let field = |(name, value): &(&str, &str)| Regex::new(&format!(r#" {name}="?{value}"?( |$)"#)).unwrap();
    let patterns: Vec<Regex> = fields.iter().map(field).collect();

    eventually(|| {
        let log = site.read("serve.log");
        let is_there = log
            .lines()
            .any(|line| patterns.iter().all(|pattern| pattern.is_match(line)));
        is_there
            .then_some(())
            .ok_or_else(|| format!("no line has {fields:?} in:\n{log}"))
    });
}

fn wait_for_launch_line(site: &Site) {
    let path = format!("/api/v2/job_templates/{PROVISION_LINUX}/launch/");
    let fields = [
        ("system", "awx"),
        ("method", "POST"),
        ("path", &path),
        ("status", "201"),
        ("ms", r"\d+"),
    ];
    wait_for_line(site, &fields);
}

#[track_caller]
fn assert_not_logged(site: &Site, secrets: &[&str]) {
    let log = site.read("serve.log");
    for secret in secrets {
        assert!(!log.contains(secret), "{secret} is in the log:\n{log}");
    }
}

#[test]
#[cfg(unix)]
fn requests_and_programs_are_logged_with_their_status_and_time_and_no_secret() {
    let awx = FakeAwx::start();
    let hook = Webhook::start();
    let mut site = Site::on_awx(&awx, &format!("{APPROVE_ALL}{FAILING}{APPROVE_ALL}"));
    hook.connect(&site, "batch = \"0s\"");
    let rack = site.token(&["rack"]);
    log_at_debug(&mut site);
    let server = site.serve();

    server.call(&rack, "RHEL", 1);
    wait_for_launch_line(&site);

    server.call(&rack, "failing", 2);
    wait_for_line(&site, &[("program", "sh"), ("status", "exit 3"), ("ms", r"\d+")]);
    wait_for_line(
        &site,
        &[
            ("system", "the webhook"),
            ("path", r"\(hidden\)"),
            ("status", "200"),
            ("ms", r"\d+"),
        ],
    );

    // An HTTP library's own error would quote the URL.
    hook.0.go_down();
    server.call(&rack, "failing", 3);
    wait_for_line(&site, &[("system", "the webhook"), ("no_reply", ".+"), ("ms", r"\d+")]);

    assert_not_logged(&site, &[&awx.token(), &rack, "planted-argument", "page_size="]);
    // Masking would hide the whole path, so each of its parts is looked for.
    assert_not_logged(&site, &["T0001", "planted-webhook-secret"]);
}

#[test]
fn a_password_is_not_logged() {
    let awx = FakeAwx::start();
    let mut site = Site::on_awx(&awx, APPROVE_ALL);
    site.write("awx-password", PASSWORD);
    let login = format!("username = \"{USERNAME}\"\npassword = \"file:awx-password\"");
    site.edit_config("token = \"file:awx-token\"", &login);
    let rack = site.token(&["rack"]);
    log_at_debug(&mut site);

    let server = site.serve();
    server.call(&rack, "RHEL", 1);
    wait_for_launch_line(&site);

    let header = BASE64_STANDARD.encode(format!("{USERNAME}:{PASSWORD}"));
    assert_not_logged(&site, &[PASSWORD, &header]);
}

#[test]
fn requests_are_not_logged_at_the_default_level() {
    let awx = FakeAwx::start();
    let site = Site::on_awx(&awx, APPROVE_ALL);
    let server = site.serve();

    let id = server.call(&site.token(&["rack"]), "RHEL", 1);
    site.wait_for(&id, "cleanup", "removed");

    assert_not_logged(&site, &["outside request"]);
}
