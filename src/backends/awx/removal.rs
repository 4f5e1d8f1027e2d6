//! Removes hosts, but never one that an active job may be using.
//!
//! AWX refuses a single delete while any job is active on the inventory, and its 409 lists them all, even those that
//! our account cannot read. `bulk/host_delete/` skips that lock, so it is used only for hosts that each listed job is
//! known not to touch.

use reqwest::{Method, StatusCode};
use serde_json::{Value, json};

use super::Awx;
use super::hosts::change_forbidden;
use super::job_usage::ActiveJob;
use super::wire::{Deleted, Lock};
use crate::backends::{IfLocked, Inventory, Removal, Selection};
use crate::domain::Result;
use crate::domain::host::{HostRecord, InventoryRef};
use crate::domain::text::{joined, quoted};

/// The controller's default limit on the size of a bulk delete is 250.
const HOSTS_PER_BULK: usize = 200;
const SAVING_EVENTS: &str = "the controller is still saving the events of a job that just ended";

enum SingleDelete {
    Removed,
    WasGone,
    Locked(Lock),
    SavingEvents,
}

enum BulkDelete {
    /// The ids of the hosts that it deleted. The others were gone already.
    Removed(Vec<String>),
    /// The controller is too old to have the route.
    Unsupported,
}

/// Says why a host must not be deleted now, if it differs from the one that was chosen for removal.
fn change_since(chosen: &HostRecord, current: &HostRecord) -> Option<String> {
    if current.name != chosen.name {
        return Some(format!("it has just been renamed to {}", quoted(&current.name)));
    }
    current
        .has_changed_since(chosen)
        .then(|| "it has just been changed".into())
}

fn why_locked(lock: &Lock, if_locked: IfLocked) -> String {
    let jobs = joined(lock.active_jobs.iter().map(|job| format!("awx:{}", job.id)), ", ");
    let meanwhile = match if_locked {
        IfLocked::Disable => "disabled",
        IfLocked::Leave => "locked",
    };
    format!("{meanwhile} until the inventory is free of job {jobs}")
}

/// The removal of as many hosts as one bulk delete takes.
struct Batch<'a> {
    awx: &'a Awx,
    inventory: &'a InventoryRef,
    if_locked: IfLocked,
    hosts: &'a [HostRecord],
    /// One for each host, which is `None` until that host's removal is decided.
    results: Vec<Option<Removal>>,
}

impl Batch<'_> {
    /// The indexes of the hosts that have no result yet.
    fn undecided(&self) -> Vec<usize> {
        (0..self.hosts.len())
            .filter(|index| self.results[*index].is_none())
            .collect()
    }

    async fn run(mut self) -> Vec<Removal> {
        let fallback = match self.remove_hosts().await {
            Ok(()) => Removal::Held(SAVING_EVENTS.into()),
            Err(problem) => {
                if problem.is_retryable() {
                    self.record_hosts_that_are_gone().await;
                }
                Removal::Failed(problem)
            }
        };

        // A host that was removed before a failure is still reported as removed.
        self.results
            .into_iter()
            .map(|result| result.unwrap_or_else(|| fallback.clone()))
            .collect()
    }

    /// If this succeeds and leaves hosts undecided, they must wait until the controller has saved a job's events.
    async fn remove_hosts(&mut self) -> Result<()> {
        let mut jobs = self.awx.visible_active_jobs(self.inventory).await?;
        self.hold_hosts_in_use(&jobs).await?;

        // One single delete comes first: it either shows that the inventory is idle, or lists what is active on it.
        for index in self.undecided() {
            self.read_again(&[index]).await?;
            if self.results[index].is_some() {
                continue;
            }

            match self.awx.delete_one(self.inventory, &self.hosts[index]).await? {
                // This shows nothing about the inventory, so the next host is tried.
                SingleDelete::WasGone => self.results[index] = Some(Removal::WasGone),
                SingleDelete::SavingEvents => return Ok(()),
                SingleDelete::Removed => {
                    self.results[index] = Some(Removal::Removed);
                    break;
                }
                SingleDelete::Locked(lock) => {
                    self.awx.add_lock_holders(&mut jobs, lock).await?;
                    self.hold_hosts_in_use(&jobs).await?;
                    break;
                }
            }
        }

        self.remove_the_rest().await
    }

    async fn hold_hosts_in_use(&mut self, jobs: &[ActiveJob]) -> Result<()> {
        for index in self.undecided() {
            let reason = self.awx.why_in_use(jobs, &self.hosts[index]).await?;
            self.results[index] = reason.map(Removal::Held);
        }
        Ok(())
    }

    /// Removes the undecided hosts, which no active job is using.
    async fn remove_the_rest(&mut self) -> Result<()> {
        self.read_again(&self.undecided()).await?;

        let unused = self.undecided();
        let ids = unused
            .iter()
            .filter_map(|index| self.hosts[*index].id.parse().ok())
            .collect();
        let bulk = self.awx.delete_many(self.inventory, ids).await?;

        for index in unused {
            match &bulk {
                BulkDelete::Removed(ids) if ids.contains(&self.hosts[index].id) => {
                    self.results[index] = Some(Removal::Removed);
                }
                BulkDelete::Removed(_) => self.results[index] = Some(Removal::WasGone),
                BulkDelete::Unsupported => self.remove_singly(index).await?,
            }
        }
        Ok(())
    }

    /// Removes a host without the bulk route, or holds it while the inventory is locked.
    async fn remove_singly(&mut self, index: usize) -> Result<()> {
        self.read_again(&[index]).await?;
        if self.results[index].is_some() {
            return Ok(());
        }

        let host = &self.hosts[index];
        let why_held = match self.awx.delete_one(self.inventory, host).await? {
            SingleDelete::Removed => {
                self.results[index] = Some(Removal::Removed);
                return Ok(());
            }
            SingleDelete::WasGone => {
                self.results[index] = Some(Removal::WasGone);
                return Ok(());
            }
            SingleDelete::SavingEvents => SAVING_EVENTS.to_owned(),
            SingleDelete::Locked(lock) => why_locked(&lock, self.if_locked),
        };

        if host.enabled && self.if_locked == IfLocked::Disable {
            self.awx
                .change_host(self.inventory, &host.id, &json!({"enabled": false}))
                .await?;
        }
        self.results[index] = Some(Removal::Held(why_held));
        Ok(())
    }

    /// Reads these hosts again, and decides those that have gone or changed.
    ///
    /// A delete goes by id, so it would also take a host that was given its permanent name after it was chosen.
    async fn read_again(&mut self, indexes: &[usize]) -> Result<()> {
        let ids: Vec<String> = indexes.iter().map(|index| self.hosts[*index].id.clone()).collect();
        let current = self.awx.records(self.inventory, Selection::Ids(&ids)).await?;

        for &index in indexes {
            let chosen = &self.hosts[index];
            self.results[index] = match current.iter().find(|host| host.id == chosen.id) {
                Some(host) => change_since(chosen, host).map(Removal::Held),
                None => Some(Removal::WasGone),
            };
        }
        Ok(())
    }

    /// The controller may have acted on a delete whose answer was lost.
    async fn record_hosts_that_are_gone(&mut self) {
        let ids: Vec<String> = self.hosts.iter().map(|host| host.id.clone()).collect();
        let Ok(remaining) = self.awx.records(self.inventory, Selection::Ids(&ids)).await else {
            return;
        };

        for index in self.undecided() {
            if remaining.iter().all(|host| host.id != self.hosts[index].id) {
                self.results[index] = Some(Removal::WasGone);
            }
        }
    }
}

