//! Works out from a header row which column of a file holds which field.

use std::str::FromStr;

use super::Field;
use crate::domain::text::{joined, quoted};
use crate::domain::{Problem, Result};

/// The usual headers of each field, without case, spaces and punctuation. MACs have too many to list.
const SPELLINGS: [(Field, &[&str]); 7] = [
    (
        Field::Name,
        &[
            "name",
            "hostname",
            "host",
            "fqdn",
            "itemname",
            "devicename",
            "servername",
            "machinename",
            "computername",
            "vmname",
        ],
    ),
    (
        Field::Serial,
        &[
            "serial",
            "serialnumber",
            "serialno",
            "serialnr",
            "serialnum",
            "sn",
            "servicetag",
            "dellservicetag",
            "svctag",
            "systemserial",
            "systemserialnumber",
            "deviceserial",
            "deviceserialnumber",
            "serverserialnumber",
        ],
    ),
    (
        Field::Uuid,
        &[
            "uuid",
            "systemuuid",
            "smbiosuuid",
            "biosuuid",
            "productuuid",
            "smbiosguid",
        ],
    ),
    (Field::TpmKey, &["tpmkey", "ekpubhash", "ekpublichash"]),
    (
        Field::SshHostKey,
        &["sshhostkey", "hostkey", "sshfingerprint", "sshhostkeyfingerprint"],
    ),
    (Field::Type, &["type", "servertype"]),
    (Field::Groups, &["group", "groups"]),
];

const MAC_WORDS: [&str; 6] = ["mac", "macs", "macaddr", "macaddress", "macaddresses", "hwaddr"];
const OTHER_MAC_HEADERS: [&str; 3] = ["hardwareaddress", "physicaladdress", "ethernetaddress"];
/// A management controller has a MAC of its own, from which the machine never calls.
const MANAGEMENT_WORDS: [&str; 10] = [
    "bmc",
    "cimc",
    "drac",
    "idrac",
    "ilo",
    "ipmi",
    "management",
    "mgmt",
    "oob",
    "xcc",
];

/// `FIELD=HEADER`, as `--column` takes it. With no header, no column holds the field.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ColumnChoice {
    field: Field,
    header: String,
}

impl FromStr for ColumnChoice {
    type Err = Problem;

    fn from_str(text: &str) -> Result<Self> {
        let (field, header) = text
            .split_once('=')
            .ok_or_else(|| Problem::invalid("write a column as FIELD=HEADER, such as serial=\"Service Tag\""))?;

        Ok(Self {
            field: field.trim().parse()?,
            header: header.trim().into(),
        })
    }
}

impl ColumnChoice {
    fn names(&self, header: &str) -> bool {
        !self.header.is_empty() && bare(&self.header) == bare(header)
    }
}

pub(super) struct Column {
    pub index: usize,
    pub field: Field,
    pub header: String,
}

fn bare(header: &str) -> String {
    let letters: String = header.chars().filter(|c| c.is_alphanumeric()).collect();
    letters.to_lowercase()
}

/// The runs of letters, in lower case. `Nic1MacAddress` has `nic`, `mac` and `address`.
fn words(header: &str) -> Vec<String> {
    let mut spaced = String::new();
    let mut follows_lower_case = false;

    for c in header.chars() {
        if c.is_uppercase() && follows_lower_case {
            spaced.push(' ');
        }
        spaced.push(if c.is_alphabetic() { c } else { ' ' });
        follows_lower_case = c.is_lowercase();
    }
    spaced.split_whitespace().map(str::to_lowercase).collect()
}

fn is_of_management_controller(header: &str) -> bool {
    let bare = bare(header);
    let is_named = |name: &&str| bare.starts_with(name) || words(header).iter().any(|word| word == name);
    MANAGEMENT_WORDS.iter().any(is_named)
}

fn holds_macs(header: &str) -> bool {
    let words = words(header);
    let has = |names: &[&str]| words.iter().any(|word| names.contains(&word.as_str()));
    let is_about_macs = has(&MAC_WORDS) || OTHER_MAC_HEADERS.contains(&bare(header).as_str());

    is_about_macs && !has(&["os", "count", "vendor"]) && !is_of_management_controller(header)
}

