//! Minting tokens, and signing the requests that carry them.

use crate::support::puppet::{Asks, FakeCa, Request, TOKEN_START, leaks, mint, queued};
use crate::support::site::Site;
use crate::support::{assert_contains, wait_until};

const SIGNING: &str = "sign_tokens = true";

/// Submits a request, and checks that it stays pending for this reason.
#[track_caller]
fn assert_held(ca: &FakeCa, site: &Site, request: Request, why: &str) {
    let id = queued(site, &ca.submit(request));
    assert_contains(&site.run(&["show", &id]).out, why);
    assert_eq!(site.callback(&id)["state"], "pending");
}

#[test]
#[cfg(unix)]
fn a_token_signs_once_even_across_a_restart() {
    let ca = FakeCa::start();
    let site = ca.site(SIGNING);
    let (server, token) = (site.serve(), mint(&site, "Web1.Test"));
    let id = queued(&site, &ca.submit(Request::with_password("web1.test", &token)));
    site.wait_for(&id, "state", "done");
    assert!(ca.has_signed("web1.test"));
    site.run(&["audit"]).expect(0, "valid token from `tester`");

    drop(server);
    site.run(&["puppet", "clean", "web1.test", "--yes"]).expect(0, "");
    let _server = site.serve();
    assert_held(
        &ca,
        &site,
        Request::with_password("web1.test", &token),
        &format!("already used, by callback {id}"),
    );
    ca.submit(Request::with_password("later.test", &mint(&site, "later.test")));
    wait_until("a later token is signed", || ca.has_signed("later.test"));
    assert!(!ca.has_signed("web1.test"));
    assert_eq!(leaks(site.root()), "");
}

#[test]
fn every_other_request_stays_pending_with_the_reason() {
    let ca = FakeCa::start();
    let (site, other) = (ca.site(SIGNING), ca.site(""));
    other.write("puppet/secret", "another secret");
    let brief = site.json(&["puppet", "token", "old.test", "--valid-for", "1s"]);
    let ends: jiff::Timestamp = brief["expires_at"].as_str().unwrap().parse().unwrap();
    wait_until("the token expires", || jiff::Timestamp::now() > ends);
    let wide = mint(&site, "wide.test");
    let wide = Asks {
        password: Some(&wide),
        alternative_names: &["puppet"],
        ..Asks::default()
    };
    for (request, why) in [
        (Request::plain("bare.test"), "it carries no token"),
        (Request::with_password("psk.test", "hunter2"), "is not a token"),
        (
            Request::with_password("old.test", brief["token"].as_str().unwrap()),
            "its token expired",
        ),
        (
            Request::with_password("db.test", &mint(&site, "web.test")),
            "its token is for `web.test`",
        ),
        (
            Request::with_password("own.test", &mint(&other, "own.test")),
            "not made with puppet.token_secret",
        ),
        (
            Request::new("wide.test", wide),
            "not approved automatically, because of: ",
        ),
    ] {
        assert_held(&ca, &site, request, why);
    }

    // With no engine, a good one waits too.
    assert_held(
        &ca,
        &site,
        Request::with_password("z.test", &mint(&site, "z.test")),
        "a running engine approves it",
    );
    let _server = site.serve();
    wait_until("the good one is signed", || ca.has_signed("z.test"));
    assert_eq!(ca.state().requests.len(), 6);
}

#[test]
fn tokens_are_left_to_the_server_until_signing_is_switched_on() {
    let ca = FakeCa::start();
    let site = ca.site("sign_tokens = false");
    let server = site.serve();
    assert_held(
        &ca,
        &site,
        Request::with_password("a.test", &mint(&site, "a.test")),
        "puppet.sign_tokens is off",
    );
    drop(server);
    site.edit_config("sign_tokens = false", SIGNING);
    let _server = site.serve();
    wait_until("it is signed", || ca.has_signed("a.test"));
}

#[test]
fn a_secret_that_cannot_be_read_hides_no_request_and_only_delays_the_signing() {
    let ca = FakeCa::start();
    let site = ca.site(SIGNING);
    let (token, secret) = (mint(&site, "a.test"), site.read("puppet/secret"));
    std::fs::remove_file(site.path("puppet/secret")).unwrap();
    let _server = site.serve();
    assert_held(
        &ca,
        &site,
        Request::with_password("a.test", &token),
        "was not checked: puppet.token_secret",
    );
    assert_held(&ca, &site, Request::plain("z.test"), "it carries no token");
    site.write("puppet/secret", &secret);
    wait_until("it is signed", || ca.has_signed("a.test"));
}

#[test]
fn a_token_that_was_good_when_first_seen_signs_nothing_once_trust_is_withdrawn() {
    let rotate: fn(&Site) = |site| drop(site.write("puppet/secret", "a new secret"));
    let switch_off: fn(&Site) = |site| site.edit_config(SIGNING, "");
    for (withdraw, why) in [
        (rotate, "not made with puppet.token_secret"),
        (switch_off, "puppet.sign_tokens is off"),
    ] {
        let ca = FakeCa::start();
        let site = ca.site(SIGNING);
        assert_held(
            &ca,
            &site,
            Request::with_password("a.test", &mint(&site, "a.test")),
            "a running engine approves",
        );
        withdraw(&site);
        let _server = site.serve();
        wait_until("it is weighed again", || site.run(&["show", "1"]).out.contains(why));
        assert!(!ca.has_signed("a.test"));
    }
}

#[test]
fn minting_warns_of_a_name_that_is_taken_and_works_with_the_ca_down() {
    let ca = FakeCa::start();
    let site = ca.site("");
    assert_eq!(site.run(&["puppet", "token", "web1.test"]).err, "");
    ca.admit("web1.test");
    let ran = site
        .run(&["puppet", "token", "web1.test"])
        .expect(0, "`hostgate puppet clean web1.test`");
    assert!(ran.out.starts_with(TOKEN_START) && ran.out.lines().count() == 1);
    ca.state().refusals.push(("", 503));
    site.run(&["puppet", "token", "web2.test"])
        .expect(0, "could not be asked whether web2.test is free")
        .expect(0, TOKEN_START);
}

#[test]
fn no_token_is_made_for_a_pattern_for_long_in_read_only_mode_or_with_no_secret() {
    let ca = FakeCa::start();
    let site = ca.site("");
    site.run(&["puppet", "token", "/web/"]).expect(2, "is not a certname");
    site.run(&["puppet", "token", "a.test", "--valid-for", "2d"])
        .expect(2, "from 1s to 24h");
    site.run(&["puppet", "token", "a.test", "--read-only"])
        .expect(1, "read-only");
    site.edit_config("token_secret =", "# ");
    site.run(&["puppet", "token", "a.test"]).expect(2, "set `token_secret`");
    Site::new("")
        .run(&["puppet", "token", "a.test"])
        .expect(2, "add a [puppet] table");
}
