//! Counters that tell this process's clients when something outside the store has changed.

use std::sync::atomic::{AtomicU64, Ordering};

use tokio::sync::watch;

pub struct Revisions {
    epoch: AtomicU64,
    hosts: AtomicU64,
    status: AtomicU64,
    changed: watch::Sender<()>,
}

impl Revisions {
    pub(super) fn new() -> Self {
        Self {
            // Random, so that a client notices a restart.
            epoch: AtomicU64::new(fastrand::u32(..).into()),
            hosts: AtomicU64::default(),
            status: AtomicU64::default(),
            changed: watch::Sender::default(),
        }
    }

    pub fn epoch(&self) -> u64 {
        self.epoch.load(Ordering::SeqCst)
    }

    pub fn hosts(&self) -> u64 {
        self.hosts.load(Ordering::SeqCst)
    }

    pub fn status(&self) -> u64 {
        self.status.load(Ordering::SeqCst)
    }

    /// Makes clients drop every row that they hold, and fetch again.
    pub fn all_rows_changed(&self) {
        self.epoch.fetch_add(1, Ordering::SeqCst);
        self.status_changed();
    }

    pub fn hosts_changed(&self) {
        self.hosts.fetch_add(1, Ordering::SeqCst);
        self.status_changed();
    }

    pub fn status_changed(&self) {
        self.status.fetch_add(1, Ordering::SeqCst);
        self.wake_clients();
    }

    /// For a change that has a revision of its own, as the job cache has.
    pub fn wake_clients(&self) {
        self.changed.send_replace(());
    }

    pub fn subscribe(&self) -> watch::Receiver<()> {
        self.changed.subscribe()
    }
}
