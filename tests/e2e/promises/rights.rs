//! Nobody gains a right by a detour, and no secret gets out in another system's words.

use base64::prelude::{BASE64_STANDARD, Engine as _};
use serde_json::json;

use super::{exit_code, minion_arrives, site_with_password, spawn, timeline, wait_for_alert};
use crate::support::awx::{Behavior, FakeAwx, Fault, PASSWORD, PROVISION_LINUX, Reply, Request, USERNAME};
use crate::support::puppet::{self, FakeCa, queued};
use crate::support::rig::{Rig, only_launch};
use crate::support::salt::{ACCEPTED, DENIED, FakeSalt, Twist, public_key};
use crate::support::site::{Site, machine};
use crate::support::{assert_contains, column, wait_until};
use crate::team::shared::{API, APPROVE_ALL, Api, NOTE, Webhook, at_once};

/// A paused engine, so that nothing connects anywhere, whose callback 1 is a canceled `provision` with these flags,
/// made on the server. Also returns a remote operator's machine.
fn after_provision(types: &str, flags: &str) -> (Rig, Site) {
    let rig = Rig::new(Site::new(&format!("{types}{API}")));
    rig.write("play.yml", "");
    rig.run(&["pause"]).expect(0, "");
    let words = format!("provision --type first --host 127.0.0.2 {flags}");
    let mut provision = spawn(&rig, &words.split(' ').collect::<Vec<_>>(), "provision.log");
    wait_until("it is queued", || rig.run(&["cancel", "1"]).code == 0);
    exit_code(&mut provision);

    let operator = Api::of(&rig).jump_host(&rig.token(&["bo", "--role", "operator"]));
    (rig, operator)
}

#[test]
fn a_remote_relaunch_as_another_type_takes_only_the_variables_that_this_type_allows() {
    let types = "[types.first]\ncommand = [\"true\"]\n[types.strict]\ncommand = [\"true\"]\n\
                 [types.lenient]\ncommand = [\"true\"]\nallow_vars = [\"rack\"]";
    let (rig, operator) = after_provision(types, "--var rack=7");
    operator
        .run(&["relaunch", "1", "--type", "strict"])
        .expect(1, "allow_vars");
    operator
        .run(&["relaunch", "1", "--type", "lenient"])
        .expect(0, "queued");

    rig.run(&["cancel", "1"]).expect(0, "");
    rig.run(&["relaunch", "1", "--type", "strict"]).expect(0, "queued");
}

#[test]
fn a_remote_relaunch_as_another_type_takes_no_bastion_user_or_group_along() {
    let types = "[types.first]\nplaybook = \"play.yml\"\n[types.second]\nplaybook = \"play.yml\"";
    let cases = [
        ("--bastion-host 127.0.0.3", "[types.second.connection]"),
        ("--user root", "[types.second.connection]"),
        ("--group db", "allow_groups"),
    ];
    at_once(cases, |(flags, setting)| {
        let (rig, operator) = after_provision(types, flags);
        operator.run(&["relaunch", "1", "--type", "second"]).expect(1, setting);
        assert_eq!(rig.callback("1")["state"], "canceled");
    });
}

const SECRET_COMMAND: &str = "\"command:./get-secret --token planted-argument\"";

/// Runs all that a viewer can run about the set-up and callback 1, and checks that no argument of the command shows.
fn look_around_as_viewer(rig: &Rig) {
    let viewer = Api::of(rig).jump_host(&rig.token(&["vera", "--role", "viewer"]));
    for command in [
        "doctor",
        "types",
        "show 1",
        "status",
        "callbacks",
        "inventories",
        "audit",
    ] {
        for format in [None, Some("--json")] {
            let ran = viewer.run(&command.split(' ').chain(format).collect::<Vec<_>>());
            assert!(
                ran.code < 2 && !format!("{ran:?}").contains("planted-argument"),
                "{command}: {ran:#?}"
            );
        }
    }
}

