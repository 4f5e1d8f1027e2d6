//! The fields of every `--json` output, and the exit codes.

use std::fs::File;

use serde_json::{Value, json};

use super::commands::{HELP, subcommands};
use super::lists::Facts;
use super::story::{Story, record};
use crate::support::awx::{Host, PRODUCTION};
use crate::support::salt::{ACCEPTED, public_key};
use crate::support::site::Site;
use crate::support::{column, eventually};
use crate::team::shared::{API, BROKEN, NOTE, Process};

/// The console, and what prints Markdown.
const WITHOUT_JSON: [&str; 3] = ["", "demo", "keys"];
/// These need a real keyring, so tests/live/keyring.rs holds them to their fields.
const NEED_A_KEYRING: [&str; 3] = ["secret set", "secret check", "secret delete"];
/// This needs PostgreSQL, so tests/live/replicas/moving.rs holds it to its fields.
const NEEDS_A_DATABASE: &str = "store copy";
const WRAPPER: &str = "stypes:\n  Fedora:\n    Template: Provision Linux\n    Credentials: [Linux Default Root]\n";

fn read_everything(story: &mut Story) {
    let host = Host::new("web09")
        .in_group("web")
        .with_variables(json!({"ansible_host": "127.0.0.9"}));
    story.outside.awx.add_host(PRODUCTION, host);
    for id in column(&story.json("callbacks", "--all"), "id") {
        story.json("show", &id);
    }
    for command in [
        "callbacks --refused",
        "jobs",
        "inventories",
        "audit",
        "token list",
        "status",
        "purge",
        "man",
        "expected",
        "expected lists",
        "rules",
    ] {
        story.json(command, "");
    }
    // Their exit codes say whether all is healthy, which here it need not be.
    for command in ["types", "doctor"] {
        record(&mut story.facts, &story.site, command, "", "");
    }
    for (command, rest) in [
        ("logs", "local:1"),
        ("hosts", "Production"),
        ("find", "web09"),
        // These two jobs start together, so either may be the one that failed.
        ("show", "local:1"),
        ("show", "local:2"),
        ("snippet", "curl"),
        ("snippet", "salt --master salt.example.com"),
        ("completions", "bash"),
        ("man", "--dir man"),
        ("stack output", "site.yml"),
        ("stack render", "site.yml"),
        ("stack tasks", ""),
    ] {
        story.json(command, rest);
    }
}

fn change_everything(story: &mut Story) {
    story.site.write("wrapper.yml", WRAPPER);
    let ini = format!(
        "[provision]\nhostname={}\ntoken={}\nserver_type=note\n",
        story.server.url, story.notes["rack"]
    );
    story.site.write("provision.ini", &ini);
    story.site.write("wanted", "{}");
    story
        .site
        .write("state/known_hosts/old-host", "old-host ssh-ed25519 AAAA\n");
    story
        .outside
        .salt
        .master()
        .put(ACCEPTED, "app1.dc1.internal", public_key("app1"));
    let failed = story.notes["failed"].clone();
    let host = story.site.callback(&failed)["host_name"].as_str().unwrap().to_owned();
    for (command, rest) in [
        ("call", "--ini provision.ini"),
        ("stack destroy", "site.yml --yes"),
        ("salt keygen", "--delete app1.dc1"),
        ("puppet token", "node1.test"),
        ("puppet clean", "node1.test --yes"),
        ("ack", &format!("{failed} --note seen")),
        ("note", &format!("{failed} waiting")),
        ("keep", &format!("{host} --for 1h --reason ticket")),
        ("report", ""),
        ("keep", &format!("{host} --lift")),
        ("purge", "--older-than 0s --yes"),
        ("relaunch", &failed),
        ("stop", "broken"),
        ("resume", "broken"),
        ("types import", "wrapper.yml"),
        ("types add", "added --command true"),
        ("expected remove", "order"),
        ("store forget-key", "old-host"),
        ("backup", "copy.db"),
    ] {
        story.json(command, rest);
    }
}

