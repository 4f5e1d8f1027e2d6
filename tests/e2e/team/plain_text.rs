//! Planted escape codes, Jinja, limit patterns and shell text, which must stay text wherever they go.

use serde_json::json;

use super::shared::{Webhook, text};
use crate::support::awx::{Behavior, FakeAwx, Host, PROVISION_LINUX, PROVISIONING};
use crate::support::site::{Site, machine, send};
use crate::support::{assert_contains, column};

const ESCAPES: &str = "planted\x1b]0;title\x07\x1b[2J\u{9b}2J\u{202e}\rplanted";
const CODE: [&str; 5] = [
    "{{ 7*7 }}",
    "all:!x,*",
    "$(touch planted)",
    "`touch planted`",
    "'; touch planted; --",
];

#[track_caller]
fn assert_harmless(what: &str, shown: &str) {
    let steers = |c: char| (c.is_control() && !matches!(c, '\n' | '\t')) || c == '\u{202e}';
    assert!(!shown.contains(steers), "{what} can steer a terminal: {shown:?}");
}

#[test]
fn code_in_a_claim_is_refused_or_shown_but_never_reaches_a_job() {
    let awx = FakeAwx::start();
    let site = Site::on_awx(
        &awx,
        "[types.note]\ncommand = [\"sh\", \"-c\", \"env | grep ^HOSTGATE_\"]",
    );
    let (server, rack) = (site.serve(), site.token(&["rack"]));
    let mut ids = [Vec::new(), Vec::new()];
    for (code, number) in CODE.into_iter().cycle().zip(1..=10) {
        for field in ["ipaddress", "macaddress"] {
            assert_eq!(
                server.post_callback("127.0.0.1", &rack, &json!({field: code})).0,
                400,
                "{field} {code}"
            );
        }
        let machine = machine(number);
        let body = json!({"server_type": code, "macaddress": machine.mac, "limit": code, "extra_vars": {"x": code}});
        let id = text(&server.post_callback(&machine.ip, &rack, &body).1["id"]).to_owned();
        ids[usize::from(number > 5)].push(id);
    }
    assert_eq!(column(&site.json(&["callbacks"]), "server_type"), [CODE, CODE].concat());
    for (ids, server_type) in ids.iter().zip(["RHEL", "note"]) {
        let flags = [
            "approve",
            "--type",
            server_type,
            "--force",
            "--wait",
            "--reason",
            CODE[2],
        ];
        site.run(
            &flags
                .into_iter()
                .chain(ids.iter().map(String::as_str))
                .collect::<Vec<_>>(),
        )
        .expect(0, "done");
    }

    let mut limits: Vec<String> = awx.launches().into_iter().map(|job| job.limit).collect();
    limits.sort();
    assert_eq!(limits, (1..=5).map(|number| machine(number).host).collect::<Vec<_>>());
    let mut given: Vec<String> = awx
        .requests_to("POST", "")
        .into_iter()
        .map(|request| request.body)
        .collect();
    given.extend(
        ids[1]
            .iter()
            .map(|id| site.run(&["logs", id]).expect(0, "HOSTGATE_TYPE=note").out),
    );
    assert_eq!(
        given.iter().find(|given| CODE.iter().any(|code| given.contains(code))),
        None
    );
    assert!(!site.path("planted").exists());
}

#[test]
fn escape_codes_from_callers_jobs_and_operators_reach_no_output_log_or_message() {
    let (awx, hook) = (FakeAwx::start(), Webhook::start());
    awx.set_behavior(PROVISION_LINUX, Behavior::fail_task(ESCAPES, ESCAPES).printing(ESCAPES));
    awx.add_host(
        PROVISIONING,
        Host::new(&format!("prov_{ESCAPES}")).with_variables(json!({"ansible_host": ESCAPES})),
    );
    let site = Site::on_awx(&awx, "[types.note]\ncommand = [\"sh\", \"-c\", \"cat output; exit 1\"]");
    site.write("output", ESCAPES);
    hook.connect(&site, "batch = \"0s\"");
    let (server, rack) = (site.serve(), site.token(&["rack"]));
    let post = |path: &str| server.post_from("127.0.0.1", path).bearer_auth(&rack);
    for field in ["server_type", "ipaddress", "macaddress"] {
        let (status, answer) = send(post("/v1/callbacks").json(&json!({field: ESCAPES})));
        assert_eq!(status, 400, "{answer}");
        assert_harmless("a refusal", text(&answer["error"]));
    }
    assert_eq!(
        send(post("/v1/phone-home?type=note").json(&json!({"hostname": ESCAPES}))).0,
        400
    );
    let ids = [server.call(&rack, "RHEL", 1), server.call(&rack, "note", 2)];
    let approval = site
        .run(&["approve", &ids[0], &ids[1], "--wait", "--reason", ESCAPES])
        .expect(1, "failed");
    assert_harmless("approve", &(approval.out + &approval.err));

    let with_planted_text = "show 1,show 2,logs 1,logs 2,audit,callbacks --all,callbacks --refused,jobs,\
                             hosts awx:2,find prov_,purge --older-than 0s";
    for command in with_planted_text.split(',') {
        for format in [None, Some("--json")] {
            let ran = site
                .run(&command.split(' ').chain(format).collect::<Vec<_>>())
                .expect(0, "planted");
            assert_harmless(command, &(ran.out + &ran.err));
        }
    }
    assert_harmless("the log", &site.read("serve.log"));
    assert_contains(&site.read("serve.log"), "planted");
    hook.wait_for_events("job_failed", 2);
    hook.posts()
        .iter()
        .for_each(|post| assert_harmless("the webhook", text(&post["text"])));
}

#[test]
fn a_job_cannot_ping_a_slack_channel_or_hide_a_link() {
    let site = Site::new("[types.note]\ncommand = [\"sh\", \"-c\", \"cat output; exit 1\"]");
    let hook = Webhook::start();
    site.write("output", "<!channel> <https://example.invalid|fix> & \"}, {{ 7*7 }}");
    hook.connect(&site, "format = \"slack\"");
    let server = site.serve();
    site.run(&["approve", &server.call(&site.token(&["rack"]), "note", 1)])
        .expect(0, "");
    let post = &hook.wait_for_posts(1)[0];
    assert_contains(
        text(&post["text"]),
        "&lt;!channel&gt; &lt;https://example.invalid|fix&gt; &amp; \"}, {{ 7*7 }}",
    );
    assert_eq!(post["mrkdwn"], false);
}
