//! Decides whether a request goes through the proxy that the environment or the system sets.
//!
//! The HTTP client knows the plain names and networks of `NO_PROXY`. This adds loopback, patterns with `*`, and the
//! exceptions in the settings of macOS and Windows.

use std::net::IpAddr;
use std::sync::LazyLock;

use hyper_util::client::proxy::matcher::Matcher;
use ipnet::IpNet;
use url::Url;
use wildmatch::WildMatch;

use crate::config::values::BaseUrl;
use crate::platform;

/// The host and port of the proxy that requests for `url` go through.
pub fn proxy_for(url: &Url) -> Option<String> {
    static PROXIES: LazyLock<Matcher> = LazyLock::new(Matcher::from_system);
    static SYSTEM_EXCEPTIONS: LazyLock<Vec<String>> = LazyLock::new(platform::proxy_exceptions);

    let origin = url.origin().ascii_serialization();
    if origin.parse().is_ok_and(|base: BaseUrl| base.is_loopback()) {
        return None;
    }

    let proxy = PROXIES.intercept(&url.as_str().parse().ok()?)?;
    let host = url.host_str()?.trim_matches(['[', ']']);
    if variable("no_proxy").is_some_and(|list| list.split(',').any(|exception| covers(exception, host))) {
        return None;
    }

    // The system's exceptions belong to its own proxy, which one in the environment replaces.
    let is_system_proxy = variable(&format!("{}_proxy", url.scheme()))
        .or(variable("all_proxy"))
        .is_none();
    if is_system_proxy && SYSTEM_EXCEPTIONS.iter().any(|exception| covers(exception, host)) {
        return None;
    }
    proxy.uri().authority().map(ToString::to_string)
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name.to_uppercase()).or_else(|_| std::env::var(name)).ok()
}

fn covers(exception: &str, host: &str) -> bool {
    let exception = exception.trim();
    let address = host.parse::<IpAddr>();

    if exception == "<local>" {
        return address.is_err() && !host.contains('.');
    }
    if let Some(network) = network(exception) {
        return address.is_ok_and(|address| network.contains(&address));
    }
    WildMatch::new_case_insensitive(exception).matches(host)
}

/// macOS leaves out the zeros at the end of a network's address, as in `169.254/16`.
fn network(text: &str) -> Option<IpNet> {
    let (address, length) = text.split_once('/')?;
    let zeros = ".0".repeat(3_usize.saturating_sub(address.matches('.').count()));
    text.parse()
        .or_else(|_| format!("{address}{zeros}/{length}").parse())
        .ok()
}

#[test]
fn an_exception_covers_the_hosts_that_it_names_and_no_others() {
    for (exception, covered, other) in [
        ("*.example.com", "aap.eu.example.com", "notexample.com"),
        (" *.Example.COM", "aap.example.com", "example.com.net"),
        ("aap.example.com", "aap.example.com", "example.com"),
        ("192.0.2.*", "192.0.2.7", "192.0.20.7"),
        ("198.51/16", "198.51.100.7", "198.52.100.7"),
        ("2001:db8::/32", "2001:db8::7", "2001:db9::7"),
        ("<local>", "aap", "aap.example.com"),
        ("<local>", "aap", "2001:db8::7"),
    ] {
        assert!(covers(exception, covered), "{exception} should cover {covered}");
        assert!(!covers(exception, other), "{exception} should not cover {other}");
    }
    assert!(!covers("", "aap"));
}
