//! Certificate requests in the queue, and deciding them.

use serde_json::json;

use crate::support::puppet::{Asks, CHALLENGE_PASSWORD, CLI_AUTH, FakeCa, PRESHARED_KEY, ROLE, Request, queued};
#[cfg(unix)]
use crate::support::terminal::Terminal;
use crate::support::{assert_contains, column, wait_until};

#[test]
#[cfg(unix)]
fn a_request_shows_what_it_asks_for_and_none_of_its_secrets() {
    let ca = FakeCa::start();
    let site = ca.site("");
    let extensions = &[
        (ROLE, "web\x1b[2J"),
        (PRESHARED_KEY, "planted-1"),
        (CHALLENGE_PASSWORD, "planted-2"),
    ];
    let asks = Asks {
        password: Some("planted_3"),
        alternative_names: &["www.test", "127.0.0.9"],
        extensions,
    };
    let fingerprint = ca.submit(Request::new("web1.test", asks));
    let id = queued(&site, &fingerprint);

    let row = site.callback(&id);
    assert_eq!(
        (&row["source"], &row["host_name"]),
        (&json!("puppet"), &json!("web1.test"))
    );
    assert_eq!(
        column(&row["details"], "label"),
        ["alt names", "pp_role", "pp_preshared_key", "1.2.840.113549.1.9.7"]
    );
    assert_eq!(
        column(&row["details"], "value"),
        ["DNS:www.test, IP:127.0.0.9", "web\x1b[2J", "<hidden>", "<hidden>"]
    );
    let shown = site
        .run(&["show", &id])
        .expect(0, &fingerprint)
        .expect(0, "pp_role: web")
        .out;
    assert!(!shown.contains('\x1b'));
    Terminal::open(&site, &[])
        .see_line(&["pending", "web1.test"])
        .press("\r")
        .see("pp_role: web");
    let mut grep = std::process::Command::new("grep");
    assert_eq!(
        crate::support::site::finish(grep.args(["-rlE", "planted.[123]"]).arg(site.root()), "").out,
        ""
    );
}

#[test]
fn approving_signs_and_denying_deletes_that_request_alone() {
    let ca = FakeCa::start();
    let site = ca.site("");
    let [first, second, _] =
        ["web1.test", "web1", "web10.test"].map(|name| queued(&site, &ca.submit(Request::plain(name))));
    site.run(&["approve", &first, "--wait"]).expect(0, "");
    site.run(&["deny", &second, "--reason", "not ours"]).expect(0, "");

    assert_eq!((ca.has_signed("web1.test"), ca.has_signed("web1")), (true, false));
    assert_eq!(Vec::from_iter(ca.state().requests.keys()), ["web10.test"]);
    assert_eq!(
        [first, second].map(|id| site.callback(&id)["state"].clone()),
        ["done", "denied"]
    );
}

#[test]
fn a_request_that_took_the_name_of_the_one_shown_is_not_decided_with_it() {
    for decision in ["approve", "deny"] {
        let ca = FakeCa::start();
        let site = ca.site("");
        let shown = queued(&site, &ca.submit(Request::plain("web1.test")));
        let other = ca.submit(Request::plain("web1.test"));
        site.run(&[decision, &shown]).expect(1, "expired");

        assert_eq!(ca.state().requests["web1.test"].fingerprint(), other);
        site.wait_for(&shown, "reason", "another request has taken its name");
        assert_eq!(site.callback(&queued(&site, &other))["state"], "pending");
    }
}

#[test]
fn an_approval_that_the_ca_gave_to_another_key_is_not_reported_as_done() {
    let ca = FakeCa::start();
    let site = ca.site("");
    let id = queued(&site, &ca.submit(Request::plain("web1.test")));
    ca.state().usurper = Some(Request::plain("web1.test"));
    site.run(&["approve", &id]).expect(1, "expired");
    site.wait_for(&id, "reason", "signed for another key");
}

#[test]
fn decisions_made_on_the_ca_close_their_records() {
    let ca = FakeCa::start();
    let site = ca.site("");
    let _server = site.serve();
    let [signed, deleted] = ["a.test", "b.test"]
        .map(|name| ca.submit(Request::plain(name)))
        .map(|it| queued(&site, &it));
    ca.state().sign("a.test");
    ca.state().requests.remove("b.test");
    site.wait_for(&signed, "state", "done");
    assert_contains(
        &site.wait_for(&deleted, "state", "expired").to_string(),
        "deleted on the Puppet CA",
    );
}

#[test]
fn a_request_for_more_than_its_own_name_needs_force_and_a_refusal_leaves_it_pending() {
    let ca = FakeCa::start();
    let site = ca.site("");
    let own = Request::new(
        "own.test",
        Asks {
            alternative_names: &["own.test"],
            ..Asks::default()
        },
    );
    assert_eq!(site.callback(&queued(&site, &ca.submit(own)))["warnings"], json!([]));

    let asks = Asks {
        alternative_names: &["puppet"],
        extensions: &[(CLI_AUTH, "true")],
        ..Asks::default()
    };
    let id = queued(&site, &ca.submit(Request::new("web1.test", asks)));
    site.run(&["approve", &id])
        .expect(1, "DNS:puppet")
        .expect(1, "pp_cli_auth");
    ca.state().refusals.push(("PUT", 409));
    site.run(&["approve", &id, "--force"])
        .expect(1, "the Puppet CA refused: Refused by the test.");
    assert_eq!(site.callback(&id)["state"], "pending");
}

#[test]
fn a_request_beside_a_certificate_is_a_conflict_and_denying_it_keeps_the_certificate() {
    let ca = FakeCa::start();
    let site = ca.site("");
    ca.admit("web1.test");
    let id = queued(&site, &ca.submit(Request::plain("web1.test")));
    assert_eq!(column(&site.callback(&id)["warnings"], "code"), ["name_taken"]);
    site.run(&["approve", &id]).expect(1, "hostgate puppet clean web1.test");
    site.run(&["deny", &id]).expect(0, "");
    assert!(ca.has_signed("web1.test") && ca.state().requests.is_empty());
}

#[test]
fn a_request_that_cannot_be_read_hides_no_other_and_can_be_denied() {
    let ca = FakeCa::start();
    let site = ca.site("");
    let pem = pem::encode(&pem::Pem::new("CERTIFICATE REQUEST", b"nonsense"));
    let odd = ca.submit(Request {
        pem,
        ..Request::plain("a odd?.test")
    });
    queued(&site, &ca.submit(Request::plain("b.test")));
    let id = queued(&site, &odd);
    assert_eq!(column(&site.callback(&id)["warnings"], "code"), ["cannot_pass"]);
    site.run(&["deny", &id]).expect(0, "");
    assert_eq!(Vec::from_iter(ca.state().requests.keys()), ["b.test"]);
}

#[test]
fn a_ca_that_fails_is_an_alert_and_closes_no_record() {
    let ca = FakeCa::start();
    let site = ca.site("");
    let _server = site.serve();
    let id = queued(&site, &ca.submit(Request::plain("web1.test")));
    let alerts = || site.json(&["status"])["alerts"].to_string();
    ca.state().refusals.push(("", 503));
    wait_until("an alert", || alerts().contains("the Puppet CA answered 503"));
    site.run(&["approve", &id]).expect(1, "503");
    ca.state().refusals.clear();
    wait_until("no alert", || alerts() == "[]");
    assert_eq!(site.callback(&id)["state"], "pending");
}
