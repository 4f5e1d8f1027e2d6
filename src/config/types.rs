//! Builds the server types from the `[types.NAME]` tables.

use super::handover::handover;
use super::stages::{first_stage, later_stages};
use super::type_table::TypeTable;
use super::{Config, Mistake};
use crate::domain::plan::JobSpec;
use crate::domain::provision::{PLAYBOOK_TYPE, Playbook};
use crate::domain::text::is_unprintable;
use crate::domain::{Problem, Result};
use crate::planning::proof::RequiredProof;
use crate::planning::{RemoteLimits, ServerType, Types};

pub(super) fn resolve(config: &Config) -> Result<Types, Mistake> {
    let mut types = Types::default();
    types.known_accounts = config.proof.known_accounts();
    for (name, table) in &config.type_tables {
        let server_type = server_type(name, table, config)?;
        check_names(&server_type, &types)?;
        types.push(server_type);
    }
    Ok(types)
}

/// A type that runs this playbook, with every other setting at its default.
pub fn playbook_type(playbook: Playbook) -> Result<ServerType> {
    let table = TypeTable {
        playbook: Some(playbook.path),
        ..TypeTable::default()
    };
    let config = Config {
        directory: playbook.directory,
        ..Config::default()
    };

    server_type(PLAYBOOK_TYPE, &table, &config).map_err(|mistake| Problem::invalid(mistake.message))
}

fn server_type(name: &str, table: &TypeTable, config: &Config) -> Result<ServerType, Mistake> {
    let first_stage = first_stage(name, table, config)?;

    Ok(ServerType {
        aliases: table.aliases.clone(),
        auto_approve: table.auto_approve.clone(),
        later_stages: later_stages(name, table, config)?,
        handover: handover(name, table, config)?,
        trusts_claims: table.handover.as_ref().is_some_and(|handover| handover.trust_claims),
        needs_two_approvers: needs_two_approvers(name, table)?,
        required_proof: required_proof(name, table, config, &first_stage)?,
        remote_limits: RemoteLimits {
            variables: table.allow_vars.clone(),
            groups: table.allow_groups.clone(),
            adoptions: table.allow_adopt.clone(),
        },
        patterns: table.minions.clone(),
        ..ServerType::new(name, first_stage)
    })
}

fn required_proof(
    name: &str,
    table: &TypeTable,
    config: &Config,
    first_stage: &JobSpec,
) -> Result<RequiredProof, Mistake> {
    let (kinds, accounts) = (table.require_proof.clone(), config.proof.known_accounts());
    let message = if let Some(gate) = first_stage.action.backend().gate().filter(|_| !kinds.is_empty()) {
        format!("machines of this type come in by {gate}, which carries no proof; remove this")
    } else if let Some(kind) = kinds.iter().find(|kind| !accounts.could_know(**kind)) {
        format!("only a known proof counts; list your accounts in [proof.{kind}]")
    } else {
        return Ok(RequiredProof { kinds, accounts });
    };
    Err(Mistake::at(&["types", name, "require_proof"], message))
}

fn needs_two_approvers(name: &str, table: &TypeTable) -> Result<bool, Mistake> {
    match table.approvers {
        None | Some(1) => Ok(false),
        Some(2) => Ok(true),
        Some(_) => Err(Mistake::at(&["types", name, "approvers"], "this is 1 or 2")),
    }
}

/// Checks that a type's name and aliases are plain text, and that no earlier type has one of them.
fn check_names(server_type: &ServerType, earlier: &Types) -> Result<(), Mistake> {
    let keys = ["types", &server_type.name];

    for name in server_type.names() {
        if name.trim().is_empty() || name.contains(['{', '}']) || name.contains(is_unprintable) {
            return Err(Mistake::at(
                &keys,
                "a type's name or alias must be plain text, with no braces",
            ));
        }
        if let Some(other) = earlier.find(name) {
            let message = format!(
                "{name} already names the type {}, because letter case is ignored; rename one",
                other.name
            );
            return Err(Mistake::at(&keys, message));
        }
    }
    Ok(())
}
