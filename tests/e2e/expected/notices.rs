//! Notices about lasting hosts that have a new machine's address, MAC or name.

use super::*;
use crate::support::awx::{Fault, Host, PRODUCTION};

#[test]
fn a_lasting_host_with_the_same_address_mac_or_name_is_named_and_blocks_nothing() {
    let (awx, rig) = Rig::on_awx("");
    awx.add_host(
        PRODUCTION,
        Host::new("db07").with_variables(json!({"ansible_host": machine(1).ip})),
    );
    awx.add_host(
        PRODUCTION,
        Host::new("db08").with_variables(json!({"macaddress": machine(1).mac.to_uppercase()})),
    );
    awx.add_host(PRODUCTION, Host::new("DB09.example.com"));
    let (other, id) = (
        rig.call("RHEL", 11),
        rack::call_with(&rig, 1, json!({"hostname": "db09"})),
    );

    let notices = eventually(|| {
        Some(rig.callback(&id)["notices"].clone())
            .filter(|found| *found != json!([]))
            .ok_or(id.clone())
    });
    assert_eq!(
        column(&notices, "code"),
        ["address_in_use", "mac_in_use", "name_in_use"]
    );
    assert_eq!(
        notices[0]["message"],
        "db07 in Production already has the address 127.1.0.1"
    );
    assert_eq!(rig.callback(&other)["notices"], json!([]));
    rig.run(&["approve", &id, "--type", "RHEL", "--wait"]).expect(0, "done");
}

#[test]
fn a_rule_on_notices_waits_for_them_and_the_listener_does_not() {
    let rule = "auto_approve = [\"127.0.0.0/8\"]\n[[rules]]\nname = \"in use\"\nwhen = { notice = \"*_in_use\" }\nthen = \"hold\"\n";
    let (awx, rig) = Rig::on_awx(rule);
    awx.add_host(
        PRODUCTION,
        Host::new("db07").with_variables(json!({"ansible_host": machine(1).ip})),
    );
    awx.fault("GET", "/script/", Fault::Json(503, json!({})));

    let [taken, free] = [1, 2].map(|number| rig.call("RHEL", number));
    eventually(|| {
        Some(rig.run(&["status"]).out)
            .filter(|said| said.contains("the rules are waiting for notices"))
            .ok_or("no alert".into())
    });
    assert_eq!(awx.launches().len(), 0);

    awx.clear_faults();
    rig.wait_for(&free, "state", "done");
    assert_eq!(rig.wait_for(&taken, "rule", "in use")["state"], "pending");
}
