//! The real CA, with requests that the tests make up.

use reqwest::Method;

use super::SERVER;
use crate::programs::{program, run};
use crate::support::puppet::{Asks, CLI_AUTH, Request, mint, queued};
use crate::support::site::send;
use crate::support::{assert_contains, column};

#[test]
fn doctor_passes_with_the_documented_rules_and_names_a_certificate_that_they_leave_out() {
    let site = SERVER.site("");
    site.run(&["doctor"])
        .expect(0, "hostgate.test may sign, deny and clean")
        .expect(0, "hostgate.test expires in");

    // The server's own has an RSA key in the form that Puppet writes.
    site.write("puppet/cert.pem", &SERVER.read("conf/ssl/certs/localhost.pem"));
    site.write("puppet/key.pem", &SERVER.read("conf/ssl/private_keys/localhost.pem"));
    site.run(&["doctor"]).expect(0, "localhost may sign");

    let (certificate, key) = SERVER.admit("unlisted.test");
    site.write("puppet/cert.pem", &certificate);
    site.write("puppet/key.pem", &key);
    site.run(&["doctor"])
        .expect(1, "does not let unlisted.test GET /puppet-ca/v1/certificate_statuses");
}

#[test]
fn denying_deletes_one_request_and_decisions_made_on_the_ca_show_here() {
    let site = SERVER.site("");
    let names = ["denied.test", "signed-there.test", "replaced.test"];
    let [denied, signed, replaced] = names.map(|name| queued(&site, &SERVER.submit(&Request::plain(name))));
    site.run(&["deny", &denied]).expect(0, "");
    assert!(SERVER.state("denied.test").is_null());

    send(SERVER.call(Method::DELETE, "certificate_status/replaced.test"));
    SERVER.submit(&Request::plain("replaced.test"));
    site.run(&["approve", &replaced]).expect(1, "expired");
    assert_eq!(SERVER.state("replaced.test"), "requested");

    SERVER.sign("signed-there.test");
    let _server = site.serve();
    site.wait_for(&signed, "state", "done");
}

#[test]
fn each_request_that_we_warn_of_is_one_that_the_ca_refuses() {
    let site = SERVER.site("");
    for (name, asks, words) in [
        (
            "alt.test",
            Asks {
                alternative_names: &["other.test"],
                ..Asks::default()
            },
            "allow-subject-alt-names",
        ),
        (
            "auth.test",
            Asks {
                extensions: &[(CLI_AUTH, "true")],
                ..Asks::default()
            },
            "allow-authorization-extensions",
        ),
        (
            "oid.test",
            Asks {
                extensions: &[(&[1, 2, 3, 4], "x")],
                ..Asks::default()
            },
            "1.2.3.4",
        ),
    ] {
        let id = queued(&site, &SERVER.submit(&Request::new(name, asks)));
        assert_contains(&column(&site.callback(&id)["warnings"], "message")[0], words);
        site.run(&["approve", &id, "--force"])
            .expect(1, "the Puppet CA refused")
            .expect(1, words);
        assert_eq!(
            (SERVER.state(name), &site.callback(&id)["state"]),
            ("requested".into(), &"pending".into())
        );
    }
}

#[test]
fn a_token_signs_once_and_after_a_clean_its_replay_signs_nothing() {
    let (site, name) = (SERVER.site("sign_tokens = true"), "token.test");
    let (_server, token) = (site.serve(), mint(&site, name));
    let first = Request::with_password(name, &token);
    assert_eq!(SERVER.try_submit(&first).0, 200);
    site.wait_for(&queued(&site, &first.fingerprint()), "state", "done");
    let serial = SERVER.status(name)["serial_number"].as_u64().unwrap();

    let replay = Request::with_password(name, &token);
    assert_eq!(SERVER.try_submit(&replay).0, 400, "the name is taken");
    site.run(&["puppet", "token", name])
        .expect(0, "hostgate puppet clean token.test");
    site.run(&["puppet", "clean", name, "--yes"])
        .expect(0, "revoked and removed");
    site.write("crl.pem", &SERVER.pem("certificate_revocation_list/ca"));
    let mut openssl = program(&site, "openssl");
    run(openssl.args(["crl", "-in", "crl.pem", "-noout", "-text"]))
        .expect(0, &format!("Serial Number: {serial:02X}\n"));

    site.run(&["show", &queued(&site, &SERVER.submit(&replay))])
        .expect(0, "its token was already used");
    let later = Request::with_password("after-token.test", &mint(&site, "after-token.test"));
    SERVER.try_submit(&later);
    site.wait_for(&queued(&site, &later.fingerprint()), "state", "done");
    assert_eq!(SERVER.state(name), "requested");
}
