//! Lists the audit trail by pages.

use super::{LARGEST_PAGE, Queries, row_id};
use crate::domain::Result;
use crate::domain::audit::AuditEntry;
use crate::protocol::{Cursor, Page, Window};
use crate::store::Db;

impl Queries {
    pub async fn list_audit(&self, window: Window) -> Result<Page<AuditEntry>> {
        let read = move |db: &Db| match window {
            Window::Open => older(db, None, 0),
            Window::Newest { limit } => older(db, None, limit),
            Window::Older { cursor, limit } => older(db, row_id(cursor), limit),
            Window::Changed { since, limit } => newer(db, since, limit),
        };
        self.store.read(read).await
    }
}

fn older(db: &Db, before: Option<u64>, limit: usize) -> Result<Page<AuditEntry>> {
    let limit = limit.min(LARGEST_PAGE);
    let rows = db.audit_before(before, limit)?;

    let next = last_id(&rows).filter(|_| rows.len() == limit).map(Cursor::from);
    Ok(Page {
        rows,
        revision: db.last_audit_id()?,
        next,
    })
}

fn newer(db: &Db, after: u64, limit: usize) -> Result<Page<AuditEntry>> {
    let rows = db.audit_after(after, limit.min(LARGEST_PAGE))?;
    Ok(Page {
        revision: last_id(&rows).unwrap_or(after),
        rows,
        next: None,
    })
}

fn last_id(rows: &[AuditEntry]) -> Option<u64> {
    rows.last()?.id.parse().ok()
}
