//! The `code` with which each port refuses a request, beside its status.

use serde_json::{Value, json};

use super::*;
use crate::support::wait_until;
use crate::team::shared::{API, Api};

/// A dialect of the listener.
#[derive(Debug, Clone, Copy)]
enum Dialect {
    Native,
    PhoneHome,
    AwxLaunch,
    AwxCallback,
}

const DIALECTS: [Dialect; 4] = [
    Dialect::Native,
    Dialect::PhoneHome,
    Dialect::AwxLaunch,
    Dialect::AwxCallback,
];

impl Dialect {
    /// Makes a call for `server_type` and `mac`. With an empty token, none is sent.
    fn call(self, gate: &Gate, token: &str, server_type: &str, mac: &str) -> (u16, Value) {
        let path = match self {
            Self::Native => "/v1/callbacks".to_owned(),
            Self::PhoneHome => format!("/v1/phone-home?type={server_type}&mac={mac}"),
            Self::AwxLaunch => "/api/v2/job_templates/7/launch/".to_owned(),
            Self::AwxCallback => "/api/v2/job_templates/7/callback/".to_owned(),
        };
        let mut request = gate.server.post_from(IP, &path);
        let mut body = json!({"server_type": server_type, "macaddress": mac});

        match self {
            _ if token.is_empty() => {}
            Self::AwxCallback => body["host_config_key"] = token.into(),
            _ => request = request.bearer_auth(token),
        }
        send(request.json(&body))
    }

    /// AWX answers a wrong `host_config_key` with 403.
    fn status_for_bad_token(self) -> u16 {
        match self {
            Self::AwxCallback => 403,
            _ => 401,
        }
    }
}

#[track_caller]
fn assert_code((status, answer): (u16, Value), wanted_status: u16, wanted_code: &str) {
    assert_eq!(status, wanted_status, "{answer}");
    assert_eq!(answer["code"], wanted_code, "{answer}");
    assert!(answer["error"].is_string() || answer["message"].is_string(), "{answer}");
}

#[test]
fn every_dialect_gives_the_same_code_for_a_token_that_does_not_work() {
    let gate = Gate::open();
    let expired = gate.site.token(&["expired", "--expires", "1s"]);
    let elsewhere = gate.site.token(&["elsewhere", "--network", "127.3.0.0/24"]);
    let person = gate.site.token(&["on-call", "--role", "admin"]);
    let revoked = gate.site.token(&["revoked"]);
    gate.site.json(&["token", "revoke", "revoked"]);
    wait_until("the token expires", || {
        gate.server.post_callback(IP, &expired, &clean()).0 != 202
    });

    for dialect in DIALECTS {
        let call = |token: &str| dialect.call(&gate, token, "RHEL", MAC);
        let bad_token = dialect.status_for_bad_token();

        assert_code(call(""), bad_token, "token_missing");
        assert_code(call(&expired), bad_token, "token_expired");
        assert_code(call(&revoked), bad_token, "token_revoked");
        assert_code(call(&elsewhere), 403, "token_wrong_network");
        assert_code(call(&person), 403, "token_wrong_role");
    }
}

#[test]
fn every_dialect_gives_the_same_code_for_a_call_that_its_token_does_not_cover() {
    const OTHER_MAC: &str = "52:54:00:00:00:02";
    let gate = Gate::with_listener("max_open_per_token = 1");
    let typed = gate.site.token(&["typed", "--type", "RHEL"]);
    let spent = gate.site.token(&["spent", "--uses", "1"]);
    taken(gate.server.post_callback(IP, &spent, &clean()));
    taken(gate.post(&clean()));

    for dialect in DIALECTS {
        let call = |token: &str, server_type| dialect.call(&gate, token, server_type, OTHER_MAC);

        assert_code(call("wrong", "RHEL"), dialect.status_for_bad_token(), "token_unknown");
        assert_code(call(&typed, "broken"), 403, "token_wrong_type");
        assert_code(call(&spent, "RHEL"), 403, "token_spent");
        assert_code(call(&gate.token, "RHEL"), 429, "too_many_open_callbacks");
    }
}

#[test]
fn a_throttled_address_gets_429_from_every_dialect_and_from_the_operator_api() {
    let gate = Gate::with_listener(API);
    let api = Api::of(&gate.site);
    for _ in 0..30 {
        Dialect::Native.call(&gate, "wrong", "RHEL", MAC);
        api.ask("wrong", &json!({"get_status": {}}));
    }

    for dialect in DIALECTS {
        assert_code(dialect.call(&gate, "wrong", "RHEL", MAC), 429, "login_throttled");
    }
    assert_code(api.ask("wrong", &json!({"get_status": {}})), 429, "login_throttled");
}

#[test]
fn a_bad_body_is_told_apart_from_a_bad_field() {
    let gate = Gate::open();
    let post = |body: &str| send(gate.request_from(IP).body(body.to_owned()));

    assert_code(post(&" ".repeat(70_000)), 413, "body_too_large");
    assert_code(post("{server_type: RHEL"), 400, "body_malformed");
    assert_code(post("[1, 2]"), 400, "body_malformed");
    assert_code(post("System.Collections.Hashtable"), 400, "body_malformed");
    assert_code(post("{}"), 400, "field_missing");

    assert_code(gate.post(&with("ipaddress", "web01")), 400, "field_invalid");
    assert_code(gate.post(&with("server_type", 8.1)), 400, "field_invalid");
    assert_code(gate.post(&with("extra_vars", "[")), 400, "field_invalid");
    for dialect in DIALECTS {
        assert_code(dialect.call(&gate, &gate.token, "RHEL", "x"), 400, "field_invalid");
    }
}

#[test]
fn a_wrong_route_is_told_apart_from_a_wrong_id() {
    let gate = Gate::open();
    let get = |path: &str| send(gate.get(path).bearer_auth(&gate.token));

    assert_code(get("/v1/callback"), 404, "unknown_route");
    assert_code(get("/api/v2/hosts/"), 404, "unknown_route");
    assert_code(get("/v1/callbacks"), 405, "wrong_method");
    assert_code(get("/v1/callbacks/999"), 404, "not_found");
}

#[test]
fn a_proxy_that_names_no_caller_has_a_code_of_its_own() {
    let gate = Gate::with_listener(&format!("trusted_proxies = [\"{IP}\"]"));

    assert_code(
        gate.post(&json!({"server_type": "RHEL"})),
        400,
        "caller_address_missing",
    );
}

#[test]
fn the_operator_api_gives_a_code_beside_the_kind() {
    let gate = Gate::with_listener(API);
    let api = Api::of(&gate.site);
    let admin = gate.site.token(&["ada", "--role", "admin"]);
    let viewer = gate.site.token(&["vic", "--role", "viewer"]);
    let id = taken(gate.post(&clean()));
    let deny = json!({"deny": {"id": id}});

    assert_code(send(api.get("/metrics")), 401, "token_missing");
    assert_code(api.ask(&viewer, &deny), 403, "token_wrong_role");
    assert_code(
        api.ask(&admin, &json!({"from_a_later_release": {}})),
        400,
        "version_mismatch",
    );

    let approve = json!({"approve": {"id": id, "server_type": "AIX", "force": false}});
    assert_code(api.ask(&admin, &approve), 409, "unknown_type");

    assert_eq!(api.ask(&admin, &deny).0, 200);
    let second_denial = api.ask(&admin, &deny);
    assert_eq!(second_denial.1["kind"], "refused");
    assert_code(second_denial, 409, "callback_not_pending");
}
