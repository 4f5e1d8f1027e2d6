//! What each kind of token may do, checked by the engine whatever the client claims.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::shared::{API, Api, NOTE, claims, text};
use crate::support::site::{Site, client_at, send};
use crate::support::{assert_contains, column};

const ROLES: [&str; 4] = ["caller", "viewer", "operator", "admin"];

/// One request of each kind, under the least role that may make it.
pub fn requests() -> Value {
    let search = json!({"filter": "", "reversed": false, "around": "top", "limit": 5});
    json!({
        "viewer": {
            "get_status": {},
            "list_callbacks": {"window": "open"},
            "search_callbacks": {"search": search},
            "search_audit": {"search": search},
            "search_expected_rows": {"list": "order", "search": search},
            "list_attention": {},
            "get_report": {"since": "2026-01-01T00:00:00Z"},
            "find_machines": {"text": "web"},
            "show_callback": {"id": "1"},
            "list_refusals": {},
            "list_replicas": {},
            "preview": {"subject": "1", "consult_backend": false},
            "list_jobs": {"window": "open", "fresh": false},
            "show_job": {"id": "local:9"},
            "read_log": {"job": "local:9", "place": "end"},
            "search_log": {"job": "local:9", "quarry": "failed_task", "from": 0, "backwards": false},
            "list_inventories": {"fresh": false},
            "list_hosts": {"inventory": "local", "fresh": false},
            "find_hosts": {"text": "web"},
            "find_last_job": {"host": "local:web"},
            "describe_job": {"id": "local:1", "all_hosts": true},
            "list_templates": {"fresh": false},
            "match_hosts": {"spec": {"template": "Patch"}},
            "preview_launch": {"spec": {"template": "Patch"}},
            "list_types": {"fresh": false},
            "survey": {"fresh": false},
            "list_audit": {"window": {"newest": {"limit": 5}}},
            "list_tokens": {},
            "list_expected_lists": {"fresh": false},
            "list_expected_rows": {"window": "open"},
            "list_rules": {},
            "test_rules": {"ids": []},
            "diagnose": {},
            "find_admitted": {"source": "salt", "name": "web1"},
        },
        "operator": {
            "approve": {"id": "1", "force": false},
            "provision": {"order": {"server_type": "absent", "host": "127.0.0.1"}},
            "deny": {"id": "1"},
            "relaunch": {"subject": "1", "failed_hosts": false},
            "launch": {"spec": {"template": "Patch"}},
            "release": {"id": "1"},
            "acknowledge": {"subject": "1"},
            "add_note": {"subject": "1", "text": "seen"},
            "stop": {"server_type": "note"},
            "keep_host": {"host": "prov_absent", "keep": true},
            "cancel": {"subject": "1"},
            "set_pause": {"paused": true},
            "purge": {},
            "expect": {"source": "salt", "name": "web1"},
            "revoke": {"source": "salt", "name": "web1"},
        },
        "admin": {
            "get_token_salt": {},
            "create_token": {
                "grant": {"name": "new", "role": "admin", "networks": [], "auto_approve": false, "relay": false},
                "hash": "sha256:00",
            },
            "revoke_token": {"name": "new"},
            "reload_config": {},
            "import_expected": {"list": "order", "file": "order.csv", "rows": [[2, {"serial": "A1B"}]]},
            "remove_expected": {"list": "order"},
            "reset_expected": {"list": "order", "name": "web1"},
            "list_type_choices": {"check_templates": false},
            "list_groups": {"inventory": "local:fleet"},
            "create_inventory": {"name": "New", "organization": "Default", "server_type": "web"},
            "check_type": {"name": "note"},
        },
    })
}

