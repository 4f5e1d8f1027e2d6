//! Picks the rows around one place in an order from a stream of rows, in memory that does not grow with the stream.

use std::cmp::Reverse;

use super::line::Rank;

/// The `limit` smallest of all that it is given.
struct Smallest<T> {
    limit: usize,
    kept: Vec<T>,
    /// At least `limit` smaller ones have been seen.
    too_large: Option<T>,
    seen: usize,
}

impl<T: Ord + Copy> Smallest<T> {
    fn new(limit: usize) -> Self {
        Self {
            limit,
            kept: Vec::new(),
            too_large: None,
            seen: 0,
        }
    }

    fn add(&mut self, item: T) {
        self.seen += 1;
        if self.too_large.is_some_and(|bound| item >= bound) {
            return;
        }

        self.kept.push(item);
        if self.kept.len() > 4 * self.limit {
            self.too_large = Some(*self.kept.select_nth_unstable(self.limit).1);
            self.kept.truncate(self.limit);
        }
    }

    fn first(mut self, count: usize) -> Vec<T> {
        self.kept.sort_unstable();
        self.kept.truncate(count);
        self.kept
    }
}

#[derive(Debug, Clone, Copy)]
pub enum Centre {
    Top,
    Bottom,
    At(Rank),
}

pub struct Window {
    centre: Centre,
    before: Smallest<Reverse<Rank>>,
    from_centre: Smallest<Rank>,
}

pub struct Picked {
    /// Ascending.
    pub ranks: Vec<Rank>,
    pub before: usize,
    pub seen: usize,
}

impl Window {
    pub fn new(centre: Centre, limit: usize) -> Self {
        Self {
            centre,
            before: Smallest::new(limit),
            from_centre: Smallest::new(limit),
        }
    }

    pub fn add(&mut self, rank: Rank) {
        match self.centre {
            Centre::At(centre) if rank < centre => self.before.add(Reverse(rank)),
            Centre::Bottom => self.before.add(Reverse(rank)),
            Centre::Top | Centre::At(_) => self.from_centre.add(rank),
        }
    }

    /// Half of the rows lie on each side of the centre, unless one side has fewer.
    pub fn finish(self) -> Picked {
        let limit = self.before.limit;
        let (seen_before, seen_after) = (self.before.seen, self.from_centre.seen);
        let taken_before = seen_before.min((limit / 2).max(limit.saturating_sub(seen_after)));

        let mut ranks = Vec::from_iter(
            self.before
                .first(taken_before)
                .into_iter()
                .rev()
                .map(|Reverse(rank)| rank),
        );
        ranks.extend(self.from_centre.first(limit - taken_before));
        Picked {
            ranks,
            before: seen_before - taken_before,
            seen: seen_before + seen_after,
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::protocol::SortKey;

    proptest! {
        #![proptest_config(crate::domain::seeded())]

        #[test]
        fn the_window_is_a_full_slice_of_the_sorted_rows_that_holds_its_centre(
            keys in prop::collection::vec(0..20i64, 1..200), limit in 1..12usize, place: prop::sample::Index, end in 0..3,
        ) {
            let mut ranks = Vec::from_iter(keys.into_iter().map(SortKey::number).zip(0..));
            let (centre, wanted) = match end {
                0 => (Centre::Top, *ranks.iter().min().unwrap()),
                1 => (Centre::Bottom, *ranks.iter().max().unwrap()),
                _ => (Centre::At(*place.get(&ranks)), *place.get(&ranks)),
            };
            let mut window = Window::new(centre, limit);
            ranks.iter().for_each(|rank| window.add(*rank));

            let picked = window.finish();

            ranks.sort();
            prop_assert_eq!(picked.seen, ranks.len());
            prop_assert_eq!(&picked.ranks[..], &ranks[picked.before..][..limit.min(ranks.len())]);
            prop_assert!(picked.ranks.contains(&wanted));
        }
    }
}
