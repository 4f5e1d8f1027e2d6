//! The rules for a machine's lasting name. `engine::names` supplies what the inventory and the store know.

use std::collections::HashMap;

use crate::domain::callback::Callback;
use crate::domain::handover::{Handover, HandoverProgress};
use crate::domain::lasting_host::{NamedHost, TakenNames};
use crate::domain::name_pattern::{Counter, Placeholder, unusable};
use crate::domain::provision::{Group, HostName};
use crate::domain::text::nearest;
use crate::domain::{Code, Problem, Result};

/// How to choose another name, for the end of a message.
pub const CHOOSE_A_NAME: &str = "give a name with --name, or with N in the console's dialog";

/// Fills in the parts of the name that come from the callback.
pub(super) fn fill_from_callback(handover: &mut Handover, callback: &Callback, server_type: &str) -> Result<()> {
    let claims = &callback.claims;
    let missing = |what: &str| unusable(format!("the machine did not say what its {what} is"));

    let filled = handover.name.fill(|placeholder| match placeholder {
        Placeholder::Hostname => claims
            .own_name()
            .map(|name| Some(name.into()))
            .ok_or_else(|| missing("name")),
        Placeholder::Serial => claims.facts.serial.clone().map(Some).ok_or_else(|| missing("serial")),
        Placeholder::Mac => claims
            .mac
            .as_ref()
            .map(|mac| Some(mac.hex()))
            .ok_or_else(|| missing("MAC")),
        Placeholder::Type => Ok(Some(server_type.into())),
        Placeholder::Counter { .. } | Placeholder::Artifact(_) => Ok(None),
    });
    handover.name = filled.map_err(|problem| {
        let message = format!("its name is to be {}, but {problem}; {CHOOSE_A_NAME}", handover.name);
        problem.with_message(message)
    })?;

    if handover.may_adopt && (handover.name.finished().is_none() || handover.is_named_by_job) {
        return Err(unusable(format!(
            "{} does not say which host to adopt; {CHOOSE_A_NAME}",
            handover.name
        )));
    }
    Ok(())
}

/// The hosts and groups of a lasting inventory, at one moment.
#[derive(Default)]
pub struct InventoryNames {
    /// By their names in lower case.
    hosts: HashMap<String, Vec<NamedHost>>,
    groups: Vec<String>,
}

impl From<TakenNames> for InventoryNames {
    fn from(TakenNames { hosts, groups }: TakenNames) -> Self {
        let mut names = Self {
            groups,
            ..Self::default()
        };
        for host in hosts {
            names.hosts.entry(host.name.to_lowercase()).or_default().push(host);
        }
        names
    }
}

impl InventoryNames {
    /// AWX allows hosts whose names differ only in case. Of those, the one that is spelled like `name` is preferred.
    pub fn host(&self, name: &str) -> Option<&NamedHost> {
        let hosts = self.hosts.get(&name.to_lowercase())?;
        hosts.iter().find(|host| host.name == name).or(hosts.first())
    }

    /// Groups count too, since a host cannot have a group's name.
    pub fn highest_number(&self, counter: &Counter) -> Option<u64> {
        let names = self.hosts.keys().chain(&self.groups);
        names.filter_map(|name| counter.number_in(name)).max()
    }

    /// Fails if one of `groups` is not there, unless the hand-over makes missing groups.
    pub fn require_groups(&self, handover: &Handover, groups: &[Group]) -> Result<()> {
        let is_missing = |group: &&Group| {
            !handover.create_groups && !self.groups.iter().any(|name| name.eq_ignore_ascii_case(group))
        };
        let Some(missing) = groups.iter().find(is_missing) else {
            return Ok(());
        };

        let hint = match nearest(missing, self.groups.iter().map(String::as_str)) {
            Some(known) => format!("did you mean {known}?"),
            None => "make it there, or set `create_groups = true` in the type's hand-over".into(),
        };
        Err(Problem::invalid(format!(
            "{} has no group {missing}; {hint}",
            handover.inventory
        )))
    }

    /// Gives `handover` the name, if that is free, is its own host's, or belongs to a host that it may adopt.
    pub fn assign(&self, handover: &mut Handover, name: &HostName) -> Result<()> {
        let planned_groups = handover.groups();
        let mut groups = self
            .groups
            .iter()
            .map(String::as_str)
            .chain(planned_groups.iter().map(|group| &**group));
        if groups.any(|group| group.eq_ignore_ascii_case(name)) {
            return Err(unusable(format!(
                "{name} is the name of a group in {}; {CHOOSE_A_NAME}",
                handover.inventory
            )));
        }

        handover.name = name.into();
        let Some(existing) = self.host(name) else {
            return Ok(());
        };
        if handover.host_id.as_ref() == Some(&existing.id) {
            return Ok(());
        }

        if handover.may_adopt {
            handover.name = (&existing.name.parse::<HostName>()?).into();
            handover.host_id = Some(existing.id.clone());
            handover.progress = HandoverProgress::NotTried;
            return Ok(());
        }
        // Only the backend can tell, by the host's marker, whether an unconfirmed try made it.
        match handover.progress {
            HandoverProgress::Tried => Ok(()),
            HandoverProgress::NotTried | HandoverProgress::Made => Err(host_exists(handover, &existing.name)),
        }
    }
}

/// Starts the message of `host_exists`. A warning, which has its own code, is shown without it.
pub const HOST_EXISTS_PREFIX: &str = "host_exists: ";

pub fn host_exists(handover: &Handover, name: &str) -> Problem {
    let message = format!(
        "{HOST_EXISTS_PREFIX}{} has a host called {name}; {CHOOSE_A_NAME}; \
         if this machine replaces that one, adopt the host with --adopt, or with A",
        handover.inventory
    );
    Problem::refused(message).with_code(Code::HostExists)
}
