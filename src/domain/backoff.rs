//! Delays between tries that double up to a limit.

use std::time::Duration;

#[derive(Debug, Clone, Copy)]
pub struct Backoff {
    first: Duration,
    longest: Duration,
}

impl Backoff {
    pub const fn new(first: Duration, longest: Duration) -> Self {
        Self { first, longest }
    }

    pub const fn seconds(first: u64, longest: u64) -> Self {
        Self::new(Duration::from_secs(first), Duration::from_secs(longest))
    }

    /// The delay after a failure, given how many failures in a row came before that one.
    pub fn delay(self, earlier_failures: u32) -> Duration {
        let factor = 2_u32.saturating_pow(earlier_failures);
        self.first.saturating_mul(factor).min(self.longest)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_delay_doubles_and_then_stays_at_the_limit() {
        let backoff = Backoff::seconds(1, 15);

        let delays = [0, 1, 2, 3, 4, u32::MAX].map(|failures| backoff.delay(failures).as_secs());

        assert_eq!(delays, [1, 2, 4, 8, 15, 15]);
    }
}
