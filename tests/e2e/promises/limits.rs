//! Nothing that another system sends is unbounded, and a system that asks for a pause gets one.

use std::time::Duration;

use jiff::Timestamp;
use serde_json::{Value, json};

use super::{exit_code, site_with_password, spawn, wait_for_alert, wait_for_no_alert, wait_for_requests};
use crate::support::awx::{Behavior, FakeAwx, Fault, OutsideJob, PASSWORD, PRODUCTION, Reply, Request};
use crate::support::rig::{Rig, awx_job, let_polls_pass};
use crate::support::salt::{FakeSalt, PENDING};
use crate::support::site::Site;
use crate::support::wait_until;
use crate::team::shared::{APPROVE_ALL, BROKEN, Webhook, at_once};

const MOST_PAGES: usize = 500;
const LARGEST_REPLY: usize = 32 << 20;

/// A page of `size` rows that pass for inventories or jobs, and that has another after it however it is asked for.
fn endless_page(request: &Request, size: u64) -> Reply {
    let number = |name| request.param(name).and_then(|text| text.parse::<u64>().ok());
    let page = number("page").unwrap_or(1);
    let after = number("id__gt").unwrap_or(1000 + page * size);
    let rest = r#""type":"job","name":"n","status":"successful","created":"2024-01-01T00:00:00Z""#;
    let rows: Vec<String> = (1..=size)
        .map(|place| format!(r#"{{"id":{},{rest}}}"#, after + place))
        .collect();
    let next = format!("{}?page={}", request.path(), page + 1);
    Reply::text(
        200,
        "application/json",
        format!(r#"{{"next":"{next}","results":[{}]}}"#, rows.join(",")),
    )
}

fn page_that_leads_to_itself(request: &Request) -> Reply {
    Reply::ok(json!({"next": request.target, "results": [{"id": 7, "type": "inventory", "name": "Loop"}]}))
}

fn oversized(status: u16) -> Reply {
    let body = format!(r#"{{"next":null,"results":[]{}}}"#, " ".repeat(LARGEST_REPLY));
    Reply::text(status, "application/json", body)
}

/// Lists the inventories, and checks that this took no more pages than the limit.
fn list_inventories(answer: fn(&Request) -> Reply) -> crate::support::site::Ran {
    let awx = FakeAwx::start();
    // In the end the true list comes, so that a client with no limit ends too.
    awx.fault_next(2 * MOST_PAGES, "GET", "/inventories/", Fault::Computed(answer));
    let ran = Site::on_awx(&awx, "").run(&["inventories"]);
    let pages = awx.requests_to("GET", "/inventories/").len();
    assert!(pages <= MOST_PAGES, "{pages} pages were read");
    ran
}

#[test]
fn a_list_with_no_end_is_an_error_that_names_the_limit() {
    list_inventories(page_that_leads_to_itself).expect(1, "page");
    list_inventories(|request| endless_page(request, 1)).expect(1, "500 pages");
}

#[test]
fn a_list_ends_at_its_first_empty_page() {
    let awx = FakeAwx::start();
    awx.fault_next(
        2 * MOST_PAGES,
        "GET",
        "/inventories/",
        Fault::Computed(|request| endless_page(request, 0)),
    );
    Site::on_awx(&awx, "").run(&["inventories"]);
    assert_eq!(awx.requests_to("GET", "/inventories/").len(), 1);
}

#[test]
fn a_reply_that_is_too_large_is_an_error_that_names_the_limit() {
    list_inventories(|_| oversized(200)).expect(1, "32 MiB");
}

#[test]
fn a_poll_that_meets_a_limit_is_an_alert_until_the_controller_is_sane_again() {
    let floods = [
        ("unified_jobs", Fault::Computed(|_| oversized(200)), "32 MiB"),
        (
            "workflow_approvals",
            Fault::Computed(|request| endless_page(request, 1)),
            "500 pages",
        ),
    ];
    at_once(floods, |(route, flood, limit)| {
        let (awx, rig) = Rig::on_awx("");
        let_polls_pass(&awx, 1);
        awx.fault("GET", route, flood);
        wait_for_alert(&rig, limit);
        awx.clear_faults();
        wait_for_no_alert(&rig);
    });
}

#[test]
fn a_poll_gives_up_on_endless_full_pages_and_names_the_limit() {
    let (awx, rig) = Rig::on_awx("");
    let_polls_pass(&awx, 1);
    awx.fault(
        "GET",
        "unified_jobs",
        Fault::Computed(|request| endless_page(request, 200)),
    );
    let problem = || rig.json(&["status"])["controller"]["problem"].to_string();
    wait_until("the poll names the limit", || problem().contains("500 pages"));
}

#[test]
fn a_salt_reply_that_is_too_large_is_an_alert_that_names_the_limit() {
    let (salt, site) = (FakeSalt::start(), Site::without_config());
    salt.serve(&site, "");
    salt.master().put(PENDING, "web1", "x".repeat(LARGEST_REPLY));
    let _server = site.serve();
    wait_for_alert(&site, "32 MiB");
    salt.master().keys.clear();
    wait_for_no_alert(&site);
}

/// An engine with a failed job to tell its webhook of, whose next answer is this.
fn notifying(answer: Fault) -> (Webhook, Rig) {
    let (site, hook) = (Site::new(&format!("{BROKEN}{APPROVE_ALL}")), Webhook(FakeAwx::start()));
    hook.connect(&site, "batch = \"0s\"");
    hook.0.fault("POST", Webhook::PATH, answer);
    let rig = Rig::new(site);
    rig.call("broken", 1);
    (hook, rig)
}

#[test]
#[cfg(unix)]
fn a_webhook_reply_that_is_too_large_is_an_alert_that_names_the_limit() {
    let (hook, rig) = notifying(Fault::Computed(|_| oversized(500)));
    wait_for_alert(&rig, "32 MiB");
    hook.answer(200);
    wait_for_no_alert(&rig);
}

/// Ways to ask for a pause of eight seconds.
fn pauses() -> [Fault; 2] {
    let until_a_date = |_: &Request| {
        let date = (Timestamp::now() + Duration::from_secs(9))
            .strftime("%a, %d %b %Y %T GMT")
            .to_string();
        Reply::proxy_page(503).with_header("retry-after", &date)
    };
    [
        Fault::Proxy(Reply::proxy_page(429).with_header("retry-after", "8")),
        Fault::Computed(until_a_date),
    ]
}

/// Only a lower bound, which a slow machine cannot break.
#[track_caller]
fn assert_paused_between(refused: &Request, next: &Request) {
    let gap = next.arrived - refused.arrived;
    assert!(
        gap >= Duration::from_secs(7),
        "{} {} came after {gap:?}",
        next.method,
        next.target
    );
}

#[test]
fn the_controller_gets_no_request_for_as_long_as_retry_after_asks() {
    at_once(pauses(), |pause| {
        let awx = FakeAwx::start();
        let site = Site::on_awx(&awx, "");
        site.edit_config("[awx]", "[awx]\napprovals = false");
        let rig = Rig::new(site);
        let_polls_pass(&awx, 1);

        let before = awx.requests().len();
        awx.fault_next(1, "*", "", pause);
        wait_for_requests(&awx, before + 1, "*", "");
        rig.ends(&rig.start("RHEL", 1), "done", "");
        assert_paused_between(&awx.requests()[before], &awx.requests()[before + 1]);
    });
}

#[test]
#[cfg(unix)]
fn the_webhook_gets_no_request_for_as_long_as_retry_after_asks() {
    at_once(pauses(), |pause| {
        let (hook, _rig) = notifying(pause);
        hook.wait_for_posts(2);
        assert_paused_between(&hook.0.requests()[0], &hook.0.requests()[1]);
    });
}

#[test]
fn a_refused_password_is_not_sent_again_but_a_changed_one_is_at_once() {
    let awx = FakeAwx::start();
    let rig = Rig::new(site_with_password(&awx, "mistyped"));
    let logins = || {
        awx.requests()
            .iter()
            .filter(|request| request.authorization.is_some())
            .count()
    };
    let id = rig.start("RHEL", 1);
    assert_eq!(rig.wait_for(&id, "reason", "refused")["state"], "queued");

    for _ in 0..10 {
        rig.run(&["inventories"]).expect(1, "refused");
    }
    // The tasks that start together may each have sent it once. Directories commonly lock an account at five.
    assert!(logins() < 5, "it was sent {} times", logins());

    rig.write("awx-password", PASSWORD);
    rig.run(&["inventories"]).expect(0, "Production");
    rig.ends(&id, "done", "");
}

#[test]
fn twenty_followed_logs_print_each_line_once() {
    let (awx, rig) = Rig::on_awx("");
    let lines: Vec<String> = (0..300).map(|number| format!("line {number}")).collect();
    let behavior = Behavior::succeed().stay_running().printing(&lines.join("\n"));
    let follow = |_| {
        let job = awx_job(awx.add_job(OutsideJob::new(PRODUCTION, "web01.example.com").behaving(behavior.clone())));
        (spawn(&rig, &["logs", "--follow", &job], &job), job)
    };
    let followers: Vec<_> = (0..20).map(follow).collect();
    wait_until("each has caught up", || {
        followers.iter().all(|(_, job)| rig.read(job).contains("line 299\n"))
    });
    let_polls_pass(&awx, 1);

    awx.finish_all_jobs();
    for (mut follower, job) in followers {
        assert_eq!(exit_code(&mut follower), Some(0), "{}", rig.read(&job));
        let printed: Value = rig
            .read(&job)
            .lines()
            .filter(|line| line.starts_with("line "))
            .collect();
        assert!(printed == json!(lines), "{job} printed:\n{}", rig.read(&job));
    }
    // A log that is dropped while it is followed is fetched from its start again.
    assert_eq!(awx.requests_to("GET", "counter__gt=0&").len(), 20);
}
