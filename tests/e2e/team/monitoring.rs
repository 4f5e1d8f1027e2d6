//! Metrics, readiness and logs.

use serde_json::{Value, json};

use super::shared::{API, Api, NOTE, text};
use crate::support::awx::FakeAwx;
use crate::support::site::{Site, client_at, send};
use crate::support::{assert_contains, eventually, wait_until};

#[test]
fn metrics_need_a_viewer_and_follow_the_queue_and_the_controller() {
    let awx = FakeAwx::start();
    let site = Site::on_awx(&awx, &format!("{NOTE}{API}"));
    let (server, rack) = (site.serve(), site.token(&["rack"]));
    let (api, viewer) = (Api::of(&site), site.token(&["prometheus", "--role", "viewer"]));
    let ids = [1, 2, 3].map(|number| server.call(&rack, "note", number));
    site.run(&["approve", &ids[0], "--wait"]).expect(0, "done");
    site.run(&["pause", "RHEL"]).expect(0, "paused");
    assert_eq!(send(api.get("/metrics")).0, 401);

    let scrape = || text(&send(api.get("/metrics").bearer_auth(&viewer)).1).to_owned();
    wait_until("the controller is up", || {
        scrape().contains("\nhostgate_controller_up 1\n")
    });
    let metrics = scrape();
    for sample in [
        "callbacks{state=\"pending\"} 2",
        "callbacks{state=\"done\"} 1",
        "callbacks{state=\"failed\"} 0",
        "type_paused{type=\"RHEL\"} 1",
        "type_paused{type=\"note\"} 0",
        "alerts 0",
    ] {
        assert_contains(&metrics, &format!("\nhostgate_{sample}\n"));
    }
    let well_formed =
        regex::Regex::new(r#"^(# (HELP|TYPE) hostgate_\w+ .+|hostgate_\w+(\{\w+="\w+"\})? \d+)$"#).unwrap();
    let manual = include_str!("../../../docs/operations.md");
    for line in metrics.lines() {
        assert!(well_formed.is_match(line), "{line}");
        line.strip_prefix("# TYPE ")
            .inspect(|rest| assert_contains(manual, rest.split(' ').next().unwrap()));
    }

    awx.go_down();
    wait_until("the controller is down", || {
        scrape().contains("\nhostgate_controller_up 0\n")
    });
    // Callbacks are still taken, so a load balancer must keep sending them.
    assert_eq!(send(api.get("/readyz")), (200, json!("ready\n")));
    assert_eq!(
        send(client_at("127.0.0.1").get(format!("{}/readyz", server.url))),
        (200, json!("ready\n"))
    );
}

#[test]
fn the_log_is_json_lines_that_say_who_did_what() {
    let site = Site::new(NOTE);
    let mut command = site.command(&["serve", "--json"]);
    let log = std::fs::File::create(site.path("json.log")).unwrap();
    let _server = super::shared::Process(command.stderr(log).spawn().unwrap());
    let listener = eventually(|| site.listener().ok_or_else(|| site.read("json.log")));
    let id = listener.call(&site.token(&["rack"]), "note", 1);
    site.run(&["approve", &id, "--reason", "rack 7\nsecond line", "--wait"])
        .expect(0, "done");

    let lines: Vec<Value> = site
        .read("json.log")
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect();
    assert!(
        lines
            .iter()
            .all(|line| line["level"].is_string() && line["timestamp"].is_string()),
        "{lines:#?}"
    );
    let approval = lines.iter().find(|line| line["action"] == "approve").unwrap();
    assert_eq!(
        (&approval["actor"], &approval["callback"]),
        (&json!("tester"), &json!(1))
    );
    assert_eq!(approval["reason"], "as note: rack 7\nsecond line");
}
