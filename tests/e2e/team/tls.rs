//! TLS on the operator API, and when plain HTTP is allowed.

use std::io::{Read, Write};
use std::net::TcpListener;
use std::sync::Arc;

use rcgen::{BasicConstraints, CertificateParams, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair};
use rustls::sign::{CertifiedKey, SingleCertAndKey};

use super::shared::{API, Api};
use crate::support::assert_contains;
use crate::support::site::Site;

/// Writes `api.pem` and `api.key` for 127.0.0.1, and returns the certificate of the CA that signed them.
fn issue_certificate(site: &Site) -> String {
    let (mut ca, ca_key) = (CertificateParams::default(), KeyPair::generate().unwrap());
    ca.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    ca.distinguished_name.push(DnType::CommonName, "Site CA");
    let ca_pem = ca.self_signed(&ca_key).unwrap().pem();
    let (mut leaf, key) = (
        CertificateParams::new(["127.0.0.1".to_owned()]).unwrap(),
        KeyPair::generate().unwrap(),
    );
    leaf.extended_key_usages.push(ExtendedKeyUsagePurpose::ServerAuth);
    site.write(
        "api.pem",
        &leaf.signed_by(&key, &Issuer::new(ca, ca_key)).unwrap().pem(),
    );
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
    let laptop = Site::new(&format!(
        "[server]\nurl = \"{}\"\ntoken = \"file:token\"\nca_file = \"ca.pem\"",
        api.url
    ));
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
    site.run(&["serve"])
        .expect(2, "api.key holds no usable unencrypted private key");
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
    laptop
        .env
        .insert("HOSTGATE_SERVER".into(), api.url.replace("127.0.0.1", "0.0.0.0"));
    laptop.run(&["status"]).expect(2, "HOSTGATE_ALLOW_PLAIN_HTTP=1");
    laptop.env.insert("HOSTGATE_ALLOW_PLAIN_HTTP".into(), "1".into());
    laptop.run(&["status"]).expect(0, "ada");
}

/// A certificate for `key` as `openssl x509 -req` writes it without extensions: it has no version field either.
fn version_1_certificate(key: &KeyPair) -> Vec<u8> {
    let members = |der: &[u8]| yasna::parse_der(der, |all| all.collect_sequence_of(|one| one.read_der())).unwrap();
    let sequence = |parts: &[Vec<u8>]| {
        yasna::construct_der(|all| all.write_sequence(|all| parts.iter().for_each(|part| all.next().write_der(part))))
    };

    let whole = members(CertificateParams::default().self_signed(key).unwrap().der());
    let signed_part = sequence(&members(&whole[0])[1..7]);
    let signature = rcgen::SigningKey::sign(key, &signed_part).unwrap();
    let signature = yasna::construct_der(|bits| bits.write_bitvec_bytes(&signature, signature.len() * 8));
    sequence(&[signed_part, whole[1].clone(), signature])
}

#[test]
fn a_version_1_certificate_is_served_and_trusted_by_its_pin() {
    let (site, _) = with_own_certificate();
    let key = KeyPair::generate().unwrap();
    site.write(
        "api.pem",
        &pem::encode(&pem::Pem::new("CERTIFICATE", version_1_certificate(&key))),
    );
    site.run(&["serve"]).expect(2, "api.pem does not fit its key");

    site.write("api.key", &key.serialize_pem());
    let _server = site.serve();
    Api::of(&site)
        .jump_host(&site.token(&["ada", "--role", "viewer"]))
        .run(&["status"])
        .expect(0, "ada");
    assert_contains(&site.read("serve.log"), "version 1 certificate");

    let url = Api::of(&site).url;
    let laptop = Site::new(&format!(
        "[server]\nurl = \"{url}\"\ntoken = \"env:USER\"\nca_file = \"ca.pem\""
    ));
    laptop.write("ca.pem", &format!("\u{feff}{}", site.read("api.pem")));
    laptop.run(&["status"]).expect(1, "is of version 1");
}

#[test]
fn a_chain_in_the_wrong_order_is_told_as_that() {
    let (site, ca) = with_own_certificate();
    site.write("api.pem", &(ca + &site.read("api.pem")));
    site.run(&["serve"]).expect(2, "put it first");
}

/// Shows `certificate`, signs with `key`, and answers every request with 418. Returns its URL.
fn teapot(version: &'static rustls::SupportedProtocolVersion, certificate: &[u8], key: &KeyPair) -> String {
    let key = rustls::crypto::aws_lc_rs::sign::any_supported_type(&key.serialize_der().try_into().unwrap()).unwrap();
    let identity = SingleCertAndKey::from(CertifiedKey::new(vec![certificate.to_vec().into()], key));
    let config = rustls::ServerConfig::builder_with_provider(rustls::crypto::aws_lc_rs::default_provider().into());
    let config = config.with_protocol_versions(&[version]).unwrap().with_no_client_auth();
    let config = Arc::new(config.with_cert_resolver(Arc::new(identity)));

    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("https://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for socket in listener.incoming().flatten() {
            let mut stream = rustls::StreamOwned::new(rustls::ServerConnection::new(config.clone()).unwrap(), socket);
            if stream.read(&mut [0; 4096]).is_ok() {
                let _ = stream.write_all(b"HTTP/1.1 418 Teapot\r\nContent-Length: 0\r\nConnection: close\r\n\r\n");
                let _ = stream.read_to_end(&mut Vec::new());
            }
        }
    });
    url
}

#[test]
fn a_pin_takes_a_version_1_certificate_in_either_tls_version_but_only_from_the_holder_of_its_key() {
    let key = KeyPair::generate_for(&rcgen::PKCS_ECDSA_P384_SHA384).unwrap();
    let other_key = KeyPair::generate_for(&rcgen::PKCS_ECDSA_P384_SHA384).unwrap();
    let certificate = version_1_certificate(&key);
    let pin = hex::encode(aws_lc_rs::digest::digest(&aws_lc_rs::digest::SHA256, &certificate));

    let machine = Site::without_config();
    for version in rustls::ALL_VERSIONS {
        for (key, outcome) in [(&key, "answered 418"), (&other_key, "BadSignature")] {
            let url = teapot(version, &certificate, key);
            machine.write(
                "call.ini",
                &format!("[provision]\nhostname={url}\ntoken=t\nserver_type=t\nfingerprint={pin}"),
            );
            machine
                .run(&["call", "--ini", "call.ini", "--retries", "0"])
                .expect(1, outcome);
        }
    }
}
