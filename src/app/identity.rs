//! Describes this machine as a row of an expected list.

use serde::Serialize;

use crate::caller::{facts, own_macs};
use crate::domain::connection::HostKey;
use crate::domain::facts::MachineFacts;
use crate::domain::mac::Mac;
use crate::domain::proof::TpmKey;
use crate::domain::text::joined;
use crate::domain::{Problem, Result};
use crate::proof::tpm_key_of;
pub use crate::proof::{EndorsementKeyType, Machine};

#[derive(Serialize)]
pub struct Identity {
    facts: MachineFacts,
    macs: Vec<Mac>,
    tpm_key: Option<TpmKey>,
    ssh_host_key: Option<HostKey>,
}

impl Identity {
    /// A machine with no TPM still has an identity, so that is only a warning.
    pub async fn of(machine: &Machine, warn: fn(&str)) -> Result<Self> {
        let tpm_key = tpm_key_of(machine)
            .await
            .inspect_err(|problem| warn(&format!("no tpm_key: {problem}")));
        Ok(Self {
            facts: facts::of_this_machine(),
            macs: own_macs(),
            tpm_key: tpm_key.ok(),
            ssh_host_key: machine.host_key()?,
        })
    }

    /// A header and one row. The name is left empty, since a new machine's own is seldom the one that it is to keep.
    pub fn as_csv(&self, with_header: bool) -> Result<String> {
        let (facts, macs) = (&self.facts, joined(&self.macs, " "));
        let columns = [
            ("name", None),
            ("macs", Some(&*macs)),
            ("serial", facts.serial.as_deref()),
            ("uuid", facts.uuid.as_deref()),
            ("tpm_key", self.tpm_key.as_deref()),
            ("ssh_host_key", self.ssh_host_key.as_deref()),
            ("own_name", facts.hostname.as_deref()),
            ("vendor", facts.vendor.as_deref()),
            ("model", facts.model.as_deref()),
            ("os", facts.os.as_deref()),
        ];
        let records = [
            columns.map(|(header, _)| header),
            columns.map(|(_, value)| value.unwrap_or_default()),
        ];

        let mut bytes = Vec::new();
        let mut writer = csv::Writer::from_writer(&mut bytes);
        let written = records
            .iter()
            .skip(usize::from(!with_header))
            .try_for_each(|record| writer.write_record(record));
        written.map_err(|error| Problem::invalid("cannot write the row as CSV").caused_by(error))?;
        drop(writer);
        Ok(String::from_utf8_lossy(&bytes).into_owned())
    }
}
