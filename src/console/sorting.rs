//! What rows are sorted by, and sorting a very long list within one frame's time.

/// Of fixed size, so that sorting a long list neither allocates nor chases pointers.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct SortKey(pub u128, pub u128);

impl SortKey {
    /// By the first 32 bytes, whatever their case.
    pub fn text(text: &str) -> Self {
        let mut halves = [[0; 16]; 2];
        let (all, length) = (halves.as_flattened_mut(), text.len().min(32));
        all[..length].copy_from_slice(&text.as_bytes()[..length]);
        all.make_ascii_lowercase();
        Self(u128::from_be_bytes(halves[0]), u128::from_be_bytes(halves[1]))
    }

    /// By `rank`, then by `number`.
    pub fn ranked(rank: u8, number: i64) -> Self {
        Self(rank.into(), i128::from(number).abs_diff(i64::MIN.into()))
    }

    pub fn number(number: i64) -> Self {
        Self::ranked(0, number)
    }

    pub fn newest_first(time: jiff::Timestamp) -> Self {
        Self::number(-time.as_microsecond())
    }

    pub fn address(ip: Option<std::net::IpAddr>) -> Self {
        match ip {
            Some(std::net::IpAddr::V4(v4)) => Self(0, v4.to_bits().into()),
            Some(std::net::IpAddr::V6(v6)) => Self(1, v6.to_bits()),
            None => Self(2, 0),
        }
    }
}

impl SortKey {
    /// The 128 bits that follow the first `skipped`.
    fn bits_after(self, skipped: u32) -> u128 {
        match skipped.checked_sub(u128::BITS) {
            None => self.0 << skipped | self.1.unbounded_shr(u128::BITS - skipped),
            Some(rest) => self.1.unbounded_shl(rest),
        }
    }
}

/// Works on the two halves of a list side by side. `work` also gets the place at which its half starts.
pub fn in_halves<T: Send>(list: &mut [T], work: impl Fn(usize, &mut [T]) + Sync) {
    let middle = list.len() / 2;
    let (front, back) = list.split_at_mut(middle);
    std::thread::scope(|threads| {
        threads.spawn(|| work(0, front));
        work(middle, back);
    });
}

/// Fills `order` with each row's key and place, ascending.
pub fn sort_into(order: &mut [(SortKey, usize)], key_of: impl Fn(usize) -> SortKey + Sync) {
    in_halves(order, |start, half| sort_roughly(half, start, &key_of));
    // This merges the halves, and settles keys that differ only in bits that did not fit.
    order.sort();
}

/// Fills `order` with the rows from `start` on.
fn sort_roughly(order: &mut [(SortKey, usize)], start: usize, key_of: impl Fn(usize) -> SortKey) {
    let keys: Vec<SortKey> = (start..start + order.len()).map(key_of).collect();
    // Single numbers sort several times faster: the bits from the first in which keys differ, and then the place.
    let first = keys.first().copied().unwrap_or_default();
    let (high, low) = keys.iter().fold((0, 0), |(high, low), key| {
        (high | key.0 ^ first.0, low | key.1 ^ first.1)
    });
    let shared = high.leading_zeros() + if high == 0 { low.leading_zeros() } else { 0 };
    let place_bits = u128::from(u32::MAX);
    let mut packed: Vec<u128> = keys
        .iter()
        .zip(0..)
        .map(|(key, at)| key.bits_after(shared) & !place_bits | at)
        .collect();
    packed.sort_unstable();
    for (slot, at) in order
        .iter_mut()
        .zip(packed.into_iter().map(|number| (number & place_bits) as usize))
    {
        *slot = (keys[at], start + at);
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::domain::seeded())]

        #[test]
        fn the_order_is_that_of_a_plain_sort(prefix in "a{0,30}", ends in prop::collection::vec("[ab]?a{0,14}[ab]?", 0..40)) {
            let keys: Vec<SortKey> = ends.iter().map(|end| SortKey::text(&format!("{prefix}{end}"))).collect();
            let mut wanted: Vec<_> = keys.iter().copied().zip(0..).collect();
            let mut order = wanted.clone();
            wanted.sort();
            sort_into(&mut order, |at| keys[at]);
            prop_assert_eq!(order, wanted);
        }
    }
}
