//! Reads and checks the `[expected.NAME]` tables, each of which keeps a list in step with NetBox or an inventory.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use serde::Deserialize;
use serde_json::Value;

use super::values::{self, BaseUrl, Fingerprint};
use super::{Config, Mistake};
use crate::domain::expected::{Field, ListSource, NetboxKind};
use crate::domain::host::InventoryRef;
use crate::domain::text::nearest;
use crate::domain::variables::{self, Variables};
use crate::secrets::SecretRef;

const DEFAULT_PERIOD: Duration = Duration::from_secs(30);
const SHORTEST_PERIOD: Duration = Duration::from_secs(1);

/// NetBox answers an unknown filter with every object. So only filters are allowed whose values it also shows on each
/// object, where they are checked again. Each may end in `_id`, and `cf_NAME` is a custom field.
const FILTERS: [&str; 13] = [
    "cluster",
    "device_type",
    "id",
    "location",
    "manufacturer",
    "name",
    "platform",
    "rack",
    "role",
    "site",
    "status",
    "tag",
    "tenant",
];

#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct SourceTable {
    pub netbox: Option<BaseUrl>,
    pub token: Option<SecretRef>,
    pub ca_file: Option<PathBuf>,
    pub fingerprint: Option<Fingerprint>,
    objects: Option<Vec<NetboxKind>>,
    filter: Variables,
    /// The fields that are written to NetBox when a machine is done.
    pub on_done: Variables,
    inventory: Option<String>,
    organization: Option<String>,
    /// For each field of a row, the host variable or the custom field that holds it.
    #[serde(rename = "match")]
    pub fields: BTreeMap<Field, String>,
    /// For the rows that name none.
    #[serde(rename = "type")]
    pub server_type: Option<String>,
    #[serde(deserialize_with = "values::some_duration")]
    every: Option<Duration>,
}

impl SourceTable {
    pub fn source(&self) -> ListSource {
        match self.netbox {
            Some(_) => ListSource::Netbox,
            None => ListSource::Inventory,
        }
    }

    /// The URL of NetBox, or the name of the inventory.
    pub fn origin(&self) -> String {
        let url = self.netbox.as_ref().map(ToString::to_string);
        url.or(self.inventory.clone()).unwrap_or_default()
    }

    pub fn period(&self) -> Duration {
        self.every.unwrap_or(DEFAULT_PERIOD)
    }

    pub fn netbox_kinds(&self) -> &[NetboxKind] {
        self.objects
            .as_deref()
            .unwrap_or(&[NetboxKind::Devices, NetboxKind::VirtualMachines])
    }

    /// Each filter with its values, of which an object must have one.
    pub fn filters(&self) -> impl Iterator<Item = (&str, Vec<String>)> {
        self.filter.iter().map(|(name, value)| {
            let values = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
            (name.as_str(), values.iter().map(variables::shown).collect())
        })
    }

    /// The error says how to name one.
    pub fn inventory(&self, config: &Config) -> Result<InventoryRef, String> {
        config.lasting_inventory(self.inventory.as_deref().unwrap_or_default(), self.organization.clone())
    }
}

/// The key that is wrong, and why.
type Fault = (&'static str, String);

pub(super) fn check(config: &Config) -> Result<(), Mistake> {
    for (name, table) in &config.expected {
        check_table(table, config).map_err(|(key, why)| Mistake::at(&["expected", name, key], why))?;
    }
    Ok(())
}

fn check_table(table: &SourceTable, config: &Config) -> Result<(), Fault> {
    match (&table.netbox, &table.inventory) {
        (Some(url), None) => check_netbox(table, url)?,
        (None, Some(_)) => check_inventory(table, config)?,
        _ => {
            let why = "give either `netbox` or `inventory`; a list from a file needs no table, only `hostgate expected import`";
            return Err(("netbox", why.into()));
        }
    }

    if let Some(name) = &table.server_type {
        config
            .types
            .require(name)
            .map_err(|problem| ("type", problem.message))?;
    }
    if table.period() < SHORTEST_PERIOD {
        return Err(("every", "this must be at least 1s".into()));
    }
    Ok(())
}

fn check_netbox(table: &SourceTable, url: &BaseUrl) -> Result<(), Fault> {
    if !url.is_tls() && !url.is_loopback() {
        return Err((
            "netbox",
            "the token and the rows would cross the network in clear; use https".into(),
        ));
    }
    if table.token.is_none() {
        return Err((
            "netbox",
            "this needs `token` beside it, such as \"keyring:netbox\"".into(),
        ));
    }
    if table.netbox_kinds().is_empty() {
        return Err(("objects", "name \"devices\", \"virtual_machines\" or both".into()));
    }
    if table.on_done.contains_key("tags") {
        return Err((
            "on_done",
            "`tags` would replace all of a machine's tags; use `add_tags`".into(),
        ));
    }

    table
        .filter
        .iter()
        .try_for_each(|(name, value)| check_filter(name, value).map_err(|why| ("filter", why)))
}

fn check_filter(name: &str, value: &Value) -> Result<(), String> {
    if !name.starts_with("cf_") && !FILTERS.contains(&name.strip_suffix("_id").unwrap_or(name)) {
        let guess = nearest(name, FILTERS)
            .map(|known| format!("did you mean `{known}`? "))
            .unwrap_or_default();
        let known = FILTERS.join(", ");
        return Err(format!(
            "unknown filter `{name}`; {guess}The filters are {known}, their _id forms, and cf_NAME"
        ));
    }
    if value.is_object() || value.as_array().is_some_and(Vec::is_empty) {
        return Err(format!("`{name}` takes a value, or a list of at least one"));
    }
    Ok(())
}

fn check_inventory(table: &SourceTable, config: &Config) -> Result<(), Fault> {
    let inventory = table.inventory(config).map_err(|why| ("inventory", why))?;
    if config
        .provisioning_inventories()
        .iter()
        .any(|temporary| temporary.may_be(&inventory))
    {
        return Err(("inventory", format!("{inventory} is for temporary hosts; name another")));
    }

    let netbox_keys = [
        ("token", table.token.is_some()),
        ("ca_file", table.ca_file.is_some()),
        ("fingerprint", table.fingerprint.is_some()),
        ("objects", table.objects.is_some()),
        ("filter", !table.filter.is_empty()),
        ("on_done", !table.on_done.is_empty()),
    ];
    if let Some((key, _)) = netbox_keys.into_iter().find(|(_, is_set)| *is_set) {
        return Err((key, "this is only for NetBox; remove it".into()));
    }

    if !table.fields.keys().any(Field::identifies) {
        let why = "say which host variables identify a machine, as in match = { mac = \"macaddress\" }";
        return Err(("match", why.into()));
    }
    Ok(())
}
