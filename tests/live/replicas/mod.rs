//! Replicas on a real PostgreSQL, also behind a real HAProxy and a real PgBouncer.

mod consoles;
mod database;
mod haproxy;
mod jobs;
mod leading;
mod moving;
mod storm;

use serde_json::Value;

use crate::support::awx::FakeAwx;
use crate::support::replicas::Replicas;
use crate::support::site::Site;
use crate::support::{column, eventually};

const APPROVE_ALL: &str = "auto_approve = [\"127.0.0.0/8\"]\n";
const NOTE: &str = "[types.note]\ncommand = [\"echo\", \"noted\"]\n";

/// `more` goes on from `[types.RHEL]`.
fn on_awx(count: usize, more: &str) -> (FakeAwx, Replicas) {
    let awx = FakeAwx::start();
    let replicas = Replicas::start(&Site::on_awx(&awx, more), count);
    (awx, replicas)
}

fn rows(list: &Value) -> &[Value] {
    list.as_array().expect("a list")
}

/// The target and the reason of each entry with this action.
fn entries(site: &Site, action: &str) -> Vec<String> {
    let trail = site.json(&["audit", "--filter", &format!("action:{action}")]);
    let both = column(&trail, "target").into_iter().zip(column(&trail, "reason"));
    both.map(|(target, reason)| format!("{target} {reason}")).collect()
}

/// Waits for an alert that says `words`, or with `None`, until there is no alert.
#[track_caller]
fn wait_for_alert(site: &Site, words: Option<&str>) {
    eventually(|| {
        let alerts = site.json(&["status"])["alerts"].to_string();
        let holds = words.map_or(alerts == "[]", |words| alerts.contains(words));
        holds.then_some(()).ok_or(alerts)
    });
}
