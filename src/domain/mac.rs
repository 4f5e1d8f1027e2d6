//! Parses MAC addresses in every spelling that tools print.

use std::fmt;
use std::str::FromStr;

use super::text::{joined, list_items, quoted};
use super::{Problem, Result, serde_as_text};

/// An Ethernet address (6 octets) or an InfiniBand GUID (8).
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Mac(Vec<u8>);

serde_as_text!(Mac);

impl Mac {
    /// For a search. An address such as 192.168.100.200 also reads as twelve hex digits, and is not taken for a MAC.
    pub fn from_search(text: &str) -> Option<Self> {
        text.parse().ok().filter(|_| text.parse::<std::net::IpAddr>().is_err())
    }

    pub fn hex(&self) -> String {
        hex::encode(&self.0)
    }

    /// Reads what a caller sent: one address, or a list in which exactly one is usable.
    pub fn from_claim(text: &str) -> Result<Self> {
        let mut usable = Vec::new();
        let mut first_problem = None;
        for item in list_items(text) {
            match item.parse::<Self>() {
                Ok(mac) if usable.contains(&mac) => {}
                Ok(mac) => usable.push(mac),
                Err(problem) => first_problem = first_problem.or(Some(problem)),
            }
        }

        if usable.len() > 1 {
            return Err(Problem::invalid(format!(
                "macaddress holds {} addresses; send only the one of the interface that reaches this listener",
                usable.len()
            )));
        }
        if let Some(mac) = usable.pop() {
            return Ok(mac);
        }

        // `ipconfig` and hex dumps put spaces between the octets of one address.
        if let Ok(mac) = joined(text.split_whitespace(), ":").parse() {
            return Ok(mac);
        }
        Err(first_problem.unwrap_or_else(|| {
            Problem::invalid("macaddress is empty; send the MAC of the interface that reaches this listener")
        }))
    }
}

fn parse_octets(text: &str) -> Option<Vec<u8>> {
    let groups: Vec<&str> = text.split([':', '-', '.']).collect();
    if groups.len() >= 6 {
        return groups.into_iter().map(parse_octet).collect();
    }

    // Bare hex, or the groups of four (Cisco) or six (HP) digits that switches print.
    let group_length = groups.first()?.len();
    if groups.iter().any(|group| group.len() != group_length) {
        return None;
    }
    hex::decode(groups.concat()).ok()
}

/// One or two hex digits. `from_str_radix` alone would also take a sign.
fn parse_octet(group: &str) -> Option<u8> {
    if group.len() > 2 || !group.bytes().all(|byte| byte.is_ascii_hexdigit()) {
        return None;
    }
    u8::from_str_radix(group, 16).ok()
}

/// The octets that identify the interface.
fn identifying_part(octets: &[u8]) -> Option<&[u8]> {
    match octets {
        _ if matches!(octets.len(), 6 | 8) => Some(octets),
        // PXE's BOOTIF starts with the hardware type.
        [0 | 1, rest @ ..] if rest.len() == 6 => Some(rest),
        // Only the port GUID at the end of an InfiniBand address is stable.
        _ if octets.len() == 20 => Some(&octets[12..]),
        _ => None,
    }
}

impl FromStr for Mac {
    type Err = Problem;

    fn from_str(text: &str) -> Result<Self> {
        let all_octets = parse_octets(text.trim()).unwrap_or_default();
        let Some(octets) = identifying_part(&all_octets) else {
            return Err(Problem::invalid(format!(
                "macaddress {} is not a MAC; send one like 52:54:00:ab:cd:ef",
                quoted(text)
            )));
        };

        let is_loopback = octets.iter().all(|octet| *octet == 0);
        let is_broadcast = octets.iter().all(|octet| *octet == 0xff);
        if is_loopback || is_broadcast {
            return Err(Problem::invalid(format!(
                "macaddress {} is the loopback or broadcast address; send the MAC of a real interface",
                quoted(text)
            )));
        }
        Ok(Self(octets.to_vec()))
    }
}

impl fmt::Display for Mac {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let digits = self.hex();
        let mut text = String::with_capacity(3 * self.0.len());
        for start in (0..digits.len()).step_by(2) {
            text.extend((start > 0).then_some(':'));
            text += &digits[start..start + 2];
        }
        f.write_str(&text)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn every_ordinary_spelling_gives_the_canonical_form() {
        let ethernet = [
            "00:15:5d:0b:0c:0f",
            "00:15:5D:0B:0C:0F",
            "00-15-5D-0B-0C-0F",
            "0015.5d0b.0c0f",
            "00155d-0b0c0f",
            "00155D0B0C0F",
            "0:15:5d:b:c:f",
            "0-15-5d-b-c-f",
            "00 15 5D 0B 0C 0F",
            "01-00-15-5d-0b-0c-0f",
            "00:00:15:5d:0b:0c:0f",
            "00:15:5d:0b:0c:0f\r\n",
            "00:00:00:00:00:00\n00:15:5d:0b:0c:0f\n",
            "00:15:5d:0b:0c:0f, 00-15-5D-0B-0C-0F",
        ];
        for text in ethernet {
            assert_eq!(
                Mac::from_claim(text).map(|mac| mac.to_string()),
                Ok("00:15:5d:0b:0c:0f".into()),
                "{text}"
            );
        }
    }

    #[test]
    fn an_infiniband_address_and_its_guid_are_one_identity() {
        let whole = Mac::from_claim("80:00:02:08:fe:80:00:00:00:00:00:00:00:02:c9:03:00:ab:cd:ef").unwrap();
        assert_eq!(whole, Mac::from_claim("00:02:c9:03:00:ab:cd:ef").unwrap());
        assert_eq!(whole.hex(), "0002c90300abcdef");
    }

    #[test]
    fn unusable_values_name_their_cause() {
        for (text, cause) in [
            ("", "empty"),
            ("null", "not a MAC"),
            ("02-52-54-00-ab-cd-ef", "not a MAC"),
            ("52:54:00:ab:cd", "not a MAC"),
            ("+1:54:00:ab:cd:ef", "not a MAC"),
            ("00:00:00:00:00:00", "loopback"),
            ("ff:ff:ff:ff:ff:ff", "broadcast"),
            ("52:54:00:ab:cd:ef 52:54:00:ab:cd:00", "2 addresses"),
        ] {
            let message = Mac::from_claim(text).unwrap_err().message;
            assert!(message.contains(cause), "{text}: {message}");
        }
    }

    proptest! {
        #![proptest_config(crate::domain::seeded())]

        #[test]
        fn spelling_never_changes_identity(octets in any::<[u8; 5]>(), separator in "[:-]", upper: bool) {
            let text = format!("52{separator}{}", joined(octets.map(|octet| format!("{octet:x}")), &separator));
            let mac = Mac::from_claim(&if upper { text.to_uppercase() } else { text }).unwrap();
            prop_assert_eq!(mac.hex(), format!("52{}", hex::encode(octets)));
        }

        #[test]
        fn whatever_is_accepted_reads_back_the_same(text in "[0-9a-fA-Fé:. ,-]{0,30}") {
            if let Ok(mac) = Mac::from_claim(&text) {
                prop_assert_eq!(mac.to_string().parse::<Mac>(), Ok(mac));
            }
        }
    }
}
