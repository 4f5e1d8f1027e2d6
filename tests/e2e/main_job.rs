//! The main job from end to end, on each backend.

use serde_json::json;

use crate::support::awx::{FakeAwx, PROVISIONING};
use crate::support::site::{Site, machine};
use crate::support::{assert_contains, column};

#[test]
#[cfg(unix)]
fn a_machine_is_approved_provisioned_by_a_command_and_cleaned_up() {
    let site = Site::new(
        "[types.note]\ncommand = [\"sh\", \"-c\", \"echo $HOSTGATE_HOST $HOSTGATE_IP $HOSTGATE_MAC $HOSTGATE_TYPE\"]",
    );
    let server = site.serve();
    let id = server.call(&site.token(&["rack"]), "note", 1);
    assert_eq!(column(&site.json(&["callbacks"]), "state"), ["pending"]);
    assert_eq!(site.json(&["jobs"]), json!([]), "nothing runs before approval");

    let done = &site.json(&["approve", &id, "--wait"])[0];
    assert_eq!(
        (&done["state"], &done["jobs"], &done["cleanup"]),
        (&json!("done"), &json!(["local:1"]), &json!("removed"))
    );
    assert_contains(
        &site.run(&["logs", "local:1"]).out,
        "prov_525400000001 127.1.0.1 52:54:00:00:00:01 note\n",
    );
    assert_eq!(site.json(&["hosts", "local"]), json!([]));
}

#[test]
fn a_machine_is_approved_provisioned_by_awx_and_cleaned_up() {
    let awx = FakeAwx::start();
    let site = Site::on_awx(&awx, "");
    let server = site.serve();
    let id = server.call(&site.token(&["rack"]), "RHEL", 1);
    site.run(&["approve", &id, "--wait"]).expect(0, "done");

    let [job] = &awx.launches()[..] else {
        panic!("one launch was expected")
    };
    assert_eq!(job.limit, machine(1).host);
    assert_eq!(
        (&job.extra_vars["server_type"], &job.extra_vars["ipaddress"]),
        (&json!("RHEL"), &json!("127.1.0.1"))
    );
    assert_eq!(awx.host_names(PROVISIONING), [""; 0]);
    let timeline = column(&site.callback(&id)["timeline"], "action");
    assert_eq!(
        timeline,
        ["call", "approve", "add_host", "launch", "done", "remove_host"]
    );
}
