//! Server types: from the name that a machine sends to the plan that provisions it.

use std::cmp::Reverse;

use ipnet::IpNet;
use wildmatch::WildMatch;

use super::orders::settle_connection;
use super::sections::{DEFAULT_JOB_TIMEOUT, TypeTable};
use super::{Config, Mistake};
use crate::domain::callback::{Callback, Source};
use crate::domain::connection::Logins;
use crate::domain::host::InventoryRef;
use crate::domain::job::Backend;
use crate::domain::order::{Group, VariableName};
use crate::domain::plan::{Action, Named, Plan, Recipe};
use crate::domain::text::{is_unprintable, joined, nearest, quoted};
use crate::domain::warning::{Warning, WarningCode};
use crate::domain::{Problem, Result, variables};

#[derive(Debug, Clone, PartialEq)]
pub struct ServerType {
    pub name: String,
    pub aliases: Vec<String>,
    pub auto_approve: Vec<IpNet>,
    pub recipe: Recipe,
    /// What an order from over the network may set.
    pub allow_vars: Vec<VariableName>,
    pub allow_groups: Vec<Group>,
    /// Globs for the names at its gate that get this type unless another is chosen.
    pub patterns: Vec<String>,
}

impl ServerType {
    fn names(&self) -> impl Iterator<Item = &String> {
        std::iter::once(&self.name).chain(&self.aliases)
    }

    /// The gate whose machines it is for.
    pub fn gate(&self) -> Option<Source> {
        self.recipe.action.backend().gate()
    }

