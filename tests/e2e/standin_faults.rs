//! Checks the parts of the stand-in that no recording covers, since a test that leans on a broken fault proves nothing.

use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use crate::support::awx::replay::{Caller, client};
use crate::support::awx::*;

const LAUNCH: &str = "POST job_templates/8/launch/";

fn launch(api: &Caller) -> u64 {
    let (status, job) = api.send(LAUNCH, &json!({ "limit": "web01.example.com" }));
    assert_eq!(status, 201, "{job}");
    job["id"].as_u64().unwrap()
}

#[test]
fn an_unreadable_job_shows_only_in_the_conflict() {
    let awx = FakeAwx::start();
    let api = Caller::new(&awx);
    let host = awx.add_host(PROVISIONING, Host::new("prov_a"));
    let hidden = awx.add_job(OutsideJob::new(PROVISIONING, "").unreadable());
    let ad_hoc = awx.add_job(OutsideJob::new(PROVISIONING, "prov_a").ad_hoc());
    assert_eq!(api.column("unified_jobs/", "id"), [ad_hoc]);
    assert_eq!(api.get("jobs/")["count"], 0);
    assert_eq!(api.status(&format!("GET jobs/{hidden}/")), 403);
    let (_, conflict) = api.send(&format!("DELETE hosts/{host}/"), &Value::Null);
    let both = json!([{ "id": hidden, "type": "job" }, { "id": ad_hoc, "type": "ad_hoc_command" }]);
    assert_eq!(conflict["active_jobs"], both);
    awx.configure(|settings| settings.bulk_delete = false);
    assert_eq!(api.send("POST bulk/host_delete/", &json!({ "hosts": [host] })).0, 404);
}

#[test]
fn one_query_follows_all_jobs() {
    let awx = FakeAwx::start();
    let api = Caller::new(&awx);
    let active = awx.add_job(OutsideJob::new(PRODUCTION, ""));
    let done = awx.add_finished_jobs(3);
    let query = format!(
        "unified_jobs/?or__id__gt={}&or__status__in=pending,running&order_by=id",
        done[1]
    );
    assert_eq!(api.column(&query, "id"), [active, done[2]]);
    assert_eq!(
        api.column("unified_jobs/?order_by=-finished&page_size=2", "id"),
        [active, done[2]]
    );
    assert_eq!(api.get("unified_jobs/?not__launch_type=manual")["count"], 0);
    assert_eq!(awx.peak_active_jobs(), 1);
}

#[test]
fn jobs_end_as_they_are_told() {
    let awx = FakeAwx::start();
    let api = Caller::new(&awx);
    let summary = |job: u64, field| api.column(&format!("jobs/{job}/job_host_summaries/"), field);
    awx.next_jobs(PROVISION_LINUX, 1, Behavior::unreachable("No route to host"));
    awx.next_jobs(PROVISION_LINUX, 1, Behavior::touch_nothing());
    awx.next_jobs(PROVISION_LINUX, 1, Behavior::error("worker lost"));
    awx.set_behavior(PROVISION_LINUX, Behavior::succeed().renaming_host("renamed"));
    let [dark, idle, broken, fine] = [(); 4].map(|()| launch(&api));

    assert_eq!(
        (summary(dark, "dark"), summary(dark, "ok")),
        (vec![json!(1)], vec![json!(0)])
    );
    let causes = api.column(
        &format!("jobs/{dark}/job_events/?event__in=runner_on_unreachable"),
        "event_data",
    );
    assert_eq!(causes[0]["res"]["msg"], "No route to host");
    assert_eq!((awx.job(idle).status, summary(idle, "ok").len()), ("successful", 0));
    let broken = api.get(&format!("jobs/{broken}/"));
    assert_eq!(
        (&broken["status"], &broken["event_processing_finished"]),
        (&json!("error"), &json!(false))
    );
    assert_eq!(summary(fine, "host_name"), ["web01.example.com"]);
    assert!(awx.host(PRODUCTION, "renamed").is_some());
}

