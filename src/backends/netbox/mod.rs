//! NetBox as the source of an expected list: its devices and virtual machines, with the MACs of their interfaces.

mod filter;
mod http;

use std::collections::HashMap;
use std::path::Path;

use async_trait::async_trait;
use reqwest::Method;
use serde_json::Value;

use self::http::{Http, Query};
use super::MachineSource;
use super::sources::set_matched;
use crate::config::expected::SourceTable;
use crate::config::values::BaseUrl;
use crate::domain::expected::{
    ExpectedMachine, Field, MAX_ROWS, NetboxKind, Origin, SourceRows, WriteBack, too_many_rows,
};
use crate::domain::{Code, Problem, Result};

/// Keeps a request line under the 4 KiB that NetBox's servers accept by default.
const IDS_PER_REQUEST: usize = 100;

/// Where NetBox keeps one kind of machine.
struct Routes {
    machines: &'static str,
    interfaces: &'static str,
    /// The field of an interface that names its machine.
    owner: &'static str,
}

fn routes(kind: NetboxKind) -> Routes {
    match kind {
        NetboxKind::Devices => Routes {
            machines: "dcim/devices/",
            interfaces: "dcim/interfaces/",
            owner: "device",
        },
        NetboxKind::VirtualMachines => Routes {
            machines: "virtualization/virtual-machines/",
            interfaces: "virtualization/interfaces/",
            owner: "virtual_machine",
        },
    }
}

pub struct Netbox {
    settings: SourceTable,
    url: String,
    http: Http,
}

impl Netbox {
    pub fn new(url: &BaseUrl, settings: &SourceTable, config_dir: &Path) -> Self {
        Self {
            settings: settings.clone(),
            url: url.to_string(),
            http: Http::new(url, settings, config_dir),
        }
    }

    async fn add_machines(&self, kind: NetboxKind, rows: &mut SourceRows) -> Result<()> {
        let mut objects = self
            .http
            .all(routes(kind).machines, &filter::query(&self.settings))
            .await?;
        objects.retain(|_, object| filter::admits(&self.settings, object));
        if rows.machines.len() + objects.len() > MAX_ROWS {
            return Err(too_many_rows("the filter's result"));
        }

        let ids = Vec::from_iter(objects.keys().copied());
        for batch in ids.chunks(IDS_PER_REQUEST) {
            let mut macs = self.macs_of(kind, batch).await?;

            for (id, object) in batch.iter().filter_map(|id| objects.remove_entry(id)) {
                let origin = Origin::Netbox {
                    url: self.url.clone(),
                    kind,
                    id,
                };
                let entry = object["name"].as_str().map_or_else(|| origin.id(), str::to_owned);
                rows.add(
                    &entry,
                    self.machine(origin, &object, &macs.remove(&id).unwrap_or_default()),
                );
            }
        }
        Ok(())
    }

    async fn macs_of(&self, kind: NetboxKind, ids: &[u64]) -> Result<HashMap<u64, Vec<String>>> {
        let Routes { interfaces, owner, .. } = routes(kind);
        let mut query: Query = ids.iter().map(|id| (format!("{owner}_id"), id.to_string())).collect();
        query.push((
            "fields".into(),
            format!("id,{owner},mac_address,mac_addresses,mgmt_only"),
        ));

        let mut macs: HashMap<u64, Vec<String>> = HashMap::new();
        for interface in self.http.all(interfaces, &query).await?.values() {
            let Some(id) = interface[owner]["id"]
                .as_u64()
                .filter(|_| interface["mgmt_only"] != true)
            else {
                continue;
            };

            // Before NetBox 4.2 an interface has only `mac_address`. Since then, that is one of its `mac_addresses`.
            let listed = interface["mac_addresses"].as_array().into_iter().flatten();
            let texts = listed
                .chain([interface])
                .filter_map(|holder| holder["mac_address"].as_str());
            macs.entry(id).or_default().extend(texts.map(str::to_owned));
        }
        Ok(macs)
    }

    fn machine(&self, origin: Origin, object: &Value, macs: &[String]) -> Result<ExpectedMachine> {
        let mut machine = ExpectedMachine {
            origin: Some(origin.into()),
            ..ExpectedMachine::default()
        };

        machine.set(&Field::Name, object["name"].as_str().unwrap_or_default())?;
        machine.set(&Field::Serial, object["serial"].as_str().unwrap_or_default())?;
        for mac in macs {
            machine.set(&Field::Mac, mac)?;
        }

        let custom = object["custom_fields"].as_object().into_iter().flatten();
        let custom = custom
            .map(|(name, value)| (name.clone(), plain_value(value).clone()))
            .collect();
        set_matched(&mut machine, &self.settings.fields, &custom)?;
        Ok(machine)
    }

    fn route_of(&self, origin: &Origin) -> Result<String> {
        match origin {
            Origin::Netbox { url, kind, id } if *url == self.url => Ok(format!("{}{id}/", routes(*kind).machines)),
            _ => Err(Problem::refused(format!(
                "its row did not come from {}, which is now its list's source",
                self.url
            ))),
        }
    }
}

/// A choice is written as text, and read as an object with its `value` and `label`.
fn plain_value(value: &Value) -> &Value {
    value.get("value").unwrap_or(value)
}

#[async_trait]
impl MachineSource for Netbox {
    async fn machines(&self) -> Result<SourceRows> {
        let mut rows = SourceRows::default();
        for kind in self.settings.netbox_kinds() {
            if filter::can_match(&self.settings, *kind) {
                self.add_machines(*kind, &mut rows).await?;
            }
        }
        Ok(rows)
    }

    async fn write_back(&self, change: &WriteBack) -> Result<()> {
        let mut body = change.fields.clone();
        let message = format!("Provisioned by hostgate, callback {}", change.callback);
        body.entry("changelog_message").or_insert(message.into());

        let saved = self
            .http
            .send(Method::PATCH, &self.route_of(&change.origin)?, Some(&body))
            .await?;
        // NetBox accepts a field that it does not know, and ignores it.
        let is_unsaved = |(name, value): &(&String, &Value)| match saved.get(name) {
            None => !["add_tags", "remove_tags", "changelog_message"].contains(&name.as_str()),
            Some(found) => value.is_string() && plain_value(found).is_string() && plain_value(found) != *value,
        };
        match change.fields.iter().find(is_unsaved) {
            Some((name, _)) => Err(Problem::invalid(format!(
                "NetBox did not save `{name}`; check `on_done`"
            ))),
            None => Ok(()),
        }
    }

    async fn check_writable(&self, origin: &Origin) -> Result<()> {
        let described = self.http.send(Method::OPTIONS, &self.route_of(origin)?, None).await?;
        if described["actions"].get("PUT").is_some() {
            return Ok(());
        }

        let message = format!(
            "the token may not change {}, so `on_done` would fail; give it write access and the change permission",
            origin.id()
        );
        Err(Problem::refused(message).with_code(Code::BackendPermissionMissing))
    }
}
