//! Describes a Windows machine from its SMBIOS table, and a Mac from its I/O registry.

use sysinfo::{Product, System};

use super::MachineDescription;

pub fn describe_machine() -> Vec<MachineDescription> {
    vec![MachineDescription {
        serial: Product::serial_number().unwrap_or_default(),
        uuid: Product::uuid().unwrap_or_default(),
        vendor: Product::vendor_name().unwrap_or_default(),
        model: Product::name().unwrap_or_default(),
        os: System::long_os_version().unwrap_or_else(|_| std::env::consts::OS.into()),
    }]
}
