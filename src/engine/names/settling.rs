//! Picks and checks a lasting name. Each function runs inside its caller's transaction.

use jiff::Timestamp;

use super::Lookup;
use crate::config::Config;
use crate::domain::callback::{CallbackId, State};
use crate::domain::expected::ExpectedRow;
use crate::domain::handover::Handover;
use crate::domain::name_pattern::{check_lasting_name, unusable};
use crate::domain::plan::Plan;
use crate::domain::provision::HostName;
use crate::domain::{Problem, Result};
use crate::planning::naming::{CHOOSE_A_NAME, InventoryNames, host_exists};
use crate::store::Db;

impl Lookup {
    /// The inventory's names, and the time from which a hand-over may be missing from them.
    fn names<'a>(&'a self, none: &'a InventoryNames) -> (&'a InventoryNames, Timestamp) {
        match self {
            Self::Known(snapshot) => (&snapshot.names, snapshot.as_of),
            Self::NotNeeded | Self::Unavailable(_) => (none, Timestamp::MIN),
        }
    }
}

/// Fills in the plan's `{n}`, and checks its name. It changes nothing in the store.
///
/// `ahead` is how many other machines will get a number first.
pub fn settle(db: &Db, config: &Config, id: CallbackId, plan: &mut Plan, lookup: &Lookup, ahead: u32) -> Result<()> {
    let Some(handover) = &mut plan.handover else {
        return Ok(());
    };
    let counter = handover.name.counter();

    match lookup {
        // A group that an operator has just typed may be a slip. One from the config may be made before it is needed.
        Lookup::Known(snapshot) if snapshot.inventory == handover.inventory => {
            snapshot.names.require_groups(handover, &handover.group_changes.add)?;
        }
        // A list or a rule can give the callback another type between the look-up and this transaction.
        Lookup::Known(_) | Lookup::NotNeeded => {
            return Err(Problem::unavailable(
                "its plan changed while its name was looked up; try again",
            ));
        }
        Lookup::Unavailable(problem) if counter.is_some() || handover.may_adopt => {
            let what = format!("its name depends on the hosts in {}", handover.inventory);
            return Err(problem.clone().about(what));
        }
        Lookup::Unavailable(_) => {}
    }

    let name = match counter {
        None => handover.name.finished(),
        Some(counter) => {
            let none = InventoryNames::default();
            let (names, as_of) = lookup.names(&none);
            let reserved = db.highest_reserved_number(&handover.inventory, &counter, as_of)?;
            let reserved = reserved.max(db.highest_awaited_number(&counter)?);
            let highest = reserved.max(names.highest_number(&counter)).unwrap_or(0);
            Some(counter.name_with(highest.saturating_add(1).saturating_add(ahead.into())))
        }
    };

    // A name that waits for an artifact is checked at the hand-over.
    match name {
        Some(name) => check_name(db, config, id, handover, &name, lookup).map(drop),
        None => Ok(()),
    }
}

/// Holds the name of a settled plan for the callback, in place of any that it had.
pub fn reserve(db: &Db, id: CallbackId, plan: &Plan) -> Result<()> {
    match plan
        .handover
        .as_ref()
        .and_then(|handover| Some((handover, handover.name.finished()?)))
    {
        Some((handover, name)) => db.reserve_lasting_name(id, &handover.inventory, &name),
        None => db.release_lasting_name(id).map(drop),
    }
}

/// Gives `handover` this name, if the callback may have it.
pub fn check_name(
    db: &Db,
    config: &Config,
    id: CallbackId,
    handover: &mut Handover,
    name: &str,
    lookup: &Lookup,
) -> Result<HostName> {
    let with_advice = |problem: Problem| {
        let message = format!("{problem}; {CHOOSE_A_NAME}");
        problem.with_message(message)
    };
    let name = check_lasting_name(name, &config.cleanup.prefix).map_err(with_advice)?;

    let none = InventoryNames::default();
    let (names, as_of) = lookup.names(&none);
    // If the list has the host, a finished hand-over under that name is no news.
    let since = names.host(&name).map_or(as_of, |_| Timestamp::MAX);
    if let Some(holder) = db.holder_of_lasting_name(&handover.inventory, &name, since, id)? {
        return Err(held_by(holder, db.callback(holder)?.state, handover, &name));
    }

    refuse_name_of_another_row(db, id, &name)?;
    names.assign(handover, &name)?;
    Ok(name)
}

/// A callback that has spent a row keeps that row's name, even if a later list has it too.
fn refuse_name_of_another_row(db: &Db, id: CallbackId, name: &str) -> Result<()> {
    let rows = db.rows_named(name)?;
    if rows.is_empty() || rows.iter().any(|row| row.spent_by() == Some(id)) {
        return Ok(());
    }

    let own = db.callback(id)?.identifiers();
    let is_anothers =
        |row: &&ExpectedRow| !row.is_spent && !row.machine.identifiers().iter().any(|listed| own.contains(listed));
    match rows.iter().find(is_anothers) {
        Some(row) => Err(unusable(format!(
            "{name} is the name of a machine that list {} awaits; {CHOOSE_A_NAME}",
            row.list
        ))),
        None => Ok(()),
    }
}

fn held_by(holder: CallbackId, state: State, handover: &Handover, name: &str) -> Problem {
    let fix = match state {
        State::Done => return host_exists(handover, name),
        State::Failed | State::Canceled => format!("free it with `hostgate release {holder}`, or {CHOOSE_A_NAME}"),
        _ => CHOOSE_A_NAME.into(),
    };
    unusable(format!(
        "{name} is reserved for callback {holder}, which is {state}; {fix}"
    ))
}
