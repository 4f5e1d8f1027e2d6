//! Finds the active jobs on an inventory, and decides whether one of them may be using a host.

use super::Awx;
use super::wire::{ACTIVE_STATUSES, JobRow, Lock, WORKFLOW_JOB};
use crate::domain::host::{HostRecord, InventoryRef};
use crate::domain::{Result, limit};

/// An active job that may be using hosts of the inventory.
pub struct ActiveJob {
    id: u64,
    /// `None` if our account cannot read the job.
    limit: Option<String>,
}

impl ActiveJob {
    /// Says why this job may be using the host, if it may.
    fn why_using(&self, host: &HostRecord, groups: &[String]) -> Option<String> {
        let id = self.id;
        let Some(limit) = &self.limit else {
            return Some(format!(
                "job awx:{id} is active on the inventory, and our account cannot read its limit"
            ));
        };

        if limit.trim().is_empty() {
            return Some(format!("job awx:{id} is active on the whole inventory"));
        }
        limit::may_touch(limit, &host.name, groups).then(|| format!("job awx:{id} may be using it"))
    }
}

fn may_run_on_inventory(row: &JobRow, inventory_id: u64) -> bool {
    match row.inventory {
        Some(id) => id == inventory_id,
        // Such a workflow leaves the inventory to its nodes, but its limit still shows which hosts it is for.
        None => row.kind == WORKFLOW_JOB && !row.limit().is_empty(),
    }
}

impl Awx {
    /// The active jobs that our account can read. They include waiting workflows, which do not lock the inventory.
    pub(super) async fn visible_active_jobs(&self, inventory: &InventoryRef) -> Result<Vec<ActiveJob>> {
        let inventory_id = self.inventory_id(inventory).await?;
        let rows: Vec<JobRow> = self
            .http
            .all("unified_jobs/", &[("status__in", ACTIVE_STATUSES)])
            .await?;

        let on_inventory = rows.iter().filter(|row| may_run_on_inventory(row, inventory_id));
        Ok(on_inventory
            .map(|row| ActiveJob {
                id: row.id,
                limit: Some(row.limit().into()),
            })
            .collect())
    }

    /// Adds the jobs that lock the inventory, including those that our account cannot read.
    pub(super) async fn add_lock_holders(&self, jobs: &mut Vec<ActiveJob>, lock: Lock) -> Result<()> {
        for holder in lock.active_jobs {
            if jobs.iter().any(|job| job.id == holder.id) {
                continue;
            }

            let limit = match self.detail(&holder.kind, holder.id).await {
                Ok(row) if !row.status().is_active() => continue,
                Ok(row) => Some(row.limit().into()),
                Err(problem) if problem.is_retryable() => return Err(problem),
                Err(_) => None,
            };
            jobs.push(ActiveJob { id: holder.id, limit });
        }
        Ok(())
    }

    /// Names the first of `jobs` that may be using the host.
    pub(super) async fn why_in_use(&self, jobs: &[ActiveJob], host: &HostRecord) -> Result<Option<String>> {
        if jobs.is_empty() {
            return Ok(None);
        }

        let groups = if host.in_groups {
            self.groups_of(&host.id).await?
        } else {
            Vec::new()
        };
        Ok(jobs.iter().find_map(|job| job.why_using(host, &groups)))
    }
}