#[test]
#[cfg(unix)]
fn a_viewer_neither_runs_the_command_of_a_secret_nor_sees_its_arguments() {
    let site = Site::new(&format!(
        "[notify]\nwebhook = {SECRET_COMMAND}\n\
         [types.play]\nplaybook = \"play.yml\"\nconnection.password = {SECRET_COMMAND}{API}"
    ));
    site.write("play.yml", "");
    site.write("get-secret", "#!/bin/sh\necho ran >>runs\necho http://hook.invalid/\n");
    let rig = Rig::new(site);
    rig.call("play", 1);

    look_around_as_viewer(&rig);
    assert_eq!(rig.read("runs"), "");
    rig.run(&["doctor"]);
    assert_ne!(rig.read("runs"), "", "whoever owns the home still has it checked");
}

#[test]
#[cfg(unix)]
fn a_viewer_does_not_see_the_arguments_of_a_command_that_fails() {
    let awx = FakeAwx::start();
    let site = Site::on_awx(&awx, API);
    site.edit_config("\"file:awx-token\"", SECRET_COMMAND);
    site.write("get-secret", "#!/bin/sh\nexit 3\n");
    let rig = Rig::new(site);
    rig.wait_for(&rig.start("RHEL", 1), "reason", "get-secret");
    look_around_as_viewer(&rig);
}

#[test]
fn revoking_a_token_flags_its_waiting_calls_and_holds_those_that_no_person_approved() {
    let (awx, rig) = Rig::on_awx(&format!("{APPROVE_ALL}{NOTE}"));
    rig.run(&["pause"]).expect(0, "");
    let by_network = rig.call("RHEL", 1);
    let waiting = rig.call("note", 2);
    let by_person = rig.start("note", 3);
    let by_token = rig.server().call(&rig.token(&["lab", "--auto-approve"]), "note", 4);
    let other = rig.server().call(&rig.token(&["other"]), "RHEL", 5);
    for token in ["rack", "lab"] {
        rig.run(&["token", "revoke", token]).expect(0, "");
    }

    for id in [&waiting, &by_network, &by_token] {
        let callback = rig.callback(id);
        assert_eq!(callback["state"], "pending", "{callback:#}");
        assert_eq!(column(&callback["warnings"], "code"), ["token_revoked"]);
        assert_eq!(timeline(&rig, id).contains(&"hold".into()), *id != waiting);
        rig.run(&["approve", id]).expect(1, "token_revoked");
    }
    rig.run(&["resume"]).expect(0, "");
    rig.ends(&by_person, "done", "");
    rig.ends(&other, "done", "");
    assert_eq!(only_launch(&awx).limit, machine(5).host);
    rig.run(&["approve", &by_network, "--force", "--wait"])
        .expect(0, "done");
}

#[test]
fn revoking_a_token_stops_a_launch_that_is_being_prepared() {
    let (awx, rig) = Rig::on_awx(APPROVE_ALL);
    let adding = awx.hold_after("POST", "/hosts/");
    let id = rig.call("RHEL", 1);
    adding.wait();
    rig.run(&["token", "revoke", "rack"]).expect(0, "");
    adding.release();

    rig.wait_for(&id, "state", "pending");
    let next = rig.server().call(&rig.token(&["other"]), "RHEL", 2);
    rig.ends(&next, "done", "");
    assert_eq!(only_launch(&awx).limit, machine(2).host);
}

/// Looks for each secret in all that is printed about callback 1, in the log, in the store, and in `more`.
#[track_caller]
fn assert_nowhere(rig: &Rig, secrets: &[&str], more: String) {
    let mut places = vec![more];
    for command in [
        "show 1",
        "callbacks --all",
        "jobs",
        "logs 1",
        "audit",
        "status",
        "doctor",
        "inventories",
    ] {
        for format in [None, Some("--json")] {
            places.push(format!(
                "{command}: {:?}",
                rig.run(&command.split(' ').chain(format).collect::<Vec<_>>())
            ));
        }
    }
    for file in ["serve.log", "state/hostgate.db", "state/hostgate.db-wal"] {
        places.push(format!(
            "{file}: {}",
            String::from_utf8_lossy(&std::fs::read(rig.path(file)).unwrap())
        ));
    }

    for secret in secrets {
        let leak = places.iter().find(|place| place.contains(secret));
        assert!(leak.is_none(), "{secret} is in {:.2000}", leak.unwrap());
    }
}

