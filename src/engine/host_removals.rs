//! Removing hosts that no removal duty covers, for a purge or to free a name, and recording each one that went.

use super::Engine;
use super::pending::not_done;
use crate::backends::{IfLocked, Removal, Selection};
use crate::domain::Result;
use crate::domain::audit::AuditAction;
use crate::domain::callback::{Callback, Cleanup, State};
use crate::domain::host::{HostRecord, InventoryRef};
use crate::domain::job::Backend;
use crate::domain::pending::{Action, HostRemoval, HostToRemove, PendingAction, PendingActionId};
use crate::domain::text::counted;
use crate::store::Db;

/// The callback whose attempt added this host.
fn callback_of(db: &Db, inventory: &InventoryRef, host: &HostRecord) -> Result<Option<Callback>> {
    let added_it = db.ended_attempts_on(&host.name)?.into_iter().find(|attempt| {
        let is_same_inventory = attempt
            .plan
            .job_spec
            .inventory
            .as_ref()
            .is_some_and(|used| used.may_be(inventory));
        is_same_inventory && (host.bears(&attempt.marker) || attempt.host_id.as_ref() == Some(&host.id))
    });
    added_it.map(|attempt| db.callback(attempt.callback)).transpose()
}

fn record_removed_host(db: &Db, pending: &PendingAction, removal: &HostRemoval, host: &HostToRemove) -> Result<()> {
    let inventory = &removal.inventory;
    let (deed, reason) = match removal.replaced_for {
        Some(id) => {
            db.audit_callback(&pending.by, AuditAction::ReplaceHost, &db.callback(id)?, &host.why)?;
            (
                AuditAction::RemoveHost,
                format!("from {inventory}, since callback {id} needs its name"),
            )
        }
        None if pending.reason.is_empty() => (AuditAction::Purge, format!("from {inventory}: {}", host.why)),
        None => (
            AuditAction::Purge,
            format!("from {inventory}: {}; {}", host.why, pending.reason),
        ),
    };

    let Some(mut callback) = callback_of(db, inventory, &host.record)? else {
        return if deed == AuditAction::Purge {
            db.audit(&pending.by, deed, &host.record.name, &reason)
        } else {
            Ok(())
        };
    };
    db.audit_callback(&pending.by, deed, &callback, &reason)?;
    if callback.cleanup == Some(Cleanup::Kept) {
        callback.cleanup = Some(Cleanup::Removed);
        if callback.state == State::Done {
            callback.reason = callback.with_remarks(Some("host removed".into()));
        }
        db.save_callback(&callback)?;
    }
    Ok(())
}

/// For hosts that are known to have outlived any earlier try to remove them. A try whose result is still open must not
/// be recorded as their removal once they have gone.
pub(super) fn forget_earlier_tries(db: &Db, inventory: &InventoryRef, host_ids: &[&String]) -> Result<()> {
    for (id, mut earlier) in db.ownerless_pending_actions()? {
        let Action::RemoveHosts(removal) = &mut earlier.action else {
            continue;
        };
        if removal.inventory.backend == inventory.backend {
            removal.hosts.retain(|host| !host_ids.contains(&&host.record.id));
            db.save_pending_action(id, &earlier)?;
        }
    }
    Ok(())
}

