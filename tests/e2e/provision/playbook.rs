//! `provision --playbook`, for a runner that has no config.

use serde_json::json;

use super::{provision, site};
use crate::support::{assert_contains, column};
use crate::team::shared::{API, Api};

#[test]
fn a_playbook_runs_with_no_config_in_the_folder_of_the_command() {
    let site = site("");
    std::fs::remove_file(site.path("config.toml")).unwrap();
    site.write("checkout/plays/site.yml", "");

    let mut command = site.command(&provision("--playbook plays/site.yml --host 127.0.0.2 --name web1"));
    crate::support::site::finish(command.current_dir(site.path("checkout")), "").expect(0, "prov_web1 done");

    assert_contains(&site.read("checkout/seen/web1/argv"), "/checkout/plays/site.yml");
    assert_contains(&site.callback("1")["timeline"].to_string(), "playbook site.yml");
    assert!(!site.path("config.toml").exists());
}

#[test]
fn a_missing_playbook_or_one_beside_a_type_is_refused_before_anything_is_on_record() {
    let site = site("");
    site.run(&provision("--playbook absent.yml --host 127.0.0.2"))
        .expect(2, "there is no file absent.yml");
    site.run(&provision("--playbook play.yml --type play --host 127.0.0.2"))
        .expect(2, "cannot be used with");
    site.run(&provision("--host 127.0.0.2")).expect(2, "--type");
    assert_eq!(site.json(&["callbacks", "--all"]), json!([]));
}

#[test]
fn nobody_can_choose_or_rerun_a_playbook_over_the_network() {
    let site = site(API);
    let _server = site.serve();
    let api = Api::of(&site);
    let token = site.token(&["pipeline", "--role", "admin"]);
    let client = api.jump_host(&token);

    client.write("play.yml", "");
    client
        .run(&provision("--playbook play.yml --host 127.0.0.2"))
        .expect(2, "is never sent to");

    let playbook = json!({"path": site.path("play.yml"), "directory": site.root()});
    let order = json!({"server_type": "play", "host": "127.0.0.2", "remote": false, "playbook": playbook});
    let (status, answer) = api.ask(&token, &json!({"provision": {"order": order}}));
    assert_eq!(status, 403, "{answer}");
    assert_eq!(site.json(&["callbacks", "--all"]), json!([]));

    site.run(&provision("--playbook play.yml --host 127.0.0.2"))
        .expect(0, "done");
    client
        .run(&["relaunch", "1"])
        .expect(1, "`hostgate provision --playbook`, so run that again");
    assert_eq!(column(&site.json(&["jobs"]), "id"), ["local:1"]);
}
