//! Compares a callback with the expected rows that it fits, and gives its plan what its row says.

use super::{ServerType, Types, variables};
use crate::domain::Result;
use crate::domain::callback::{Callback, CallbackId};
use crate::domain::expected::{ExpectedMachine, ExpectedRow, Identifier, IdentifierKind, Origin, RowMatch};
use crate::domain::handover::Handover;
use crate::domain::plan::Plan;
use crate::domain::text::{joined, quoted};

/// The callback's tie to its row, and what speaks against that tie.
pub struct Comparison {
    pub found: RowMatch,
    pub conflict: Option<String>,
}

/// `rows` each share an identifier with the callback. `rival` is another pending callback that fits the first of them.
pub fn compare(callback: &Callback, rows: &[ExpectedRow], rival: Option<CallbackId>) -> Option<Comparison> {
    let row = rows.first()?;
    let (own, listed) = (callback.identifiers(), row.machine.identifiers());
    let shared = own.iter().filter(|identifier| listed.contains(identifier));
    let spender = row.spent_by().filter(|spender| *spender != callback.id);

    let mut conflicts = Vec::new();
    if rows.len() > 1 {
        conflicts.push(format!(
            "it fits several rows: {}",
            joined(rows.iter().map(ExpectedRow::label), " and ")
        ));
    } else {
        conflicts.extend(unproved_key(&own, row));
        conflicts.extend(differences(&own, &listed, row));
    }
    conflicts.extend(spender.map(|spender| spent(row, spender)));
    conflicts.extend(rival.map(|rival| format!("callback {rival} also fits row {}", row.label())));

    Some(Comparison {
        found: RowMatch {
            row: row.id,
            list: row.list.clone(),
            machine: row.machine.clone(),
            matched: shared.map(|identifier| identifier.kind).collect(),
            is_usable: rows.len() == 1 && spender.is_none(),
        },
        conflict: (!conflicts.is_empty()).then(|| conflicts.join("; ")),
    })
}

fn spent(row: &ExpectedRow, spender: CallbackId) -> String {
    format!(
        "row {} was spent on callback {spender}; deny this machine, or if it replaces that one, run `hostgate expected reset {} {}`",
        row.label(),
        row.list,
        shell_words::quote(&row.machine.label())
    )
}

/// Of two keys the TPM's must be proved, since a host key can be copied, and changes when the machine is installed anew.
fn unproved_key(own: &[Identifier], row: &ExpectedRow) -> Option<String> {
    let key = row.machine.keys().next().filter(|key| !own.contains(key))?;
    let how = if own.iter().any(|proved| proved.kind == key.kind) {
        "proved another"
    } else {
        "did not prove it"
    };
    Some(format!(
        "row {} gives its machine's {}, and this one {how}",
        row.label(),
        key.kind.label()
    ))
}

/// A MAC may differ, since a list seldom has every port of a machine.
fn differences(own: &[Identifier], listed: &[Identifier], row: &ExpectedRow) -> Vec<String> {
    let differs = |claimed: &Identifier| {
        let same_kind = listed.iter().find(|identifier| identifier.kind == claimed.kind)?;
        (matches!(claimed.kind, IdentifierKind::Serial | IdentifierKind::Uuid) && same_kind != claimed).then(|| {
            format!(
                "its {} is not that of row {}{}",
                claimed.kind.label(),
                row.label(),
                listed_value(row, claimed.kind)
            )
        })
    };
    own.iter().filter_map(differs).collect()
}

fn listed_value(row: &ExpectedRow, kind: IdentifierKind) -> String {
    let machine = &row.machine;
    let value = match kind {
        IdentifierKind::Serial => machine.serial.as_ref().map(ToString::to_string),
        IdentifierKind::Uuid => machine.uuid.map(|uuid| uuid.to_string()),
        _ => None,
    };
    value
        .map(|value| format!(", which has {}", quoted(&value)))
        .unwrap_or_default()
}

impl Types {
    /// Checks a row against its own type, if it names one, and spells that type as the config does.
    pub fn check_row(&self, machine: &mut ExpectedMachine) -> Result<()> {
        let Some(name) = &mut machine.server_type else {
            return Ok(());
        };

        let server_type = self.require(name)?;
        name.clone_from(&server_type.name);
        server_type.check_allowed_by_row(machine)
    }
}

impl ServerType {
    /// Whoever edits a list is trusted no more than an operator over the network.
    fn check_allowed_by_row(&self, machine: &ExpectedMachine) -> Result<()> {
        self.check_remote_variables(machine.variables.keys())?;
        self.check_remote_groups(machine.groups.iter())
    }
}

pub(super) fn apply_row(server_type: &ServerType, callback: &Callback, plan: &mut Plan) -> Result<()> {
    let Some(RowMatch { list, machine, .. }) = callback.expected.as_deref().filter(|row| row.is_usable) else {
        return Ok(());
    };
    let giver = format!("list {list}");
    server_type
        .check_allowed_by_row(machine)
        .map_err(|problem| problem.about(format!("its row in {giver}")))?;

    for (name, text) in &machine.variables {
        let given = variables::given_value(plan, name, text, &giver)?;
        plan.given_variables.insert(name.clone(), given);
    }
    if let Some(handover) = &mut plan.handover {
        if let Some(name) = &machine.name {
            handover.name = name.into();
        }
        handover.group_changes.add.clone_from(&machine.groups);
        handover.host_id = host_to_adopt(machine, callback, handover);
    }
    Ok(())
}

/// A row that is a host of the lasting inventory stands for that host. If the host has another address it may be in use,
/// and only a proof of its key is enough to redirect it.
fn host_to_adopt(machine: &ExpectedMachine, callback: &Callback, handover: &Handover) -> Option<String> {
    let Origin::Inventory {
        inventory,
        host_id,
        address,
    } = machine.origin.as_deref()?
    else {
        return None;
    };
    let is_callers = |address: &String| address.parse().ok() == callback.address();

    let has_proved_key = machine
        .keys()
        .next()
        .is_some_and(|key| callback.identifiers().contains(&key));
    (inventory.may_be(&handover.inventory) && (has_proved_key || address.as_ref().is_none_or(is_callers)))
        .then(|| host_id.clone())
}
