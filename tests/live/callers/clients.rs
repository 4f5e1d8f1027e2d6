//! AWX's own command-line clients: `awx`, from awxkit, and its forerunner tower-cli.

use std::process::Command;

use serde_json::json;

use super::{Gate, Scheme};
use crate::programs::{installed, run};

/// tower-cli fails on a `%` in a setting, before it sends anything.
const PASSWORD: &str = "a&b#c;d: e";

/// A listener whose calls are approved by themselves, so that a client can wait for its job.
fn gate() -> Gate {
    let gate = Gate::open(Scheme::Https, &["--auto-approve"]);
    let adopt = ["token", "create", "provisioner", "--from-stdin", "--auto-approve"];
    gate.site.run_with_input(&adopt, PASSWORD).expect(0, "");
    gate
}

fn client(gate: &Gate, program: &str) -> Command {
    let mut command = gate.program(installed(program));
    command
        .env("TOWER_HOST", &gate.server.url)
        .env("TOWER_VERIFY_SSL", "false");
    command
        .env("TOWER_USERNAME", "provisioner")
        .env("TOWER_PASSWORD", PASSWORD);
    command
}

fn variables(machine: usize) -> String {
    json!({"server_type": "RHEL", "macaddress": format!("52:54:00:00:00:{machine:02}"), "ipaddress": "127.0.0.1"})
        .to_string()
}

/// Runs each launch as another machine, and checks that each was provisioned and that no request was refused.
fn assert_all_launch(gate: &Gate, program: &str, variables_flag: &str, launches: &[&str]) {
    for (machine, launch) in launches.iter().enumerate() {
        let mut command = client(gate, program);
        command
            .args(shell_words::split(launch).unwrap())
            .args([variables_flag, &variables(machine + 1)]);
        let follows = launch.contains("--wait") || launch.contains("--monitor");
        run(&mut command).expect(0, if follows { "successful" } else { "job_explanation" });
        gate.site.wait_for(&(machine + 1).to_string(), "state", "done");
    }

    assert_eq!(gate.site.json(&["callbacks", "--refused"]), json!([]));
}

#[test]
fn the_awx_command_launches_and_follows_with_a_password_or_a_token() {
    let gate = gate();
    let login = run(client(&gate, "awx/bin/awx").arg("login")).expect(0, "token").json();
    let launches = [
        "job_templates launch 'Provision Servers' --monitor --inventory Blank --limit localhost --job_tags base \
         --credentials 'Root, 7' --labels new --verbosity 1 --diff_mode true --execution_environment Default",
        &format!("job_templates launch 7 --wait --conf.token {}", gate.token),
        &format!(
            "workflow_job_templates launch Provision --monitor --inventory Blank --conf.token {}",
            login["token"]
        ),
        r#"bulk job_launch --jobs '[{"unified_job_template": 7}]'"#,
    ];
    assert_all_launch(&gate, "awx/bin/awx", "--extra_vars", &launches);
}

#[test]
fn a_script_launches_and_waits_through_awxkit() {
    let script = r#"
import json, os, sys
from awxkit import api, config

config.base_url, config.assume_untrusted = os.environ["TOWER_HOST"], True
root = api.Api()
root.connection.login(os.environ["TOWER_USERNAME"], os.environ["TOWER_PASSWORD"])
template = getattr(root.get().available_versions.v2.get(), sys.argv[1]).get(name="Provision").results[0]
print(template.launch({"extra_vars": json.loads(sys.argv[-1])}).wait_until_completed(interval=0.2).status)
"#;
    let gate = gate();
    gate.site.write("launch.py", script);
    let launches = [
        "launch.py job_templates --wait",
        "launch.py workflow_job_templates --wait",
    ];
    assert_all_launch(&gate, "awx/bin/python", "--extra_vars", &launches);
}

#[test]
fn tower_cli_launches_and_follows() {
    let launches = [
        "job launch --job-template 'Provision Servers' --monitor --inventory Blank --credential Root --limit localhost",
        "job launch --job-template 7 --wait --tags base",
        "workflow_job launch --workflow-job-template Provision --monitor",
    ];
    assert_all_launch(&gate(), "tower-cli/bin/tower-cli", "--extra-vars", &launches);
}

#[test]
fn what_the_awx_command_may_not_do_is_listed_as_refused() {
    let gate = gate();
    assert_ne!(run(client(&gate, "awx/bin/awx").args(["inventory", "list"])).code, 0);
    gate.site
        .run(&["callbacks", "--refused"])
        .expect(0, "GET /api/v2/inventories: this is hostgate");

    assert_ne!(
        run(client(&gate, "awx/bin/awx").env("TOWER_PASSWORD", "wrong").arg("me")).code,
        0
    );
    gate.site
        .run(&["callbacks", "--refused"])
        .expect(0, "user name and password match no token");
}