fn use_a_second_home(story: &mut Story) {
    let (mut site, facts) = (Site::new(&format!("tls = true\n{API}")), &mut story.facts);
    site.env.insert("SECRET".into(), story.outside.awx.token());
    record(
        facts,
        &site,
        "login",
        &format!("{} --secret env:SECRET", story.outside.awx.url()),
        "",
    )
    .expect(0, "");
    record(facts, &site, "logout", "", "").expect(0, "");
    site.configure(&format!("tls = true\n{API}{NOTE}"));
    site.token(&["first"]);
    record(
        facts,
        &site,
        "restore",
        &story.site.path("copy.db").display().to_string(),
        "",
    )
    .expect(0, "");

    let log = File::create(site.path("serve.log")).unwrap();
    let _server = Process(site.command(&["serve", "--json"]).stderr(log).spawn().unwrap());
    eventually(|| site.listener().ok_or(site.read("serve.log")));
    site.json(&["deny", &story.notes["pending"], "--reason", "for the log"]);
    record(facts, &site, "status", "", "").expect(0, "BEGIN CERTIFICATE");
    let entry: Value = eventually(|| {
        let log = site.read("serve.log");
        log.lines()
            .find(|line| line.contains("for the log"))
            .and_then(|line| line.parse().ok())
            .ok_or(log)
    });
    facts.add_shape("serve", &entry);
}

#[test]
fn every_field_that_a_command_prints_is_kept_with_its_type() {
    let mut story = Story::play(Site::without_config());
    read_everything(&mut story);
    change_everything(&mut story);
    use_a_second_home(&mut story);
    story.facts.pin("json");

    let is_exempt = |command: &str| {
        WITHOUT_JSON.contains(&command) || NEED_A_KEYRING.contains(&command) || command == NEEDS_A_DATABASE
    };
    for (command, help) in HELP.iter().filter(|(command, _)| !is_exempt(command)) {
        let is_run = story
            .facts
            .lines()
            .any(|line| line.starts_with(&format!("{command} .")));
        assert!(
            is_run || !subcommands(help).is_empty(),
            "run `{command}` in {}, and add it to the list",
            file!()
        );
    }
}

#[test]
fn every_exit_code_is_kept() {
    let (site, mut facts) = (Site::new(&format!("{NOTE}{BROKEN}")), Facts::default());
    let (server, rack) = (site.serve(), site.token(&["rack"]));
    for (number, server_type) in (1..).zip(["note", "broken", "note", "no such type"]) {
        server.call(&rack, server_type, number);
    }
    // The third machine again, with other claims.
    server.call(&rack, "broken", 3);
    let mut run = |site: &Site, case: &str, words: &str| {
        let ran = site.run(&words.split(' ').collect::<Vec<_>>());
        facts.add(format!("{case}, as in `{words}`: {}", ran.code));
    };
    for (case, words) in [
        ("help", "--help"),
        ("the version", "--version"),
        ("an empty list", "jobs"),
        ("a healthy site", "doctor"),
        ("a job that is done", "approve 1 --wait"),
        ("a job that fails", "approve 2 --wait"),
        ("a job that fails again", "relaunch 2 --wait"),
        ("the output of a failed job", "logs 2"),
        ("a warning that is not accepted", "approve 5"),
        ("a type that is not mapped", "approve 4"),
        ("a denial", "deny 3"),
        ("one failure among several", "deny 4 999"),
        ("an id that is not known", "show 999"),
        ("a job that has ended", "cancel 1"),
        ("a plan that is not confirmed", "purge --older-than 0s"),
        ("an action in read-only mode", "--read-only pause"),
        ("a name that is taken", "token create rack"),
        ("an order that is done", "provision --type note --host 127.0.0.2"),
        ("an order that fails", "provision --type broken --host 127.0.0.3"),
        ("a second engine", "serve"),
        ("an unknown command", "no-such-command"),
        ("an unknown flag", "jobs --no-such-flag"),
        ("a missing argument", "approve"),
        ("a bad value", "purge --older-than soon"),
        ("a missing file", "stack render absent.yml"),
    ] {
        run(&site, case, words);
    }
    let misconfigured = Site::new("no_such_key = 1");
    ["serve", "callbacks", "doctor"]
        .into_iter()
        .for_each(|words| run(&misconfigured, "a bad config", words));
    run(
        &Site::new("[types.a]\ncommand = [\"./absent\"]"),
        "a check that fails",
        "doctor",
    );
    server.send_sigterm();
    facts.add(format!("`serve` after SIGTERM: {}", server.wait().code().unwrap()));
    facts.pin("exit-codes");
}
