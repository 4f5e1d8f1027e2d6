//! Removing hosts without pulling one from under a job.
//!
//! AWX refuses a single delete while any job is active on the inventory, and its 409 lists them all, even those that
//! our account cannot read. `bulk/host_delete/` skips that lock, so it is used only for hosts that each listed job is
//! known not to touch.

use reqwest::{Method, StatusCode};
use serde_json::{Value, json};

use super::Awx;
use super::hosts::change_forbidden;
use super::names::Kind;
use super::wire::{ACTIVE_STATUSES, Deleted, JobRow, Lock, WORKFLOW_JOB};
use crate::backends::{IfLocked, Inventory, Removal, Selection};
use crate::domain::host::{HostRecord, InventoryRef};
use crate::domain::text::quoted;
use crate::domain::{Problem, Result, limit};

/// The controller's default for the size of a bulk delete is 250.
const HOSTS_PER_BULK: usize = 200;
const SAVING_EVENTS: &str = "the controller is still saving the events of a job that just ended";

/// An active job that may be using hosts of the inventory.
pub struct Threat {
    job: u64,
    /// None if the job cannot be read.
    limit: Option<String>,
}

enum Single {
    Removed,
    WasGone,
    Locked(Lock),
    SavingEvents,
}

impl Awx {
    /// The active jobs that we can see. Among them are waiting workflows, which the lock leaves out.
    pub(super) async fn visible_threats(&self, inventory: &InventoryRef) -> Result<Vec<Threat>> {
        let id = self
            .names
            .find(&self.http, Kind::Inventory, &inventory.named())
            .await?
            .id;
        let active: Vec<JobRow> = self
            .http
            .all("unified_jobs/", &[("status__in", ACTIVE_STATUSES)])
            .await?;
        // A workflow with no inventory of its own leaves that to its nodes; its limit still shows what it is after.
        let aimed_here = |row: &&JobRow| {
            row.inventory == Some(id)
                || (row.kind == WORKFLOW_JOB && row.inventory.is_none() && !row.limit().is_empty())
        };
        Ok(active
            .iter()
            .filter(aimed_here)
            .map(|row| Threat {
                job: row.id,
                limit: Some(row.limit().into()),
            })
            .collect())
    }

    async fn add_lock_holders(&self, threats: &mut Vec<Threat>, lock: Lock) -> Result<()> {
        for holder in lock.active_jobs {
            if threats.iter().any(|threat| threat.job == holder.id) {
                continue;
            }
            let limit = match self.detail(&holder.kind, holder.id).await {
                Ok(row) if !row.status().is_active() => continue,
                Ok(row) => Some(row.limit().into()),
                Err(problem) if problem.is_retryable() => return Err(problem),
                Err(_) => None,
            };
            threats.push(Threat { job: holder.id, limit });
        }
        Ok(())
    }

    async fn obstacle(&self, threats: &[Threat], host: &HostRecord) -> Result<Option<String>> {
        let groups = if host.in_groups && !threats.is_empty() {
            self.groups_of(&host.id).await?
        } else {
            Vec::new()
        };
        Ok(threats.iter().find_map(|Threat { job, limit }| match limit {
            None => Some(format!(
                "job awx:{job} is active on the inventory, and our account cannot read its limit"
            )),
            Some(limit) if limit.trim().is_empty() => Some(format!("job awx:{job} is active on the whole inventory")),
            Some(limit) => {
                limit::may_touch(limit, &host.name, &groups).then(|| format!("job awx:{job} may be using it"))
            }
        }))
    }

    pub(super) async fn obstacles(&self, threats: &[Threat], hosts: &[HostRecord]) -> Result<Vec<Option<String>>> {
        let mut found = Vec::new();
        for host in hosts {
            found.push(self.obstacle(threats, host).await?);
        }
        Ok(found)
    }

    async fn delete_one(&self, inventory: &InventoryRef, host: &HostRecord) -> Result<Single> {
        let answer = self
            .http
            .send(Method::DELETE, &format!("hosts/{}/", host.id), &[], None)
            .await?;
        match answer.refusal() {
            Some(StatusCode::CONFLICT) => Ok(Single::Locked(answer.body()?)),
            Some(StatusCode::FORBIDDEN) if answer.complaint().contains("processing events") => Ok(Single::SavingEvents),
            Some(StatusCode::FORBIDDEN) => Err(change_forbidden(&answer, inventory)),
            Some(StatusCode::NOT_FOUND) => Ok(Single::WasGone),
            _ => answer.empty(StatusCode::NO_CONTENT).map(|()| Single::Removed),
        }
    }

    /// Reads the hosts at `places` again, and decides those that have gone or changed. A delete goes by id, and would
    /// take a host that has been given its lasting name since it was judged.
    async fn read_again(
        &self,
        inventory: &InventoryRef,
        hosts: &[HostRecord],
        places: &[usize],
        decided: &mut [Option<Removal>],
    ) -> Result<()> {
        let ids: Vec<String> = places.iter().map(|at| hosts[*at].id.clone()).collect();
        let current = self.records(inventory, Selection::Ids(&ids)).await?;

        for at in places {
            let judged = &hosts[*at];
            decided[*at] = match current.iter().find(|host| host.id == judged.id) {
                None => Some(Removal::Removed),
                Some(host) if host.name != judged.name => Some(Removal::Held(format!(
                    "it has just been renamed to {}",
                    quoted(&host.name)
                ))),
                Some(host) if host.has_changed_since(judged) => Some(Removal::Held("it has just been changed".into())),
                Some(_) => None,
            };
        }
        Ok(())
    }

