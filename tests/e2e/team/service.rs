//! The systemd unit, and secrets from systemd credentials.

use super::shared::APPROVE_ALL;
use crate::support::assert_contains;
use crate::support::awx::FakeAwx;
use crate::support::site::Site;

const UNIT: &str = include_str!("../../../assets/hostgate.service");

fn setting(name: &str) -> &str {
    UNIT.lines()
        .find_map(|line| line.strip_prefix(name)?.strip_prefix('='))
        .unwrap()
}

#[test]
#[cfg(unix)]
fn the_credential_that_the_unit_loads_logs_in_and_is_not_named_to_local_jobs() {
    let (awx, name) = (FakeAwx::start(), setting("LoadCredential").split(':').next().unwrap());
    let reference = format!("credential:{name}");
    assert_contains(include_str!("../../../docs/operations.md"), &reference);
    let mut site = Site::on_awx(
        &awx,
        &format!("{APPROVE_ALL}[types.env]\ncommand = [\"env\"]\n{APPROVE_ALL}"),
    );
    site.edit_config("file:awx-token", &reference);
    site.run(&["inventories"]).expect(1, &format!("LoadCredential={name}"));

    site.write(&format!("credentials/{name}"), &format!("{}\n", awx.token()));
    site.env.insert(
        "CREDENTIALS_DIRECTORY".into(),
        site.path("credentials").display().to_string(),
    );
    let server = site.serve();
    // An operator's shell has no credentials. Its commands go through the service.
    site.env.remove("CREDENTIALS_DIRECTORY");
    let rack = site.token(&["rack"]);
    site.wait_for(&server.call(&rack, "RHEL", 1), "state", "done");
    site.run(&["inventories"]).expect(0, "Provisioning Servers");
    let local = server.call(&rack, "env", 2);
    site.wait_for(&local, "state", "done");
    assert!(
        !site
            .run(&["logs", &local])
            .expect(0, "HOSTGATE_HOST")
            .out
            .contains("CREDENTIALS_DIRECTORY")
    );
}

#[test]
fn a_second_service_on_one_home_or_one_port_stops_and_says_why() {
    let site = Site::new("");
    let server = site.serve();
    site.run(&["serve"]).expect(1, "another hostgate already runs");
    let other = Site::new(&format!(
        "[api]\nbind = \"{}\"",
        server.url.trim_start_matches("http://")
    ));
    other.run(&["serve"]).expect(1, "free the port or change api.bind");
}

#[test]
fn a_bad_config_ends_with_the_status_that_the_unit_does_not_restart() {
    let status = setting("RestartPreventExitStatus").parse().unwrap();
    let arguments: Vec<&str> = setting("ExecStart").split(' ').skip(1).collect();
    Site::new("bnd = 1")
        .run(&arguments)
        .expect(status, "did you mean `bind`");
}
