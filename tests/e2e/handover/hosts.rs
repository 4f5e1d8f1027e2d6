//! What a hand-over does to the controller's inventory, and what `doctor` says before it.

use super::*;
use crate::support::awx::{Access, Behavior, Fault, Inventory, InventorySource, PROVISION_LINUX};
use crate::support::site::Site;
use crate::support::wait_until;

#[test]
fn a_machine_ends_in_its_lasting_inventory_and_only_then_loses_its_temporary_host() {
    let (awx, rig) = with_group_web(&TO_WEB.replace(" }", ", vars = { env = \"prod\" } }"));
    awx.add_host(PRODUCTION, Host::new("WEB6"));
    let id = rig.call("RHEL", 1);
    assert_eq!(rig.callback(&id)["handover"]["state"], "planned");
    let hold = awx.hold_before("POST", &format!("/inventories/{PRODUCTION}/hosts/"));

    rig.run(&["approve", &id])
        .expect(0, "it will be web07 in Production, group web");
    hold.wait();
    assert_eq!(rig.callback(&id)["state"], "running");
    assert_eq!(awx.host_names(PROVISIONING), [machine(1).host]);
    hold.release();

    let callback = rig.wait_for(&id, "cleanup", "removed");
    assert_eq!(callback["reason"], "provisioned; now web07 in Production");
    rig.run(&["report"])
        .expect(0, "web07 in Production, group web (callback 1, RHEL)");
    let handover = ["inventory", "name", "groups", "state"].map(|field| callback["handover"][field].clone());
    assert_eq!(json!(handover), json!(["Production", "web07", ["web"], "done"]));
    assert_eq!(
        actions(&callback)[..7],
        ["call", "approve", "add_host", "launch", "stage", "hand_over", "done"]
    );

    let host = awx.host(PRODUCTION, "web07").unwrap();
    assert_eq!(
        serde_json::from_str::<Value>(&host.variables).unwrap(),
        json!({"ansible_host": "127.1.0.1", "env": "prod"})
    );
    assert_eq!(host.groups, ["web"]);
    assert_eq!(awx.launches()[0].extra_vars["hostgate_name"], "web07");
    assert_eq!(awx.host_names(PROVISIONING), NO_HOSTS);
}

#[test]
fn a_type_with_no_handover_says_so_in_its_json() {
    let (_awx, rig) = Rig::on_awx("");
    let id = rig.call("RHEL", 1);

    rig.run(&["approve", &id, "--name", "web07"])
        .expect(1, "RHEL has no hand-over");
    assert_eq!(rig.callback(&id).get("handover"), Some(&Value::Null));
}

#[test]
fn joining_a_large_group_evicts_nobody() {
    let (awx, rig) = with_group_web(TO_WEB);
    for number in 1..=30 {
        awx.add_host(PRODUCTION, Host::new(&format!("web-{number}")).in_group("web"));
    }

    rig.run(&["approve", &rig.call("RHEL", 1), "--name", "web-31", "--wait"])
        .expect(0, "now web-31");

    assert_eq!(awx.members(PRODUCTION, "web").len(), 31);
    assert!(
        awx.requests_to("POST", "/groups/")
            .iter()
            .all(|request| request.json().get("disassociate").is_none())
    );
}

#[test]
fn adopting_changes_only_the_address_the_planned_variables_and_the_groups() {
    let (awx, rig) = with_group_web(&TO_WEB.replace(" }", ", vars = { rack = \"r7\" } }"));
    let yaml = "---\n# bought in May\nansible_host: 10.0.0.7  # old\ndisks: 2\nmonitored: true\nserial: \"007\"\n";
    let old = Host::new("Web07")
        .with_yaml(yaml)
        .with_description("ours")
        .in_group("dc1");
    let old_id = awx.add_host(PRODUCTION, old);
    let id = rig.call("RHEL", 1);

    rig.run(&["approve", &id, "--name", "web07", "--force"])
        .expect(1, "host_exists");
    assert_eq!(rig.callback(&id)["state"], "pending");
    rig.run(&["approve", &id, "--name", "web07", "--adopt", "--wait"])
        .expect(0, "now Web07 in Production");

    let [host] = &awx.hosts(PRODUCTION)[..] else {
        panic!("one host")
    };
    assert_eq!(
        (host.id, &*host.description, &host.groups[..]),
        (old_id, "ours", &["dc1".into(), "web".into()][..])
    );
    assert_eq!(
        host.variables,
        yaml.replace("10.0.0.7", "\"127.1.0.1\"") + "rack: \"r7\""
    );
}