fn usual_field(header: &str) -> Option<Field> {
    let bare = bare(header);
    let listed = SPELLINGS
        .iter()
        .find(|(_, spellings)| spellings.contains(&bare.as_str()));

    listed
        .map(|(field, _)| field.clone())
        .or_else(|| holds_macs(header).then_some(Field::Mac))
}

/// A choice for a field replaces all the usual headers of that field.
fn field_of(header: &str, choices: &[ColumnChoice]) -> Result<Option<Field>> {
    if let Some(choice) = choices.iter().find(|choice| choice.names(header)) {
        return Ok(Some(choice.field.clone()));
    }

    let field = match header.trim() {
        variable if variable.starts_with("var:") => Some(variable.parse()?),
        other => usual_field(other),
    };
    Ok(field.filter(|field| choices.iter().all(|choice| choice.field != *field)))
}

/// How many of the cells are headers that hostgate knows.
pub(super) fn count_known<'a>(cells: impl Iterator<Item = &'a str>, choices: &[ColumnChoice]) -> usize {
    let is_known = |cell: &&str| usual_field(cell).is_some() || choices.iter().any(|choice| choice.names(cell));
    cells.filter(is_known).count()
}

/// The columns that are used. It fails if there is any doubt about one.
pub(super) fn columns(headers: &[&str], choices: &[ColumnChoice]) -> Result<Vec<Column>> {
    let mut columns: Vec<Column> = Vec::new();

    for (index, header) in headers.iter().enumerate() {
        let Some(field) = field_of(header, choices)? else {
            continue;
        };

        if let Some(earlier) = columns
            .iter()
            .find(|earlier| earlier.field == field && field != Field::Mac)
        {
            return Err(Problem::invalid(format!(
                "both {} and {} could hold the {field}; choose one with --column {field}=HEADER, or rename the other",
                quoted(&earlier.header),
                quoted(header)
            )));
        }
        columns.push(Column {
            index,
            field,
            header: header.trim().into(),
        });
    }

    require_chosen_headers(headers, choices)?;
    refuse_near_misses(headers, &columns, choices)?;
    if !columns.iter().any(|column| column.field.identifies()) {
        return Err(no_identifying_column());
    }
    Ok(columns)
}

pub(super) fn no_identifying_column() -> Problem {
    Problem::invalid(
        "no header names a MAC, a serial or a UUID; add a header row, or name a column, as in --column serial=HEADER",
    )
}

fn require_chosen_headers(headers: &[&str], choices: &[ColumnChoice]) -> Result<()> {
    let is_missing =
        |choice: &&ColumnChoice| !choice.header.is_empty() && !headers.iter().any(|header| choice.names(header));
    let Some(choice) = choices.iter().find(is_missing) else {
        return Ok(());
    };

    let listed = joined(headers.iter().take(30).map(|header| quoted(header)), ", ");
    Err(Problem::invalid(format!(
        "there is no column {}; the columns are {listed}",
        quoted(&choice.header)
    )))
}

/// A header such as `Board Serial` may be the machine's serial, or that of a part, which no call would match.
fn refuse_near_misses(headers: &[&str], columns: &[Column], choices: &[ColumnChoice]) -> Result<()> {
    for (field, word) in [(Field::Serial, "serial"), (Field::Uuid, "uuid")] {
        let is_settled =
            columns.iter().any(|column| column.field == field) || choices.iter().any(|choice| choice.field == field);
        let is_used = |index| columns.iter().any(|column| column.index == index);
        let is_doubtful = |(index, header): &(usize, &&str)| {
            !is_used(*index) && bare(header).contains(word) && !is_of_management_controller(header)
        };

        if !is_settled && let Some((_, header)) = headers.iter().enumerate().find(is_doubtful) {
            return Err(Problem::invalid(format!(
                "{} may or may not be the machine's own {field}; use it with --column {field}=HEADER, \
                 or leave it out with --column {field}=",
                quoted(header)
            )));
        }
    }
    Ok(())
}
