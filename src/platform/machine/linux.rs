//! Describes a Linux machine from the files that the kernel and the distribution give.

use std::fs::File;
use std::io::{self, Read};

use super::MachineDescription;

const MOST_BYTES: u64 = 64 * 1024;

/// SMBIOS comes first. Some boards have only a device tree, and others have both, with placeholders in SMBIOS.
pub fn describe_machine() -> Vec<MachineDescription> {
    let smbios = MachineDescription {
        serial: read("/sys/class/dmi/id/product_serial"),
        uuid: read("/sys/class/dmi/id/product_uuid"),
        vendor: read("/sys/class/dmi/id/sys_vendor"),
        model: read("/sys/class/dmi/id/product_name"),
        os: pretty_name(&read("/etc/os-release"))
            .unwrap_or(std::env::consts::OS)
            .into(),
    };
    let device_tree = MachineDescription {
        serial: read("/sys/firmware/devicetree/base/serial-number"),
        model: read("/sys/firmware/devicetree/base/model"),
        ..MachineDescription::default()
    };
    vec![smbios, device_tree]
}

fn read(path: &str) -> String {
    File::open(path)
        .and_then(|file| io::read_to_string(file.take(MOST_BYTES)))
        .unwrap_or_default()
}

fn pretty_name(os_release: &str) -> Option<&str> {
    let value = os_release.lines().find_map(|line| line.strip_prefix("PRETTY_NAME="))?;
    Some(value.trim_matches(['"', '\'']))
}
