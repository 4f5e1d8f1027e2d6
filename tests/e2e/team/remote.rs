//! Commands on another machine, working the server's queue and never one of their own.

#[cfg(unix)]
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use serde_json::json;

use super::shared::{API, Api, NOTE, at_once, rows, text};
use crate::support::site::Site;
use crate::support::{assert_contains, column};

#[test]
#[cfg(unix)]
fn three_variables_attach_a_jump_host_and_leave_nothing_on_it() {
    let site = Site::new(&format!(
        "{API}[types.note]\ncommand = [\"echo\", \"ran on the server\"]"
    ));
    let server = site.serve();
    let id = server.call(&site.token(&["rack"]), "note", 1);
    let jump = Api::of(&site).jump_host(&site.token(&["ada", "--role", "operator"]));
    assert_eq!(column(&jump.json(&["callbacks"]), "id"), [id.as_str()]);
    jump.run(&["approve", &id, "--wait"]).expect(0, "done");
    jump.run(&["logs", &id]).expect(0, "ran on the server");
    assert_eq!(site.callback(&id)["decided_by"], "ada");
    assert_eq!(std::fs::read_dir(jump.root()).unwrap().count(), 0);
}

#[test]
fn login_recognises_a_hostgate_server_and_keeps_only_a_reference() {
    let site = Site::new(API);
    let (_server, token) = (site.serve(), site.token(&["ada", "--role", "operator"]));
    let (api, mut laptop) = (Api::of(&site), Site::without_config());
    laptop
        .env
        .extend([("MINE".into(), token.clone()), ("WRONG".into(), "nonsense".into())]);
    laptop
        .run(&["login", &api.url, "--secret", "env:MINE"])
        .expect(1, &api.fingerprint);
    let login = |secret| laptop.run(&["login", &api.url, "--fingerprint", &api.fingerprint, "--secret", secret]);
    login("env:WRONG").expect(1, "not known");
    assert_eq!(laptop.read("config.toml"), "");

    login("env:MINE").expect(0, "ada (operator)");
    let config = laptop.read("config.toml");
    assert!(
        config.contains("[server]") && config.contains("env:MINE") && !config.contains(&token),
        "{config}"
    );
    assert_eq!(laptop.json(&["status"])["actor"]["name"], "ada");
    laptop.run(&["logout"]).expect(0, "forgot");
    laptop.run(&["status"]).expect(2, "there is no token");
    assert!(!laptop.path("state/hostgate.db").exists());
}

#[test]
fn a_stored_token_is_not_sent_to_a_server_named_in_the_environment() {
    let site = Site::new(API);
    let _server = site.serve();
    let api = Api::of(&site);
    let mut laptop = api.jump_host("");
    laptop
        .env
        .insert("MINE".into(), site.token(&["ada", "--role", "viewer"]));
    laptop.configure(&format!("[server]\nurl = \"{}/other\"\ntoken = \"env:MINE\"", api.url));
    laptop.run(&["status"]).expect(2, "there is no token");
}

#[test]
fn a_stored_token_goes_only_to_the_addresses_that_were_configured_with_it() {
    let site = Site::new(API);
    let _server = site.serve();
    let (api, mut laptop, down) = (Api::of(&site), Site::without_config(), "https://127.0.0.1:9");
    laptop
        .env
        .insert("MINE".into(), site.token(&["ada", "--role", "viewer"]));
    laptop.write(
        "config.toml",
        &format!(
            "[server]\nurl = {down:?}\nfallback_urls = [{:?}]\ntoken = \"env:MINE\"\nfingerprint = {:?}",
            api.url, api.fingerprint
        ),
    );
    assert_eq!(laptop.json(&["status"])["actor"]["name"], "ada");

    laptop
        .run(&[
            "login",
            &api.url,
            "--fingerprint",
            &api.fingerprint,
            "--secret",
            "env:MINE",
        ])
        .expect(0, "ada");
    assert!(!laptop.read("config.toml").contains("fallback_urls"));

    laptop
        .env
        .insert("HOSTGATE_SERVER".into(), format!("{},{down}", api.url));
    laptop
        .run(&["status"])
        .expect(2, "list the others in server.fallback_urls");
    laptop.env.insert("HOSTGATE_SERVER".into(), ", ".into());
    laptop.run(&["status"]).expect(2, "HOSTGATE_SERVER");
}

