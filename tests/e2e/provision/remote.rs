//! A server runs its own types for a client, with only what each allows.

use serde_json::json;

use super::{provision, seen, site};
use crate::support::{assert_contains, column};
use crate::team::shared::{API, Api};

const ALLOWING: &str = "allow_vars = [\"rack\"]\nallow_groups = [\"web\"]\nconnection = { type = \"winrm\" }";

#[test]
fn a_server_takes_what_the_type_allows_and_nothing_else_even_from_an_admin() {
    let site = site(&format!("{ALLOWING}{API}"));
    let _server = site.serve();
    let client = Api::of(&site).jump_host(&site.token(&["pipeline", "--role", "admin"]));
    client.write("password", "planted");
    let run = |words: &str| client.run(&provision(&format!("--type play --host 127.0.0.2 --name web1 {words}")));

    run("--var ansible_connection=local").expect(1, "`allow_vars`");
    run("--group db").expect(1, "`allow_groups`");
    for words in ["--user root", "--bastion-host 127.0.0.3", "--connection ssh"] {
        run(words).expect(1, "[types.play.connection]");
    }
    run("--password file:password").expect(2, "never sent to a server");
    assert_eq!(site.json(&["callbacks", "--all"]), json!([]));

    run("--var rack=7 --group web --port 5999").expect(0, "PLAY RECAP");
    assert_eq!(
        seen(&site, "web1", "inventory")["all"]["hosts"]["web1"]["ansible_port"],
        5999
    );
    assert_eq!(column(&site.json(&["callbacks", "--all"]), "decided_by"), ["pipeline"]);
    client
        .run(&["relaunch", "1", "--type", "note"])
        .expect(1, "note is not one");
}

#[test]
fn a_client_cannot_say_that_it_is_local_or_bring_a_command() {
    let site = site(&format!("{ALLOWING}{API}"));
    let _server = site.serve();
    let (api, token) = (Api::of(&site), site.token(&["pipeline", "--role", "operator"]));
    let order = |field: &str, value| {
        let order = json!({"server_type": "note", "host": "127.0.0.2", "remote": false, field: value});
        api.ask(&token, &json!({"provision": {"order": order}}))
    };

    let (status, answer) = order("variables", json!({"rack": "7"}));
    assert_eq!(status, 403);
    assert_contains(&answer.to_string(), "allow_vars");
    assert_eq!(order("command", json!(["true"])).0, 400);
    assert_eq!(order("name", json!("a,all")).0, 400);
    assert_eq!(order("name", json!("a")).0, 200);
}
