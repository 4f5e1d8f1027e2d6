//! The requests that AWX's clients make around a launch. The real clients run in the live suite.

use std::io::{Read, Write};
use std::net::TcpStream;

use reqwest::Method;

use super::*;
use crate::support::eventually;

fn read(gate: &Gate, route: &str) -> Value {
    let (status, answer) = send(gate.get(route).bearer_auth(&gate.token));
    assert_eq!(status, 200, "{route}: {answer}");
    answer
}

fn refusal_reasons(gate: &Gate) -> Vec<String> {
    let mut reasons = column(&gate.site.json(&["callbacks", "--refused"]), "reason");
    reasons.sort();
    reasons
}

#[test]
fn every_name_in_a_launch_is_found_and_every_field_is_prompted_for_but_only_the_claims_count() {
    let gate = Gate::open();
    for list in [
        "organizations",
        "inventories",
        "credentials",
        "labels",
        "instance_groups",
        "execution_environments",
    ] {
        assert_eq!(
            read(&gate, &format!("/api/v2/{list}/?name=Any+Name"))["results"][0]["name"],
            "Any Name"
        );
        assert_eq!(
            read(&gate, &format!("/api/v2/{list}/?or__id=7&or__name=7"))["results"][0]["id"],
            7
        );
        assert_refused(send(gate.get(&format!("/api/v2/{list}/?name=x"))), 401, "no token");
    }

    for kind in ["job", "workflow_job"] {
        let found = read(
            &gate,
            &format!("/api/v2/{kind}_templates/?name=Provision&organization=1"),
        );
        let template = &found["results"][0];
        for prompt in [
            "inventory",
            "limit",
            "tags",
            "skip_tags",
            "credential",
            "scm_branch",
            "diff_mode",
            "job_type",
        ] {
            assert_eq!(template[format!("ask_{prompt}_on_launch")], true, "{prompt}");
        }

        let launch = gate
            .server
            .post_from(IP, template["related"]["launch"].as_str().unwrap());
        let body = json!({"extra_vars": clean(), "inventory": 1, "limit": "all", "job_tags": "base"});
        let (status, job) = send(launch.bearer_auth(&gate.token).json(&body));
        assert_eq!((status, &job["type"]), (201, &json!(kind)), "{job}");
        assert_eq!(read(&gate, job["url"].as_str().unwrap())["status"], "pending");
        assert_eq!(
            read(&gate, &format!("/api/v2/{kind}s/?id=1"))["results"][0]["url"],
            job["url"]
        );
    }
    assert_fields(
        &gate.site.callback("1"),
        json!({"calls": 2, "host_name": "prov_00155d0b0c0f", "warnings": []}),
    );
}

#[test]
fn a_launch_with_no_variables_is_held_for_an_operator_to_choose_its_type() {
    let gate = Gate::open();
    let launch = gate
        .server
        .post_from(IP, "/api/v2/job_templates/7/launch/")
        .bearer_auth(&gate.token);
    assert_eq!(
        gate.warnings(&taken(send(launch.json(&json!({"limit": "web01"}))))),
        ["missing_type"]
    );
}

#[test]
fn a_session_opens_what_its_login_opens_and_ends_with_the_token() {
    let gate = Gate::open();
    gate.adopt("provisioner", "secret");
    let log_in = |password| {
        gate.server
            .post_from(IP, "/api/login/")
            .body(format!("username=provisioner&password={password}"))
    };
    assert_refused(send(log_in("wrong")), 401, "match no token");

    let answer = log_in("secret").send().unwrap();
    let cookie = answer.headers()["set-cookie"]
        .to_str()
        .unwrap()
        .split(';')
        .next()
        .unwrap();
    let me = || {
        send(
            gate.get("/api/v2/me/")
                .header("Cookie", format!("csrftoken=x; {cookie}")),
        )
    };
    assert_eq!(me().1["results"][0]["username"], "provisioner");

    gate.site.json(&["token", "revoke", "provisioner"]);
    assert_refused(me(), 401, "revoked");
}

#[test]
fn the_routes_for_following_a_job_show_nothing_of_another_token_or_of_the_output() {
    let gate = Gate::open();
    let own = taken(gate.post(&clean()));
    let other = gate.server.call(&gate.site.token(&["other"]), "RHEL", 2);
    gate.site.json(&["deny", &own, "--reason", "for operators' eyes"]);

    assert_eq!(
        read(&gate, &format!("/api/v2/jobs/{own}/stdout/?format=txt")),
        "hostgate: the callback is denied\n"
    );
    for route in [
        "jobs/?id=N",
        "workflow_jobs/N/",
        "jobs/N/job_events/",
        "jobs/N/stdout/?format=json",
    ] {
        let route = |id| format!("/api/v2/{}", route.replace('N', id));
        assert!(!read(&gate, &route(&own)).to_string().contains("eyes"));
        assert_refused(
            send(gate.get(&route(&other)).bearer_auth(&gate.token)),
            404,
            "made no callback",
        );
    }
}

#[test]
fn an_unknown_route_is_listed_as_refused_without_the_names_or_secrets_in_it() {
    let gate = Gate::open();
    for (method, path) in [
        (Method::GET, "/api/v2/hosts/?name=web01".to_owned()),
        (Method::DELETE, "/api/controller/v2/hosts/7/".into()),
        (Method::POST, "/api/v2/projects/letmein/update/".into()),
        (Method::GET, "/v1/phonehome/letmein".into()),
        (Method::GET, format!("/{}", gate.token)),
    ] {
        assert_eq!(
            send(client_at(IP).request(method, format!("{}{path}", gate.server.url))).0,
            404
        );
    }

    let reasons = refusal_reasons(&gate);
    let routes: Vec<_> = reasons.iter().map(|reason| reason.split(':').next().unwrap()).collect();
    let wanted = [
        "DELETE /api/controller/v2/hosts/*",
        "GET /*",
        "GET /api/v2/hosts",
        "GET /v1/phonehome/*",
        "POST /api/v2/projects/*/update",
    ];
    assert_eq!(routes, wanted);
}

#[test]
fn a_request_that_cannot_be_read_is_listed_as_refused() {
    let plain = Gate::open();
    let tls = Gate::with_listener("tls = true");
    assert!(
        client_at(IP)
            .get(plain.server.url.replace("http", "https"))
            .send()
            .is_err()
    );
    assert_eq!(
        send(plain.get("/v1/callbacks").header("X-Padding", "x".repeat(40_000))).0,
        431
    );
    let mut stream = TcpStream::connect(tls.server.url.trim_start_matches("https://")).unwrap();
    stream.write_all(b"POST /v1/callbacks HTTP/1.1\r\n\r\n").unwrap();
    let _ = stream.read_to_end(&mut Vec::new());

    eventually(|| {
        let listed = [refusal_reasons(&plain), refusal_reasons(&tls)].concat().join("\n");
        let causes = ["needs a port with tls = true", "over 16 KiB", "call it with https://"];
        if causes.iter().all(|cause| listed.contains(cause)) {
            Ok(())
        } else {
            Err(listed)
        }
    });
}
