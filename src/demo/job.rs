//! The program that the demo's server types run. It prints what a playbook would, and changes nothing.

use std::io::{self, Write};
use std::time::Duration;

const GATHER_FACTS: &str = "Gathering Facts";
/// This task fails for the type `legacy`.
const INSTALL_PACKAGES: &str = "Install packages";
const TASKS: [&str; 5] = [
    GATHER_FACTS,
    "Set the host name",
    INSTALL_PACKAGES,
    "Harden SSH",
    "Register with monitoring",
];
/// The slow job of the type `storage` zeroes this many volumes, one a second.
const VOLUMES: u32 = 900;

// The ANSI codes of Ansible's colours.
const RED: u8 = 31;
const GREEN: u8 = 32;
const YELLOW: u8 = 33;

/// Returns whether the job succeeded.
pub fn run() -> io::Result<bool> {
    let host = std::env::var("HOSTGATE_HOST").unwrap_or_default();
    let server_type = std::env::var("HOSTGATE_TYPE").unwrap_or_default();

    writeln!(io::stdout(), "This is the demo's sample job. It changes nothing.")?;
    banner(&format!("PLAY [Provision {server_type}]"))?;
    sleep_millis(100);

    for task in TASKS {
        banner(&format!("TASK [{task}]"))?;
        sleep_millis(500);

        if task == INSTALL_PACKAGES && server_type == "legacy" {
            let result = r#"{"msg": "No package python2-legacy available."}"#;
            coloured(RED, &format!("fatal: [{host}]: FAILED! => {result}"))?;
            return Ok(false);
        }
        if task == GATHER_FACTS {
            coloured(GREEN, &format!("ok: [{host}]"))?;
        } else {
            coloured(YELLOW, &format!("changed: [{host}]"))?;
        }
    }
    if server_type == "storage" {
        zero_volumes(&host)?;
    }

    writeln!(io::stdout())?;
    coloured(GREEN, &format!("{host} is ready"))?;
    Ok(true)
}

fn zero_volumes(host: &str) -> io::Result<()> {
    banner("TASK [Zero the data volumes]")?;
    for volume in 1..=VOLUMES {
        coloured(
            YELLOW,
            &format!("changed: [{host}] => (item=volume {volume} of {VOLUMES})"),
        )?;
        sleep_millis(1000);
    }
    Ok(())
}

fn banner(title: &str) -> io::Result<()> {
    writeln!(io::stdout(), "\n{:*<76}", format!("{title} "))
}

fn coloured(colour: u8, line: &str) -> io::Result<()> {
    writeln!(io::stdout(), "\x1b[0;{colour}m{line}\x1b[0m")
}

fn sleep_millis(millis: u64) {
    std::thread::sleep(Duration::from_millis(millis));
}