#[test]
fn the_table_of_roles_names_every_kind_of_request() {
    // A request is declared as `Name {`, or as `Name as "wire_name" {`.
    let declared = regex::Regex::new(r#"(?m)^    (?:\w+ as ")?(\w+)"? \{"#).unwrap();
    let list = include_str!("../../../src/protocol/requests.rs")
        .split("\nrequests! {")
        .nth(1)
        .unwrap();
    let list = list.split("\n}").next().unwrap();
    let kinds: BTreeSet<String> = declared
        .captures_iter(list)
        .map(|found| found[1].to_lowercase().replace('_', ""))
        .collect();
    let table = requests();
    let names = table
        .as_object()
        .unwrap()
        .values()
        .flat_map(|group| group.as_object().unwrap().keys());
    assert_eq!(names.map(|name| name.replace('_', "")).collect::<BTreeSet<_>>(), kinds);
}

#[test]
fn every_role_may_make_its_own_requests_and_no_others() {
    let site = Site::new(&format!("{API}{NOTE}"));
    let (server, rack) = (site.serve(), site.token(&["caller"]));
    let (api, id) = (Api::of(&site), server.call(&rack, "note", 1));
    for (rank, role) in ROLES.into_iter().enumerate() {
        let token = if rank == 0 {
            rack.clone()
        } else {
            site.token(&[role, "--role", role])
        };
        let audit_before = site.json(&["audit"]);
        for (needed, group) in requests().as_object().unwrap() {
            for (kind, fields) in group.as_object().unwrap() {
                let (status, answer) = api.ask(&token, &json!({kind: fields}));
                let expected = if ROLES[..=rank].contains(&needed.as_str()) {
                    &[200, 404, 409][..]
                } else {
                    &[403]
                };
                assert!(expected.contains(&status), "{role} asked {kind}: {status} {answer}");
            }
        }
        assert_eq!(
            site.json(&["audit"]) == audit_before,
            rank < 2,
            "whether {role} changed nothing"
        );
    }
    assert_eq!(
        site.callback(&id)["timeline"][1]["actor"],
        "operator",
        "the token names the actor, not the request"
    );
}

#[test]
fn tokens_for_machines_and_for_people_work_only_on_their_own_port() {
    let site = Site::new(&format!("{API}{NOTE}"));
    let server = site.serve();
    let (api, rack, admin) = (
        Api::of(&site),
        site.token(&["rack"]),
        site.token(&["ada", "--role", "admin"]),
    );
    api.jump_host(&rack)
        .run(&["callbacks"])
        .expect(1, "rack has the caller role");
    assert_eq!(send(api.get("/metrics").bearer_auth(&rack)).0, 403);
    assert_eq!(server.post_callback("127.0.0.1", &admin, &claims("note", 1)).0, 403);
    assert_eq!(
        send(
            client_at("127.0.0.1")
                .get(format!("{}/api/v2/me/", server.url))
                .bearer_auth(&admin)
        )
        .0,
        403
    );
    let mut desk = Site::without_config();
    desk.env.insert("MINE".into(), admin.clone());
    desk.run(&["login", &server.url, "--secret", "env:MINE"])
        .expect(2, "hostgate's port for machines");
    desk.run(&["login", &api.url.replace("https", "http"), "--secret", "env:MINE"])
        .expect(1, "https://");
    assert_eq!(desk.read("config.toml"), "");
    site.run(&["token", "create", "bo", "--role", "viewer"])
        .expect(0, &format!("login {} --fingerprint", api.url));
    assert_eq!(
        send(server.post_from("127.0.0.1", "/v1/requests").bearer_auth(&admin)).0,
        404
    );
}

#[test]
fn an_operator_can_neither_make_tokens_nor_change_what_a_type_runs() {
    let site = Site::new(&format!("{API}{NOTE}"));
    let (_server, config) = (site.serve(), site.read("config.toml"));
    let api = Api::of(&site);
    let jump = api.jump_host(&site.token(&["bo", "--role", "operator"]));
    jump.run(&["token", "create", "mine", "--role", "admin"])
        .expect(1, "this needs admin");
    jump.run(&["types", "import", "wrapper.yml"])
        .expect(1, "run this on the server");
    jump.configure("[types.note]\ncommand = [\"false\"]");
    assert_eq!(column(&jump.json(&["types"]), "action"), ["command true"]);
    assert_eq!(site.read("config.toml"), config);

    let admin = api.jump_host(&site.token(&["ada", "--role", "admin"]));
    admin.run(&["--read-only", "pause"]).expect(1, "read-only");
    admin
        .run(&["token", "create", "hostgate", "--role", "operator"])
        .expect(2, "the engine itself");
    api.jump_host(&admin.token(&["cy", "--role", "viewer"]))
        .run(&["status"])
        .expect(0, "cy (viewer)");
}

#[test]
fn revoking_a_token_ends_its_use_on_a_connection_that_is_open_or_waiting() {
    let site = Site::new(API);
    let (_server, token) = (site.serve(), site.token(&["ada", "--role", "operator"]));
    let api = Api::of(&site);
    let seen = api.ask(&token, &json!({"get_status": {}})).1["get_status"]["revisions"].clone();
    let (status, answer) = std::thread::scope(|scope| {
        // As a console does, it waits for a change. The revocation is that change.
        let waiting = scope.spawn(|| {
            let mut seen = seen;
            loop {
                match api.ask(&token, &json!({"get_status": {"seen": seen}})) {
                    (200, news) if news["get_status"]["revisions"]["audit"] == seen["audit"] => {
                        seen = news["get_status"]["revisions"].clone();
                    }
                    last => break last,
                }
            }
        });
        site.run(&["token", "revoke", "ada"]).expect(0, "revoked");
        waiting.join().unwrap()
    });
    assert_eq!(status, 401, "{answer}");
    assert_contains(text(&answer["message"]), "token ada was revoked");
    assert_eq!(api.ask(&token, &json!({"set_pause": {"paused": true}})).0, 401);
}
