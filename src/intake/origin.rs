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
}

/// The addresses that a request says it passed through, the caller's first.
fn hops(headers: &HeaderMap) -> Vec<String> {
    let items = |name: &str| -> Vec<String> {
        let lines =
            headers.get_all(name).into_iter().map(|value| String::from_utf8_lossy(value.as_bytes()).into_owned());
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
        .find(|hops| !hops.is_empty())
        .unwrap_or_default()
}

impl Origin {
    pub fn of(peer: IpAddr, headers: &HeaderMap, trusted_proxies: &[IpNet]) -> Self {
        let (hops, mut observed) = (hops(headers), peer);
        let ignoring = |observed, hops: &[String]| Self {
            observed,
            via: (observed != peer).then_some(peer),
            ignored_forwarding: (!hops.is_empty()).then(|| printable(&clipped(&hops.join(", "), 100)).into_owned()),
        };
        if !address::within(peer, trusted_proxies) {
            return ignoring(peer, &hops);
        }
        // Each proxy appends the address that it saw, so anything left of the first stranger is that stranger's word.
        for (place, hop) in hops.iter().enumerate().rev() {
            let Some(ip) = address::parse(hop) else { return ignoring(observed, &hops[..=place]) };
            observed = ip;
            if !address::within(ip, trusted_proxies) {
                break;
            }
        }
        ignoring(observed, &[])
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
            };
            assert_eq!(origin("198.51.100.2", name, value), wanted, "{value}");
        }
    }

    #[test]
    fn a_strangers_header_is_kept_as_evidence_only() {
        let wanted =
            Origin { observed: [203, 0, 113, 9].into(), via: None, ignored_forwarding: Some("192.0.2.10".into()) };
        assert_eq!(origin("203.0.113.9", "x-forwarded-for", "192.0.2.10"), wanted);
    }
}
