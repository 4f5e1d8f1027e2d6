//! Answers that many consoles share, so that more consoles make no more requests.

use std::collections::HashMap;
use std::hash::Hash;
use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::domain::Result;

/// A little under the time between a console's own refreshes.
const KEPT_FOR: Duration = Duration::from_secs(25);

struct Kept<V> {
    at: Instant,
    revision: u64,
    value: V,
}

type Slot<V> = Arc<tokio::sync::Mutex<Option<Kept<V>>>>;

pub struct Cache<K, V>(parking_lot::Mutex<HashMap<K, Slot<V>>>);

impl<K, V> Default for Cache<K, V> {
    fn default() -> Self {
        Self(Default::default())
    }
}

impl<K: Eq + Hash, V: Clone> Cache<K, V> {
    /// The kept value, unless it is old, from another `revision`, or a `fresh` one is wanted. Failures are not kept.
    pub async fn get(&self, key: K, revision: u64, fresh: bool, fetch: impl Future<Output = Result<V>>) -> Result<V> {
        let slot = {
            let mut slots = self.0.lock();
            let is_current = |kept: &Option<Kept<V>>| kept.as_ref().is_some_and(|kept| kept.at.elapsed() < KEPT_FOR);
            slots.retain(|_, slot| Arc::strong_count(slot) > 1 || slot.try_lock().is_ok_and(|kept| is_current(&kept)));
            slots.entry(key).or_default().clone()
        };
        let mut slot = slot.lock().await;
        if let Some(kept) = slot
            .as_ref()
            .filter(|kept| !fresh && kept.revision == revision && kept.at.elapsed() < KEPT_FOR)
        {
            return Ok(kept.value.clone());
        }
        let value = fetch.await?;
        *slot = Some(Kept {
            at: Instant::now(),
            revision,
            value: value.clone(),
        });
        Ok(value)
    }
}
