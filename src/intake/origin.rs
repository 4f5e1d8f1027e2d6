//! Where a call really came from. Forwarding headers are believed only from trusted proxies.

use std::net::IpAddr;

use axum::http::HeaderMap;
use ipnet::IpNet;

use crate::domain::address;
use crate::domain::text::{clipped, printable};

#[derive(Debug, PartialEq)]
pub struct Origin {
    pub observed: IpAddr,
    pub via: Option<IpAddr>,
    pub ignored_forwarding: Option<String>,
    /// The observed address is only that of a trusted proxy, which named no caller that can be believed.
    pub is_proxy: bool,
}

/// For each kind of forwarding header that came, the addresses that it lists, the caller's first.
fn trails(headers: &HeaderMap) -> Vec<Vec<String>> {
    let items = |name: &str| -> Vec<String> {
        let lines = headers
            .get_all(name)
            .into_iter()
            .map(|value| String::from_utf8_lossy(value.as_bytes()).into_owned());
        lines
            .flat_map(|line| line.split(',').map(|item| item.trim().to_owned()).collect::<Vec<_>>())
            .filter(|item| !item.is_empty())
            .collect()
    };
    let standard = || {
        let node = |element: &String| {
            let pairs = element.split(';').filter_map(|pair| pair.trim().split_once('='));
            pairs
                .filter(|(name, _)| name.eq_ignore_ascii_case("for"))
                .map(|(_, node)| node.trim_matches('"').to_owned())
                .next()
        };
        items("forwarded").iter().filter_map(node).collect()
    };
    [items("x-forwarded-for"), standard(), items("x-real-ip")]
        .into_iter()
        .filter(|hops| !hops.is_empty())
        .collect()
}

/// Each proxy appends the address that it saw, so anything left of the first stranger is that stranger's word.
fn caller_in(hops: &[String], trusted_proxies: &[IpNet]) -> Option<IpAddr> {
    let is_proxy = |hop: &&String| address::parse(hop).is_some_and(|ip| address::within(ip, trusted_proxies));
    address::parse(hops.iter().rev().find(|hop| !is_proxy(hop)).or(hops.first())?)
}

/// A proxy writes one kind of header and may pass on a caller's forgery of another, so all kinds must agree.
fn agreed_caller(trails: &[Vec<String>], trusted_proxies: &[IpNet]) -> Option<IpAddr> {
    let callers: Vec<IpAddr> = trails
        .iter()
        .map(|hops| caller_in(hops, trusted_proxies))
        .collect::<Option<_>>()?;
    let mut strangers = callers.iter().filter(|ip| !address::within(**ip, trusted_proxies));
    match strangers.next() {
        Some(first) => strangers.all(|other| other == first).then_some(*first),
        None => callers.first().copied(),
    }
}

impl Origin {
    pub fn of(peer: IpAddr, headers: &HeaderMap, trusted_proxies: &[IpNet]) -> Self {
        let (trails, is_proxy) = (trails(headers), address::within(peer, trusted_proxies));
        if is_proxy && let Some(observed) = agreed_caller(&trails, trusted_proxies) {
            let via = (observed != peer).then_some(peer);
            return Self {
                observed,
                via,
                ignored_forwarding: None,
                is_proxy: false,
            };
        }
        let ignored = (!trails.is_empty()).then(|| printable(&clipped(&trails.concat().join(", "), 100)).into_owned());
        Self {
            observed: peer,
            via: None,
            ignored_forwarding: ignored,
            is_proxy,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn origin(peer: &str, name: &'static str, value: &str) -> Origin {
        let headers = HeaderMap::from_iter([(name.parse().unwrap(), value.parse().unwrap())]);
        Origin::of(peer.parse().unwrap(), &headers, &["198.51.100.0/24".parse().unwrap()])
    }

    #[test]
    fn the_rightmost_stranger_is_the_caller() {
        for (name, value) in [
            ("x-forwarded-for", "203.0.113.9, 192.0.2.10"),
            ("x-forwarded-for", "junk, 192.0.2.10:4711, 198.51.100.7"),
            ("forwarded", "for=203.0.113.9, For=\"192.0.2.10:80\";proto=https"),
            ("x-real-ip", "::ffff:192.0.2.10"),
        ] {
            let wanted = Origin {
                observed: [192, 0, 2, 10].into(),
                via: Some([198, 51, 100, 2].into()),
                ignored_forwarding: None,
                is_proxy: false,
            };
            assert_eq!(origin("198.51.100.2", name, value), wanted, "{value}");
        }
    }

    #[test]
    fn a_strangers_header_is_kept_as_evidence_only() {
        let wanted = Origin {
            observed: [203, 0, 113, 9].into(),
            via: None,
            ignored_forwarding: Some("192.0.2.10".into()),
            is_proxy: false,
        };
        assert_eq!(origin("203.0.113.9", "x-forwarded-for", "192.0.2.10"), wanted);
    }
}