fn quoting_the_credential(request: &Request) -> Reply {
    Reply::detail(
        400,
        &format!(
            "rejected header {}",
            request.authorization.as_deref().unwrap_or_default()
        ),
    )
}

#[test]
fn a_credential_that_a_proxy_or_the_controller_quotes_is_masked() {
    let by_proxy = (Fault::Computed(quoting_the_credential), "400");
    let by_controller = (
        Fault::Computed(|request| quoting_the_credential(request).signed_by_controller()),
        "rejected header",
    );
    let cases = [by_proxy, by_controller]
        .into_iter()
        .flat_map(|answer| [(answer.clone(), true), (answer, false)]);
    at_once(cases, |((answer, words), has_token)| {
        let awx = FakeAwx::start();
        let (site, secret) = match has_token {
            true => (Site::on_awx(&awx, ""), awx.token()),
            false => (
                site_with_password(&awx, PASSWORD),
                BASE64_STANDARD.encode(format!("{USERNAME}:{PASSWORD}")),
            ),
        };
        let rig = Rig::new(site);
        awx.fault("GET", "/api/v2/", answer);
        rig.wait_for(&rig.start("RHEL", 1), "reason", words);
        assert_nowhere(&rig, &[&secret], String::new());
    });
}

#[test]
#[cfg(unix)]
fn our_secrets_are_masked_in_what_a_failed_job_printed() {
    at_once(["RHEL", "leaky"], |server_type| {
        let (awx, hook) = (FakeAwx::start(), Webhook::start());
        let site = Site::on_awx(&awx, "[types.leaky]\ncommand = [\"sh\", \"-c\", \"cat leak; exit 1\"]");
        hook.connect(&site, "batch = \"0s\"");
        let rig = Rig::new(site);
        let message = format!("denied {} {} {}", awx.token(), rig.token, rig.read("webhook-url"));
        rig.write("leak", &message);
        awx.set_behavior(
            PROVISION_LINUX,
            Behavior::fail_task("Register", &message).printing(&message),
        );

        rig.ends(&rig.start(server_type, 1), "failed", "denied");
        assert_contains(&rig.run(&["logs", "1"]).out, "denied");
        let told = json!(hook.wait_for_posts(1)).to_string();
        assert_contains(&told, "denied");
        assert_nowhere(&rig, &[&awx.token(), &rig.token, Webhook::PATH], told);
    });
}

#[test]
fn a_rival_salt_key_that_appears_before_the_approval_is_acted_on_stops_it() {
    let (salt, site) = (FakeSalt::start(), Site::without_config());
    salt.serve(&site, "");
    let id = minion_arrives(&salt, &site, "db1");
    let rival = Twist::After(|master| master.put(DENIED, "db1", public_key("rival")));
    salt.master().twists.insert("key.print", rival);

    site.run(&["approve", &id]).expect(1, "--force");
    assert_eq!(salt.master().ids(ACCEPTED), [""; 0]);
    assert_eq!(site.callback(&id)["state"], "pending");
    site.run(&["approve", &id, "--force"]).expect(0, "done");
}

#[test]
fn a_certificate_that_was_signed_for_a_swapped_request_is_revoked_with_an_alert() {
    let ca = FakeCa::start();
    let site = ca.site("");
    let _server = site.serve();
    let id = queued(&site, &ca.submit(puppet::Request::plain("web1.test")));
    ca.state().usurper = Some(puppet::Request::plain("web1.test"));

    site.run(&["approve", &id]).expect(1, "");
    assert_eq!(ca.state().revoked.len(), 1);
    wait_for_alert(&site, "web1.test");
    assert_ne!(site.callback(&id)["state"], "done");
}