impl Awx {
    /// Returns one result for each host, in the same order.
    pub(super) async fn remove_unused(
        &self,
        inventory: &InventoryRef,
        hosts: &[HostRecord],
        if_locked: IfLocked,
    ) -> Vec<Removal> {
        let mut results = Vec::new();
        for hosts in hosts.chunks(HOSTS_PER_BULK) {
            let batch = Batch {
                awx: self,
                inventory,
                if_locked,
                hosts,
                results: vec![None; hosts.len()],
            };
            results.extend(batch.run().await);
        }
        results
    }

    async fn delete_one(&self, inventory: &InventoryRef, host: &HostRecord) -> Result<SingleDelete> {
        let route = format!("hosts/{}/", host.id);
        let answer = self.http.send(Method::DELETE, &route, &[], None).await?;

        match answer.refusal() {
            Some(StatusCode::CONFLICT) => Ok(SingleDelete::Locked(answer.body()?)),
            Some(StatusCode::FORBIDDEN) if answer.error_text().contains("processing events") => {
                Ok(SingleDelete::SavingEvents)
            }
            Some(StatusCode::FORBIDDEN) => Err(change_forbidden(&answer, inventory)),
            Some(StatusCode::NOT_FOUND) => Ok(SingleDelete::WasGone),
            _ => answer.empty(StatusCode::NO_CONTENT).map(|()| SingleDelete::Removed),
        }
    }

    async fn delete_many(&self, inventory: &InventoryRef, mut ids: Vec<u64>) -> Result<BulkDelete> {
        while !ids.is_empty() {
            let answer = self.http.post("bulk/host_delete/", &json!({"hosts": ids})).await?;

            match answer.refusal() {
                None if answer.is_unknown_route() => return Ok(BulkDelete::Unsupported),
                Some(StatusCode::NOT_FOUND | StatusCode::METHOD_NOT_ALLOWED) => return Ok(BulkDelete::Unsupported),
                Some(StatusCode::FORBIDDEN) => return Err(change_forbidden(&answer, inventory)),
                // One host that is already gone fails the whole request. The answer names it, so try again without it.
                Some(StatusCode::BAD_REQUEST) => {
                    let errors: Value = answer.body()?;
                    let count_before = ids.len();
                    ids.retain(|id| errors["hosts"].get(id.to_string()).is_none());
                    if ids.len() == count_before {
                        return Err(answer.problem());
                    }
                }
                _ => {
                    let deleted: Deleted = answer.json(StatusCode::CREATED)?;
                    if !ids.iter().all(|id| deleted.hosts.contains_key(&id.to_string())) {
                        return Err(answer.problem());
                    }
                    break;
                }
            }
        }
        Ok(BulkDelete::Removed(ids.iter().map(u64::to_string).collect()))
    }
}
