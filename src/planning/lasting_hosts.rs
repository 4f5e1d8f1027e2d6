//! Finds the lasting hosts that have a new machine's address, MAC or name already.

use std::collections::HashMap;
use std::net::IpAddr;

use crate::domain::callback::Callback;
use crate::domain::expected::Origin;
use crate::domain::host::Host;
use crate::domain::mac::Mac;
use crate::domain::machine_notice::{MachineNotice, NoticeCode};
use crate::domain::text::quoted;

/// Enough to leave one over when a callback's own row is among them.
const HOSTS_PER_KEY: usize = 2;

#[derive(PartialEq, Eq, Hash)]
enum Key {
    Address(IpAddr),
    Mac(Mac),
    /// The part before the first dot, in lower case.
    Name(String),
}

impl Key {
    fn of_name(name: &str) -> Self {
        match name.parse() {
            Ok(address) => Self::Address(address),
            Err(_) => Self::Name(name.split('.').next().unwrap_or_default().to_lowercase()),
        }
    }
}

struct Known {
    id: String,
    name: String,
    inventory: String,
}

#[derive(Default)]
pub struct LastingHosts {
    hosts: Vec<Known>,
    by_key: HashMap<Key, Vec<usize>>,
}

impl LastingHosts {
    pub fn is_empty(&self) -> bool {
        self.hosts.is_empty()
    }

    pub fn add(&mut self, host: Host) {
        // Ansible has no variable for a MAC, so any with `mac` in its name counts.
        let about_macs = host
            .variables
            .iter()
            .filter(|(name, _)| name.to_lowercase().contains("mac"));
        let macs = about_macs.filter_map(|(_, value)| value.as_str()?.parse().ok());
        let names = [&host.name].into_iter().chain(&host.address);

        for key in names.map(|name| Key::of_name(name)).chain(macs.map(Key::Mac)) {
            let holders = self.by_key.entry(key).or_default();
            if holders.len() < HOSTS_PER_KEY && !holders.contains(&self.hosts.len()) {
                holders.push(self.hosts.len());
            }
        }
        self.hosts.push(Known {
            id: host.id,
            name: host.name,
            inventory: host.inventory,
        });
    }

    pub fn notices_for(&self, callback: &Callback) -> Vec<MachineNotice> {
        let mut sought = Vec::new();
        if let Some(address) = callback.address() {
            sought.push((
                NoticeCode::AddressInUse,
                Key::Address(address),
                format!("the address {address}"),
            ));
        }
        if let Some(mac) = &callback.claims.mac {
            sought.push((NoticeCode::MacInUse, Key::Mac(mac.clone()), format!("the MAC {mac}")));
        }
        if let Some(name) = callback.claims.all_facts().hostname {
            sought.push((
                NoticeCode::NameInUse,
                Key::of_name(&name),
                format!("the name {}", quoted(&name)),
            ));
        }

        let notice = |(code, key, what)| {
            let mut holders = self.by_key.get(&key)?.iter().map(|index| &self.hosts[*index]);
            let Known { name, inventory, .. } = holders.find(|host| !is_own_row(callback, host))?;
            let message = format!("{name} in {inventory} already has {what}");
            Some(MachineNotice { code, message })
        };
        sought.into_iter().filter_map(notice).collect()
    }
}

/// A host that is the callback's expected row is meant to have its MAC and its name.
fn is_own_row(callback: &Callback, host: &Known) -> bool {
    let origin = callback.expected.as_ref().and_then(|row| row.machine.origin.as_deref());
    matches!(origin, Some(Origin::Inventory { host_id, .. }) if *host_id == host.id)
}
