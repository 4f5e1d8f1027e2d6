//! Gives each approved machine a lasting name that no host and no other callback has.
//!
//! [`Names::look_up`] reads the inventory's names before a transaction. [`settle`] then picks and checks the name inside
//! that transaction, where it also sees the names that other callbacks have reserved.

mod settling;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;

pub use self::settling::{check_name, reserve, settle};
use super::services::{ControllerLink, LoadedConfig, Services};
use crate::clock::Clock;
use crate::domain::handover::Handover;
use crate::domain::host::InventoryRef;
use crate::domain::plan::Plan;
use crate::domain::time::brief;
use crate::domain::{Code, Problem, Result};
use crate::planning::naming::InventoryNames;

const LOOKUP_TIMEOUT: Duration = Duration::from_secs(20);
/// A list is used again for this many times as long as it took to read. A long run of approvals then spends a fixed
/// share of its time on reading lists, however large the inventory is.
const REUSE_PER_READ: u32 = 10;
const LONGEST_REUSE: Duration = Duration::from_secs(30);

/// An inventory's names, with when they were read.
pub struct Snapshot {
    inventory: InventoryRef,
    pub names: InventoryNames,
    /// Taken before the request, so the list has every host that was handed over before this time.
    as_of: Timestamp,
    fresh_until: Instant,
}

/// What is known of the names in a plan's lasting inventory.
#[derive(Clone)]
pub enum Lookup {
    /// The plan has no hand-over.
    NotNeeded,
    Known(Arc<Snapshot>),
    /// The inventory cannot be read now, and has not been read since this process started.
    Unavailable(Problem),
}

/// Its lock is held during a read, so that everyone who asks meanwhile shares that one request.
type Slot = Arc<tokio::sync::Mutex<Option<Arc<Snapshot>>>>;

pub struct Names {
    clock: Clock,
    controller: Arc<ControllerLink>,
    /// By inventory and the URL of its controller.
    slots: parking_lot::Mutex<HashMap<(InventoryRef, Option<String>), Slot>>,
}

impl Names {
    pub fn new(services: &Services) -> Self {
        Self {
            clock: services.clock.clone(),
            controller: services.controller.clone(),
            slots: Default::default(),
        }
    }

    /// Fails if the inventory is missing, or cannot take hosts.
    ///
    /// While its backend is down, the last list will do, so that approvals go on. The hand-over checks the name again.
    pub async fn look_up(&self, config: &LoadedConfig, plan: &Plan) -> Result<Lookup> {
        let Some(handover) = &plan.handover else {
            return Ok(Lookup::NotNeeded);
        };
        let key = (handover.inventory.clone(), handover.controller.clone());
        let slot = self.slots.lock().entry(key).or_default().clone();
        let mut last = slot.lock().await;

        let is_down = self.controller.is_known_outage(handover.inventory.backend);
        if let Some(snapshot) = last.as_ref()
            && (is_down || self.clock.instant() < snapshot.fresh_until)
        {
            return Ok(Lookup::Known(snapshot.clone()));
        }

        match self.read(config, handover).await {
            Ok(snapshot) => Ok(Lookup::Known(last.insert(snapshot.into()).clone())),
            Err(problem) if problem.is_retryable() => {
                Ok(last.clone().map_or(Lookup::Unavailable(problem), Lookup::Known))
            }
            Err(problem) => Err(problem.about(format!("it cannot be handed over to {}", handover.inventory))),
        }
    }

    async fn read(&self, config: &LoadedConfig, handover: &Handover) -> Result<Snapshot> {
        let inventory = &handover.inventory;
        config
            .backends
            .require_same_controller(handover.controller.as_deref())?;
        let backend = config.backends.lasting_inventory(inventory.backend)?;

        let as_of = self.clock.now();
        let started = self.clock.instant();
        let Some(taken) = self.clock.timeout(LOOKUP_TIMEOUT, backend.taken_names(inventory)).await else {
            let why = format!("the hosts of {inventory} were not listed in {}", brief(LOOKUP_TIMEOUT));
            return Err(Problem::unavailable(why).with_code(Code::BackendTimeout));
        };

        let reuse = LONGEST_REUSE.min(self.clock.elapsed(started) * REUSE_PER_READ);
        Ok(Snapshot {
            inventory: inventory.clone(),
            names: taken?.into(),
            as_of,
            fresh_until: self.clock.instant() + reuse,
        })
    }
}
