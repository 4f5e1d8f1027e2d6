//! Parses IP addresses and networks, and decides which of the addresses that a caller claims a job can use.

use std::net::{IpAddr, SocketAddr};

use ipnet::IpNet;

use super::text::{list_items, quoted};
use super::{Problem, Result};

/// A machine has a handful of addresses. The limit keeps a longer list out of its record.
const MAX_ADDRESSES: usize = 16;

/// Reads one address as tools print it: with a prefix length, zone, brackets or port.
pub fn parse(text: &str) -> Option<IpAddr> {
    let text = text.trim();
    let bare = match text.split_once(['/', '%']) {
        Some((address, suffix)) if is_prefix_or_zone(suffix) => address,
        _ => text,
    };

    let without_brackets = bare.trim_start_matches('[').trim_end_matches(']');
    let ip = match without_brackets.parse::<IpAddr>() {
        Ok(ip) => ip,
        Err(_) => bare.parse::<SocketAddr>().ok()?.ip(),
    };
    Some(ip.to_canonical())
}

fn is_prefix_or_zone(suffix: &str) -> bool {
    !suffix.is_empty() && suffix.chars().all(|c| c.is_ascii_alphanumeric() || "./_-]".contains(c))
}

/// Why a job must not connect to this address, if it must not.
pub fn unfit_target(ip: IpAddr, caller_on_loopback: bool) -> Option<&'static str> {
    let link_local = match ip {
        IpAddr::V4(v4) => v4.is_link_local(),
        IpAddr::V6(v6) => v6.is_unicast_link_local(),
    };

    if ip.is_loopback() && !caller_on_loopback {
        Some("a loopback address, so the job would run on the controller itself")
    } else if link_local {
        Some("link-local, which usually means that the machine has no DHCP lease yet")
    } else if ip.is_unspecified() || ip.is_multicast() || ip == IpAddr::from([255; 4]) {
        Some("not the address of one machine")
    } else {
        None
    }
}

/// The usable addresses in a claim. If the observed address is among them, it alone is returned.
pub fn from_claim(text: &str, observed: IpAddr) -> Result<Vec<IpAddr>> {
    let mut usable = Vec::new();
    let mut first_unfit = None;

    for item in list_items(text) {
        let ip = parse(item).ok_or_else(|| not_an_address(item))?;
        if let Some(reason) = unfit_target(ip, observed.is_loopback()) {
            first_unfit.get_or_insert((ip, reason));
        } else if !usable.contains(&ip) {
            usable.push(ip);
        }
    }

    if usable.contains(&observed) {
        return Ok(vec![observed]);
    }
    if usable.is_empty()
        && let Some((ip, reason)) = first_unfit
    {
        let fix = "send the address that jobs should connect to, or leave it out to use the calling address";
        return Err(Problem::invalid(format!("ipaddress {ip} is {reason}; {fix}")));
    }

    usable.truncate(MAX_ADDRESSES);
    Ok(usable)
}

fn not_an_address(text: &str) -> Problem {
    let fix = "send one like 192.0.2.10, with no host name and no leading zeros";
    Problem::invalid(format!("ipaddress {} is not an IP address; {fix}", quoted(text)))
}

pub fn within(ip: IpAddr, networks: &[IpNet]) -> bool {
    networks.iter().any(|network| network.contains(&ip))
}

/// Parses a network. A single address counts as a network that holds only that address.
pub fn network(text: &str) -> Result<IpNet> {
    if let Ok(ip) = text.trim().parse::<IpAddr>() {
        return Ok(ip.into());
    }

    text.trim().parse::<IpNet>().map_err(|error| {
        let message = format!("{} is not a network; write one like 10.20.0.0/16", quoted(text));
        Problem::invalid(message).caused_by(error)
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn ip(text: &str) -> IpAddr {
        text.parse().unwrap()
    }

    #[test]
    fn every_ordinary_spelling_gives_the_same_address() {
        for text in [
            "192.0.2.10",
            "192.0.2.10/24",
            "192.0.2.10/255.255.255.0",
            "192.0.2.10 ",
            "192.0.2.10\r\n",
            "192.0.2.10:22",
            "::ffff:192.0.2.10",
            "fe80::1%ens160 fe80::2%docker0 192.0.2.10",
            "127.0.1.1 192.0.2.10",
            "192.0.2.10,192.0.2.10",
        ] {
            assert_eq!(
                from_claim(text, ip("198.51.100.2")),
                Ok(vec![ip("192.0.2.10")]),
                "{text}"
            );
        }
        assert_eq!(
            from_claim("[2001:DB8::10]", ip("198.51.100.2")),
            Ok(vec![ip("2001:db8::10")])
        );
    }

    #[test]
    fn a_list_yields_the_observed_address_or_stays_ambiguous() {
        assert_eq!(
            from_claim("172.17.0.1 192.0.2.10 ", ip("192.0.2.10")),
            Ok(vec![ip("192.0.2.10")])
        );
        assert_eq!(
            from_claim("172.17.0.1 192.0.2.10", ip("198.51.100.2")).unwrap().len(),
            2
        );
        assert_eq!(from_claim(" ", ip("192.0.2.10")), Ok(vec![]));
    }

    #[test]
    fn loopback_is_a_claim_only_from_loopback() {
        assert!(
            from_claim("127.0.1.1", ip("192.0.2.10"))
                .unwrap_err()
                .message
                .contains("loopback")
        );
        assert!(from_claim("::ffff:127.0.0.1", ip("192.0.2.10")).is_err());
        assert_eq!(from_claim("127.0.1.1", ip("127.0.0.1")), Ok(vec![ip("127.0.1.1")]));
    }

    #[test]
    fn addresses_that_no_job_can_use_are_refused() {
        for text in [
            "fe80::1%11",
            "169.254.1.2",
            "0.0.0.0",
            "192.000.002.010",
            "224.0.0.1",
            "{{ 7*7 }}",
            "web01",
        ] {
            assert!(from_claim(text, ip("192.0.2.10")).is_err(), "{text}");
        }
    }

    proptest! {
        #![proptest_config(crate::domain::seeded())]

        #[test]
        fn only_fit_targets_come_out(text in "((127|169|192|0|224)\\.(254|0)\\.0\\.[0-9]{1,3}|fe80::1|::1|[/%\\[\\]é ,]){0,6}") {
            for target in from_claim(&text, ip("192.0.2.10")).unwrap_or_default() {
                prop_assert!(!target.is_loopback() && !target.is_unspecified() && !target.is_multicast());
            }
        }
    }
}
