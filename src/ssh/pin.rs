//! The host variables with which Ansible accepts one SSH host key and no other, on any machine that runs it.

use serde_json::json;

use crate::domain::attempt::Marker;
use crate::domain::variables::Variables;

const ALIAS: &str = "hostgate-proved";

/// `key` is `TYPE BASE64`. They need no file, since a controller's job cannot read ours.
pub fn proved_key_variables(key: &str, marker: &Marker) -> Variables {
    let algorithms = match key.split(' ').next().unwrap_or_default() {
        "ssh-rsa" => "rsa-sha2-512,rsa-sha2-256",
        other => other,
    };
    let options = [
        "StrictHostKeyChecking=yes".into(),
        "UserKnownHostsFile=/dev/null".into(),
        "GlobalKnownHostsFile=/dev/null".into(),
        "CheckHostIP=no".into(),
        "VerifyHostKeyDNS=no".into(),
        "NoHostAuthenticationForLocalhost=no".into(),
        format!("HostKeyAlias={ALIAS}"),
        format!("HostKeyAlgorithms={algorithms}"),
        format!("KnownHostsCommand=/bin/echo {ALIAS} {key}"),
        "ControlMaster=auto".into(),
        "ControlPersist=60s".into(),
    ];

    Variables::from_iter([
        // Ansible puts these before all other arguments, and the first value of an option counts.
        (
            "ansible_ssh_args".into(),
            json!(shell_words::join(options.iter().flat_map(|option| ["-o", option]))),
        ),
        ("ansible_ssh_host_key_checking".into(), json!(true)),
        // A shared connection that another job has left open would skip the check.
        (
            "ansible_control_path".into(),
            json!(format!("%(directory)s/{marker}-%%p-%%r")),
        ),
    ])
}