#[test]
fn with_the_server_down_no_local_queue_takes_its_place() {
    // An address of its own, so that no other test's server can take over the port.
    let site = Site::new("[api]\nbind = \"127.0.9.1:0\"");
    let server = site.serve();
    let jump = Api::of(&site).jump_host(&site.token(&["ada", "--role", "admin"]));
    drop(server);
    for command in [
        &["callbacks"][..],
        &["approve", "1"],
        &["token", "create", "rack"],
        &["purge", "--yes"],
    ] {
        jump.run(command).expect(1, "cannot reach the hostgate server");
    }
    jump.run(&["serve"]).expect(2, "runs no queue of its own");
    jump.run(&["backup", "copy.db"])
        .expect(2, "run this command on that machine");
    jump.run(&["restore", "copy.db"])
        .expect(2, "run this command on that machine");
    assert_eq!(std::fs::read_dir(jump.root()).unwrap().count(), 0);
}

#[test]
fn a_mistake_in_the_server_table_does_not_fall_back_on_a_local_engine() {
    let laptop = Site::new(API);
    let _local = laptop.serve();
    laptop.configure(&format!(
        "[server]\nurl = \"{}\"\ntokn = \"env:MINE\"",
        Api::of(&laptop).url
    ));
    laptop.run(&["callbacks"]).expect(2, "did you mean `token`");
    laptop.run(&["backup", "copy.db"]).expect(2, "did you mean `token`");
}

#[test]
fn two_operators_deciding_at_once_make_one_decision_and_the_other_is_told_by_whom() {
    let site = Site::new(&format!("{API}{NOTE}"));
    let (server, rack) = (site.serve(), site.token(&["rack"]));
    let names = ["ada", "bo"];
    let operators = names.map(|name| (Api::of(&site), site.token(&[name, "--role", "operator"])));
    for number in 1..=12 {
        let id = server.call(&rack, "note", number);
        let (approve, deny) = (
            json!({"approve": {"id": id, "force": false}}),
            json!({"deny": {"id": id}}),
        );
        let requests = [&approve, if number % 2 == 0 { &deny } else { &approve }];
        let together = std::sync::Barrier::new(2);
        let answers = at_once(operators.iter().zip(requests), |((api, token), request)| {
            together.wait();
            api.ask(token, request)
        });
        let winner = answers
            .iter()
            .position(|(status, _)| *status == 200)
            .expect("one of them decides");
        let (status, told) = &answers[1 - winner];
        assert_eq!(*status, 409, "{told}");
        assert_contains(text(&told["message"]), &format!("by {}", names[winner]));
    }
    let audit = site.json(&["audit"]);
    let decisions = rows(&audit)
        .iter()
        .filter(|entry| entry["action"] == "approve" || entry["action"] == "deny");
    assert_eq!(decisions.count(), 12);
}

#[test]
#[cfg(unix)]
fn the_local_socket_lies_in_a_folder_that_only_its_owner_can_enter() {
    // The second home's path is too long for a socket, which then goes elsewhere.
    for home in ["home".to_owned(), "deep".repeat(30)] {
        let mut site = Site::without_config();
        site.write(&format!("{home}/config.toml"), "[listener]\nbind = \"127.0.0.1:0\"");
        site.env
            .insert("HOSTGATE_HOME".into(), site.path(&home).display().to_string());
        let state = site.path(&home).join("state");
        std::fs::create_dir(&state).unwrap();
        std::fs::set_permissions(&state, std::fs::Permissions::from_mode(0o777)).unwrap();
        let server = site.serve();
        let socket = site.read(&format!("{home}/state/engine.address"));
        for folder in [&state, Path::new(&socket).parent().unwrap()] {
            assert_eq!(
                folder.metadata().unwrap().permissions().mode() & 0o777,
                0o700,
                "{folder:?}"
            );
        }
        assert!(
            site.json(&["status"])["api"].is_null(),
            "no operator port opens unasked"
        );
        server.send_sigterm();
        server.wait();
    }
}
