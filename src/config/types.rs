//! Builds the server types from the `[types.NAME]` tables.

use super::job_spec::job_spec;
use super::type_table::TypeTable;
use super::{Config, Mistake};
use crate::domain::provision::{PLAYBOOK_TYPE, Playbook};
use crate::domain::text::is_unprintable;
use crate::domain::{Problem, Result};
use crate::planning::{ServerType, Types};

pub(super) fn resolve(config: &Config) -> Result<Types, Mistake> {
    let mut types = Types::default();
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
    Ok(ServerType {
        name: name.into(),
        aliases: table.aliases.clone(),
        auto_approve: table.auto_approve.clone(),
        job_spec: job_spec(name, table, config)?,
        allow_vars: table.allow_vars.clone(),
        allow_groups: table.allow_groups.clone(),
        patterns: table.minions.clone(),
    })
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
