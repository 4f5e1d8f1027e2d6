//! Server types: from the name that a machine sends to the plan that provisions it.

use std::cmp::Reverse;

use ipnet::IpNet;
use wildmatch::WildMatch;

use super::job_spec::job_spec;
use super::orders::settle_connection;
use super::sections::TypeTable;
use super::{Config, Mistake};
use crate::domain::callback::{Callback, Source};
use crate::domain::host::InventoryRef;
use crate::domain::plan::{JobSpec, Plan};
use crate::domain::provision::{Group, PLAYBOOK_TYPE, Playbook, VariableName};
use crate::domain::text::{is_unprintable, joined, nearest, quoted};
use crate::domain::warning::{Warning, WarningCode};
use crate::domain::{Problem, Result};

#[derive(Debug, Clone, PartialEq)]
pub struct ServerType {
    pub name: String,
    pub aliases: Vec<String>,
    pub auto_approve: Vec<IpNet>,
    pub job_spec: JobSpec,
    /// What an order from over the network may set.
    pub allow_vars: Vec<VariableName>,
    pub allow_groups: Vec<Group>,
    /// Globs for the names at its gate that get this type unless another is chosen.
    pub patterns: Vec<String>,
}

impl ServerType {
    fn from_table(name: &str, table: &TypeTable, config: &Config) -> Result<Self, Mistake> {
        Ok(Self {
            name: name.into(),
            aliases: table.aliases.clone(),
            auto_approve: table.auto_approve.clone(),
            job_spec: job_spec(name, table, config)?,
            allow_vars: table.allow_vars.clone(),
            allow_groups: table.allow_groups.clone(),
            patterns: table.minions.clone(),
        })
    }

    /// A type that runs this playbook, with every other setting at its default.
    pub fn for_playbook(Playbook { path, directory }: Playbook) -> Result<Self> {
        let table = TypeTable {
            playbook: Some(path),
            ..TypeTable::default()
        };
        let config = Config {
            directory,
            ..Config::default()
        };
        Self::from_table(PLAYBOOK_TYPE, &table, &config).map_err(|mistake| Problem::invalid(mistake.message))
    }

    fn names(&self) -> impl Iterator<Item = &String> {
        std::iter::once(&self.name).chain(&self.aliases)
    }

    /// The gate whose machines it is for.
    pub fn gate(&self) -> Option<Source> {
        self.job_spec.action.backend().gate()
    }

    pub fn plan_for(&self, callback: &Callback) -> Result<Plan> {
        let address = callback
            .provision_spec
            .as_ref()
            .map(|provision_spec| provision_spec.host.clone())
            .or(callback.address().map(Into::into));
        match self.gate() {
            gate if gate == callback.source.gate() => {}
            Some(gate) => {
                let why = format!(
                    "{} runs only on machines that come in by {gate}; choose another type",
                    self.name
                );
                return Err(Problem::refused(why));
            }
            None => {
                let (name, source) = (&self.name, callback.source);
                return Err(Problem::refused(format!(
                    "{name} does not suit a {source} request; leave the type out"
                )));
            }
        }
        let mut plan = Plan {
            server_type: self.name.clone(),
            job_spec: self.job_spec.clone(),
            host_name: callback.host_name.clone(),
            address,
            fingerprint: callback.claims.fingerprint.clone(),
            mac: callback.claims.mac.clone(),
            ssh_host_keys: callback.claims.ssh_host_keys.clone(),
            provision_spec: None,
            pinned_process: None,
        };
        if self.gate().is_none() {
            plan.require_address()?;
        }
        if let Some(provision_spec) = &callback.provision_spec {
            self.apply_order(provision_spec, &mut plan)?;
        }
        if let Some(key) = &plan.job_spec.connection.host_key {
            plan.ssh_host_keys = vec![key.to_string()];
        }
        if plan.has_connection() {
            let supplied_secrets = callback
                .provision_spec
                .as_ref()
                .map(|provision_spec| provision_spec.supplied_secrets.clone());
            settle_connection(&mut plan.job_spec, supplied_secrets.unwrap_or_default())?;
        }
        Ok(plan)
    }
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Types(Vec<ServerType>);

impl Types {
    pub(super) fn resolve(config: &Config) -> Result<Self, Mistake> {
        let mut types = Self::default();
        for (name, table) in &config.type_tables {
            let server_type = ServerType::from_table(name, table, config)?;
            for spelling in server_type.names() {
                if spelling.trim().is_empty() || spelling.contains(['{', '}']) || spelling.contains(is_unprintable) {
                    return Err(Mistake::at(&["types", name], "a name needs plain text, with no braces"));
                }
                if let Some(other) = types.find(spelling) {
                    let why = format!(
                        "{spelling} already means {}, as letter case is ignored; rename one",
                        other.name
                    );
                    return Err(Mistake::at(&["types", name], why));
                }
            }
            types.0.push(server_type);
        }
        Ok(types)
    }

    pub fn iter(&self) -> impl Iterator<Item = &ServerType> {
        self.0.iter()
    }

    pub fn inventories(&self) -> impl Iterator<Item = &InventoryRef> {
        self.0
            .iter()
            .filter_map(|server_type| server_type.job_spec.inventory.as_ref())
    }

    /// The type that it claims, or at a gate, the one with the longest pattern that fits its name.
    pub fn proposed(&self, callback: &Callback) -> Option<&ServerType> {
        if !callback.source.is_gate() {
            return self.find(callback.claims.server_type.as_ref()?);
        }
        let suited = self
            .0
            .iter()
            .filter(|server_type| server_type.gate() == callback.source.gate());
        let patterns = suited.flat_map(|server_type| server_type.patterns.iter().map(move |glob| (glob, server_type)));
        let fitting = patterns.filter(|(glob, _)| WildMatch::new(glob).matches(&callback.host_name));
        fitting
            .min_by_key(|(glob, _)| Reverse(glob.len()))
            .map(|(_, server_type)| server_type)
    }

    /// By name or alias, whatever the letter case.
    pub fn find(&self, name: &str) -> Option<&ServerType> {
        let name = name.trim().to_lowercase();
        self.0
            .iter()
            .find(|server_type| server_type.names().any(|known| known.to_lowercase() == name))
    }

    pub fn require(&self, name: &str) -> Result<&ServerType> {
        self.find(name).ok_or_else(|| {
            let hint = match nearest(name, self.0.iter().flat_map(ServerType::names).map(String::as_str)) {
                _ if name == PLAYBOOK_TYPE => "it stands for `hostgate provision --playbook`, so run that again".into(),
                Some(known) => format!("did you mean {known}?"),
                None if self.0.is_empty() => "the config has no [types.NAME] table yet".to_owned(),
                None => format!("the types are {}", joined(self.0.iter().map(|known| &known.name), ", ")),
            };
            Problem::refused(format!("there is no type {}; {hint}", quoted(name)))
        })
    }

    /// The configured spelling of a name, or the name itself if it is unknown.
    pub fn canonical<'a>(&'a self, name: &'a str) -> &'a str {
        self.find(name).map_or(name, |server_type| &server_type.name)
    }

    /// Judged when read, not when stored, so that adding the type to the config clears it.
    pub fn warning_for(&self, callback: &Callback) -> Option<Warning> {
        if callback.source.is_gate() || callback.decision.is_some() {
            return None;
        }
        match &callback.claims.server_type {
            Some(name) => self
                .require(name)
                .err()
                .map(|why| Warning::new(WarningCode::UnknownType, why.message)),
            None => Some(Warning::new(
                WarningCode::MissingType,
                "the call names no type; choose one when approving",
            )),
        }
    }
}
