//! Counts the calls that the listener refuses. They are saved once a second, so a flood costs no more than that.

use std::collections::HashMap;
use std::net::IpAddr;

use parking_lot::Mutex;

use super::Queue;
use crate::domain::Result;
use crate::domain::audit::Refusal;

const MAX_UNSAVED: usize = 1000;

#[derive(Default)]
pub(super) struct UnsavedRefusals {
    by_address_and_reason: Mutex<HashMap<(IpAddr, String), Refusal>>,
    /// Held while a batch is on its way to the store, where a listing would otherwise miss it.
    saving: tokio::sync::Mutex<()>,
}

impl Queue {
    pub fn count_refusal(&self, from: IpAddr, status: u16, reason: &str) {
        let mut unsaved = self.refusals.by_address_and_reason.lock();
        let key = (from, reason.to_owned());
        if unsaved.len() >= MAX_UNSAVED && !unsaved.contains_key(&key) {
            return;
        }

        let now = self.clock.now();
        let refusal = unsaved.entry(key).or_insert_with(|| Refusal {
            observed_ip: from,
            status,
            reason: reason.into(),
            count: 0,
            first_seen: now,
            last_seen: now,
        });
        refusal.count += 1;
        refusal.last_seen = now;
    }

    pub async fn save_refusals(&self) -> Result<()> {
        let _one_at_a_time = self.refusals.saving.lock().await;
        let unsaved: Vec<Refusal> = self
            .refusals
            .by_address_and_reason
            .lock()
            .drain()
            .map(|(_, each)| each)
            .collect();

        if !unsaved.is_empty() {
            self.store.write(move |db| db.add_refusals(unsaved)).await?;
            self.revisions.status_changed();
        }
        Ok(())
    }

    pub async fn list_refusals(&self) -> Result<Vec<Refusal>> {
        // On a full disk, what was saved earlier is still worth showing.
        let _ = self.save_refusals().await;
        self.store.read(|db| db.refusals()).await
    }
}
