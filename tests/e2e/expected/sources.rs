//! Lists that follow NetBox or an inventory, and the write-back to NetBox.

use super::*;
use crate::handover::{TO_WEB, with_group_web};
use crate::support::awx::{Host, PRODUCTION};
use crate::support::netbox::{FakeNetbox, TOKEN};
use crate::support::wait_until;

fn netbox_with(count: u16) -> FakeNetbox {
    let netbox = FakeNetbox::start();
    for number in 1..=count {
        netbox.add_device(&rack::name(number), &rack::serial(number), &machine(number).mac);
    }
    netbox
}

/// Makes NetBox the source of the list `order`, and waits until it has been read once.
fn follow(site: &Site, netbox: &FakeNetbox, server_type: &str) {
    site.write("netbox-token", TOKEN);
    let table = format!(
        "[expected.order]\nnetbox = \"{}\"\ntoken = \"file:netbox-token\"\ntype = \"{server_type}\"\n\
         filter = {{ status = \"planned\", site = \"dc1\" }}\non_done = {{ status = \"active\" }}\n",
        netbox.url
    );
    site.write("config.toml", &format!("{}\n{table}", site.read("config.toml")));
    site.run(&["expected"]).expect(0, "");
}

#[track_caller]
fn wait_for_alert(site: &Site, words: &str) {
    eventually(|| {
        let alerts = site.json(&["status"])["alerts"].to_string();
        if alerts.contains(words) { Ok(()) } else { Err(alerts) }
    });
}

#[test]
#[cfg(unix)]
fn a_rack_goes_from_netbox_to_the_fleet_and_its_devices_end_as_active() {
    let (netbox, rig) = (netbox_with(rack::ORDERED + 1), with_web(RULE));
    netbox.contents().devices[40]["site"]["slug"] = "dc2".into();
    follow(&rig, &netbox, "web");
    assert_eq!(
        listed(&rig, "node01")["macs"],
        json!([machine(1).mac]),
        "with no management port"
    );

    rack::arrive(&rig);

    let names = Vec::from_iter((1..=rack::ARRIVING).map(rack::name));
    wait_until("the devices are active", || netbox.names_with_status("active") == names);
    assert_eq!(fleet(&rig), names);
    rig.run(&["expected", "lists"]).expect(0, "37 of 40 arrived");
    assert_eq!(netbox.contents().changed.len(), 37);
    assert_contains(
        &rig.callback("1")["timeline"].to_string(),
        "device 1 of list order: status = active",
    );
    rig.run_line("expected remove order")
        .expect(1, "remove [expected.order] from the config");
}

#[test]
#[cfg(unix)]
fn a_page_that_repeats_a_device_is_read_again_or_reported() {
    let (netbox, site) = (netbox_with(20), Site::new(WEB));
    netbox.contents().shifted_pages = 3;
    follow(&site, &netbox, "web");
    assert_eq!(netbox.contents().shifted_pages, 0);

    netbox.contents().shifted_pages = 3;
    let list = &site.json(&["expected", "lists"])[0];
    assert_contains(text(&list["problem"]), "incomplete");
    assert_eq!(list["rows"], 0);

    netbox.contents().shifted_pages = 2;
    assert_eq!(
        column(&site.json(&["expected"]), "name"),
        Vec::from_iter((1..=20).map(rack::name))
    );
}

#[test]
#[cfg(unix)]
fn a_source_that_is_down_keeps_its_rows_and_is_an_alert() {
    let (netbox, rig) = (netbox_with(2), with_web(RULE));
    netbox.add_device("Rack 7 spare", "A1B", "52:54:00:ff:00:01");
    follow(&rig, &netbox, "web");
    rig.run(&["doctor"])
        .expect(0, "gives 2 rows; 1 skipped, such as `Rack 7 spare`");
    rig.edit_config("on_done", "every = \"1s\"\non_done");

    netbox.contents().outage = Some(403);
    wait_for_alert(&rig, "list order keeps its rows of");
    rig.run(&["expected"]).expect(0, "node02").expect(0, "last read");
    rig.run(&["doctor"]).expect(1, "NetBox refused");
    rig.wait_for(&rack::call(&rig, 1), "state", "done");

    netbox.contents().devices.remove(1);
    netbox.contents().outage = None;
    wait_until("the alerts clear", || rig.json(&["status"])["alerts"] == json!([]));
    assert_eq!(column(&rig.json(&["expected"]), "name"), ["node01"]);
    assert_eq!(netbox.names_with_status("active"), ["node01"]);
    assert!(!rig.read("serve.log").contains("planted-netbox"));
}

