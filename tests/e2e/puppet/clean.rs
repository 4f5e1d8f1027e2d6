//! `hostgate puppet clean`.

use serde_json::json;

use crate::support::puppet::{FakeCa, Request, fingerprint};
#[cfg(unix)]
use crate::support::terminal::Terminal;

#[test]
fn cleaning_revokes_and_removes_exactly_that_name_and_is_audited() {
    let ca = FakeCa::start();
    let site = ca.site("");
    let held = fingerprint(&ca.admit("web1").0);
    ca.admit("web1.test");
    let cleaned = site.json(&["puppet", "clean", "web1", "--yes", "--reason", "rebuilt"]);

    assert_eq!(
        cleaned,
        json!({"certname": "web1", "action": "cleaned", "fingerprint": held})
    );
    assert_eq!(ca.state().revoked, [held.as_str()]);
    assert_eq!((ca.has_signed("web1"), ca.has_signed("web1.test")), (false, true));
    site.run(&["audit"]).expect(0, &format!("{held}: rebuilt"));
}

#[test]
#[cfg(unix)]
fn nothing_is_cleaned_until_the_name_is_typed_and_only_the_certificate_that_was_shown() {
    let ca = FakeCa::start();
    let (site, clean) = (ca.site(""), ["puppet", "clean", "web1.test"]);
    let held = fingerprint(&ca.admit("web1.test").0);
    site.run_with_input(&clean, "web1.test\n")
        .expect(1, &held)
        .expect(1, "nothing was cleaned");
    assert_eq!(
        Terminal::open(&site, &clean)
            .see("Type the name")
            .press("y\r")
            .exit_code(),
        1
    );

    let mut asking = Terminal::open(&site, &clean);
    asking.see("Type the name");
    ca.admit("web1.test");
    assert_eq!(
        asking.press("web1.test\r").see("now has the fingerprint").exit_code(),
        1
    );
    assert!(ca.has_signed("web1.test") && ca.state().revoked.is_empty());

    assert_eq!(
        Terminal::open(&site, &clean)
            .see("Type the name")
            .press("web1.test\r")
            .exit_code(),
        0
    );
    assert!(!ca.has_signed("web1.test"));
}

#[test]
fn patterns_waiting_requests_and_the_two_certificates_that_we_depend_on_are_not_cleaned() {
    let ca = FakeCa::start();
    let site = ca.site("");
    ca.submit(Request::plain("new.test"));
    for (name, code, why) in [
        ("*.test", 2, "is not a certname"),
        ("new.test", 1, "has no certificate"),
        ("localhost", 1, "the Puppet server's own certificate"),
        ("hostgate.test", 1, "hostgate's own certificate"),
    ] {
        site.run(&["puppet", "clean", name, "--yes"]).expect(code, why);
    }
    assert_eq!(
        site.json(&["puppet", "clean", "gone.test", "--missing-ok"])["action"],
        "missing"
    );
    let state = ca.state();
    assert_eq!(
        (state.certificates.len(), state.requests.len(), state.revoked.len()),
        (2, 1, 0)
    );
}

#[test]
fn a_certificate_that_could_not_be_revoked_is_not_removed() {
    let ca = FakeCa::start();
    let site = ca.site("");
    ca.admit("web1.test");
    ca.state().refusals.push(("PUT", 403));
    site.run(&["puppet", "clean", "web1.test", "--yes"])
        .expect(1, "auth.conf");
    assert!(ca.has_signed("web1.test"));
}
