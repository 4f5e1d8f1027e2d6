//! Gathers the report for the next shift.

use std::collections::BTreeMap;

use jiff::Timestamp;

use super::Queries;
use super::attention::open_and_unseen;
use super::callback_rows::RowContext;
use crate::domain::Result;
use crate::domain::access::Actor;
use crate::domain::audit::{AuditAction, AuditEntry, ENGINE};
use crate::domain::callback::{Source, State};
use crate::domain::plan::Plan;
use crate::protocol::CallbackRow;
use crate::protocol::report::{Arrivals, Capped, Decisions, Failure, Provisioned, Report, StillOpen};
use crate::store::Db;

const PAGE_ROWS: usize = 1000;
const MAX_OPEN_ROWS_PER_STATE: usize = 50;
const MAX_NAMED_TARGETS: usize = 5;

impl Queries {
    pub async fn report(&self, actor: Actor, since: Timestamp) -> Result<Report> {
        let status = self.status(actor, None).await?;
        let mut lists = self.expected.list_lists(false).await?;
        lists.retain(|list| list.arrived < list.rows);
        let context = self.row_context();

        let gather = move |db: &Db| {
            let context = context(db)?;
            let mut report = Report {
                since,
                until: db.now(),
                arrived: arrivals(db, &context, since)?,
                decisions: Capped::default(),
                provisioned: Capped::default(),
                failures: Capped::default(),
                notes: Capped::default(),
                outages: Capped::default(),
                open: StillOpen {
                    counts: status.counts,
                    callbacks: context.rows(db, open_and_unseen(db, MAX_OPEN_ROWS_PER_STATE)?)?,
                    pauses: status.pauses,
                    alerts: status.alerts,
                    kept_hosts: db.kept_hosts()?,
                    lists,
                },
            };
            db.alerts_since(since)?
                .into_iter()
                .rev()
                .for_each(|period| report.outages.push(period));
            add_audit_trail(db, &context, &mut report)?;

            // They were gathered newest first, so that a cap leaves out the oldest.
            report.decisions.rows.reverse();
            report.provisioned.rows.reverse();
            report.failures.rows.reverse();
            report.notes.rows.reverse();
            report.outages.rows.reverse();
            Ok(report)
        };
        self.store.scan(gather).await
    }
}

/// Types that the config does not have are counted together, since a caller can claim any. A workflow's approval is no machine.
fn arrivals(db: &Db, context: &RowContext, since: Timestamp) -> Result<Vec<Arrivals>> {
    let types = &context.config.types;
    let mut by_type = BTreeMap::<Option<String>, BTreeMap<State, u64>>::new();

    let mut before = None;
    loop {
        let mut page = db.callbacks_before(before, PAGE_ROWS)?;
        before = page.last().map(|last| last.id.0.unsigned_abs());
        page.retain(|callback| callback.evidence.first_seen >= since);

        for callback in page.iter().filter(|callback| callback.source != Source::AwxApproval) {
            let planned = callback.plan().map(|plan: &Plan| &plan.server_type);
            let name = planned.or_else(|| Some(&types.proposed(callback)?.name));
            *by_type
                .entry(name.cloned())
                .or_default()
                .entry(callback.state)
                .or_default() += 1;
        }
        if page.len() < PAGE_ROWS {
            break;
        }
    }

    let of_type = |(server_type, states): (_, BTreeMap<State, u64>)| Arrivals {
        server_type,
        count: states.values().sum(),
        states,
    };
    Ok(by_type.into_iter().map(of_type).collect())
}

fn add_audit_trail(db: &Db, context: &RowContext, report: &mut Report) -> Result<()> {
    let mut before = None;
    loop {
        let mut page = db.audit_before(before, PAGE_ROWS)?;
        before = page.last().and_then(|last| last.id.parse().ok());
        page.retain(|entry| entry.at >= report.since);
        let is_last = page.len() < PAGE_ROWS;

        for entry in page {
            match entry.action {
                AuditAction::Done => add_callback(db, context, &mut report.provisioned, entry, provisioned)?,
                AuditAction::Fail => add_callback(db, context, &mut report.failures, entry, failure)?,
                AuditAction::Note => report.notes.push(entry),
                _ if is_decision(&entry) => add_decision(&mut report.decisions, entry),
                _ => {}
            }
        }
        if is_last {
            return Ok(());
        }
    }
}

/// What someone chose to do, as opposed to the steps that followed from it.
fn is_decision(entry: &AuditEntry) -> bool {
    use AuditAction::*;
    match entry.action {
        Approve | Deny | Expire | Cancel | Relaunch | Purge | Pause | Resume | Release | Keep | Unkeep | Revoke => true,
        CreateToken | RevokeToken | AddType | RemoveList | ResetRow | Restore => true,
        Launch => entry.callback.is_none(),
        ImportList => entry.actor != ENGINE,
        _ => false,
    }
}

fn add_decision(groups: &mut Capped<Decisions>, mut entry: AuditEntry) {
    // A purge's entries say how long each host was idle, and would not group.
    if entry.action == AuditAction::Purge {
        entry.reason.clear();
    }
    // Clones have the same name.
    if let Some(id) = entry.callback {
        entry.target += &format!(" (callback {id})");
    }

    let is_same = |group: &&mut Decisions| {
        (&group.by, group.action, &group.reason) == (&entry.actor, entry.action, &entry.reason)
    };
    match groups.rows.iter_mut().find(is_same) {
        Some(group) => {
            group.count += 1;
            if group.targets.len() < MAX_NAMED_TARGETS {
                group.targets.insert(0, entry.target);
            }
        }
        None => groups.push(Decisions {
            by: entry.actor,
            action: entry.action,
            reason: entry.reason,
            count: 1,
            targets: vec![entry.target],
            last_at: entry.at,
        }),
    }
}

/// Adds a line about the entry's callback, if it has one.
fn add_callback<T>(
    db: &Db,
    context: &RowContext,
    lines: &mut Capped<T>,
    entry: AuditEntry,
    line: fn(&AuditEntry, CallbackRow) -> T,
) -> Result<()> {
    let Some(id) = entry.callback.map(|id| id.0.unsigned_abs()) else {
        return Ok(());
    };
    // A busy shift has many thousands, which need not be read to be counted.
    if lines.is_full() {
        lines.left_out += 1;
        return Ok(());
    }

    // Retention drops a callback before its entries.
    for row in context.rows(db, db.callbacks_with_ids(id..id + 1)?)? {
        lines.push(line(&entry, row));
    }
    Ok(())
}

fn provisioned(entry: &AuditEntry, row: CallbackRow) -> Provisioned {
    Provisioned {
        at: entry.at,
        callback: row.id,
        name: row.best_name().into(),
        server_type: row.server_type,
        handover: row.handover.map(|handover| *handover),
    }
}

fn failure(entry: &AuditEntry, row: CallbackRow) -> Failure {
    Failure {
        at: entry.at,
        callback: row.id,
        name: row.best_name().into(),
        reason: entry.reason.clone(),
        state: row.state,
        acknowledged: row.acknowledged.map(|seen| *seen),
    }
}
