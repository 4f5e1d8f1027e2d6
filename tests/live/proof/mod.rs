//! Proof of identity with a real swtpm, tpm2-tools, ssh-keygen and sshd.

pub mod ssh;
mod tpm;

use crate::support::rig::Rig;
use crate::support::site::{Ran, Site};

const BY_RULE: &str = "[types.web]\ncommand = [\"true\"]\nhandover = { inventory = \"local:fleet\", name = \"node{n}\" }\n\
                       [[rules]]\nname = \"proved\"\nwhen = { proof = \"*\" }\nthen = \"approve\"\n";

/// Runs `hostgate call` with these flags in the home of `machine`.
fn call(machine: &Site, rig: &Rig, flags: &str) -> Ran {
    machine.write(
        "provision.ini",
        &format!(
            "[provision]\nhostname={}\ntoken={}\nserver_type=web\n",
            rig.server().url,
            rig.token
        ),
    );
    machine.run_line(&format!("call --ini provision.ini --retries 0 {flags}"))
}

/// Imports what `hostgate identity` prints with these flags.
fn expect(machine: &Site, rig: &Rig, flags: &str) {
    rig.write(
        "order.csv",
        &machine.run_line(&format!("identity {flags}")).expect(0, "tpm_key").out,
    );
    rig.run_line("expected import order.csv --list order")
        .expect(0, "1 added");
}