#[test]
fn the_launch_form_can_claim_a_prompt_that_the_launch_ignores() {
    let awx = FakeAwx::start();
    let api = Caller::new(&awx);
    awx.edit_template(PROVISION_LINUX, |template| {
        (template.ask_limit, template.claims_all_prompts) = (false, true)
    });
    assert_eq!(api.get("job_templates/8/launch/")["ask_limit_on_launch"], true);
    assert_eq!(awx.job(launch(&api)).hosts.len(), 3);
}

#[test]
fn faults_act_or_not_as_they_say() {
    let awx = FakeAwx::start();
    let api = Caller::new(&awx);
    let attempt = |fault| {
        awx.fault_next(1, "POST", "/launch/", fault);
        let status = api.request(LAUNCH).send().ok().map(|reply| reply.status().as_u16());
        (status, awx.launches().len())
    };
    assert_eq!(attempt(Fault::Status(503)), (Some(503), 0));
    assert_eq!(attempt(Fault::Drop), (None, 0));
    assert_eq!(attempt(Fault::ActThenDrop), (None, 1));
    assert_eq!(attempt(Fault::ActThenStatus(504)), (Some(504), 2));
    assert_eq!(attempt(Fault::Proxy(Reply::proxy_page(200))), (Some(200), 2));
    assert_eq!(attempt(Fault::ActThenProxy(Reply::proxy_page(302))), (Some(302), 3));
    assert_eq!(attempt(Fault::ActThenDelay(Duration::from_millis(10))), (Some(201), 4));
    assert_eq!(
        (awx.requests_to("POST", "/launch/").len(), awx.faults_injected()),
        (7, 7)
    );

    awx.fault("*", "/me/", Fault::Stall);
    assert!(
        api.request("GET me/")
            .timeout(Duration::from_millis(100))
            .send()
            .unwrap_err()
            .is_timeout()
    );
    awx.clear_faults();
    assert_eq!(api.status("GET me/"), 200);
}

#[test]
fn flakiness_repeats_with_its_seed() {
    let run = || {
        let awx = FakeAwx::start();
        let api = Caller::new(&awx);
        awx.flaky(
            7,
            0.5,
            |random, _| if random.bool() { Fault::Drop } else { Fault::Status(503) },
        );
        [(); 12].map(|()| api.request(LAUNCH).send().ok().map(|reply| reply.status().as_u16()))
    };
    let first = run();
    assert_eq!(first, run());
    assert!(first.contains(&Some(201)) && first.iter().any(|status| *status != Some(201)));
}

#[test]
fn a_hold_stops_a_request_on_either_side_of_its_effect() {
    let awx = FakeAwx::start();
    let api = Caller::new(&awx);
    let held = |hold: Hold, release: bool| {
        std::thread::scope(|scope| {
            let call = scope.spawn(|| api.request(LAUNCH).send().is_ok());
            hold.wait();
            let while_held = awx.launches().len();
            if release {
                hold.release()
            } else {
                drop(hold)
            }
            (while_held, awx.launches().len(), call.join().unwrap())
        })
    };
    assert_eq!(held(awx.hold_before("POST", "/launch/"), false), (0, 0, false));
    assert_eq!(held(awx.hold_before("POST", "/launch/"), true), (0, 1, true));
    assert_eq!(held(awx.hold_after("POST", "/launch/"), false), (2, 2, false));
}

#[test]
fn it_comes_back_on_the_same_port_with_its_state() {
    let awx = FakeAwx::start();
    let job = launch(&Caller::new(&awx));
    awx.go_down();
    assert!(Caller::new(&awx).request("GET ping/").send().unwrap_err().is_connect());
    awx.come_back();
    assert_eq!(Caller::new(&awx).column("jobs/", "id"), [job]);
}

#[test]
fn basic_authentication_needs_the_password() {
    let awx = FakeAwx::start();
    let me = client().build().unwrap().get(format!("{}/api/v2/me/", awx.url()));
    let status = |password| {
        me.try_clone()
            .unwrap()
            .basic_auth(USERNAME, Some(password))
            .send()
            .unwrap()
            .status()
    };
    assert_eq!((status(PASSWORD).as_u16(), status("wrong").as_u16()), (200, 401));
}

