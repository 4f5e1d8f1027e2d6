//! Spares a temporary host from sweeps and purges, as while someone looks into its failure.

use super::Cleaner;
use crate::domain::audit::AuditAction;
use crate::domain::shift::KeptHost;
use crate::domain::text::quoted;
use crate::domain::time::{brief, later};
use crate::domain::{Code, Problem, ProblemKind, Result};
use crate::engine::callbacks::{given_reason, recorded_reason};
use crate::protocol::{KeepHost, PreviewPurge, PurgeRow};
use crate::store::Db;

impl Cleaner {
    pub async fn keep_host(&self, by: String, request: KeepHost) -> Result<Vec<PurgeRow>> {
        let name_or_id = request.host.clone();
        let hosts = match self.temporary_hosts_named(&name_or_id, true).await {
            Err(problem) if !request.keep && problem.kind == ProblemKind::NotFound => {
                let lift = move |db: &Db| lift_for_missing_host(db, &by, &request)?.then(Vec::new).ok_or(problem);
                return self.store.write(lift).await;
            }
            hosts => hosts?,
        };

        let save = move |db: &Db| hosts.iter().try_for_each(|host| change(db, &by, host, &request));
        self.store.write(save).await?;

        self.temporary_hosts_named(&name_or_id, false).await
    }

    async fn temporary_hosts_named(&self, name_or_id: &str, fresh: bool) -> Result<Vec<PurgeRow>> {
        let mut listing = self
            .preview_purge(PreviewPurge {
                older_than: None,
                fresh,
            })
            .await;
        listing
            .rows
            .retain(|row| row.name == name_or_id || row.id == name_or_id);

        match listing.problems.pop() {
            _ if !listing.rows.is_empty() => Ok(listing.rows),
            Some(problem) => Err(problem),
            None => Err(Problem::not_found(format!(
                "there is no temporary host {}; `hostgate purge` lists them",
                quoted(name_or_id)
            ))),
        }
    }
}

/// Someone may have deleted a kept host on the controller. Returns whether it was kept.
fn lift_for_missing_host(db: &Db, by: &str, request: &KeepHost) -> Result<bool> {
    let was_kept = db.kept_host(&request.host)?.is_some();
    if was_kept {
        db.stop_keeping_host(&request.host)?;
        db.audit(
            by,
            AuditAction::Unkeep,
            &request.host,
            &recorded_reason(request.reason.as_deref()),
        )?;
    }
    Ok(was_kept)
}

fn change(db: &Db, by: &str, host: &PurgeRow, request: &KeepHost) -> Result<()> {
    let refused = |why: &str| Err(Problem::refused(format!("{} {why}", host.name)).with_code(Code::WrongState));
    let mut reason = recorded_reason(request.reason.as_deref());

    let action = if !request.keep {
        if db.kept_host(&host.name)?.is_none() {
            return refused("is not being kept, so there is nothing to lift");
        }
        db.stop_keeping_host(&host.name)?;
        AuditAction::Unkeep
    } else {
        if db.is_being_removed(&host.name)? {
            return refused("is being removed right now; look again in a moment");
        }
        db.keep_host(&KeptHost {
            name: host.name.clone(),
            inventory: host.inventory.clone(),
            by: by.into(),
            at: db.now(),
            until: request.period.map(|period| later(db.now(), period)),
            reason: given_reason(request.reason.as_deref()),
        })?;
        if let Some(period) = request.period {
            reason = format!("for {}: {reason}", brief(period));
        }
        AuditAction::Keep
    };

    match host.callback {
        Some(id) => db.audit_callback(by, action, &db.callback(id)?, &reason),
        None => db.audit(by, action, &host.name, &reason),
    }
}
