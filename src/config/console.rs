//! The table `[console]`. The console itself checks the names in it, since only it knows them.

use std::collections::BTreeMap;

use serde::Deserialize;

#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ConsoleTable {
    pub mouse: bool,
    /// By the name of the action.
    pub keys: BTreeMap<String, Keys>,
    /// By what the colour means.
    #[serde(alias = "colours")]
    pub colors: BTreeMap<String, String>,
    /// By the view, and then by the filter's name.
    pub filters: BTreeMap<String, BTreeMap<String, String>>,
}

impl Default for ConsoleTable {
    fn default() -> Self {
        Self {
            mouse: true,
            keys: BTreeMap::new(),
            colors: BTreeMap::new(),
            filters: BTreeMap::new(),
        }
    }
}

#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(
    untagged,
    expecting = "expected a key in quotes, such as \"ctrl-a\", or a list of keys"
)]
pub enum Keys {
    One(String),
    Several(Vec<String>),
}

impl Keys {
    pub fn names(&self) -> &[String] {
        match self {
            Self::One(name) => std::slice::from_ref(name),
            Self::Several(names) => names,
        }
    }
}
