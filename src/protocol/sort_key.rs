//! A row's place in an order, for the console's own lists and for those that the engine sorts.

use std::net::IpAddr;

use jiff::Timestamp;

/// A row's place in an order: a 256-bit number.
///
/// It has a fixed size, so that sorting a long list neither allocates nor follows pointers.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct SortKey {
    high: u128,
    low: u128,
}

impl SortKey {
    /// Sorts by `high`, then by `low`.
    pub fn pair(high: u128, low: u128) -> Self {
        Self { high, low }
    }

    /// Sorts by the first 32 bytes, ignoring case.
    pub fn text(text: &str) -> Self {
        Self::bytes(text.as_bytes())
    }

    pub fn bytes(text: &[u8]) -> Self {
        let mut halves = [[0; 16]; 2];
        let bytes = halves.as_flattened_mut();
        let length = text.len().min(bytes.len());
        bytes[..length].copy_from_slice(&text[..length]);
        bytes.make_ascii_lowercase();

        Self::pair(u128::from_be_bytes(halves[0]), u128::from_be_bytes(halves[1]))
    }

    /// Like `text`, with missing values first.
    pub fn optional_text(text: Option<&str>) -> Self {
        Self::text(text.unwrap_or_default())
    }

    /// Sorts by `rank`, then by `number`.
    pub fn ranked(rank: u8, number: i64) -> Self {
        Self::pair(rank.into(), i128::from(number).abs_diff(i64::MIN.into()))
    }

    pub fn number(number: i64) -> Self {
        Self::ranked(0, number)
    }

    pub fn count(count: impl Into<u128>) -> Self {
        Self::pair(0, count.into())
    }

    pub fn newest_first(time: Timestamp) -> Self {
        Self::number(-time.as_microsecond())
    }

    /// IPv4 comes first, then IPv6, then rows with no address.
    pub fn address(ip: Option<IpAddr>) -> Self {
        match ip {
            Some(IpAddr::V4(v4)) => Self::pair(0, v4.to_bits().into()),
            Some(IpAddr::V6(v6)) => Self::pair(1, v6.to_bits()),
            None => Self::pair(2, 0),
        }
    }

    /// For a text key: sorts by `rank`, then by the text's first 16 bytes.
    pub fn within_rank(self, rank: usize) -> Self {
        Self::pair(rank as u128, self.high)
    }

    /// The key of the same row in the opposite order.
    pub fn reversed(self) -> Self {
        Self::pair(!self.high, !self.low)
    }
}
