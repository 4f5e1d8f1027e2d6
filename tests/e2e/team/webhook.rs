//! Telling people through a webhook.

use serde_json::json;

use super::shared::{APPROVE_ALL, BROKEN, NOTE, Webhook, rows, text};
use crate::support::awx::{FakeAwx, Fault, PROVISIONING};
use crate::support::site::{Site, machine};
use crate::support::{assert_contains, column, wait_until};

fn alerts(site: &Site) -> String {
    site.json(&["status"])["alerts"].to_string()
}

#[test]
fn a_host_that_waits_too_long_is_told_of_once_even_across_a_restart() {
    let (site, hook) = (Site::new(NOTE), Webhook::start());
    hook.connect(&site, "waiting_after = \"1s\"\nbatch = \"0s\"");
    let (server, rack) = (site.serve(), site.token(&["rack"]));
    let first = server.call(&rack, "note", 1);
    let event = &hook.wait_for_events("host_waiting", 1)[0];
    assert_eq!(
        (&event["callback"], &event["subject"]),
        (&json!(first), &json!(machine(1).host))
    );
    assert_contains(text(&hook.posts()[0]["text"]), "prov_525400000001 is waiting");
    // A later post shows that the first was recorded as sent.
    server.call(&rack, "note", 2);
    hook.wait_for_events("host_waiting", 2);

    drop(server);
    let third = site.serve().call(&rack, "note", 3);
    let _server = site.serve();
    let told = || column(&json!(hook.wait_for_events("host_waiting", 3)), "callback");
    wait_until("the third host is told of", || told().contains(&third));
    assert_eq!(told().iter().filter(|id| **id == first).count(), 1);
}

#[test]
#[cfg(unix)]
fn failed_jobs_and_the_pause_that_they_cause_are_told() {
    let (site, hook) = (
        Site::new(&format!("[jobs]\npause_after_failures = 2{BROKEN}{APPROVE_ALL}")),
        Webhook::start(),
    );
    hook.connect(&site, "batch = \"0s\"");
    let (server, rack) = (site.serve(), site.token(&["rack"]));
    (1..=2).for_each(|number| drop(server.call(&rack, "broken", number)));
    assert_contains(
        text(&hook.wait_for_events("job_failed", 2)[0]["message"]),
        "exit 3: no mirror",
    );
    let paused = &hook.wait_for_events("type_paused", 1)[0];
    assert_eq!(paused["subject"], "broken");
    assert_contains(text(&paused["message"]), "hostgate resume broken");
}

#[test]
fn a_clean_up_that_is_stuck_is_told_once_and_still_finishes() {
    let (awx, hook) = (FakeAwx::start(), Webhook::start());
    let site = Site::on_awx(&awx, APPROVE_ALL);
    hook.connect(&site, "stuck_after = \"0s\"\nbatch = \"0s\"");
    awx.fault_next(2, "DELETE", "/hosts/", Fault::Status(403));
    let server = site.serve();
    let id = server.call(&site.token(&["rack"]), "RHEL", 1);
    site.wait_for(&id, "cleanup", "removed");
    let [stuck] = &hook.wait_for_events("cleanup_stuck", 1)[..] else {
        panic!("{:#?}", hook.posts())
    };
    assert_contains(text(&stuck["message"]), "Admin role");
    assert!(awx.hosts(PROVISIONING).is_empty());
}

#[test]
fn a_storm_is_told_in_one_short_slack_message() {
    let (site, hook) = (Site::new(NOTE), Webhook::start());
    let (server, rack) = (site.serve(), site.token(&["rack"]));
    (1..=40).for_each(|number| drop(server.call(&rack, "note", number)));
    hook.connect(&site, "format = \"slack\"\nwaiting_after = \"0s\"");
    let post = &hook.wait_for_posts(1)[0];
    assert!(post.get("events").is_none(), "{post}");
    let lines: Vec<&str> = text(&post["text"]).lines().collect();
    assert_eq!((lines.len(), lines[10]), (11, "…and 30 more"));
}

#[test]
#[cfg(unix)]
fn what_follows_a_post_waits_for_the_batch_and_goes_together() {
    let (site, hook) = (Site::new(&format!("{BROKEN}{APPROVE_ALL}")), Webhook::start());
    hook.connect(&site, "batch = \"1h\"");
    let (server, rack) = (site.serve(), site.token(&["rack"]));
    server.call(&rack, "broken", 1);
    hook.wait_for_posts(1);
    for number in 2..=4 {
        site.wait_for(&server.call(&rack, "broken", number), "state", "failed");
    }
    assert_eq!(hook.posts().len(), 1);
    site.edit_config("batch = \"1h\"", "batch = \"0s\"");
    assert_eq!(rows(&hook.wait_for_posts(2)[1]["events"]).len(), 3);
}

#[test]
#[cfg(unix)]
fn a_refused_post_raises_an_alert_and_is_retried_even_after_a_kill() {
    let (site, hook) = (Site::new(&format!("{BROKEN}{APPROVE_ALL}")), Webhook::start());
    hook.connect(&site, "");
    hook.answer(500);
    let server = site.serve();
    server.call(&site.token(&["rack"]), "broken", 1);
    let refused = hook.wait_for_posts(2);
    assert_eq!(refused[0], refused[1]);
    assert_contains(&alerts(&site), "the webhook answered 500");

    drop(server);
    let before = hook.posts().len();
    let _server = site.serve();
    assert_eq!(hook.wait_for_posts(before + 1)[before], refused[0]);
    wait_until("the alert is raised again", || alerts(&site) != "[]");
    hook.answer(200);
    wait_until("the post is accepted", || alerts(&site) == "[]");
}
