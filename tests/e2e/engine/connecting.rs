//! Reaching the controller: finding its API, TLS, and credentials that change.

use serde_json::json;

use super::{Rig, only_launch, text};
use crate::support::awx::{Behavior, FakeAwx, Fault, Options, PASSWORD, Tls, Tokens, USERNAME};
use crate::support::column;
use crate::support::site::{Site, machine};

fn trusting(site: &Site, setting: &str) {
    site.edit_config("[awx]", &format!("[awx]\n{setting}"));
}

#[test]
fn a_controller_behind_the_gateway_is_found_from_its_base_url() {
    let awx = FakeAwx::start_with(Options {
        gateway: true,
        ..Options::default()
    });
    let rig = Rig::new(Site::on_awx(&awx, ""));
    rig.provision("RHEL", 1).1.expect(0, "host removed");
    rig.run(&["doctor"]).expect(0, "/api/controller/v2/");
    assert!(awx.requests_to("*", "/api/v2/").is_empty());
}

#[test]
fn a_missing_route_or_a_controller_that_is_down_is_an_error_and_never_an_empty_list() {
    let awx = FakeAwx::start();
    let site = Site::on_awx(&awx, "");
    awx.fault_next(2, "GET", "unified_jobs", Fault::Status(502));
    assert_eq!(site.json(&["jobs"]), json!([]), "a read is tried again");
    site.edit_config(&awx.url(), &format!("{}/tower", awx.url()));
    site.run(&["jobs"]).expect(1, "check awx.url");
    awx.go_down();
    for command in [&["jobs"][..], &["inventories"], &["hosts", "Production"], &["purge"]] {
        site.run(command).expect(1, "cannot reach");
    }
}

#[test]
fn a_password_works_where_the_controller_gives_no_tokens() {
    for tokens in [Tokens::NoRoute, Tokens::Refused] {
        let (awx, mut site) = (FakeAwx::start(), Site::new(""));
        awx.configure(|settings| settings.tokens = tokens);
        site.env.insert("AWX_PASSWORD".into(), PASSWORD.into());
        site.run(&[
            "login",
            &awx.url(),
            "--username",
            USERNAME,
            "--secret",
            "env:AWX_PASSWORD",
        ])
        .expect(0, "logged in");
        assert!(!site.read("config.toml").contains(PASSWORD));
        assert_eq!(
            column(&site.json(&["inventories"]), "name"),
            ["Provisioning Servers", "Production", "local"]
        );
    }
}

#[test]
#[cfg(target_os = "linux")]
fn a_private_ca_is_trusted_from_the_config_or_the_system_store_and_otherwise_the_setting_is_named() {
    let awx = FakeAwx::start_with(Options {
        tls: Some(Tls::PrivateCa),
        ..Options::default()
    });
    let mut site = Site::on_awx(&awx, "");
    site.run(&["jobs"]).expect(1, "awx.ca_file");
    assert!(awx.requests().is_empty(), "no credential was sent");

    let bundle = site.write("ca.pem", awx.ca_pem());
    site.env.insert("SSL_CERT_FILE".into(), bundle.display().to_string());
    site.run(&["hosts", "Production"]).expect(0, "web01");
    site.env.remove("SSL_CERT_FILE");
    trusting(&site, "ca_file = \"ca.pem\"");
    site.run(&["hosts", "Production"]).expect(0, "web01");
}

#[test]
fn a_self_signed_certificate_works_by_its_pin_and_another_is_refused() {
    let start = || {
        FakeAwx::start_with(Options {
            tls: Some(Tls::SelfSigned),
            ..Options::default()
        })
    };
    let (awx, other) = (start(), start());
    let site = Site::on_awx(&awx, "");
    trusting(&site, &format!("fingerprint = \"{}\"", awx.leaf_sha256()));
    site.run(&["hosts", "Production"]).expect(0, "web01");
    site.edit_config(&awx.url(), &other.url());
    site.run(&["hosts", "Production"]).expect(1, "not trusted");
    assert!(other.requests().is_empty());
}

#[test]
fn a_controller_and_a_machine_on_ipv6_both_work() {
    let awx = FakeAwx::start_with(Options {
        ipv6: true,
        tls: Some(Tls::PrivateCa),
        gateway: false,
    });
    let site = Site::on_awx(&awx, "");
    site.write("ca.pem", awx.ca_pem());
    trusting(&site, "ca_file = \"ca.pem\"");
    let rig = Rig::new(site);
    // The address is only a claim: the stand-in connects to nothing.
    let body = json!({"server_type": "RHEL", "ipaddress": "2001:db8::10", "macaddress": machine(1).mac});
    let (_, answer) = rig.server().post_callback(&machine(1).ip, &rig.token, &body);
    rig.run(&["approve", text(&answer["id"]), "--force", "--wait"])
        .expect(0, "done");
    assert_eq!(only_launch(&awx).hosts[0].variable("ansible_host"), "2001:db8::10");
}

#[test]
fn a_rotated_token_is_read_again_and_an_expired_one_holds_work_without_losing_it() {
    let (awx, rig) = Rig::behaving(Behavior::succeed().stay_running(), "");
    let (running, _) = rig.start_job("RHEL", 1);
    rig.write("awx-token", &awx.replace_token());
    assert_eq!(column(&rig.json(&["jobs"]), "status"), ["running"]);

    awx.revoke_tokens();
    let queued = rig.start("RHEL", 2);
    assert_eq!(rig.wait_for(&queued, "reason", "hostgate login")["state"], "queued");
    rig.run(&["jobs"]).expect(1, "expired or revoked");
    rig.write("awx-token", &awx.replace_token());
    awx.wait_for_launches(2);
    awx.finish_all_jobs();
    rig.ends(&running, "done", "");
    rig.ends(&queued, "done", "");
    assert_eq!(awx.launches().len(), 2);
    assert!(!rig.read("serve.log").contains(&awx.token()));
}

#[test]
fn local_jobs_are_still_listed_while_the_controller_is_down() {
    let awx = FakeAwx::start();
    let site = Site::on_awx(&awx, "[types.note]\ncommand = [\"true\"]");
    site.run(&["provision", "--type", "note", "--host", "127.0.0.1"])
        .expect(0, "done");
    awx.go_down();
    assert_eq!(
        site.run(&["jobs", "--json"]).expect(1, "cannot reach").json()[0]["id"],
        "local:1"
    );
}
