//! TLS on the operator API, and when plain HTTP is allowed.

use rcgen::{BasicConstraints, CertificateParams, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair};

use super::shared::{API, Api};
use crate::support::assert_contains;
use crate::support::site::Site;

/// Writes `api.pem` and `api.key` for 127.0.0.1, and returns the certificate of the CA that signed them.
fn issue_certificate(site: &Site) -> String {
    let (mut ca, ca_key) = (CertificateParams::default(), KeyPair::generate().unwrap());
    ca.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    ca.distinguished_name.push(DnType::CommonName, "Site CA");
    let ca_pem = ca.self_signed(&ca_key).unwrap().pem();
    let (mut leaf, key) = (CertificateParams::new(["127.0.0.1".to_owned()]).unwrap(), KeyPair::generate().unwrap());
    leaf.extended_key_usages.push(ExtendedKeyUsagePurpose::ServerAuth);
    site.write("api.pem", &leaf.signed_by(&key, &Issuer::new(ca, ca_key)).unwrap().pem());
    site.write("api.key", &key.serialize_pem());
    ca_pem
}

fn with_own_certificate() -> (Site, String) {
    let site = Site::new(&format!("{API}cert_file = \"api.pem\"\nkey_file = \"api.key\""));
    let ca = issue_certificate(&site);
    (site, ca)
}

#[test]
fn a_generated_certificate_is_trusted_by_its_pin_alone_and_outlives_a_restart() {
    let site = Site::new(API);
    let (server, token) = (site.serve(), site.token(&["ada", "--role", "viewer"]));
    let api = Api::of(&site);
    assert!(api.url.starts_with("https://"), "{}", api.url);
    assert_contains(&site.read("serve.log"), &api.fingerprint);
    let mut laptop = api.jump_host(&token);
    assert_eq!(laptop.json(&["status"])["actor"]["name"], "ada");

    laptop.env.insert("HOSTGATE_FINGERPRINT".into(), "ab".repeat(32));
    laptop.run(&["status"]).expect(1, "not the pinned fingerprint");
    laptop.env.remove("HOSTGATE_FINGERPRINT");
    laptop.run(&["status"]).expect(1, "pin it with HOSTGATE_FINGERPRINT");

    drop(server);
    let _server = site.serve();
    assert_eq!(Api::of(&site).fingerprint, api.fingerprint);
}

#[test]
fn an_own_certificate_is_trusted_through_its_ca_and_no_other() {
    let (site, ca) = with_own_certificate();
    let (_server, token) = (site.serve(), site.token(&["ada", "--role", "viewer"]));
    let api = Api::of(&site);
    let laptop = Site::new(&format!("[server]\nurl = \"{}\"\ntoken = \"file:token\"\nca_file = \"ca.pem\"", api.url));
    laptop.write("token", &token);
    laptop.write("ca.pem", &ca);
    assert_eq!(laptop.json(&["status"])["actor"]["name"], "ada");
    api.jump_host(&token).run(&["status"]).expect(0, "ada");

    laptop.write("ca.pem", &issue_certificate(&Site::without_config()));
    laptop.run(&["status"]).expect(1, "is not trusted");
}

#[test]
fn an_unusable_certificate_stops_the_service_and_names_the_file() {
    let (site, _) = with_own_certificate();
    site.write("api.key", &KeyPair::generate().unwrap().serialize_pem());
    site.run(&["serve"]).expect(2, "api.pem does not fit its key");
    site.write("api.key", "not a key");
    site.run(&["serve"]).expect(2, "api.key holds no usable unencrypted private key");
    std::fs::remove_file(site.path("api.pem")).unwrap();
    site.run(&["serve"]).expect(2, "api.pem does not exist");
}

#[test]
fn a_server_refuses_plain_http_off_loopback_without_its_setting() {
    let site = Site::new("[api]\nbind = \"0.0.0.0:0\"\ntls = false");
    site.run(&["serve"]).expect(2, "`allow_plain_http = true`");
    site.edit_config("tls = false", "tls = false\nallow_plain_http = true");
    site.run(&["status"]).expect(0, "not running");
}

#[test]
fn a_client_sends_no_token_over_plain_http_off_loopback_without_its_setting() {
    let site = Site::new(&format!("{API}tls = false"));
    let _server = site.serve();
    let api = Api::of(&site);
    let mut laptop = api.jump_host(&site.token(&["ada", "--role", "viewer"]));
    laptop.run(&["status"]).expect(0, "ada");

    // This leads to the same server on this machine, but is not a loopback address.
    laptop.env.insert("HOSTGATE_SERVER".into(), api.url.replace("127.0.0.1", "0.0.0.0"));
    laptop.run(&["status"]).expect(2, "HOSTGATE_ALLOW_PLAIN_HTTP=1");
    laptop.env.insert("HOSTGATE_ALLOW_PLAIN_HTTP".into(), "1".into());
    laptop.run(&["status"]).expect(0, "ada");
}
