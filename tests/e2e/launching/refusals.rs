//! Launches that are refused before anything is sent.

use super::*;
use crate::support::awx::{Access, Inventory, PROVISIONING};
use crate::team::shared::{API, Api};

#[test]
fn a_launch_that_would_run_elsewhere_than_asked_is_refused() {
    let (awx, site, patch) = patching(|_| {});
    let fixed = awx.add_template(Template::new("Fixed").without_prompts());
    awx.add_template(Template {
        inventory: Some(PRODUCTION),
        ..Template::workflow("Chain", [Node::Template(patch), Node::Template(fixed)])
    });
    awx.add_template(Template {
        access: Access::Read,
        ..Template::new("Theirs")
    });
    awx.add_template(Template {
        inventory: Some(PROVISIONING),
        ..Template::new("Gate")
    });
    awx.add_host(PROVISIONING, Host::new("prov_1"));
    awx.add_host(PRODUCTION, Host::new("old01").disabled());
    awx.add_inventory(Inventory::new("Lab"));

    for (line, code, words) in [
        ("Patch", 1, "--all-hosts"),
        ("Patch --limit ' , '", 1, "--all-hosts"),
        ("Patch --limit wbe", 1, "matches no host in `Production`"),
        ("Patch --limit old01", 1, "disabled"),
        ("Patch --limit @retry", 2, "names a file"),
        ("Patch --limit web --tags dns", 1, "would ignore the tags"),
        ("Patch --limit web --check", 1, "would ignore check mode"),
        ("Patch --limit web --var ansible_host=10.0.0.1", 2, "another machine"),
        ("Fixed --limit web", 1, "would ignore the limit"),
        ("Fixed --all-hosts --var a=1", 1, "would ignore the variable `a`"),
        ("Fixed --all-hosts --inventory Lab", 1, "would ignore the inventory"),
        (
            "Chain --limit web",
            1,
            "node `Fixed` of workflow `Chain` would ignore the limit",
        ),
        (
            "Patch --inventory 'Provisioning Servers' --limit prov_1",
            1,
            "only an approval",
        ),
        ("Gate --all-hosts", 1, "only an approval"),
        ("Theirs --limit web", 1, "Execute role"),
        ("Absent --limit web", 1, "no template `Absent`"),
        ("Patch --limit web --read-only", 1, "read-only"),
    ] {
        site.run_line(&format!("launch {line}")).expect(code, words);
    }
    assert!(awx.requests_to("POST", "/").is_empty());

    site.run_line("launch Fixed --all-hosts --wait").expect(0, "successful");
    assert_eq!(only_launch(&awx).hosts.len(), 3);
}

#[test]
fn over_the_network_only_listed_templates_and_variables_are_allowed() {
    let (awx, site, _) = patching(|patch| patch.survey = survey());
    site.edit_config(
        "[awx]",
        &format!("{API}[awx]\nlaunchable = [\"Pat*\"]\nlaunch_vars = [\"patch_*\", \"a*\"]"),
    );
    let _server = site.serve();
    let as_role = |role: &str| Api::of(&site).jump_host(&site.token(&[role, "--role", role]));
    let (viewer, operator) = (as_role("viewer"), as_role("operator"));
    const PATCH: &str = "launch Patch --limit web --var window=now";

    viewer.run_line(PATCH).expect(1, "operator");
    operator
        .run_line("launch 'Provision Linux' --limit web")
        .expect(1, "awx.launchable");
    operator
        .run_line(&format!("{PATCH} --var reboot=yes"))
        .expect(1, "awx.launch_vars");
    operator
        .run_line(&format!("{PATCH} --var ansible_connection=local"))
        .expect(1, "awx.launch_vars");
    // The reference is read where the command runs, and this file is only on the server.
    operator
        .run_line(&format!("{PATCH} --secret-var passphrase=file:awx-token"))
        .expect(1, "awx-token");
    assert!(awx.launches().is_empty());

    let row = operator
        .run_line(&format!("{PATCH} --var patch_level=2 --json"))
        .expect(0, "")
        .json();
    assert_eq!(viewer.json(&["show", text(&row["id"])])["asked_by"], "operator");
    site.run(&["doctor"])
        .expect(0, "remote operators may launch template `Patch`");
}