#[test]
fn a_host_that_takes_the_name_during_the_job_is_left_alone_and_no_job_runs_again() {
    let (awx, rig) = with_group_web(TO_WEB);
    awx.next_jobs(PROVISION_LINUX, 1, Behavior::succeed().stay_running());
    let (id, _) = rig.start_job("RHEL", 1);
    awx.add_host(
        PRODUCTION,
        Host::new("WEB01").with_variables(json!({"ansible_host": "10.0.0.1"})),
    );
    let theirs = awx.host(PRODUCTION, "WEB01");

    awx.finish_all_jobs();
    let failed = rig.ends(
        &id,
        "failed",
        "hand-over to Production: Production already has a host named",
    );
    assert_eq!(failed["handover"]["state"], "failed");
    assert_eq!(awx.host_names(PROVISIONING), [machine(1).host]);

    rig.run(&["relaunch", &id]).expect(1, "host_exists");
    rig.run(&["relaunch", &id, "--name", "web02", "--wait"])
        .expect(0, "now web02");
    rig.wait_for(&id, "cleanup", "removed");
    assert_eq!((awx.host(PRODUCTION, "WEB01"), awx.launches().len()), (theirs, 1));
}

#[test]
fn relaunching_a_machine_that_is_done_takes_its_own_host_again() {
    let (awx, rig) = with_group_web(TO_WEB);
    let (id, _) = rig.provision("RHEL", 1);
    rig.wait_for(&id, "cleanup", "removed");

    rig.run(&["relaunch", &id, "--name", "other"])
        .expect(1, "would make a second host");
    rig.run(&["relaunch", &id, "--wait"]).expect(0, "now web01");

    rig.wait_for(&id, "cleanup", "removed");
    assert_eq!(
        (awx.host_names(PRODUCTION), awx.launches().len()),
        (vec!["web01".into()], 2)
    );
    assert_eq!(awx.host_names(PROVISIONING), NO_HOSTS);
}

#[test]
fn a_missing_group_fails_the_handover_before_any_host_is_made_unless_it_may_be_created() {
    let (awx, rig) = Rig::on_awx(TO_WEB);
    awx.remove_all_hosts(PRODUCTION);
    rig.run(&["doctor"]).expect(1, "no group named `web`");
    let id = rig.call("RHEL", 1);
    rig.run(&["approve", &id, "--group", "wbe"]).expect(1, "no group wbe");

    rig.run(&["approve", &id, "--wait"]).expect(1, "create_groups = true");
    assert_eq!(awx.host_names(PRODUCTION), NO_HOSTS);

    rig.edit_config("groups = [", "create_groups = true, groups = [");
    wait_until("the config is reloaded", || rig.run(&["doctor"]).code == 0);
    rig.run(&["relaunch", &id, "--wait"]).expect(0, "now web01");
    assert_eq!(
        (awx.members(PRODUCTION, "web"), awx.launches().len()),
        (vec!["web01".into()], 1)
    );
}

#[test]
fn an_outage_during_the_handover_is_waited_out() {
    let (awx, rig) = with_group_web(TO_WEB);
    awx.fault("POST", "/groups/", Fault::Status(503));
    let id = rig.start("RHEL", 1);

    wait_until("the row says why", || {
        text(&rig.callback(&id)["reason"]).contains("hand-over is waiting")
    });
    awx.clear_faults();

    rig.ends(&id, "done", "now web01");
    assert_eq!(
        (awx.members(PRODUCTION, "web"), awx.launches().len()),
        (vec!["web01".into()], 1)
    );
}

#[test]
fn doctor_and_approve_refuse_an_inventory_that_cannot_take_the_host() {
    type Change = fn(&mut Inventory);
    let cases: [(Change, &str); 4] = [
        (|inventory| inventory.kind = "smart", "smart inventory"),
        (|inventory| inventory.kind = "constructed", "constructed inventory"),
        (|inventory| inventory.access = Access::Use, "Admin role"),
        (|inventory| inventory.name = "Renamed".into(), "no inventory named"),
    ];
    for (change, words) in cases {
        let (awx, rig) = with_group_web(TO_WEB);
        awx.edit_inventory(PRODUCTION, change);

        rig.run(&["doctor"]).expect(1, words);
        rig.run(&["approve", &rig.call("RHEL", 1)]).expect(1, words);
        assert!(awx.launches().is_empty());
    }
}

#[test]
fn doctor_warns_of_a_source_that_would_overwrite_the_host() {
    let (awx, rig) = with_group_web(TO_WEB);
    let source = InventorySource {
        name: "CMDB",
        overwrite: true,
        overwrite_vars: false,
    };
    awx.edit_inventory(PRODUCTION, |inventory| inventory.sources.push(source));

    rig.run(&["doctor"])
        .expect(0, "the source `CMDB` overwrites Production");
}

#[test]
fn a_handover_that_cannot_work_is_a_mistake_in_the_config() {
    let awx = FakeAwx::start();
    for (table, words) in [
        ("inventory = 'Provisioning Servers'", "is for temporary hosts"),
        ("groups = ['web']", "name an inventory"),
        ("inventory = 'local:../x'", "after local:"),
        ("inventory = 'Production', name = 'web{number}'", "the placeholders are"),
        (
            "inventory = 'Production', name = 'prov_{n}'",
            "only temporary hosts start with prov_",
        ),
        (
            "inventory = 'Production', vars = { ansible_host = 'x' }",
            "set by hostgate",
        ),
        ("inventory = 'Production', group = 'web'", "groups"),
    ] {
        let site = Site::on_awx(&awx, &format!("handover = {{ {table} }}"));
        site.run(&["types"]).expect(2, words);
    }
}