/// `results` has one entry for each of the action's hosts.
fn record_results(db: &Db, id: PendingActionId, owner: &str, results: &[Removal]) -> Result<()> {
    let Some(pending) = db.pending_action(id)? else {
        return Ok(());
    };
    let Action::RemoveHosts(removal) = &pending.action else {
        return Ok(());
    };
    let mut unconfirmed = Vec::new();
    let mut why_left = Vec::new();

    for (host, result) in removal.hosts.iter().zip(results) {
        db.release_after_removal(&host.record.name, owner)?;
        match result {
            Removal::Removed => record_removed_host(db, &pending, removal, host)?,
            Removal::Held(why) => why_left.push(format!("{} was kept: {why}", host.record.name)),
            Removal::Failed(problem) => {
                why_left.push(not_done(AuditAction::Purge, problem));
                unconfirmed.extend(problem.is_retryable().then(|| host.clone()));
            }
        }
    }

    // An attempt says on its own row why it cannot have the name yet.
    if let (Some(first), None) = (why_left.first(), removal.replaced_for) {
        let reason = format!(
            "{} of {} not removed; {first}",
            why_left.len(),
            counted(results.len(), "host")
        );
        db.audit(&pending.by, AuditAction::Error, &removal.inventory.name, &reason)?;
    }
    let tried = removal.hosts.iter().zip(results);
    let removed: Vec<&String> = tried
        .filter(|(_, result)| **result == Removal::Removed)
        .map(|(host, _)| &host.record.id)
        .collect();
    forget_earlier_tries(db, &removal.inventory, &removed)?;
    if unconfirmed.is_empty() {
        return db.drop_pending_action(id);
    }

    // A delete may have been acted on although its reply was lost. These are read back, and not tried again.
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

impl Engine {
    /// Removes the hosts of a saved action, whose names the caller has reserved. Gives the result for each.
    pub(super) async fn remove_and_record(&self, id: PendingActionId, removal: &HostRemoval) -> Result<Vec<Removal>> {
        let results = self.try_removing(&removal.inventory, &removal.records()).await;
        self.save_removal_results(id, results.clone()).await?;
        Ok(results)
    }

    async fn try_removing(&self, inventory: &InventoryRef, hosts: &[HostRecord]) -> Vec<Removal> {
        let setup = self.setup();
        let removed = async {
            setup
                .inventory(inventory.backend)?
                .remove(inventory, hosts, IfLocked::Leave)
                .await
        };
        removed
            .await
            .unwrap_or_else(|problem| vec![Removal::Failed(problem); hosts.len()])
    }

    async fn save_removal_results(&self, id: PendingActionId, results: Vec<Removal>) -> Result<()> {
        let owner = self.owner.id.clone();
        let any_went = results.contains(&Removal::Removed);
        self.persist(move |db| record_results(db, id, &owner, &results)).await?;

        if any_went {
            self.note_hosts_changed();
        }
        Ok(())
    }

    /// Frees the host names that were reserved by processes that have gone.
    pub(super) async fn release_dead_removers(&self, removers: Vec<String>) -> Result<()> {
        for gone in removers.into_iter().filter(|owner| !self.owner.is_alive(owner)) {
            self.store.write(move |db| db.release_all_of(&gone)).await?;
        }
        Ok(())
    }

    /// Goes on with a removal that was cut short: records the hosts that went, and removes the others if it may.
    pub(super) async fn finish_removal(
        &self,
        id: PendingActionId,
        pending: &PendingAction,
        removal: &HostRemoval,
    ) -> Result<()> {
        let setup = self.setup();
        let inventory = &removal.inventory;
        if inventory.backend == Backend::Awx {
            setup.require_same_controller(pending.controller.as_ref())?;
        }
        let ids: Vec<String> = removal.hosts.iter().map(|host| host.record.id.clone()).collect();
        let present = setup
            .inventory(inventory.backend)?
            .records(inventory, Selection::Ids(&ids))
            .await?;

        let is_unchanged = |judged: &HostRecord| {
            present
                .iter()
                .any(|host| host.id == judged.id && !host.has_changed_since(judged))
        };
        let candidates = removal
            .records()
            .into_iter()
            .filter(|host| removal.resume && is_unchanged(host))
            .collect();
        let reserved = self.reserve_unwanted(candidates).await?;
        let tried = self.try_removing(inventory, &reserved).await;

        let result_of = |id: &String| match reserved
            .iter()
            .position(|host| host.id == *id)
            .and_then(|at| tried.get(at))
        {
            Some(result) => result.clone(),
            None if !present.iter().any(|host| host.id == *id) => Removal::Removed,
            None if removal.resume => Removal::Held("it has changed, or is wanted again".into()),
            None => Removal::Held("it is still there".into()),
        };
        self.save_removal_results(id, ids.iter().map(result_of).collect()).await
    }

    /// Those of the hosts that no attempt wants, with their names reserved for this process.
    async fn reserve_unwanted(&self, hosts: Vec<HostRecord>) -> Result<Vec<HostRecord>> {
        self.release_dead_removers(self.store.read(|db| db.removing_owners()).await?)
            .await?;

        let owner = self.owner.id.clone();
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
