//! Gives a list new rows without resetting any, and matches the open callbacks again. It runs inside one transaction.

use std::collections::{HashMap, HashSet};

use crate::domain::Result;
use crate::domain::callback::State;
use crate::domain::expected::{ExpectedList, ExpectedMachine, ExpectedRow, ListName, RowId};
use crate::engine::matching;
use crate::protocol::ListChange;
use crate::store::Db;

const PAGE_SIZE: usize = 2000;

/// The ways to tell that a new machine is an old row, the surest first.
const SAME_ROW_BY: [fn(&ExpectedMachine) -> Vec<String>; 3] = [
    |machine| Vec::from_iter(machine.origin.as_ref().map(|origin| origin.id())),
    |machine| machine.identifiers().iter().map(ToString::to_string).collect(),
    |machine| Vec::from_iter(machine.name.as_deref().map(str::to_lowercase)),
];

pub(super) fn replace_rows(db: &Db, list: &ExpectedList, machines: Vec<ExpectedMachine>) -> Result<ListChange> {
    let name = &list.name;
    let mut change = ListChange::none(name.clone());
    let old_count = db.expected_counts(name)?.values().sum::<u64>();
    let mut unpaired = Vec::from_iter(machines.into_iter().map(Some));
    let mut paired = HashSet::new();

    for keys_of in SAME_ROW_BY {
        if (paired.len() as u64) < old_count {
            pair_rows(db, keys_of, &mut unpaired, &mut paired, &mut change)?;
        }
    }
    if (paired.len() as u64) < old_count {
        drop_unpaired_rows(db, &paired, &mut change)?;
    }

    change.added = unpaired.iter().flatten().count() as u64;
    change.rows = old_count + change.added - change.removed;
    db.add_expected_rows(name, unpaired.into_iter().flatten())?;
    db.save_expected_list(list)?;

    if change.is_any() {
        change.matched = match_open_callbacks(db)?;
    }
    Ok(change)
}

/// The list is read in pages, so that its old and its new rows are never in memory together.
fn for_each_row(db: &Db, list: &ListName, mut visit: impl FnMut(ExpectedRow) -> Result<()>) -> Result<()> {
    let mut cursor = None;

    loop {
        let page = db.expected_rows_before(Some(list), cursor, PAGE_SIZE)?;
        let Some(last) = page.last() else { return Ok(()) };
        cursor = Some(last.id.0.unsigned_abs());
        page.into_iter().try_for_each(&mut visit)?;
    }
}

/// Moves each machine that shares a key with an old row into that row.
fn pair_rows(
    db: &Db,
    keys_of: fn(&ExpectedMachine) -> Vec<String>,
    unpaired: &mut [Option<ExpectedMachine>],
    paired: &mut HashSet<RowId>,
    change: &mut ListChange,
) -> Result<()> {
    let mut places = HashMap::new();
    for (index, machine) in unpaired.iter().enumerate() {
        places.extend(
            machine
                .iter()
                .flat_map(keys_of)
                .map(|key| (key.into_boxed_str(), index)),
        );
    }
    if places.is_empty() {
        return Ok(());
    }

    for_each_row(db, &change.list.clone(), |row| {
        if paired.contains(&row.id) {
            return Ok(());
        }
        let take = |key: String| unpaired[*places.get(key.as_str())?].take();
        let Some(machine) = keys_of(&row.machine).into_iter().find_map(take) else {
            return Ok(());
        };

        paired.insert(row.id);
        if machine != row.machine {
            change.changed += 1;
            db.change_expected_machine(&row, &machine)?;
        }
        Ok(())
    })
}

/// A spent row stays. If it went and came back it would let in a second machine, and NetBox's filter usually leaves out
/// the machines that are done.
fn drop_unpaired_rows(db: &Db, paired: &HashSet<RowId>, change: &mut ListChange) -> Result<()> {
    for_each_row(db, &change.list.clone(), |row| {
        if paired.contains(&row.id) {
            return Ok(());
        }
        if row.is_spent {
            change.kept += 1;
            return Ok(());
        }
        change.removed += 1;
        db.drop_expected_row(&row)
    })
}

/// Follows any change to the lists. Returns how many callbacks have gained a row or have another.
pub(super) fn match_open_callbacks(db: &Db) -> Result<u64> {
    let mut matched = 0;
    db.raise_expected_revision()?;

    for id in db.open_callback_ids()? {
        let mut callback = db.callback(id)?;
        if !matching::rematch(db, &mut callback)? || callback.expected.is_none() {
            continue;
        }

        matched += 1;
        // The rules get another look at it. One that has lost its row is left to an operator, and not denied for that.
        if callback.state == State::Pending {
            db.add_name_check(id)?;
        }
    }
    Ok(matched)
}
