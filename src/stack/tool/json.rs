//! Reads the JSON in which the tool describes a plan and the outputs.

use std::collections::BTreeMap;

use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::domain::variables::HIDDEN;
use crate::stack::format::OWN_PREFIX;
use crate::stack::render::{HOSTS, VISIBLE};

/// What `show -json` prints for a plan. Only addresses and actions are read, since the rest holds secrets.
#[derive(Deserialize)]
pub struct ShownPlan {
    #[serde(default)]
    resource_changes: Vec<ResourceChange>,
}

#[derive(Deserialize)]
struct ResourceChange {
    address: String,
    previous_address: Option<String>,
    change: Actions,
}

#[derive(Deserialize)]
struct Actions {
    actions: Vec<String>,
    importing: Option<IgnoredAny>,
}

#[derive(Serialize)]
pub struct Change {
    pub address: String,
    /// Such as `create`, `update`, `replace`, `move` or `delete`.
    pub action: String,
}

impl ShownPlan {
    pub fn into_changes(self) -> Vec<Change> {
        self.resource_changes
            .into_iter()
            .filter_map(ResourceChange::into_change)
            .collect()
    }
}

impl ResourceChange {
    /// `None` if nothing happens to the resource.
    fn into_change(self) -> Option<Change> {
        let action = match self.change.actions.as_slice() {
            [only] if only != "no-op" && only != "read" => only,
            [_] if self.change.importing.is_some() => "import",
            [_] if self.previous_address.is_some() => "move",
            [] | [_] => return None,
            // A delete and a create, in either order.
            _ => "replace",
        };

        Some(Change {
            action: action.into(),
            address: self.address,
        })
    }
}

#[derive(Deserialize)]
struct Output {
    #[serde(default)]
    value: Value,
    sensitive: bool,
}

/// What `output -json` prints. The outputs hold secrets in clear, so this can be neither printed nor serialised.
#[derive(Deserialize)]
pub struct Outputs(BTreeMap<String, Output>);

impl Outputs {
    /// One of the outputs that hostgate adds to the root module.
    fn own(&self, name: &str) -> &Value {
        self.0.get(name).map_or(&Value::Null, |output| &output.value)
    }

    pub fn hosts(&self) -> &Value {
        self.own(HOSTS)
    }

    /// The outputs that the stack file declares, with the sensitive ones hidden.
    pub fn shown(&self) -> BTreeMap<String, Value> {
        let mut shown = BTreeMap::new();
        for (name, output) in self.0.iter().filter(|(name, _)| !name.starts_with(OWN_PREFIX)) {
            let is_visible = !output.sensitive || self.own(VISIBLE)[name] == true;
            let value = if is_visible {
                output.value.clone()
            } else {
                HIDDEN.into()
            };
            shown.insert(name.clone(), value);
        }
        shown
    }
}