#[test]
#[cfg(unix)]
fn a_write_back_is_owed_until_netbox_accepts_it_or_has_lost_the_device() {
    let (netbox, mut rig) = (netbox_with(2), with_web(RULE));
    follow(&rig, &netbox, "web");
    netbox.contents().write_refusal = Some(403);
    rig.run(&["doctor"]).expect(1, "`on_done` would fail");

    let [_, deleted] = [1, 2].map(|number| rack::call(&rig, number));
    rack::wait_until_done(&rig, 2);
    wait_for_alert(&rig, "NetBox has not been told");
    rig.crash();

    netbox.contents().devices.remove(1);
    netbox.contents().write_refusal = None;
    rig.restart();
    wait_until("nothing is owed", || {
        rig.json(&["expected", "lists"])[0]["write_backs"] == 0
    });
    assert_eq!(netbox.names_with_status("active"), ["node01"]);
    assert_contains(
        &rig.callback(&deleted)["timeline"].to_string(),
        "write_back was not done",
    );
}

#[test]
fn a_kill_after_any_step_neither_spends_a_row_twice_nor_loses_a_write_back() {
    const STEPS: u16 = 8;
    let (netbox, (awx, mut rig)) = (netbox_with(STEPS), with_group_web(&format!("{TO_WEB}{RULE}")));
    follow(&rig, &netbox, "RHEL");

    // Machine N's engine is killed as soon as it has logged N - 1 more entries of the audit trail.
    for number in 1..=STEPS {
        let entries = |rig: &Rig| rig.read("serve.log").matches("action=").count();
        let before = entries(&rig);
        let id = rack::call(&rig, number);
        let started = std::time::Instant::now();
        while entries(&rig) < before + usize::from(number) - 1 {
            assert!(
                started.elapsed() < crate::support::patience(),
                "{}",
                rig.read("serve.log")
            );
            std::thread::sleep(std::time::Duration::from_millis(1));
        }
        rig.restart();

        // A kill just before a launch is sent leaves it to a person.
        let ended = eventually(|| {
            Some(rig.callback(&id))
                .filter(|found| !found["closed_at"].is_null())
                .ok_or(id.clone())
        });
        if ended["state"] == "failed" {
            rig.run(&["relaunch", &id, "--wait"]).expect(0, "done");
        }
        let clone = rack::call_with(&rig, 100 + number, json!({"serial": rack::serial(number)}));
        assert!(warnings(&rig, &clone).contains(&"expected_conflict".into()));
        assert_eq!(listed(&rig, &rack::name(number))["callback"], id);
        rig.wait_for(&id, "cleanup", "removed");
        wait_until("nothing is owed", || {
            rig.json(&["expected", "lists"])[0]["write_backs"] == 0
        });
    }

    let names = Vec::from_iter((1..=STEPS).map(rack::name));
    assert_eq!(
        (awx.host_names(PRODUCTION), netbox.names_with_status("active")),
        (names.clone(), names)
    );
    assert_eq!(awx.launches().len(), usize::from(STEPS));
}

#[test]
fn a_row_from_an_inventory_adopts_its_host_only_if_that_has_no_other_address() {
    let source = "[expected.order]\ninventory = \"Production\"\nmatch = { mac = \"macaddress\", serial = \"sn\" }\ntype = \"RHEL\"\n";
    let (awx, rig) = with_group_web(&format!("{TO_WEB}{RULE}{source}"));
    let planned = awx.add_host(
        PRODUCTION,
        Host::new("planned").with_variables(json!({"macaddress": machine(1).mac})),
    );
    let in_use = json!({"sn": rack::serial(2), "ansible_host": "127.0.0.9"});
    awx.add_host(PRODUCTION, Host::new("in-use").with_variables(in_use));
    assert_eq!(column(&rig.json(&["expected"]), "name"), ["in-use", "planned"]);

    let adopted = rig.wait_for(&rack::call(&rig, 1), "state", "done");
    assert_eq!(adopted["notices"], json!([]));
    assert_eq!(rig.json(&["find", "planned"])[0]["id"], format!("awx:{planned}"));
    assert_eq!(
        awx.host(PRODUCTION, "planned").unwrap().variable("ansible_host"),
        machine(1).ip
    );

    rig.wait_for(&rack::call(&rig, 2), "auto_approval", "host exists");
    assert_eq!(
        awx.host(PRODUCTION, "in-use").unwrap().variable("ansible_host"),
        "127.0.0.9"
    );

    rig.edit_config(source, "");
    wait_until("only the spent row is left", || {
        column(&rig.json(&["expected"]), "name") == ["planned"]
    });
}

#[test]
fn a_mistake_in_a_source_is_a_config_error() {
    let netbox = "netbox = \"http://127.0.0.1:9\"\ntoken = \"env:TOKEN\"";

    for (table, words) in [
        (
            format!("{netbox}\nfilter = {{ stauts = \"planned\" }}"),
            "did you mean `status`?",
        ),
        (format!("{netbox}\non_done = {{ tags = [\"new\"] }}"), "use `add_tags`"),
        (netbox.replace("127.0.0.1:9", "netbox.invalid"), "use https"),
        (
            "inventory = \"local:cmdb\"".into(),
            "which host variables identify a machine",
        ),
        ("type = \"web\"".into(), "either `netbox` or `inventory`"),
    ] {
        Site::new(&format!("[expected.order]\n{table}"))
            .run(&["rules"])
            .expect(2, "line ")
            .expect(2, words);
    }
}
