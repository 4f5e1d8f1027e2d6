//! Sort keys, and a sort that handles a very long list within one frame.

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
        let mut halves = [[0; 16]; 2];
        let bytes = halves.as_flattened_mut();
        let length = text.len().min(bytes.len());
        bytes[..length].copy_from_slice(&text.as_bytes()[..length]);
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

    /// The 128 bits that follow the first `skipped`.
    fn bits_after(self, skipped: u32) -> u128 {
        match skipped.checked_sub(u128::BITS) {
            None => self.high << skipped | self.low.unbounded_shr(u128::BITS - skipped),
            Some(rest) => self.low.unbounded_shl(rest),
        }
    }
}

/// Runs `work` on the two halves of a list, on two threads. `work` also gets the index at which its half starts.
pub fn on_two_threads<T: Send>(list: &mut [T], work: impl Fn(usize, &mut [T]) + Sync) {
    let middle = list.len() / 2;
    let (front, back) = list.split_at_mut(middle);
    std::thread::scope(|threads| {
        threads.spawn(|| work(0, front));
        work(middle, back);
    });
}

/// Fills `order` with each row's key and index, ascending.
pub fn sort_into(order: &mut [(SortKey, usize)], key_of: impl Fn(usize) -> SortKey + Sync) {
    on_two_threads(order, |start, half| presort(half, start, &key_of));
    // This merges the halves, and orders the keys that differ only in bits that `presort` left out.
    order.sort();
}

/// Fills `order` with the rows from `start` on, nearly in order.
///
/// Plain numbers sort several times faster than pairs. So each row becomes one number: 96 bits of its key, starting
/// at the first bit in which any keys differ, and then its index.
fn presort(order: &mut [(SortKey, usize)], start: usize, key_of: impl Fn(usize) -> SortKey) {
    const INDEX_MASK: u128 = u32::MAX as u128;

    let keys: Vec<SortKey> = (start..start + order.len()).map(key_of).collect();
    let prefix_bits = common_prefix_bits(&keys);

    let pack = |(key, index): (&SortKey, u128)| key.bits_after(prefix_bits) & !INDEX_MASK | index;
    let mut packed: Vec<u128> = keys.iter().zip(0..).map(pack).collect();
    packed.sort_unstable();

    for (slot, number) in order.iter_mut().zip(packed) {
        let index = (number & INDEX_MASK) as usize;
        *slot = (keys[index], start + index);
    }
}

/// How many leading bits are the same in all keys.
fn common_prefix_bits(keys: &[SortKey]) -> u32 {
    let first = keys.first().copied().unwrap_or_default();
    let mut differences = SortKey::default();
    for key in keys {
        differences.high |= key.high ^ first.high;
        differences.low |= key.low ^ first.low;
    }

    match differences.high {
        0 => u128::BITS + differences.low.leading_zeros(),
        high => high.leading_zeros(),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::domain::seeded())]

        #[test]
        fn the_order_is_that_of_a_plain_sort(
            prefix in "a{0,30}",
            ends in prop::collection::vec("[ab]?a{0,14}[ab]?", 0..40),
        ) {
            let keys: Vec<SortKey> = ends.iter().map(|end| SortKey::text(&format!("{prefix}{end}"))).collect();
            let mut wanted: Vec<_> = keys.iter().copied().zip(0..).collect();
            let mut order = wanted.clone();
            wanted.sort();
            sort_into(&mut order, |index| keys[index]);
            prop_assert_eq!(order, wanted);
        }
    }
}
