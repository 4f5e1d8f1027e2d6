//! Counters that tell this process's clients when something outside the store has changed.

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::sync::watch;

/// How often each kind of change has happened.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Counters {
    epoch: u64,
    hosts: u64,
    status: u64,
    pub launches: u64,
}

pub struct Revisions {
    /// Random, so that a client notices a restart, or a move to another replica.
    first_epoch: u64,
    own: Mutex<Counters>,
    /// Kept apart, or two replicas would pass one change back and forth for ever.
    of_other_replicas: Mutex<Counters>,
    changed: watch::Sender<()>,
}

impl Revisions {
    pub(super) fn new() -> Self {
        Self {
            first_epoch: fastrand::u32(..).into(),
            own: Mutex::default(),
            of_other_replicas: Mutex::default(),
            changed: watch::Sender::default(),
        }
    }

    pub fn own(&self) -> Counters {
        *self.own.lock()
    }

    pub fn epoch(&self) -> u64 {
        self.first_epoch + self.own().epoch + self.of_other_replicas.lock().epoch
    }

    pub fn hosts(&self) -> u64 {
        self.own().hosts + self.of_other_replicas.lock().hosts
    }

    pub fn status(&self) -> u64 {
        self.own().status + self.of_other_replicas.lock().status
    }

    /// Makes clients drop every row that they hold, and fetch again.
    pub fn all_rows_changed(&self) {
        self.own.lock().epoch += 1;
        self.status_changed();
    }

    pub fn hosts_changed(&self) {
        self.own.lock().hosts += 1;
        self.status_changed();
    }

    pub fn status_changed(&self) {
        self.own.lock().status += 1;
        self.wake_clients();
    }

    /// Makes the other replicas look for new jobs.
    pub fn job_launched(&self) {
        self.own.lock().launches += 1;
        self.wake_clients();
    }

    /// Passes on what another replica has changed. Call `replicas_changed` afterwards.
    pub fn follow(&self, before: Counters, after: Counters) {
        let mut counters = self.of_other_replicas.lock();
        counters.epoch += u64::from(after.epoch != before.epoch);
        counters.hosts += u64::from(after.hosts != before.hosts);
    }

    /// The status lists the replicas and their alerts.
    pub fn replicas_changed(&self) {
        self.of_other_replicas.lock().status += 1;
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