    /// Returns false if the controller is too old to have the route.
    async fn delete_many(&self, inventory: &InventoryRef, hosts: &[&HostRecord]) -> Result<bool> {
        let mut ids: Vec<u64> = hosts.iter().filter_map(|host| host.id.parse().ok()).collect();
        while !ids.is_empty() {
            let answer = self.http.post("bulk/host_delete/", &json!({"hosts": ids})).await?;
            match answer.refusal() {
                None if answer.is_unknown_route() => return Ok(false),
                Some(StatusCode::NOT_FOUND | StatusCode::METHOD_NOT_ALLOWED) => return Ok(false),
                Some(StatusCode::FORBIDDEN) => return Err(change_forbidden(&answer, inventory)),
                // One id that is already gone fails the whole request, and is named in the answer.
                Some(StatusCode::BAD_REQUEST) => {
                    let (body, before): (Value, _) = (answer.body()?, ids.len());
                    ids.retain(|id| body["hosts"].get(id.to_string()).is_none());
                    if ids.len() == before {
                        return Err(answer.problem());
                    }
                }
                _ => {
                    let deleted: Deleted = answer.json(StatusCode::CREATED)?;
                    let has_all = ids.iter().all(|id| deleted.hosts.contains_key(&id.to_string()));
                    return if has_all { Ok(true) } else { Err(answer.problem()) };
                }
            }
        }
        Ok(true)
    }

    /// The way for controllers with no bulk route.
    async fn delete_or_wait(
        &self,
        inventory: &InventoryRef,
        host: &HostRecord,
        if_locked: IfLocked,
    ) -> Result<Removal> {
        let why = match self.delete_one(inventory, host).await? {
            Single::Removed | Single::WasGone => return Ok(Removal::Removed),
            Single::SavingEvents => SAVING_EVENTS.to_owned(),
            Single::Locked(lock) => {
                let jobs =
                    crate::domain::text::joined(lock.active_jobs.iter().map(|job| format!("awx:{}", job.id)), ", ");
                let meanwhile = if if_locked == IfLocked::Disable {
                    "disabled"
                } else {
                    "locked"
                };
                format!("{meanwhile} until the inventory is free of job {jobs}")
            }
        };
        if host.enabled && if_locked == IfLocked::Disable {
            self.change_host(inventory, host, &json!({"enabled": false})).await?;
        }
        Ok(Removal::Held(why))
    }

    pub(super) async fn remove_guarded(
        &self,
        inventory: &InventoryRef,
        hosts: &[HostRecord],
        if_locked: IfLocked,
    ) -> Result<Vec<Removal>> {
        let mut results = Vec::new();
        for some in hosts.chunks(HOSTS_PER_BULK) {
            let mut decided = vec![None; some.len()];
            // What was removed before a fault is still reported as removed.
            let fault = self.remove_some(inventory, some, if_locked, &mut decided).await.err();
            if fault.as_ref().is_some_and(Problem::is_retryable) {
                self.mark_gone(inventory, some, &mut decided).await;
            }
            let undecided = fault.map_or(Removal::Held(SAVING_EVENTS.into()), Removal::Failed);
            results.extend(
                decided
                    .into_iter()
                    .map(|removal| removal.unwrap_or_else(|| undecided.clone())),
            );
        }
        Ok(results)
    }

    /// A delete may have been acted on even though its reply was lost.
    async fn mark_gone(&self, inventory: &InventoryRef, hosts: &[HostRecord], decided: &mut [Option<Removal>]) {
        let ids: Vec<String> = hosts.iter().map(|host| host.id.clone()).collect();
        let Ok(remaining) = self.records(inventory, Selection::Ids(&ids)).await else {
            return;
        };
        for (host, slot) in hosts.iter().zip(decided) {
            if slot.is_none() && remaining.iter().all(|other| other.id != host.id) {
                *slot = Some(Removal::Removed);
            }
        }
    }

    /// Fills in `decided`. What it leaves open without an error must wait for events to be saved.
    async fn remove_some(
        &self,
        inventory: &InventoryRef,
        hosts: &[HostRecord],
        if_locked: IfLocked,
        decided: &mut [Option<Removal>],
    ) -> Result<()> {
        let open =
            |decided: &[Option<Removal>]| (0..hosts.len()).filter(|at| decided[*at].is_none()).collect::<Vec<_>>();
        let mut threats = self.visible_threats(inventory).await?;
        for (slot, obstacle) in decided.iter_mut().zip(self.obstacles(&threats, hosts).await?) {
            *slot = obstacle.map(Removal::Held);
        }
        // A single delete either shows that the inventory is idle or says what is active on it.
        for at in open(decided) {
            self.read_again(inventory, hosts, &[at], decided).await?;
            if decided[at].is_some() {
                continue;
            }
            match self.delete_one(inventory, &hosts[at]).await? {
                Single::WasGone => decided[at] = Some(Removal::Removed),
                Single::SavingEvents => return Ok(()),
                Single::Removed => {
                    decided[at] = Some(Removal::Removed);
                    break;
                }
                Single::Locked(lock) => {
                    self.add_lock_holders(&mut threats, lock).await?;
                    for at in open(decided) {
                        decided[at] = self.obstacle(&threats, &hosts[at]).await?.map(Removal::Held);
                    }
                    break;
                }
            }
        }
        self.read_again(inventory, hosts, &open(decided), decided).await?;
        let free = open(decided);
        let bulk_worked = self
            .delete_many(inventory, &free.iter().map(|at| &hosts[*at]).collect::<Vec<_>>())
            .await?;
        for at in free {
            if bulk_worked {
                decided[at] = Some(Removal::Removed);
                continue;
            }
            self.read_again(inventory, hosts, &[at], decided).await?;
            if decided[at].is_none() {
                decided[at] = Some(self.delete_or_wait(inventory, &hosts[at], if_locked).await?);
            }
        }
        Ok(())
    }
}
