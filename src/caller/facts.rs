//! Reads what this machine can say about itself. A fact that it may not read, as the serial without root, is left out.

use crate::domain::facts::{FactName, MachineFacts};
use crate::domain::text::is_unprintable;
use crate::platform::{self, MachineDescription};

/// The listener takes 255 bytes.
const MAX_BYTES: usize = 255;

pub fn of_this_machine() -> MachineFacts {
    let hostname = gethostname::gethostname();
    first_usable(&hostname.to_string_lossy(), &platform::describe_machine())
}

/// Takes each fact from the first source whose value is not junk.
fn first_usable(hostname: &str, sources: &[MachineDescription]) -> MachineFacts {
    let mut facts = MachineFacts::default();
    let mut add = |name, text: &str| {
        // Firmware pads with NULs, and the listener would refuse the whole call for one of them.
        let text = text.replace(is_unprintable, "");
        facts.add(name, &text[..text.floor_char_boundary(MAX_BYTES)]);
    };

    add(FactName::Hostname, hostname);
    for machine in sources {
        add(FactName::Serial, &machine.serial);
        add(FactName::Uuid, &machine.uuid);
        add(FactName::Vendor, &machine.vendor);
        add(FactName::Model, &machine.model);
        add(FactName::Os, &machine.os);
    }
    facts
}

#[test]
fn a_placeholder_in_one_source_gives_way_to_the_next_source() {
    let source = |serial: &str, model: &str| MachineDescription {
        serial: serial.into(),
        model: model.into(),
        ..MachineDescription::default()
    };
    let sources = [source("Not Specified\n", "R650\n"), source("10000000a1b2\0", "Other\0")];

    let facts = first_usable("web07", &sources);
    assert_eq!(facts.get(FactName::Serial), Some("10000000a1b2"));
    assert_eq!(facts.get(FactName::Model), Some("R650"));
}
