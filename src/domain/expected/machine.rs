//! One expected machine, as a file or a source describes it, and the checks of its values.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::Skipped;
use crate::domain::checked::checked_text;
use crate::domain::choices::Choices;
use crate::domain::facts::is_junk;
use crate::domain::handover::GroupChanges;
use crate::domain::host::InventoryRef;
use crate::domain::mac::Mac;
use crate::domain::name_pattern::check_lasting_name;
use crate::domain::proof::{SshFingerprint, TpmKey};
use crate::domain::provision::{Group, HostName, VariableName};
use crate::domain::system_uuid::SystemUuid;
use crate::domain::text::{is_unprintable, list_items, quoted};
use crate::domain::{Problem, Result, variables};

const MAX_MACS: usize = 64;
const MAX_SERIAL_LENGTH: usize = 255;

checked_text!(Serial, check_serial);

fn check_serial(text: &str) -> Result<String> {
    if text.len() > MAX_SERIAL_LENGTH || !text.chars().all(|c| c.is_ascii_graphic() || c == ' ') {
        return Err(Problem::invalid(format!(
            "{} is not a serial, which is at most {MAX_SERIAL_LENGTH} plain ASCII characters; type it again",
            quoted(text)
        )));
    }
    Ok(text.into())
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum NetboxKind {
    Devices,
    VirtualMachines,
}

/// What a row stands for in its source.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Origin {
    Netbox {
        /// The id means another machine in any other NetBox.
        url: String,
        kind: NetboxKind,
        id: u64,
    },
    Inventory {
        inventory: InventoryRef,
        host_id: String,
        address: Option<String>,
    },
}

impl Origin {
    /// Stays the same for as long as the entry is in its source.
    pub fn id(&self) -> String {
        match self {
            Self::Netbox {
                kind: NetboxKind::Devices,
                id,
                ..
            } => format!("device {id}"),
            Self::Netbox {
                kind: NetboxKind::VirtualMachines,
                id,
                ..
            } => format!("virtual machine {id}"),
            Self::Inventory { host_id, .. } => format!("host {host_id}"),
        }
    }
}

/// What a column, a custom field or a host variable can hold.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Field {
    Name,
    Mac,
    Serial,
    Uuid,
    TpmKey,
    SshHostKey,
    Type,
    Groups,
    Variable(VariableName),
}

crate::domain::serde_as_text!(Field);

const NAMED_FIELDS: [(&str, Field); 8] = [
    ("name", Field::Name),
    ("mac", Field::Mac),
    ("serial", Field::Serial),
    ("uuid", Field::Uuid),
    ("tpm_key", Field::TpmKey),
    ("ssh_host_key", Field::SshHostKey),
    ("type", Field::Type),
    ("groups", Field::Groups),
];

impl Field {
    pub fn identifying() -> impl Iterator<Item = Self> {
        NAMED_FIELDS
            .into_iter()
            .map(|(_, field)| field)
            .filter(Self::identifies)
    }

    /// Whether a caller can be recognised by it.
    pub fn identifies(&self) -> bool {
        !matches!(self, Self::Name | Self::Type | Self::Groups | Self::Variable(_))
    }
}

impl FromStr for Field {
    type Err = Problem;

    fn from_str(text: &str) -> Result<Self> {
        if let Some(name) = text.strip_prefix("var:") {
            let name = name.parse()?;
            return check_variable_name(&name).map(|()| Self::Variable(name));
        }

        let wanted = match text.trim().to_lowercase().as_str() {
            "macs" => "mac".into(),
            "group" => "groups".into(),
            "server_type" => "type".into(),
            other => other.to_owned(),
        };
        let found = NAMED_FIELDS.iter().find(|(name, _)| *name == wanted);
        found.map(|(_, field)| field.clone()).ok_or_else(|| {
            let names = NAMED_FIELDS.map(|(name, _)| name).join(", ");
            Problem::invalid(format!(
                "{} is no field of a row; the fields are {names} and var:NAME",
                quoted(text)
            ))
        })
    }
}

impl fmt::Display for Field {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Variable(name) => write!(f, "var:{name}"),
            named => {
                let found = NAMED_FIELDS.iter().find(|(_, field)| field == named);
                f.write_str(found.map_or("", |(name, _)| name))
            }
        }
    }
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ExpectedMachine {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<HostName>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub macs: Vec<Mac>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub serial: Option<Serial>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub uuid: Option<SystemUuid>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tpm_key: Option<TpmKey>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ssh_host_key: Option<SshFingerprint>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub server_type: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub groups: Vec<Group>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub variables: BTreeMap<VariableName, String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub origin: Option<Box<Origin>>,
}

