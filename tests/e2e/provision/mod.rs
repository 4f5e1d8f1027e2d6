//! `hostgate provision`, with a script in the place of ansible-playbook. Real SSH is in the live tests.

mod in_memory;
mod orders;
mod playbook;
mod refusals;
mod remote;

use std::process::{Child, Stdio};

use serde_json::Value;

use crate::support::site::Site;

const PASSWORD: &str = "planted {{ 6*7 }} password";
const TYPES: &str = r#"
[types.note]
command = ["sh", "-c", "echo noted $HOSTGATE_HOST at $HOSTGATE_IP in $HOSTGATE_VAR_RACK"]
extra_vars = { rack = "no rack" }

[types.play]
playbook = "play.yml"
"#;

/// Keeps what it was given in `seen/HOST`, waits while the file `hold` exists, and is unreachable once if told so.
const ANSIBLE: &str = r#"#!/bin/sh
mkdir -p "seen/$4" && cp "$2" "${6#@}" "seen/$4" && echo "$@" >"seen/$4/argv"
# Its own parent is the job's supervisor, whose parent is the hostgate that runs the job.
ps -o ppid= -p "$PPID" >"seen/$4/parent"
echo "password: $(printf %s "$HOSTGATE_CONNECTION_PASSWORD" | wc -c | tr -d ' ') bytes, inherited: [$SECRET]"
while [ -e hold ]; do sleep 0.05; done
if rm unreachable 2>/dev/null; then counts="ok=0 unreachable=1"; else counts="ok=1 unreachable=0"; fi
printf '\nPLAY RECAP\n%s : %s failed=0\n' "$4" "$counts"
"#;

/// `more` goes on from `[types.play]`.
fn site(more: &str) -> Site {
    let mut site = Site::new(&format!("{TYPES}{more}"));
    site.write("play.yml", "");
    site.write("bin/ansible-playbook", ANSIBLE);
    site.env.insert(
        "PATH".into(),
        format!("{}:{}", site.path("bin").display(), site.env["PATH"]),
    );
    site
}

fn provision(words: &str) -> Vec<&str> {
    ["provision"].into_iter().chain(words.split_whitespace()).collect()
}

/// Starts a provision whose password only it has. WinRM needs no SSH to be up.
fn start_with_password(site: &Site, name: &str) -> Child {
    let words = format!("--type play --host 127.0.0.1 --name {name} --connection winrm --password env:SECRET");
    let mut command = site.command(&provision(&words));
    command
        .env("SECRET", PASSWORD)
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap()
}

fn seen(site: &Site, host: &str, file: &str) -> Value {
    serde_json::from_str(&site.read(&format!("seen/{host}/{file}.json"))).unwrap()
}
