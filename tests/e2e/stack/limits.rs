//! A tool that prints without end, hangs or leaves something out, and a reader that stalls.

use std::process::Stdio;

use serde_json::json;

use super::{APPLY, next_apply_gives, site_with};
use crate::support::site::Site;
use crate::support::{assert_contains, column, wait_until};

/// Has the tool run `script` before each call of `command`.
fn before(site: &mut Site, command: &str, script: &str) {
    let tool = &site.env["HOSTGATE_TERRAFORM"];
    let wrapper = format!("#!/bin/sh\nif [ \"$1\" = {command} ]; then\n{script}\nfi\nexec {tool} \"$@\"\n");
    site.env.insert(
        "HOSTGATE_TERRAFORM".into(),
        site.write("bin/tofu", &wrapper).display().to_string(),
    );
}

#[test]
fn output_past_the_limit_is_dropped_while_the_tool_goes_on_even_if_nobody_reads_ours() {
    let mut site = site_with("[jobs]\nmax_output = \"1MiB\"", "");
    let script = "yes chatter | head -c 5000000\ntouch \"$HOME/printed\"\n\
                  while [ -e \"$HOME/hold\" ]; do sleep 0.05; done\necho\necho 'Error: No quota'\nexit 1";
    before(&mut site, "apply", script);
    let hold = site.write("hold", "");
    let size = || site.path("state/jobs/1/output.log").metadata().unwrap().len();

    let mut apply = site
        .command(&APPLY)
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    wait_until("the output is cut back", || {
        site.path("printed").exists() && size() == 1 << 20
    });
    std::fs::remove_file(hold).unwrap();
    wait_until("it has failed", || {
        column(&site.json(&["audit"]), "action") == ["launch", "approve", "fail"]
    });
    apply.kill().unwrap();
    apply.wait().unwrap();

    assert_eq!(column(&site.json(&["jobs"]), "reason"), ["tofu apply failed: No quota"]);
    assert!(size() < (1 << 20) + 20_000);
}

#[test]
fn a_plan_whose_output_was_cut_still_shows_its_summary_and_can_be_applied() {
    let mut site = site_with("[jobs]\nmax_output = \"64KiB\"", "");
    before(&mut site, "plan", "yes chatter | head -c 500000");
    let printed = site
        .run(&APPLY)
        .expect(0, "the output was cut, since it reached `jobs.max_output` (64.0 KiB)")
        .out;
    assert_contains(&printed, "plan: 1 to create");
    assert_contains(&printed, "state saved");
    assert!(printed.len() < 100_000);
}

#[test]
fn an_answer_past_the_limit_is_refused() {
    let mut site = site_with("", "");
    before(&mut site, "show", "exec head -c 300000000 /dev/zero");
    site.run(&APPLY)
        .expect(1, "tofu show -json failed: it printed more than the limit of 256 MiB");
}

#[test]
fn a_cancel_ends_a_run_whose_tool_hangs_over_reading_the_state() {
    let mut site = site_with("", "");
    before(
        &mut site,
        "output",
        "touch \"$HOME/reading\"\nwhile [ -d \"$HOME\" ]; do sleep 0.05; done",
    );
    let mut apply = site
        .command(&APPLY)
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    wait_until("it is reading", || site.path("reading").exists());

    site.json(&["cancel", "local:1"]);
    wait_until("it is canceled", || {
        column(&site.json(&["jobs"]), "status") == ["canceled"]
    });
    assert_eq!(apply.wait().unwrap().code(), Some(1));
}

#[test]
fn outputs_that_cannot_be_read_do_not_hide_that_the_plan_was_applied() {
    let mut site = site_with("", "");
    before(
        &mut site,
        "output",
        "if [ -e state ]; then echo 'Error: no backend' >&2; exit 1; fi",
    );
    site.run(&APPLY).expect(1, "no backend");
    assert_contains(
        &column(&site.json(&["audit"]), "reason")[2],
        "the plan was applied, but",
    );
}

#[test]
fn an_apply_that_gives_no_account_of_the_hosts_fails() {
    let site = site_with(
        "[types.web]\ncommand = [\"true\"]",
        "hosts: [{type: web, address: module.m.ip}]",
    );
    next_apply_gives(&site, json!({"other": 1}));
    site.run(&APPLY).expect(1, "gave no output for `hosts`");
}
