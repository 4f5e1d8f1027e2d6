//! Removing a temporary host after its job, behind the guard.

use super::{NO_HOSTS, Rig, only_launch};
use crate::support::awx::{Behavior, Fault, Host, OutsideJob, PROVISIONING};
use crate::support::site::machine;

#[test]
fn a_host_stays_while_a_job_may_touch_it_and_the_job_is_named() {
    let (awx, rig) = Rig::behaving(Behavior::succeed().stay_running(), "");
    awx.add_host(PROVISIONING, Host::new("bastion"));
    let (id, _) = rig.start_job("RHEL", 1);
    let whole = awx.add_job(OutsideJob::new(PROVISIONING, "").ad_hoc());
    let pattern = awx.add_job(OutsideJob::new(PROVISIONING, "prov_*"));
    awx.finish_job(only_launch(&awx).id);
    let hidden = awx.add_job(OutsideJob::new(PROVISIONING, "bastion").unreadable());

    for job in [whole, pattern, hidden] {
        assert_eq!(
            rig.wait_for(&id, "reason", &format!("cleanup pending: job awx:{job} "))["state"],
            "done"
        );
        assert!(awx.host(PROVISIONING, &machine(1).host).is_some());
        awx.finish_job(job);
    }
    rig.wait_for(&id, "cleanup", "removed");
    assert_eq!(awx.host_names(PROVISIONING), ["bastion"]);
}

#[test]
fn with_no_bulk_route_a_host_is_disabled_and_removed_later_even_across_a_restart() {
    let (awx, mut rig) = Rig::on_awx("");
    awx.configure(|settings| settings.bulk_delete = false);
    awx.add_host(PROVISIONING, Host::new("bastion"));
    let other = awx.add_job(OutsideJob::new(PROVISIONING, "bastion"));
    let id = rig.start("RHEL", 1);
    assert_eq!(
        rig.wait_for(&id, "reason", "cleanup pending: disabled until")["state"],
        "done"
    );
    assert!(!awx.host(PROVISIONING, &machine(1).host).unwrap().enabled);

    rig.crash();
    awx.finish_job(other);
    rig.restart();
    rig.wait_for(&id, "cleanup", "removed");
    assert_eq!(awx.host_names(PROVISIONING), ["bastion"]);
}

#[test]
fn a_refusal_while_events_are_saved_is_waited_out_and_is_no_permission_fault() {
    let (awx, rig) = Rig::on_awx("");
    awx.add_host(PROVISIONING, Host::new("bastion"));
    let saving = awx.add_job(OutsideJob::new(PROVISIONING, "bastion").behaving(Behavior::succeed().events_held()));
    let id = rig.start("RHEL", 1);
    rig.wait_for(&id, "reason", "still saving the events");
    awx.save_events(saving);
    rig.wait_for(&id, "cleanup", "removed");
}

#[test]
fn a_host_that_its_playbook_renamed_is_kept() {
    let (awx, rig) = Rig::behaving(Behavior::succeed().renaming_host("web09.example.com"), "");
    let id = rig.start("RHEL", 1);
    assert_eq!(
        rig.wait_for(&id, "reason", "renamed to `web09.example.com`")["cleanup"],
        "kept"
    );
    assert_eq!(awx.host_names(PROVISIONING), ["web09.example.com"]);
}

#[test]
fn a_failed_delete_is_tried_again_and_one_whose_reply_was_lost_counts_as_done() {
    let (awx, rig) = Rig::on_awx("");
    awx.fault_next(1, "DELETE", "", Fault::Status(502));
    awx.fault_next(1, "DELETE", "", Fault::ActThenDrop);
    let id = rig.start("RHEL", 1);
    assert_eq!(rig.wait_for(&id, "cleanup", "removed")["state"], "done");
    assert_eq!(awx.host_names(PROVISIONING), NO_HOSTS);
}

#[test]
fn a_delete_that_stalls_on_the_controller_holds_up_no_local_cleanup() {
    let (awx, rig) = Rig::on_awx("[types.note]\ncommand = [\"true\"]");
    rig.edit_config("[awx]", "[awx]\ntimeout = \"1h\"");
    let stalled = awx.hold_before("DELETE", "");
    rig.start("RHEL", 1);
    stalled.wait();
    rig.wait_for(&rig.start("note", 2), "cleanup", "removed");
}
