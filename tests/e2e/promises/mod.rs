//! The promises in docs/architecture.md, each against the faults that could break it. One file for each kind of fault.

mod controllers;
mod launches;
mod limits;
mod records;
mod rights;
mod stalls;
mod verdicts;

use std::fs::File;
use std::process::Stdio;

use serde_json::{Value, json};

use crate::support::awx::{FakeAwx, Node, PROVISION_LINUX, Reply, Template};
use crate::support::rig::text;
use crate::support::salt::{FakeSalt, PENDING, public_key};
use crate::support::site::Site;
use crate::support::{column, eventually, wait_until};
use crate::team::shared::{Process, claims, rows};

/// Goes on from `[types.RHEL]`, and adds the type `built`.
const BUILT: &str = "[types.built]\nworkflow = \"Build\"\n";

/// What a proxy may send in the controller's place, with a status that looks like success.
fn false_successes() -> [Reply; 4] {
    [
        Reply::proxy_page(200),
        Reply::proxy_page(202),
        Reply::json(200, json!({})),
        Reply::json(201, json!({})),
    ]
}

/// An API gateway's answer when it has lost its route to the controller.
fn gateway_404() -> Reply {
    Reply::json(404, json!({"message": "no route matched"}))
}

fn alerts(site: &Site) -> String {
    site.json(&["status"])["alerts"].to_string()
}

#[track_caller]
fn wait_for_alert(site: &Site, words: &str) {
    eventually(|| match alerts(site) {
        raised if raised != "[]" && raised.contains(words) => Ok(()),
        raised => Err(format!("no alert says {words:?}: {raised}")),
    });
}

#[track_caller]
fn wait_for_no_alert(site: &Site) {
    eventually(|| match alerts(site) {
        raised if raised == "[]" => Ok(()),
        raised => Err(format!("alerts remain: {raised}")),
    });
}

/// The audit entries with this action, oldest first.
fn trail(site: &Site, action: &str) -> Value {
    let all = site.json(&["audit", "--last", "100000"]);
    rows(&all)
        .iter()
        .filter(|entry| entry["action"] == action)
        .cloned()
        .collect()
}

/// The actions on a callback's timeline.
fn timeline(site: &Site, id: &str) -> Vec<String> {
    column(&site.callback(id)["timeline"], "action")
}

#[track_caller]
fn wait_for_requests(awx: &FakeAwx, count: usize, method: &str, part: &str) {
    wait_until(&format!("{count} of {method} {part}"), || {
        awx.requests_to(method, part).len() >= count
    });
}

/// Starts a command that prints into the site's file `output`.
fn spawn(site: &Site, args: &[&str], output: &str) -> Process {
    let file = File::create(site.path(output)).unwrap();
    let mut command = site.command(args);
    Process(
        command
            .stdin(Stdio::null())
            .stdout(file.try_clone().unwrap())
            .stderr(file)
            .spawn()
            .unwrap(),
    )
}

#[track_caller]
fn exit_code(process: &mut Process) -> Option<i32> {
    eventually(|| process.0.try_wait().unwrap().ok_or("the command still runs".into())).code()
}

/// Waits for a pending request from this gate under this name, and returns its id.
#[track_caller]
fn waiting_at(site: &Site, source: &str, name: &str) -> String {
    eventually(|| {
        let open = site.json(&["callbacks"]);
        let found = rows(&open)
            .iter()
            .find(|row| row["source"] == source && row["host_name"] == name);
        found
            .map(|row| text(&row["id"]).to_owned())
            .ok_or(format!("{name} is not in {open:#}"))
    })
}

fn minion_arrives(salt: &FakeSalt, site: &Site, minion: &str) -> String {
    salt.master().put(PENDING, minion, public_key(minion));
    waiting_at(site, "salt", minion)
}

/// Sample machine 1 waits at an approval in someone else's workflow. Returns the ids in AWX and in hostgate.
fn approval_arrives(awx: &FakeAwx, site: &Site) -> (u64, String) {
    let nodes = [Node::Approval("Let it in?"), Node::Template(PROVISION_LINUX)];
    let approval = awx.add_approval(awx.add_template(Template::workflow("Gated", nodes)), claims("RHEL", 1));
    (
        approval,
        waiting_at(site, "awx-approval", &crate::support::site::machine(1).host),
    )
}

/// A site that logs in to the stand-in with the password in its file `awx-password`.
fn site_with_password(awx: &FakeAwx, password: &str) -> Site {
    let site = Site::on_awx(awx, "");
    site.write("awx-password", password);
    site.edit_config(
        "token = \"file:awx-token\"",
        "username = \"hostgate\"\npassword = \"file:awx-password\"",
    );
    site
}
