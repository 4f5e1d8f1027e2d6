//! The routes of both ports with their answers, the kinds of request, the metrics and the webhook.

use std::collections::BTreeSet;
use std::path::Path;

use regex::Regex;
use reqwest::Method;
use serde_json::{Value, json};

use super::lists::Facts;
use crate::support::site::{Site, client_at, send};
use crate::team::roles::requests;
use crate::team::shared::{API, APPROVE_ALL, Api, BROKEN, NOTE, Webhook, claims, files_under, text};

fn source_without_tests(file: &Path) -> String {
    let source = std::fs::read_to_string(file).unwrap();
    source.split("#[cfg(test)]").next().unwrap().to_owned()
}

/// Paths worth trying on a port. A server cannot be asked for its routes, so new ones are guessed from its source.
fn candidates(port: &str, folder: &str) -> BTreeSet<String> {
    let files = files_under(&Path::new(env!("CARGO_MANIFEST_DIR")).join("src").join(folder));
    let source: String = files.iter().map(|file| source_without_tests(file)).collect();
    let whole = Regex::new(r#""(/[a-z][a-z0-9/_-]*)""#).unwrap();
    let mut paths: BTreeSet<String> = whole.captures_iter(&source).map(|found| found[1].to_owned()).collect();
    let segments = Regex::new(r#"\[((?:\.\., )?"[a-z0-9_-]+"[a-z0-9_", .-]*)\]"#).unwrap();
    for found in segments.captures_iter(&source) {
        let named = found[1].split(", ").filter(|segment| *segment != "..");
        let path: String = named
            .map(|it| format!("/{}", it.split('"').nth(1).unwrap_or("1")))
            .collect();
        paths.extend([format!("/api/v2{path}/"), format!("/api/controller/v2{path}/"), path]);
    }
    paths.extend(["/api/", "/api/v2/"].map(str::to_owned));
    let listed = Facts::listed_in("routes");
    paths.extend(
        listed
            .lines()
            .filter_map(|line| Some(line.strip_prefix(port)?.split(' ').nth(2)?.to_owned())),
    );
    paths
}

fn try_routes(facts: &mut Facts, port: &str, paths: &BTreeSet<String>, url: &str, token: &str, body: &Value) {
    let client = client_at("127.1.0.1");
    for path in paths {
        for method in [Method::GET, Method::POST, Method::PUT, Method::PATCH, Method::DELETE] {
            let request = client
                .request(method.clone(), format!("{url}{path}"))
                .bearer_auth(token);
            let (status, answer) = send(if method == Method::POST {
                request.json(body)
            } else {
                request
            });
            if ![404, 405].contains(&status) {
                let route = format!("{port} {method} {path}");
                facts.add(format!("{route} answers: {status}"));
                // The replies to requests are the rows of `--json`.
                if answer.is_object() && path != "/v1/requests" {
                    facts.add_shape(&route, &answer);
                }
            }
        }
    }
}

#[test]
fn every_route_is_kept_with_its_status_and_its_fields() {
    let site = Site::new(&format!("{API}{NOTE}"));
    let (server, rack, admin) = (
        site.serve(),
        site.token(&["rack"]),
        site.token(&["ada", "--role", "admin"]),
    );
    let (api, mut facts, mut call) = (Api::of(&site), Facts::default(), claims("note", 1));
    // A callback that has ended has every field.
    site.json(&["deny", &server.call(&rack, "note", 1)]);
    call["host_config_key"] = json!(rack);
    try_routes(
        &mut facts,
        "listener",
        &candidates("listener", "intake"),
        &server.url,
        &rack,
        &call,
    );
    let ask = json!({"user": "", "read_only": false, "request": {"get_status": {}}});
    try_routes(
        &mut facts,
        "operators",
        &candidates("operators", "api"),
        &api.url,
        &admin,
        &ask,
    );

    for (what, (status, answer)) in [
        (
            "a wrong token from a machine",
            server.post_callback("127.1.0.1", "wrong", &call),
        ),
        (
            "a bad call",
            server.post_callback("127.1.0.1", &rack, &json!({"macaddress": "?"})),
        ),
        ("a wrong token from an operator", api.ask("wrong", &ask["request"])),
        ("a role that is too low", api.ask(&rack, &ask["request"])),
    ] {
        facts.add(format!("refusing {what}: {status}"));
        facts.add_shape(&format!("refusing {what}"), &answer);
    }
    facts.pin("routes");
}

#[test]
fn every_kind_of_request_and_every_metric_is_kept() {
    let site = Site::new(&format!("{API}{NOTE}"));
    let (_server, admin, mut facts) = (site.serve(), site.token(&["ada", "--role", "admin"]), Facts::default());
    let (api, samples) = (Api::of(&site), requests());
    for (kind, fields) in samples
        .as_object()
        .unwrap()
        .values()
        .flat_map(|group| group.as_object().unwrap())
    {
        if api.ask(&admin, &json!({kind: fields})).0 != 400 {
            facts.add_shape(&format!("request {kind}"), fields);
        }
    }
    let (_, metrics) = send(api.get("/metrics").bearer_auth(&admin));
    for declared in text(&metrics).lines().filter_map(|line| line.strip_prefix("# TYPE ")) {
        facts.add(format!("metric {}", declared.replace(' ', ": ")));
    }
    facts.pin("operator-api");
}

#[test]
#[cfg(unix)]
fn every_field_of_the_webhook_is_kept() {
    let mut facts = Facts::default();
    for format in ["json", "slack"] {
        let (site, hook) = (Site::new(&format!("{BROKEN}{APPROVE_ALL}")), Webhook::start());
        hook.connect(&site, &format!("format = \"{format}\""));
        let server = site.serve();
        server.call(&site.token(&["rack"]), "broken", 1);
        facts.add_shape(format, &hook.wait_for_posts(1)[0]);
    }
    facts.pin("webhook");
}