    pub fn plan_for(&self, callback: &Callback) -> Result<Plan> {
        let address = callback.order.as_ref().map(|order| order.host.clone()).or(callback.address().map(Into::into));
        match self.gate() {
            gate if gate == callback.source.gate() => {}
            Some(gate) => {
                let why = format!("{} runs only on machines that come in by {gate}; choose another type", self.name);
                return Err(Problem::refused(why));
            }
            None => {
                let (name, source) = (&self.name, callback.source);
                return Err(Problem::refused(format!("{name} does not suit a {source} request; leave the type out")));
            }
        }
        let mut plan = Plan {
            server_type: self.name.clone(),
            recipe: self.recipe.clone(),
            host_name: callback.host_name.clone(),
            address,
            fingerprint: callback.claims.fingerprint.clone(),
            mac: callback.claims.mac.clone(),
            ssh_host_keys: callback.claims.ssh_host_keys.clone(),
            order: None,
            keeper: None,
        };
        if self.gate().is_none() {
            plan.require_address()?;
        }
        if let Some(order) = &callback.order {
            self.apply_order(order, &mut plan)?;
        }
        if let Some(key) = &plan.recipe.connection.host_key {
            plan.ssh_host_keys = vec![key.to_string()];
        }
        if plan.has_connection() {
            let brought = callback.order.as_ref().map(|order| order.brought.clone());
            settle_connection(&mut plan.recipe, brought.unwrap_or_default())?;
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
            let server_type = ServerType {
                name: name.clone(),
                aliases: table.aliases.clone(),
                auto_approve: table.auto_approve.clone(),
                recipe: recipe(name, table, config)?,
                allow_vars: table.allow_vars.clone(),
                allow_groups: table.allow_groups.clone(),
                patterns: table.minions.clone(),
            };
            for spelling in server_type.names() {
                if spelling.trim().is_empty() || spelling.contains(['{', '}']) || spelling.contains(is_unprintable) {
                    return Err(Mistake::at(&["types", name], "a name needs plain text, with no braces"));
                }
                if let Some(other) = types.find(spelling) {
                    let why = format!("{spelling} already means {}, as letter case is ignored; rename one", other.name);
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
        self.0.iter().filter_map(|server_type| server_type.recipe.inventory.as_ref())
    }

    /// The type that it claims, or at a gate, the one with the longest pattern that fits its name.
    pub fn proposed(&self, callback: &Callback) -> Option<&ServerType> {
        if !callback.source.is_gate() {
            return self.find(callback.claims.server_type.as_ref()?);
        }
        let suited = self.0.iter().filter(|server_type| server_type.gate() == callback.source.gate());
        let patterns = suited.flat_map(|server_type| server_type.patterns.iter().map(move |glob| (glob, server_type)));
        let fitting = patterns.filter(|(glob, _)| WildMatch::new(glob).matches(&callback.host_name));
        fitting.min_by_key(|(glob, _)| Reverse(glob.len())).map(|(_, server_type)| server_type)
    }

    /// By name or alias, whatever the letter case.
    pub fn find(&self, name: &str) -> Option<&ServerType> {
        let name = name.trim().to_lowercase();
        self.0.iter().find(|server_type| server_type.names().any(|known| known.to_lowercase() == name))
    }

    pub fn require(&self, name: &str) -> Result<&ServerType> {
        self.find(name).ok_or_else(|| {
            let hint = match nearest(name, self.0.iter().flat_map(ServerType::names).map(String::as_str)) {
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
            Some(name) => self.require(name).err().map(|why| Warning::new(WarningCode::UnknownType, why.message)),
            None => Some(Warning::new(WarningCode::MissingType, "the call names no type; choose one when approving")),
        }
    }
}

fn recipe(name: &str, table: &TypeTable, config: &Config) -> Result<Recipe, Mistake> {
    let (awx, directory) = (config.awx.as_ref(), config.directory.as_path());
    let wrong = |key: &str, why: &str| Mistake::at(&["types", name, key], why);
    let organization = table.organization.clone().or_else(|| awx.and_then(|awx| awx.organization.clone()));
    let named = |name: &String| Named { name: name.clone(), organization: organization.clone() };
    let credentials = table.credentials.iter().map(named).collect();
    let playbook = |path| Action::Playbook { path: directory.join(path), directory: directory.into() };
    let agent = table.puppet.as_ref().map(|agent| agent.resolve(name, config.puppet.as_ref(), &table.extra_vars));
    let actions = [
        table.template.as_ref().map(|template| Action::Template { template: named(template), credentials }),
        table.workflow.as_ref().map(|workflow| Action::Workflow { workflow: named(workflow) }),
        table.playbook.as_ref().map(playbook),
        table.command.clone().map(|argv| Action::Command { argv, directory: directory.into() }),
        table.state.clone().map(|states| Action::SaltStates { states: states.0 }),
        agent.transpose()?.map(|agent| Action::Puppet { agent: agent.into(), directory: directory.into() }),
    ];
    let Ok([action]) = <[Action; 1]>::try_from(Vec::from_iter(actions.into_iter().flatten())) else {
        let why = "give exactly one of template, workflow, playbook, command, state and puppet";
        return Err(Mistake::at(&["types", name], why));
    };
    if table.command.as_ref().is_some_and(|argv| argv.first().is_none_or(String::is_empty)) {
        return Err(wrong("command", "name a program and its arguments, as [\"./register.sh\"]"));
    }
    if !table.minions.is_empty() && table.state.is_none() {
        return Err(wrong("minions", "only a `state` type is for minions; remove it"));
    }
    if !table.auto_approve.is_empty() && table.state.is_some() {
        return Err(wrong("auto_approve", "Salt does not say where a key came from; use `hostgate salt keygen`"));
    }
    if !table.credentials.is_empty() && table.template.is_none() {
        return Err(wrong("credentials", "only a `template` type takes credentials; remove them"));
    }
    if let Some(reserved) = variables::RESERVED.iter().find(|reserved| table.extra_vars.contains_key(**reserved)) {
        return Err(wrong("extra_vars", &format!("{reserved} is set by hostgate for each machine; remove it")));
    }
    let (inventory, controller) = match (action.backend(), awx) {
        (Backend::Awx, Some(awx)) => {
            let name = table.inventory.clone().unwrap_or_else(|| awx.inventory.clone());
            (Some(InventoryRef { backend: Backend::Awx, name, organization }), Some(awx.url.to_string()))
        }
        (Backend::Awx, None) => {
            return Err(Mistake::at(&["types", name], "this type needs an [awx] table; run `hostgate login URL`"));
        }
        _ if table.inventory.is_some() || table.organization.is_some() => {
            return Err(Mistake::at(&["types", name], "inventory and organization are for AWX types; remove them"));
        }
        (Backend::Local, _) => (Some(InventoryRef::local()), None),
        (Backend::Salt, _) if config.salt.is_none() => {
            return Err(wrong("state", "this type needs a [salt] table, with the url of salt-api"));
        }
        (Backend::Salt, _) => (None, None),
    };
    let (connection, logins) = table.connection.split();
    let has_connection = !connection.is_empty() || !logins.is_empty();
    if has_connection && !action.is_playbook() {
        return Err(wrong(
            "connection",
            "only a `playbook` or `puppet` type takes a connection; on AWX, use `credentials`",
        ));
    }
    let (logins, timeout) = (logins.map(ToString::to_string), table.timeout.unwrap_or(DEFAULT_JOB_TIMEOUT));
    let recipe =
        Recipe { action, inventory, extra_vars: table.extra_vars.clone(), timeout, controller, connection, logins };
    if has_connection {
        settle_connection(&mut recipe.clone(), Logins::default()).map_err(|why| wrong("connection", &why.message))?;
    }
    Ok(recipe)
}