#[test]
fn a_gateway_moves_the_api() {
    let awx = FakeAwx::start_with(Options {
        gateway: true,
        ..Options::default()
    });
    let api = Caller::new(&awx);
    assert_eq!(api.get("/api/")["apis"]["controller"], "/api/controller/");
    assert_eq!(api.get("/api/controller/")["current_version"], "/api/controller/v2/");
    assert_eq!(
        api.column("/api/controller/v2/job_templates/", "url"),
        ["/api/controller/v2/job_templates/8/"]
    );
    assert_eq!(api.status("GET /api/v2/ping/"), 404);
}

#[test]
fn only_the_leaf_of_the_private_ca_verifies() {
    for (tls, verifies) in [(Tls::PrivateCa, true), (Tls::SelfSigned, false)] {
        let awx = FakeAwx::start_with(Options {
            tls: Some(tls),
            ..Options::default()
        });
        let ping = format!("{}/api/v2/ping/", awx.url());
        let root = reqwest::Certificate::from_pem(awx.ca_pem().as_bytes()).unwrap();
        assert_eq!(
            client()
                .tls_certs_only([root])
                .build()
                .unwrap()
                .get(&ping)
                .send()
                .is_ok(),
            verifies
        );

        let reply = client()
            .tls_danger_accept_invalid_certs(true)
            .tls_info(true)
            .build()
            .unwrap()
            .get(&ping)
            .send();
        let reply = reply.unwrap();
        let leaf = reply
            .extensions()
            .get::<reqwest::tls::TlsInfo>()
            .and_then(|info| info.peer_certificate())
            .unwrap();
        assert_eq!(
            hex::encode(aws_lc_rs::digest::digest(&aws_lc_rs::digest::SHA256, leaf)),
            awx.leaf_sha256()
        );
    }
}

#[test]
fn it_listens_on_ipv6() {
    if std::net::TcpListener::bind("[::1]:0").is_err() {
        return eprintln!("skipped: this machine has no IPv6 loopback");
    }
    let awx = FakeAwx::start_with(Options {
        ipv6: true,
        ..Options::default()
    });
    assert!(awx.url().starts_with("http://[::1]:"));
    assert_eq!(Caller::new(&awx).status("GET me/"), 200);
}

#[test]
fn a_skewed_clock_shows_in_the_date_header_the_rows_and_the_filters() {
    let awx = FakeAwx::start();
    let api = Caller::new(&awx);
    awx.set_clock(SignedDuration::from_hours(-26));
    let job = launch(&api);
    let yesterday = Timestamp::now() - Duration::from_hours(24);

    let reply = api.request("GET ping/").send().unwrap();
    let date = jiff::fmt::rfc2822::DateTimeParser::new()
        .parse_timestamp(&reply.headers()["date"])
        .unwrap();
    assert!(date < yesterday, "{date}");
    assert_eq!(api.column(&format!("jobs/?finished__lt={yesterday}"), "id"), [job]);
}

#[test]
fn an_unlisted_job_is_still_at_its_own_route_and_a_cancel_is_stamped_and_recorded() {
    let awx = FakeAwx::start();
    let api = Caller::new(&awx);
    awx.set_behavior(
        PROVISION_LINUX,
        Behavior::succeed()
            .stay_running()
            .slow_to_cancel(Duration::from_hours(1)),
    );
    let job = launch(&api);
    awx.set_listed(job, false);
    assert_eq!(api.get("unified_jobs/")["count"], 0);

    assert_eq!(api.status(&format!("POST jobs/{job}/cancel/")), 202);
    let row = api.get(&format!("jobs/{job}/"));
    assert!(row["status"] == "running" && row["canceled_on"].is_string(), "{row}");
    assert_eq!(awx.acts(), [Act::AcceptedCancel(job)]);
}