impl ExpectedMachine {
    /// Takes one cell. An empty one gives nothing, and nor does a vendor's word for "no value" where an identifier
    /// belongs.
    pub fn set(&mut self, field: &Field, text: &str) -> Result<()> {
        let text = text.trim();
        if text.is_empty() || (field.identifies() && is_junk(text)) {
            return Ok(());
        }

        match field {
            Field::Name => self.name = Some(text.parse()?),
            Field::Mac => self.add_macs(text)?,
            Field::Serial => self.serial = Some(text.parse()?),
            Field::Uuid => self.uuid = Some(text.parse()?).filter(|uuid: &SystemUuid| !uuid.is_junk()),
            Field::TpmKey => self.tpm_key = Some(text.parse()?),
            Field::SshHostKey => self.ssh_host_key = Some(text.parse()?),
            Field::Type => self.server_type = Some(text.into()),
            Field::Groups => self.groups = list_items(text).map(str::parse).collect::<Result<_>>()?,
            Field::Variable(name) => drop(self.variables.insert(name.clone(), text.into())),
        }
        Ok(())
    }

    fn add_macs(&mut self, text: &str) -> Result<()> {
        let items = list_items(text).filter(|item| !is_junk(item));
        let listed = items.map(str::parse).collect::<Result<Vec<Mac>>>();
        // One MAC may have spaces between its octets.
        let spaced = || text.replace(' ', ":").parse().map(|mac| vec![mac]);

        let macs = listed.ok().filter(|macs| !macs.is_empty()).or_else(|| spaced().ok());
        let macs = macs.ok_or_else(|| {
            Problem::invalid(format!(
                "{} is not a MAC, which has 12 hex digits; if a spreadsheet dropped its leading zeros, \
                 format the column as text and enter it again",
                quoted(text)
            ))
        })?;
        for mac in macs {
            if !self.macs.contains(&mac) {
                self.macs.push(mac);
            }
        }
        Ok(())
    }

    /// The checks that need no server type.
    pub fn check(&self, temporary_prefix: &str) -> Result<()> {
        if self.identifiers().is_empty() {
            return Err(Problem::invalid(
                "it has no MAC, serial, UUID or key, so no caller could match it; add one, or remove the row",
            ));
        }
        if self.macs.len() > MAX_MACS {
            return Err(Problem::invalid(format!(
                "it has more than the limit of {MAX_MACS} MACs"
            )));
        }
        if let Some(name) = &self.name {
            check_lasting_name(name, temporary_prefix)?;
        }

        for (name, value) in &self.variables {
            check_variable_name(name)?;
            if variables::holds_template(&value.as_str().into()) || value.contains(is_unprintable) {
                let message = format!("{name} holds Jinja or a control character, and a row gives only plain text");
                return Err(Problem::invalid(message));
            }
        }
        self.as_choices().check_limits()
    }

    /// What it gives a machine, as if an operator had chosen that.
    fn as_choices(&self) -> Choices {
        Choices {
            groups: GroupChanges {
                add: self.groups.clone(),
                remove: Vec::new(),
            },
            variables: self.variables.clone(),
            ..Choices::default()
        }
    }

    /// Its name, or else the best that it has.
    pub fn label(&self) -> String {
        let name = self.name.as_deref().or(self.serial.as_deref()).map(str::to_owned);
        let mac = || self.macs.first().map(Mac::to_string);
        let other = || self.identifiers().pop().map(|identifier| identifier.value);
        let uuid = || self.uuid.map(|uuid| uuid.to_string());

        name.or_else(mac).or_else(uuid).or_else(other).unwrap_or_default()
    }
}

fn check_variable_name(name: &VariableName) -> Result<()> {
    let lower = name.to_lowercase();
    let why = if lower.starts_with("ansible_") || lower.starts_with("hostgate_") {
        "steers how a job runs, so only the config can set it"
    } else if variables::looks_secret(name) {
        "looks like a secret, and would be stored unencrypted; give it to the job as a credential"
    } else {
        return Ok(());
    };
    Err(Problem::invalid(format!("the variable {name} {why}")))
}

/// All that one reading of a source gave.
#[derive(Debug, Default, Serialize)]
pub struct SourceRows {
    pub machines: Vec<ExpectedMachine>,
    pub skipped: Skipped,
}

impl SourceRows {
    /// One bad entry must not keep a source's other machines out, so it is only counted.
    pub fn add(&mut self, entry: &str, machine: Result<ExpectedMachine>) {
        match machine {
            Ok(machine) => self.machines.push(machine),
            Err(problem) => {
                self.skipped.count += 1;
                self.skipped
                    .first
                    .get_or_insert_with(|| format!("{}: {problem}", quoted(entry)));
            }
        }
    }
}
