//! What a machine says about its hardware and its system. Each fact is a claim.

use serde::{Deserialize, Serialize};
use strum::IntoEnumIterator;

use super::system_uuid::SystemUuid;

/// What vendors leave in firmware, or write in a list, in place of a value. Case, spaces and punctuation are left out.
const JUNK: [&str; 24] = [
    "0123456789",
    "123456789",
    "1234567890",
    "baseboardserialnumber",
    "chassisserialnumber",
    "defaultstring",
    "empty",
    "invalid",
    "na",
    "none",
    "notapplicable",
    "notavailable",
    "notpresent",
    "notset",
    "notsettable",
    "notspecified",
    "null",
    "oem",
    "systemmanufacturer",
    "systemproductname",
    "systemserialnumber",
    "tbd",
    "tobefilledbyoem",
    "unknown",
];

#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::Display, strum::EnumIter, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum FactName {
    Hostname,
    Serial,
    Uuid,
    Vendor,
    Model,
    Os,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct MachineFacts {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hostname: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub serial: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub uuid: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub vendor: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub model: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub os: Option<String>,
}

impl MachineFacts {
    pub fn get(&self, name: FactName) -> Option<&str> {
        let value = match name {
            FactName::Hostname => &self.hostname,
            FactName::Serial => &self.serial,
            FactName::Uuid => &self.uuid,
            FactName::Vendor => &self.vendor,
            FactName::Model => &self.model,
            FactName::Os => &self.os,
        };
        value.as_deref()
    }

    /// Takes `text` as the fact, unless that has a value already or `text` is junk.
    pub fn add(&mut self, name: FactName, text: &str) {
        let text = text.trim();
        let (value, is_usable) = match name {
            FactName::Hostname => (&mut self.hostname, is_own_name(text)),
            FactName::Serial => (&mut self.serial, !is_junk(text)),
            FactName::Uuid => (
                &mut self.uuid,
                text.parse().is_ok_and(|uuid: SystemUuid| !uuid.is_junk()),
            ),
            FactName::Vendor => (&mut self.vendor, !is_junk(text)),
            FactName::Model => (&mut self.model, !is_junk(text)),
            FactName::Os => (&mut self.os, !is_junk(text)),
        };

        if is_usable {
            value.get_or_insert_with(|| text.into());
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = (FactName, &str)> {
        FactName::iter().filter_map(|name| Some((name, self.get(name)?)))
    }

    pub fn system_uuid(&self) -> Option<SystemUuid> {
        self.uuid.as_ref()?.parse().ok()
    }

    /// The facts that tell one machine from another, in one spelling.
    pub fn identifying(&self) -> Self {
        Self {
            serial: self.serial.as_deref().map(str::to_lowercase),
            uuid: self.system_uuid().map(|uuid| uuid.comparable().to_string()),
            ..Self::default()
        }
    }
}

/// Whether `text` stands for "no value". That includes one character repeated, as in `0000000` or `.....`.
pub fn is_junk(text: &str) -> bool {
    let significant: String = text.chars().filter(|c| c.is_alphanumeric()).collect();
    let significant = significant.to_lowercase();
    let first = significant.chars().next();

    significant.chars().all(|c| Some(c) == first) || JUNK.contains(&significant.as_str())
}

/// An image that has not been given a name calls itself localhost.
fn is_own_name(text: &str) -> bool {
    let first_label = text.split('.').next().unwrap_or_default().to_lowercase();
    !["", "localhost", "localhost4", "localhost6", "(none)", "n/a"].contains(&first_label.as_str())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn junk_counts_as_absent_and_real_values_stay_as_they_came() {
        let mut facts = MachineFacts::default();
        for junk in [
            "To Be Filled By O.E.M.",
            "Default string",
            "N/A",
            "....",
            "0000000",
            "0123456789",
            " ",
        ] {
            facts.add(FactName::Serial, junk);
        }
        for junk in [
            "03000200-0400-0500-0006-000700080009",
            &"F".repeat(32),
            &"0".repeat(32),
            "Not Settable",
        ] {
            facts.add(FactName::Uuid, junk);
        }
        facts.add(FactName::Hostname, "localhost.localdomain");
        assert_eq!(facts, MachineFacts::default());

        facts.add(FactName::Serial, " G0wQJH2 ");
        facts.add(FactName::Serial, "LATER");
        facts.add(FactName::Hostname, "a");
        assert_eq!(
            Vec::from_iter(facts.iter()),
            [(FactName::Hostname, "a"), (FactName::Serial, "G0wQJH2")]
        );
    }
}
