//! Removes hosts for a purge, or to free a name for an attempt, and records each one that went.

use std::collections::{HashMap, HashSet};

use async_trait::async_trait;

use super::Cleaner;
use crate::backends::{IfLocked, Removal, Selection};
use crate::domain::audit::{AuditAction, not_done};
use crate::domain::callback::{Callback, Cleanup, HOST_REMOVED, State};
use crate::domain::host::{HostRecord, InventoryRef};
use crate::domain::pending::{Action, HostRemoval, HostToRemove, PendingAction, PendingActionId};
use crate::domain::text::counted;
use crate::domain::{Code, Result};
use crate::engine::actions::FinishRemoval;
use crate::store::Db;

/// Saves a removal before it is tried. The caller has just seen its hosts, and has reserved their names.
pub fn save_removal_intent(db: &Db, pending: &PendingAction) -> Result<PendingActionId> {
    if let Action::RemoveHosts(removal) = &pending.action {
        forget_earlier_tries(db, &removal.inventory, &host_ids(removal))?;
    }
    db.add_pending_action(pending)
}

/// Takes these hosts out of every removal whose result is not on record yet.
///
/// The caller has seen that the hosts still exist, so those earlier tries did not remove them. Left in, a try would be
/// recorded as a removal as soon as anything else removed its host.
pub(super) fn forget_earlier_tries(db: &Db, inventory: &InventoryRef, host_ids: &[String]) -> Result<()> {
    let host_ids: HashSet<&String> = host_ids.iter().collect();

    for (id, mut earlier) in open_actions(db)? {
        let Action::RemoveHosts(removal) = &mut earlier.action else {
            continue;
        };
        if removal.inventory.backend != inventory.backend {
            continue;
        }

        let count = removal.hosts.len();
        removal.hosts.retain(|host| !host_ids.contains(&host.record.id));
        let forgotten = count - removal.hosts.len();
        if forgotten == 0 {
            continue;
        }

        // A purge that was interrupted has only its `intent` in the audit trail so far.
        if removal.resume {
            let reason = format!(
                "{forgotten} of {} not removed; the purge was interrupted",
                counted(count, "host")
            );
            db.audit(&earlier.by, AuditAction::Error, &removal.inventory.name, &reason)?;
        }
        db.save_pending_action(id, &earlier)?;
    }
    Ok(())
}

/// While one of them is damaged, recovery raises an alert and records none. Clean-up can then go on without them.
pub(super) fn open_actions(db: &Db) -> Result<Vec<(PendingActionId, PendingAction)>> {
    match db.pending_actions() {
        Err(problem) if problem.code == Code::StoreDamaged => Ok(Vec::new()),
        actions => actions,
    }
}

fn host_ids(removal: &HostRemoval) -> Vec<String> {
    removal.hosts.iter().map(|host| host.record.id.clone()).collect()
}

/// What came of a removal.
#[derive(Clone)]
struct Results {
    by_host_id: HashMap<String, Removal>,
    /// The names that this process reserved for it, which are now freed.
    reserved_names: Vec<String>,
}

impl Results {
    fn of(hosts: &[HostRecord], results: Vec<Removal>) -> Self {
        Self {
            by_host_id: hosts.iter().map(|host| host.id.clone()).zip(results).collect(),
            reserved_names: hosts.iter().map(|host| host.name.clone()).collect(),
        }
    }
}

impl Cleaner {
    /// Removes the hosts of a removal that has been saved. Gives the result for each, in order.
    pub async fn remove_and_record(&self, id: PendingActionId, removal: &HostRemoval) -> Result<Vec<Removal>> {
        let hosts = removal.records();
        let results = self.try_removing(&removal.inventory, &hosts).await;

        self.save_results(id, Results::of(&hosts, results.clone())).await?;
        Ok(results)
    }

    async fn try_removing(&self, inventory: &InventoryRef, hosts: &[HostRecord]) -> Vec<Removal> {
        let config = self.config.get();
        let removed = match config.backends.inventory(inventory.backend) {
            Ok(backend) => backend.remove(inventory, hosts, IfLocked::Leave).await,
            Err(problem) => Err(problem),
        };
        removed.unwrap_or_else(|problem| vec![Removal::Failed(problem); hosts.len()])
    }

    async fn save_results(&self, id: PendingActionId, results: Results) -> Result<()> {
        let owner = self.own_id();
        let was_any_removed = results.by_host_id.values().any(Removal::is_gone);

        self.writer
            .write(move |db| record_results(db, id, &owner, &results))
            .await?;
        if was_any_removed {
            self.revisions.hosts_changed();
        }
        Ok(())
    }

    /// Keeps the hosts that no attempt wants, and reserves their names for this process.
    async fn reserve_unwanted(&self, hosts: Vec<HostRecord>) -> Result<Vec<HostRecord>> {
        self.release_abandoned_names().await?;

        let owner = self.own_id();
        let reserve = move |db: &Db| {
            let mut reserved = Vec::new();
            for host in hosts {
                if db.wanting_host(&host.name)?.is_none() && db.reserve_for_removal(&host.name, &owner)? {
                    reserved.push(host);
                }
            }
            Ok(reserved)
        };
        self.store.write(reserve).await
    }
}

