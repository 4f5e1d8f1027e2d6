//! Expected lists, notices and two-person approval, with the controller's own inventories.

use serde_json::json;

use super::fixture::route;
use super::provisioning;
use crate::support::rack::{self, RULE};
use crate::support::rig::Rig;
use crate::support::site::machine;
use crate::support::{column, eventually};

const TO_WEB: &str = "handover = { inventory = \"Production\", groups = [\"web\"] }\n";

#[test]
fn machines_go_from_a_vendors_file_to_production_with_no_operator() {
    let (awx, _, site) = provisioning("provision.yml", &format!("{TO_WEB}{RULE}"));
    let (_, web) = awx.add_production();
    let rig = Rig::new(site);
    rig.write("order.csv", &rack::vendors_file(4));
    rig.run_line("expected import order.csv --list order --type RHEL")
        .expect(0, "4 added");

    for number in 1..=3 {
        rig.wait_for(&rack::call(&rig, number), "state", "done");
    }
    assert_eq!(awx.names_in(&web, "hosts/"), ["node01", "node02", "node03"]);
    rig.run(&["expected", "lists"]).expect(0, "3 of 4 arrived");
}

#[test]
fn an_inventory_is_a_list_and_its_hosts_give_notices() {
    let source = "[expected.order]\ninventory = \"Production\"\nmatch = { serial = \"sn\" }\ntype = \"RHEL\"\n";
    let (awx, _, site) = provisioning("provision.yml", &format!("{TO_WEB}{RULE}{source}"));
    let (production, _) = awx.add_production();
    let planned = awx.add_host(&production, "planned", json!({"sn": rack::serial(1)}));
    awx.add_host(
        &production,
        "in-use",
        json!({"sn": rack::serial(2), "ansible_host": machine(9).ip}),
    );
    let rig = Rig::new(site);
    eventually(|| {
        Some(column(&rig.json(&["expected"]), "name"))
            .filter(|names| names.len() == 2)
            .ok_or("no rows".into())
    });

    rig.wait_for(&rack::call(&rig, 1), "state", "done");
    assert_eq!(
        awx.get(&route(&planned, "variable_data/")),
        json!({"sn": rack::serial(1), "ansible_host": machine(1).ip})
    );
    rig.wait_for(&rack::call(&rig, 2), "auto_approval", "host exists");

    let squatter = rig.call("RHEL", 9);
    eventually(|| {
        let shown = rig.run(&["show", &squatter]).out;
        shown
            .contains("in-use in Production already has the address")
            .then_some(())
            .ok_or(shown)
    });
}

#[test]
fn a_template_of_two_approvers_runs_only_after_both() {
    let (awx, template, site) = provisioning("provision.yml", "approvers = 2\n");
    let mut rig = Rig::new(site);
    let id = rig.call("RHEL", 1);

    rig.run(&["approve", &id]).expect(0, "needs a second approver");
    rig.run(&["launch", "Provision Linux", "--all-hosts"])
        .expect(1, "needs two approvers");
    assert_eq!(awx.jobs_of(&template).len(), 0);

    rig.site.env.insert("USER".into(), "second".into());
    rig.run(&["approve", &id, "--wait"]).expect(0, "done");
    assert_eq!(awx.jobs_of(&template).len(), 1);
}
