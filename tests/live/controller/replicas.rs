//! Replicas whose leader fails while the controller runs their jobs.

use super::handover::TO_WEB;
use super::provisioning;
use crate::support::replicas::Replicas;
use crate::support::rig::NO_HOSTS;
use crate::support::wait_until;

#[test]
fn jobs_are_followed_on_and_handed_over_after_a_kill_a_freeze_and_a_restart_of_the_database() {
    let (awx, template, site) = provisioning(
        "provision.yml",
        &format!("extra_vars = {{ hold_seconds = 10 }}\n{TO_WEB}"),
    );
    let (_, web) = awx.add_production();
    let mut replicas = Replicas::start(&site, 3);

    let mut ids = Vec::new();
    for number in 1..=3 {
        let leader = replicas.wait_until_whole();
        let follower = (leader + 1) % 3;
        let id = replicas[follower].listener().call(&replicas.token, "RHEL", number);
        replicas[follower].json(&["approve", &id]);
        replicas[follower].wait_for(&id, "state", "running");

        match number {
            1 => {
                replicas.all[leader].kill();
                replicas.wait_for_leader(follower, Some(leader));
                replicas.all[leader].start();
            }
            2 => {
                replicas[leader].server().freeze();
                replicas.wait_for_leader(follower, Some(leader));
                replicas[leader].server().thaw();
            }
            _ => {
                replicas.postgres.crash();
                replicas.postgres.start();
            }
        }
        ids.push(id);
    }

    let follower = &replicas[(replicas.wait_until_whole() + 1) % 3];
    for id in &ids {
        follower.run(&["logs", id, "--follow"]).expect(0, "PLAY RECAP");
        follower.wait_for(id, "state", "done");
    }
    assert_eq!(awx.jobs_of(&template).len(), 3);
    assert_eq!(awx.names_in(&web, "hosts/"), ["web01", "web02", "web03"]);
    wait_until("the temporary hosts are gone", || awx.host_names() == NO_HOSTS);
}
