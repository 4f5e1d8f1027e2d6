//! Handing over to an inventory that hostgate keeps itself, with no controller.

use super::*;
use crate::support::site::Site;

const LAB: &str = r#"
[types.lab]
command = ["sh", "-c", "echo '{\"rack\": 7}' > \"$HOSTGATE_ARTIFACTS\""]
then = [{ command = ["sh", "-c", "test \"$HOSTGATE_VAR_RACK\" = 7"] }]
handover = { inventory = "local:fleet", groups = ["web"], name = "web{n:02}", vars = { monitored = "no" } }
"#;

#[test]
fn the_hosts_are_listed_found_exported_and_never_purged() {
    let rig = Rig::new(Site::new(LAB));
    assert_eq!(rig.json(&["hosts", "local:fleet"]), json!([]));

    rig.provision("lab", 1).1.expect(0, "now web01 in local:fleet");
    rig.run_line(&format!(
        "approve {} --group db --without-group web --name 010 --wait",
        rig.call("lab", 2)
    ))
    .expect(0, "done");
    rig.run(&["purge", "--older-than", "0s", "--yes"]);

    assert_eq!(column(&rig.json(&["inventories"]), "name"), ["local", "local:fleet"]);
    assert_eq!(column(&rig.json(&["find", "127.1.0.1"]), "name"), ["web01"]);
    let exported = rig
        .run(&["hosts", "local:fleet", "--ansible"])
        .expect(0, "monitored: \"no\"");
    assert_eq!(
        serde_saphyr::from_str::<Value>(&exported.out).unwrap(),
        json!({"all": {
            "hosts": {
                "010": {"ansible_host": "127.1.0.2", "monitored": "no"},
                "web01": {"ansible_host": "127.1.0.1", "monitored": "no"},
            },
            "children": {"db": {"hosts": {"010": {}}}, "web": {"hosts": {"web01": {}}}},
        }})
    );
}

#[test]
fn provision_hands_over_with_no_engine_and_adopts_only_when_told_to() {
    let site = Site::new(LAB);
    let provision = |flags: &str| site.run_line(&format!("provision --type lab --name db01 {flags}"));

    provision("--host 127.1.0.1 --group db").expect(0, "now db01 in local:fleet");
    provision("--host 127.1.0.2").expect(1, "host_exists");
    provision("--host 127.1.0.2 --adopt").expect(0, "now db01");

    let hosts = site.json(&["hosts", "local:fleet"]);
    assert_eq!(
        (column(&hosts, "address"), &hosts[0]["groups"]),
        (vec!["127.1.0.2".into()], &json!(["db", "web"]))
    );
    assert_eq!(site.json(&["hosts", "local"]), json!([]));
}

#[test]
fn a_backup_holds_the_inventory_and_the_numbers_go_on_after_a_restore() {
    let rig = Rig::new(Site::new(LAB));
    rig.provision("lab", 1).1.expect(0, "now web01");
    let backup = rig.path("copy.db");
    rig.json(&["backup", backup.to_str().unwrap()]);

    let other = Site::new(LAB);
    other.json(&["restore", backup.to_str().unwrap()]);
    other.json(&["resume"]);

    other
        .run_line("provision --type lab --host 127.1.0.2")
        .expect(0, "now web02");
    assert_eq!(
        column(&other.json(&["hosts", "local:fleet"]), "name"),
        ["web01", "web02"]
    );
}
