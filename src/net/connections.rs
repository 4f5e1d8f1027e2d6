//! Tracks a port's open connections, and chooses which one to close when the port is at its limit.
//!
//! One address may use them all while nobody else needs one, so that a rack behind NAT can call at once.

use std::collections::HashMap;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use super::throttle::source;

/// A real caller sends its request sooner than this. A connection that has not may be closed to admit any other.
const IDLE_AFTER: Duration = Duration::from_secs(2);

struct Entry {
    peer: IpAddr,
    /// None while a request is being answered.
    waiting_since: Option<Instant>,
    evicted: CancellationToken,
}

#[derive(Default)]
struct Table {
    entries: HashMap<u64, Entry>,
    count_by_source: HashMap<IpAddr, usize>,
    last_id: u64,
}

impl Table {
    fn count(&self, peer: IpAddr) -> usize {
        self.count_by_source.get(&source(peer)).copied().unwrap_or_default()
    }

    fn busiest_source(&self) -> Option<(IpAddr, usize)> {
        self.count_by_source
            .iter()
            .map(|(source, count)| (*source, *count))
            .max_by_key(|(_, count)| *count)
    }

    /// Of the entries that pass `test`, the one that has waited longest for a request. If none is waiting, any of them.
    fn most_idle(&self, test: impl Fn(&Entry) -> bool) -> Option<u64> {
        let candidates = self.entries.iter().filter(|(_, entry)| test(entry));
        candidates
            .min_by_key(|(_, entry)| (entry.waiting_since.is_none(), entry.waiting_since))
            .map(|(id, _)| *id)
    }

    /// The connection to close for `newcomer`: one from an address that has more connections, or else an idle one.
    fn choose_eviction(&self, newcomer: IpAddr) -> Option<u64> {
        let (busiest, count) = self.busiest_source()?;
        if count > self.count(newcomer) + 1 {
            return self.most_idle(|entry| source(entry.peer) == busiest);
        }

        let now = Instant::now();
        self.most_idle(|entry| entry.waiting_since.is_some_and(|since| now - since > IDLE_AFTER))
    }

    fn remove(&mut self, id: u64) -> Option<Entry> {
        let entry = self.entries.remove(&id)?;

        let remaining = self.count(entry.peer).saturating_sub(1);
        if remaining == 0 {
            self.count_by_source.remove(&source(entry.peer));
        } else {
            self.count_by_source.insert(source(entry.peer), remaining);
        }
        Some(entry)
    }
}

pub struct Connections {
    table: Arc<Mutex<Table>>,
    limit: usize,
}

pub enum Admission {
    Free(Slot),
    /// A connection from `evicted` was closed to make room.
    InPlaceOf {
        slot: Slot,
        evicted: IpAddr,
    },
    Full,
}

impl Connections {
    pub fn new(limit: usize) -> Self {
        Self {
            table: Arc::default(),
            limit,
        }
    }

    pub fn admit(&self, peer: IpAddr) -> Admission {
        let mut table = self.table.lock();
        if table.entries.len() < self.limit {
            return Admission::Free(self.insert(&mut table, peer));
        }

        let Some(entry) = table.choose_eviction(peer).and_then(|id| table.remove(id)) else {
            return Admission::Full;
        };
        entry.evicted.cancel();
        Admission::InPlaceOf {
            slot: self.insert(&mut table, peer),
            evicted: entry.peer,
        }
    }

    fn insert(&self, table: &mut Table, peer: IpAddr) -> Slot {
        table.last_id += 1;
        let id = table.last_id;
        let evicted = CancellationToken::new();

        table.entries.insert(
            id,
            Entry {
                peer,
                waiting_since: Some(Instant::now()),
                evicted: evicted.clone(),
            },
        );
        *table.count_by_source.entry(source(peer)).or_default() += 1;

        Slot {
            table: self.table.clone(),
            id,
            evicted,
        }
    }

    /// Names the limit and the busiest address, for the alert that the port is full.
    pub fn describe(&self) -> String {
        let busiest = self.table.lock().busiest_source();
        let holder = busiest
            .map(|(source, count)| format!(", {count} of them from {source}"))
            .unwrap_or_default();
        format!("its limit of {} connections{holder}", self.limit)
    }
}

/// One connection's share of the limit, which is given back when this is dropped.
pub struct Slot {
    table: Arc<Mutex<Table>>,
    id: u64,
    /// Canceled when the connection must close to make room.
    pub evicted: CancellationToken,
}

impl Slot {
    pub fn set_answering(&self, is_answering: bool) {
        if let Some(entry) = self.table.lock().entries.get_mut(&self.id) {
            entry.waiting_since = (!is_answering).then(Instant::now);
        }
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        self.table.lock().remove(self.id);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn admit(connections: &Connections, peer: &str) -> Option<Slot> {
        match connections.admit(peer.parse().unwrap()) {
            Admission::Free(slot) | Admission::InPlaceOf { slot, .. } => Some(slot),
            Admission::Full => None,
        }
    }

    #[test]
    fn the_busiest_network_gives_way_down_to_an_even_share_and_loses_its_waiting_connections_first() {
        let connections = Connections::new(4);
        let first = [1, 2, 3, 4].map(|host| admit(&connections, &format!("2001:db8::{host}")).unwrap());
        first[..3].iter().for_each(|slot| slot.set_answering(true));

        let second = admit(&connections, "192.0.2.1").unwrap();
        assert_eq!(
            first.each_ref().map(|slot| slot.evicted.is_cancelled()),
            [false, false, false, true]
        );

        let third = admit(&connections, "192.0.2.1").unwrap();
        [&second, &third].iter().for_each(|slot| slot.set_answering(true));
        assert!(admit(&connections, "192.0.2.1").is_none() && admit(&connections, "2001:db8::5").is_none());

        drop((first, second, third));
        assert!(connections.table.lock().count_by_source.is_empty());
    }
}
