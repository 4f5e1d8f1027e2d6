//! Ties callbacks to the expected rows that they fit, and spends a row on the one that is approved.
//!
//! Each function runs inside its caller's transaction. The caller saves the callback that it passes in; the other callbacks
//! that fit the same rows are saved here.

use crate::config::Config;
use crate::domain::Result;
use crate::domain::callback::{Callback, CallbackId, State};
use crate::domain::expected::{ExpectedRow, Origin, RowId, RowMatch, RowState, WriteBack};
use crate::domain::machine_notice::{MachineNotice, NoticeCode};
use crate::domain::plan::Plan;
use crate::domain::warning::{Warning, WarningCode};
use crate::planning::expected::{Comparison, compare};
use crate::store::Db;

/// How many of a row's callers are looked at again when the row changes. Any further ones have a conflict either way.
const CALLERS_REFRESHED: usize = 4;

pub fn fitting_rows(db: &Db, callback: &Callback) -> Result<Vec<ExpectedRow>> {
    if !callback.source.is_call() {
        return Ok(Vec::new());
    }
    db.rows_with(&callback.identifiers())
}

/// Sets a pending callback's row, and its `expected_conflict`. Returns whether either has changed.
pub fn tie(db: &Db, callback: &mut Callback, rows: &[ExpectedRow]) -> Result<bool> {
    let claimed = rows.first().filter(|row| row.callback.is_some());
    let callers = claimed.map(|row| db.callers_of(row.id, 2)).transpose()?;
    let rival = callers.into_iter().flatten().find(|caller| *caller != callback.id);
    let (mut found, conflict) = match compare(callback, rows, rival) {
        Some(Comparison { found, conflict }) => (Some(Box::new(found)), conflict),
        None => (None, None),
    };

    callback
        .notices
        .retain(|notice| notice.code != NoticeCode::RowTypeIgnored);
    if let Some(found) = &mut found {
        keep_tokens_type(db, callback, found)?;
    }

    let has_other_row = callback.expected != found;
    if has_other_row {
        // A rule may have matched on the row that it no longer has.
        if found.is_none() && callback.ruling.take().is_some() {
            callback.evidence.auto_approval = "not approved automatically: its row is no longer on a list".into();
        }
        callback.expected = found;
        // It was about the name that the callback would have had until now.
        callback
            .warnings
            .retain(|warning| warning.code != WarningCode::HostExists);
    }
    Ok(set_conflict(callback, conflict) || has_other_row)
}

fn keep_tokens_type(db: &Db, callback: &mut Callback, found: &mut RowMatch) -> Result<()> {
    let Some((token, listed)) = callback.evidence.token_id.zip(found.machine.server_type.as_ref()) else {
        return Ok(());
    };

    // A token's type is always the claimed one too.
    if callback
        .claims
        .server_type
        .as_ref()
        .is_none_or(|claimed| claimed == listed)
    {
        return Ok(());
    }
    if let Some(only) = db.token(token)?.server_type.filter(|only| only != listed) {
        callback.notices.push(MachineNotice {
            code: NoticeCode::RowTypeIgnored,
            message: format!("its row gives the type {listed}, but its token is only for {only}"),
        });
        found.machine.server_type = None;
    }
    Ok(())
}

/// Returns whether that changed anything.
fn set_conflict(callback: &mut Callback, conflict: Option<String>) -> bool {
    let place = callback
        .warnings
        .iter()
        .position(|warning| warning.code == WarningCode::ExpectedConflict);

    match (place, conflict) {
        (None, None) => false,
        (None, Some(message)) => callback.add_warning(Warning::new(WarningCode::ExpectedConflict, message)),
        (Some(index), Some(message)) => {
            std::mem::replace(&mut callback.warnings[index].message, message.clone()) != message
        }
        (Some(index), None) => {
            callback.warnings.remove(index);
            // An operator who denies one of two clones may be about to deny the other, so no rule steps in.
            callback.evidence.auto_approval =
                "not approved automatically: it had a list conflict, which is over".into();
            true
        }
    }
}

/// As `set_rows_of`, for a callback that has just been inserted. Nearly every such call is the first for its one row.
pub fn set_rows_of_new(db: &Db, id: CallbackId, rows: &[ExpectedRow]) -> Result<()> {
    match rows {
        [] => Ok(()),
        [row] if row.callback.is_none() => db.add_first_caller(row.id, id),
        _ => set_rows_of(db, id, rows),
    }
}

/// Records that these are the rows which a pending callback fits. With none, it no longer claims any.
pub fn set_rows_of(db: &Db, id: CallbackId, rows: &[ExpectedRow]) -> Result<()> {
    let before = db.rows_of_caller(id)?;

    for gone in before.iter().filter(|old| rows.iter().all(|row| row.id != **old)) {
        db.drop_caller(*gone, id)?;
        refresh_row(db, *gone, id)?;
    }
    for new in rows.iter().filter(|row| !before.contains(&row.id)) {
        db.add_caller(new.id, id)?;
        refresh_row(db, new.id, id)?;
    }
    Ok(())
}