#[async_trait]
impl FinishRemoval for Cleaner {
    /// Records the hosts that have gone, and removes the others if the removal is one to resume.
    async fn finish_removal(&self, id: PendingActionId, pending: &PendingAction, removal: &HostRemoval) -> Result<()> {
        let config = self.config.get();
        let inventory = &removal.inventory;
        if inventory.backend.is_controller() {
            config.backends.require_same_controller(pending.controller.as_deref())?;
        }

        let ids = host_ids(removal);
        let present = config
            .backends
            .inventory(inventory.backend)?
            .records(inventory, Selection::Ids(&ids))
            .await?;

        let is_unchanged = |judged: &HostRecord| {
            present
                .iter()
                .any(|host| host.id == judged.id && !host.has_changed_since(judged))
        };
        let mut to_resume = removal.records();
        to_resume.retain(|host| removal.resume && is_unchanged(host));

        let reserved = self.reserve_unwanted(to_resume).await?;
        let mut results = Results::of(&reserved, self.try_removing(inventory, &reserved).await);

        for id in ids {
            let untried = if !present.iter().any(|host| host.id == id) {
                Removal::WasGone
            } else if removal.resume {
                Removal::Held("it has changed, or is wanted again".into())
            } else {
                Removal::Held("it is still there".into())
            };
            results.by_host_id.entry(id).or_insert(untried);
        }
        self.save_results(id, results).await
    }
}

fn record_results(db: &Db, id: PendingActionId, owner: &str, results: &Results) -> Result<()> {
    for name in &results.reserved_names {
        db.release_after_removal(name, owner)?;
    }

    // Read again, since another removal may have taken some of its hosts out meanwhile.
    let Some(pending) = db.pending_action(id)? else {
        return Ok(());
    };
    let Action::RemoveHosts(removal) = &pending.action else {
        return Ok(());
    };

    let mut unconfirmed = Vec::new();
    let mut why_left = Vec::new();
    for host in &removal.hosts {
        match results.by_host_id.get(&host.record.id) {
            Some(Removal::Removed) => record_removed_host(db, &pending, removal, host, false)?,
            Some(Removal::WasGone) => record_removed_host(db, &pending, removal, host, true)?,
            Some(Removal::Held(why)) => why_left.push(format!("{} was kept: {why}", host.record.name)),
            Some(Removal::Failed(problem)) => {
                why_left.push(not_done(AuditAction::Purge, problem));
                if problem.is_retryable() {
                    unconfirmed.push(host.clone());
                }
            }
            None => {}
        }
    }

    // An attempt that could not free its name says so on its own row.
    if let Some(first) = why_left.first()
        && removal.replaced_for.is_none()
    {
        let reason = format!(
            "{} of {} not removed; {first}",
            why_left.len(),
            counted(removal.hosts.len(), "host")
        );
        db.audit(&pending.by, AuditAction::Error, &removal.inventory.name, &reason)?;
    }
    if unconfirmed.is_empty() {
        return db.drop_pending_action(id);
    }

    // A delete may have been acted on although its reply was lost. These hosts are read back later, not tried again.
    let action = Action::RemoveHosts(HostRemoval {
        hosts: unconfirmed,
        resume: false,
        ..removal.clone()
    });
    db.save_pending_action(
        id,
        &PendingAction {
            owner: None,
            action,
            ..pending
        },
    )
}

/// How an audit entry about a removal starts. For a host that `was_gone`, it does not claim that we removed it.
pub(super) fn removed_from(inventory: &InventoryRef, was_gone: bool) -> String {
    let how = if was_gone { ", where it is no longer found" } else { "" };
    format!("from {inventory}{how}")
}

fn record_removed_host(
    db: &Db,
    pending: &PendingAction,
    removal: &HostRemoval,
    host: &HostToRemove,
    was_gone: bool,
) -> Result<()> {
    let from = removed_from(&removal.inventory, was_gone);
    let added_by = callback_that_added(db, &removal.inventory, &host.record)?;

    if let Some(new_id) = removal.replaced_for {
        db.audit_callback(&pending.by, AuditAction::ReplaceHost, &db.callback(new_id)?, &host.why)?;

        let Some(old) = added_by else { return Ok(()) };
        let reason = format!("{from}, since callback {new_id} needs its name");
        db.audit_callback(&pending.by, AuditAction::RemoveHost, &old, &reason)?;
        return mark_host_removed(db, old);
    }

    let mut reason = format!("{from}: {}", host.why);
    if !pending.reason.is_empty() {
        reason += &format!("; {}", pending.reason);
    }
    let Some(callback) = added_by else {
        return db.audit(&pending.by, AuditAction::Purge, &host.record.name, &reason);
    };
    db.audit_callback(&pending.by, AuditAction::Purge, &callback, &reason)?;
    mark_host_removed(db, callback)
}

pub(super) fn callback_that_added(db: &Db, inventory: &InventoryRef, host: &HostRecord) -> Result<Option<Callback>> {
    for attempt in db.ended_attempts_on(&host.name)? {
        let is_same_inventory = attempt
            .plan
            .job_spec
            .inventory
            .as_ref()
            .is_some_and(|used| used.may_be(inventory));
        let is_same_host = host.has_marker(&attempt.marker) || attempt.host_id.as_ref() == Some(&host.id);
        if is_same_inventory && is_same_host {
            return db.callback(attempt.callback).map(Some);
        }
    }
    Ok(None)
}

/// Updates the row of a callback whose host was kept for inspection.
fn mark_host_removed(db: &Db, mut callback: Callback) -> Result<()> {
    if callback.cleanup != Some(Cleanup::Kept) {
        return Ok(());
    }

    callback.cleanup = Some(Cleanup::Removed);
    if callback.state == State::Done {
        callback.reason = callback.with_remarks(Some(HOST_REMOVED.into()));
    }
    db.save_callback(&callback)
}
