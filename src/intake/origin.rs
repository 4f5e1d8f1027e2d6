//! Works out which address a call came from. Forwarding headers are believed only if a trusted proxy sent them.

use std::net::IpAddr;

use axum::http::HeaderMap;
use ipnet::IpNet;

use crate::domain::address;
use crate::domain::text::{clipped, printable};

const MAX_IGNORED_CHARS: usize = 100;

#[derive(Debug, PartialEq)]
pub struct Origin {
    /// The caller's address, as far as it can be known.
    pub observed: IpAddr,
    /// The trusted proxy that passed the call on.
    pub via: Option<IpAddr>,
    /// What the forwarding headers said, if they were not believed.
    pub ignored_forwarding: Option<String>,
    /// Whether `observed` is only the address of a trusted proxy, which named no caller that can be believed.
    pub is_proxy: bool,
}

/// The addresses that one kind of forwarding header lists, the caller's first.
type Hops = Vec<String>;

impl Origin {
    pub fn of(peer: IpAddr, headers: &HeaderMap, trusted_proxies: &[IpNet]) -> Self {
        let hop_lists = hop_lists(headers);
        let is_proxy = address::within(peer, trusted_proxies);

        if is_proxy && let Some(observed) = agreed_caller(&hop_lists, trusted_proxies) {
            return Self {
                observed,
                via: (observed != peer).then_some(peer),
                ignored_forwarding: None,
                is_proxy: false,
            };
        }

        Self {
            observed: peer,
            via: None,
            ignored_forwarding: describe(&hop_lists),
            is_proxy,
        }
    }
}

/// One list for each kind of forwarding header that the request has.
fn hop_lists(headers: &HeaderMap) -> Vec<Hops> {
    let forwarded = header_items(headers, "forwarded");
    let mut lists = vec![
        header_items(headers, "x-forwarded-for"),
        forwarded.iter().filter_map(|item| forwarded_for(item)).collect(),
        header_items(headers, "x-real-ip"),
    ];

    lists.retain(|hops| !hops.is_empty());
    lists
}

/// The comma-separated items of every header with this name.
fn header_items(headers: &HeaderMap, name: &str) -> Vec<String> {
    let mut items = Vec::new();
    for value in headers.get_all(name) {
        let line = String::from_utf8_lossy(value.as_bytes());
        let filled = line.split(',').map(str::trim).filter(|item| !item.is_empty());
        items.extend(filled.map(str::to_owned));
    }
    items
}

/// The address in one item of a Forwarded header, such as `for="192.0.2.10:80";proto=https`.
fn forwarded_for(item: &str) -> Option<String> {
    let mut pairs = item.split(';').filter_map(|pair| pair.trim().split_once('='));
    let (_, address) = pairs.find(|(name, _)| name.eq_ignore_ascii_case("for"))?;
    Some(address.trim_matches('"').to_owned())
}

/// The last hop that is not a trusted proxy. Each proxy appends the address that it saw, so anything before that hop
/// is only what an untrusted party wrote.
fn caller_in(hops: &[String], trusted_proxies: &[IpNet]) -> Option<IpAddr> {
    let is_trusted = |hop: &str| address::parse(hop).is_some_and(|ip| address::within(ip, trusted_proxies));

    let last_untrusted = hops.iter().rfind(|hop| !is_trusted(hop));
    address::parse(last_untrusted.or(hops.first())?)
}

/// The caller that all kinds of header name. They must agree, because a proxy writes one kind, and may pass on another
/// kind that the caller has forged.
fn agreed_caller(hop_lists: &[Hops], trusted_proxies: &[IpNet]) -> Option<IpAddr> {
    let mut callers = Vec::new();
    for hops in hop_lists {
        callers.push(caller_in(hops, trusted_proxies)?);
    }

    let mut untrusted = callers.iter().filter(|ip| !address::within(**ip, trusted_proxies));
    match untrusted.next() {
        Some(first) => untrusted.all(|other| other == first).then_some(*first),
        None => callers.first().copied(),
    }
}

/// The hops as one short line that is safe to show.
fn describe(hop_lists: &[Hops]) -> Option<String> {
    if hop_lists.is_empty() {
        return None;
    }

    let all = hop_lists.concat().join(", ");
    Some(printable(&clipped(&all, MAX_IGNORED_CHARS)).into_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn origin(peer: &str, name: &'static str, value: &str) -> Origin {
        let headers = HeaderMap::from_iter([(name.parse().unwrap(), value.parse().unwrap())]);
        Origin::of(peer.parse().unwrap(), &headers, &["198.51.100.0/24".parse().unwrap()])
    }

    #[test]
    fn the_last_untrusted_hop_is_the_caller() {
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
    fn an_untrusted_peers_header_is_kept_as_evidence_only() {
        let wanted = Origin {
            observed: [203, 0, 113, 9].into(),
            via: None,
            ignored_forwarding: Some("192.0.2.10".into()),
            is_proxy: false,
        };
        assert_eq!(origin("203.0.113.9", "x-forwarded-for", "192.0.2.10"), wanted);
    }
}
