//! The program that the demo's types run. It prints what a playbook would, and changes nothing.

use std::io::{self, Write};
use std::time::Duration;

const TASKS: [&str; 5] = [
    "Gathering Facts",
    "Set the host name",
    "Install packages",
    "Harden SSH",
    "Register with monitoring",
];
const FAILING_TASK: usize = 2;
/// The slow job fills this many volumes, one a second.
const VOLUMES: u32 = 900;

/// Returns whether the sample machine was "provisioned".
pub fn run() -> io::Result<bool> {
    let variable = |name| std::env::var(name).unwrap_or_default();
    let (host, server_type, mut out) = (variable("HOSTGATE_HOST"), variable("HOSTGATE_TYPE"), io::stdout());
    let mut step =
        |text: String, millis| writeln!(out, "{text}").map(|()| std::thread::sleep(Duration::from_millis(millis)));
    let banner = |title: String| format!("\n{:*<76}", title + " ");
    step(
        format!(
            "This is the demo's sample job. It changes nothing.\n{}",
            banner(format!("PLAY [Provision {server_type}]"))
        ),
        100,
    )?;
    for (at, task) in TASKS.iter().enumerate() {
        step(banner(format!("TASK [{task}]")), 500)?;
        if at == FAILING_TASK && server_type == "legacy" {
            step(
                format!(
                    "\x1b[0;31mfatal: [{host}]: FAILED! => {{\"msg\": \"No package python2-legacy available.\"}}\x1b[0m"
                ),
                0,
            )?;
            return Ok(false);
        }
        step(
            if at == 0 {
                format!("\x1b[0;32mok: [{host}]\x1b[0m")
            } else {
                format!("\x1b[0;33mchanged: [{host}]\x1b[0m")
            },
            0,
        )?;
    }
    if server_type == "storage" {
        step(banner("TASK [Zero the data volumes]".into()), 0)?;
        (1..=VOLUMES).try_for_each(|volume| {
            step(
                format!("\x1b[0;33mchanged: [{host}] => (item=volume {volume} of {VOLUMES})\x1b[0m"),
                1000,
            )
        })?;
    }
    step(format!("\n\x1b[0;32m{host} is ready\x1b[0m"), 0).map(|()| true)
}
