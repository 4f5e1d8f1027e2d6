//! Reads what this machine can say about itself. A fact that it may not read, as the serial without root, is left out.

use std::path::Path;

use crate::domain::facts::{FactName, MachineFacts};
use crate::domain::text::is_unprintable;
use crate::files;

/// The listener takes 255 bytes.
const MAX_BYTES: usize = 255;

/// Where Linux shows the firmware's values. Boards with no SMBIOS have a device tree.
const FILES: [(FactName, &str); 6] = [
    (FactName::Serial, "/sys/class/dmi/id/product_serial"),
    (FactName::Serial, "/sys/firmware/devicetree/base/serial-number"),
    (FactName::Uuid, "/sys/class/dmi/id/product_uuid"),
    (FactName::Vendor, "/sys/class/dmi/id/sys_vendor"),
    (FactName::Model, "/sys/class/dmi/id/product_name"),
    (FactName::Model, "/sys/firmware/devicetree/base/model"),
];

pub fn of_this_machine() -> MachineFacts {
    let mut facts = MachineFacts::default();
    let mut add = |name, text: &str| {
        // Firmware pads with NULs, and the listener would refuse the whole call for one of them.
        let text = text.replace(is_unprintable, "");
        facts.add(name, &text[..text.floor_char_boundary(MAX_BYTES)]);
    };

    add(FactName::Hostname, &gethostname::gethostname().to_string_lossy());
    for (name, path) in FILES {
        add(name, &read(path));
    }
    add(
        FactName::Os,
        pretty_name(&read("/etc/os-release")).unwrap_or(std::env::consts::OS),
    );
    facts
}

fn read(path: &str) -> String {
    files::read(Path::new(path)).unwrap_or_default()
}

fn pretty_name(os_release: &str) -> Option<&str> {
    let value = os_release.lines().find_map(|line| line.strip_prefix("PRETTY_NAME="))?;
    Some(value.trim_matches(['"', '\'']))
}