/// Brings a row's state up to date, and the conflicts of its callers other than `cause`.
fn refresh_row(db: &Db, id: RowId, cause: CallbackId) -> Result<()> {
    let Some(mut row) = db.expected_row(id)? else {
        return Ok(());
    };
    let callers = db.callers_of(id, CALLERS_REFRESHED)?;

    if !row.is_spent && row.callback != callers.first().copied() {
        row.callback = callers.first().copied();
        row.state = row.callback.map_or(RowState::Awaited, |_| RowState::Arrived);
        db.save_row_state(&row)?;
    }

    for caller in callers.into_iter().filter(|caller| *caller != cause) {
        let mut other = db.callback(caller)?;
        let rows = fitting_rows(db, &other)?;
        if tie(db, &mut other, &rows)? {
            db.save_callback(&other)?;
        }
    }
    Ok(())
}

/// Spends the callback's row on its approval. Of several rows, that is the one whose name an operator has chosen.
pub fn spend_row(db: &Db, callback: &mut Callback, plan: &Plan) -> Result<()> {
    if callback.expected.is_none() || db.row_spent_by(callback.id)?.is_some() {
        return Ok(());
    }

    let mut rows = fitting_rows(db, callback)?;
    if rows.len() > 1 {
        let chosen = plan.handover.as_ref().map(|handover| handover.name.to_string());
        let names = |row: &ExpectedRow| row.machine.name.clone().zip(chosen.clone());
        rows.retain(|row| names(row).is_some_and(|(listed, chosen)| listed.eq_ignore_ascii_case(&chosen)));
    }

    match rows.into_iter().find(|row| !row.is_spent) {
        Some(row) => take_row(db, callback, row)?,
        None => callback.expected = None,
    }
    set_rows_of(db, callback.id, &[])
}

fn take_row(db: &Db, callback: &mut Callback, mut row: ExpectedRow) -> Result<()> {
    if callback.expected.as_ref().is_none_or(|found| found.row != row.id) {
        let compared = compare(callback, std::slice::from_ref(&row), None);
        // The plan was made without this row, and a relaunch must not differ from it.
        callback.expected = compared.map(|Comparison { found, .. }| {
            RowMatch {
                is_usable: false,
                ..found
            }
            .into()
        });
    }

    row.state = RowState::Arrived;
    row.callback = Some(callback.id);
    row.is_spent = true;
    db.save_row_state(&row)?;
    refresh_row(db, row.id, callback.id)
}

/// Awaits the row's machine again.
pub fn free_row(db: &Db, mut row: ExpectedRow) -> Result<()> {
    let Some(spender) = row.spent_by() else { return Ok(()) };

    row.state = RowState::Awaited;
    row.callback = None;
    row.is_spent = false;
    db.save_row_state(&row)?;
    refresh_row(db, row.id, spender)
}

/// Follows a callback that an attempt has just moved: to done, or back to pending.
pub fn follow_state(db: &Db, config: &Config, callback: &Callback) -> Result<()> {
    if callback.expected.is_none() || !matches!(callback.state, State::Done | State::Pending) {
        return Ok(());
    }
    let Some(row) = db.row_spent_by(callback.id)? else {
        return Ok(());
    };

    if callback.state == State::Done {
        return finish_row(db, config, row, callback.id);
    }
    free_row(db, row)?;
    rematch(db, &mut callback.clone()).map(drop)
}

fn finish_row(db: &Db, config: &Config, mut row: ExpectedRow, callback: CallbackId) -> Result<()> {
    if row.state == RowState::Done {
        return Ok(());
    }
    row.state = RowState::Done;
    db.save_row_state(&row)?;

    let fields = config.expected.get(&row.list).map(|source| &source.on_done);
    match (row.machine.origin.as_deref(), fields) {
        (Some(origin @ Origin::Netbox { .. }), Some(fields)) if !fields.is_empty() => db.add_write_back(&WriteBack {
            origin: origin.clone(),
            fields: fields.clone(),
            callback,
            name: row.machine.label(),
            list: row.list,
        }),
        _ => Ok(()),
    }
}

/// Compares an open callback with the lists as they are now, and saves it if that changes it. Returns whether it did.
pub fn rematch(db: &Db, callback: &mut Callback) -> Result<bool> {
    let mut rows = fitting_rows(db, callback)?;

    if callback.state == State::Pending {
        let has_changed = tie(db, callback, &rows)?;
        if has_changed {
            db.save_callback(callback)?;
        }
        set_rows_of(db, callback.id, &rows)?;
        return Ok(has_changed);
    }

    // It was approved before its list came. The row must not let in another machine.
    let fits_one = compare(callback, &rows, None).is_some_and(|compared| compared.conflict.is_none());
    let Some(row) = rows.pop().filter(|_| fits_one) else {
        return Ok(false);
    };
    if db.row_spent_by(callback.id)?.is_some() {
        return Ok(false);
    }
    take_row(db, callback, row)?;
    db.save_callback(callback)?;
    Ok(true)
}
