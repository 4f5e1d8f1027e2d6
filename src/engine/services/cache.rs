//! Keeps backends' answers for a short time, so that more consoles make no more requests.

use std::collections::HashMap;
use std::hash::Hash;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::LoadedConfig;
use crate::clock::Clock;
use crate::domain::Result;

/// A little under the time between a console's own refreshes.
const KEPT_FOR: Duration = Duration::from_secs(25);

/// Which cached value will do.
#[derive(Clone, Copy)]
pub struct Freshness {
    /// A value that was fetched at another revision will not do.
    pub revision: u64,
    /// No cached value will do.
    pub force: bool,
}

struct Cached<V> {
    fetched_at: Instant,
    revision: u64,
    value: V,
}

/// Its lock is held during a fetch, so that everyone who asks meanwhile shares that one request.
type Slot<V> = Arc<tokio::sync::Mutex<Option<Cached<V>>>>;

pub struct Cache<K, V> {
    clock: Clock,
    /// By the config's generation too, since a reload may point the same key at another system.
    slots: parking_lot::Mutex<HashMap<(u64, K), Slot<V>>>,
}

impl<K: Eq + Hash, V: Clone> Cache<K, V> {
    pub fn new(clock: &Clock) -> Self {
        Self {
            clock: clock.clone(),
            slots: Default::default(),
        }
    }

    /// The cached value if it will do, or else the result of `fetch`. Failures are not cached.
    pub async fn get(
        &self,
        config: &LoadedConfig,
        key: K,
        wanted: Freshness,
        fetch: impl Future<Output = Result<V>>,
    ) -> Result<V> {
        let slot = self.slot((config.generation, key));
        let mut slot = slot.lock().await;

        if let Some(cached) = slot.as_ref()
            && !wanted.force
            && cached.revision == wanted.revision
            && self.is_recent(cached)
        {
            return Ok(cached.value.clone());
        }

        let value = fetch.await?;
        *slot = Some(Cached {
            fetched_at: self.clock.instant(),
            revision: wanted.revision,
            value: value.clone(),
        });
        Ok(value)
    }

    /// Also drops the slots that are old and unused, which bounds the cache.
    fn slot(&self, key: (u64, K)) -> Slot<V> {
        let mut slots = self.slots.lock();
        slots.retain(|_, slot| {
            let is_in_use = Arc::strong_count(slot) > 1;
            is_in_use
                || slot
                    .try_lock()
                    .is_ok_and(|slot| slot.as_ref().is_some_and(|cached| self.is_recent(cached)))
        });
        slots.entry(key).or_default().clone()
    }

    fn is_recent(&self, cached: &Cached<V>) -> bool {
        self.clock.elapsed(cached.fetched_at) < KEPT_FOR
    }
}
