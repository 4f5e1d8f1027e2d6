//! Whatever keeps a job from its machine is told with the hop and the cause.

use super::{Network, key};
use crate::programs::{Daemon, run};
use crate::support::wait_until;

impl Network {
    #[track_caller]
    fn fails(&self, more: &[&str], cause: &str) {
        let ran = run(&mut self.provision("quick", more));
        let last_line = ran.out.lines().last().unwrap_or_default();
        assert!(
            ran.code == 1 && last_line.contains(cause) && !ran.out.contains("PLAY"),
            "{cause}: {ran:#?}"
        );
    }
}

#[test]
fn a_wrong_host_key_is_refused_at_once_naming_the_hop() {
    let network = Network::new(11);
    let Network { bastion, target, .. } = &network;
    let wrong = "its host key is not the one that was pinned";

    network.fails(
        &["--bastion-host-key", &target.host_key],
        &format!("the bastion {}: {wrong}", bastion.place()),
    );
    assert_eq!(bastion.logins(), 0);
    network.fails(
        &["--host-key", &bastion.host_key],
        &format!("the target {}: {wrong}", target.place()),
    );
    assert_eq!((bastion.logins(), target.logins()), (1, 0));
}

#[test]
fn keys_are_trusted_on_first_use_and_a_bastion_that_changes_its_key_is_refused() {
    let mut network = Network::new(12);
    run(&mut network.provision("quick", &[]))
        .expect(
            0,
            &format!(
                "{} has the host key {}, trusted",
                network.bastion.place(),
                network.bastion.host_key
            ),
        )
        .expect(
            0,
            &format!(
                "{} has the host key {}, trusted",
                network.target.place(),
                network.target.host_key
            ),
        );

    network.bastion.start("keys/rebuilt", "");
    network.fails(
        &[],
        &format!(
            "the bastion {}: its host key is not the one first seen",
            network.bastion.place()
        ),
    );
    let rebuilt = network.bastion.files.read("keys/rebuilt.pub");
    run(&mut network.provision("quick", &["--bastion-host-key", &rebuilt])).expect(0, "done");

    let forget = format!("store forget-key {}_{}", network.bastion.ip, network.bastion.port);
    network.fails(&[], &forget);
    network.site.run_line(&forget).expect(0, "forgot");
    network.site.run_line(&forget).expect(1, "no host key is on record");
    run(&mut network.provision("quick", &[])).expect(0, "done");
}

#[test]
fn the_wait_is_bounded_and_ends_with_the_hop_and_the_cause() {
    let mut network = Network::new(13);
    let (bastion, target, soon) = (network.bastion.place(), network.target.place(), ["--timeout", "1s"]);

    network
        .target
        .files
        .write("keys/login.pub", key("p256", "public_key_openssh"));
    network.fails(
        &soon,
        &format!("no SSH within 1s: the target {target} refused the login"),
    );
    network.target.sshd = None;
    network.fails(
        &soon,
        &format!("the target {target}, from the bastion: connect failed: Connection refused"),
    );
    network.bastion.start("keys/host", "AllowTcpForwarding no");
    network.fails(
        &[],
        &format!("the bastion {bastion} does not forward to the target {target}"),
    );
    network.bastion.files.write("keys/login.pub", "");
    network.fails(&soon, &format!("the bastion {bastion} refused the login"));
    network.bastion.sshd = None;
    network.fails(&soon, &format!("the bastion {bastion}: Connection refused"));
}

#[test]
fn a_bastion_and_a_target_that_are_still_booting_are_waited_for() {
    let mut network = Network::new(14);
    (network.bastion.sshd, network.target.sshd) = (None, None);
    let mut command = Daemon::start(&network.site, &mut network.provision("quick", &[]), "out.log");

    for (machine, role) in [(&mut network.bastion, "bastion"), (&mut network.target, "target")] {
        let waiting = format!("waiting up to 5m for SSH: the {role} {}", machine.place());
        wait_until(&waiting, || network.site.read("out.log").contains(&waiting));
        // A bastion need not give a shell.
        machine.start("keys/host", if role == "bastion" { "MaxSessions 0" } else { "" });
    }
    assert_eq!(command.exit_code(), 0, "{}", network.site.read("out.log"));
}

#[test]
fn a_job_is_canceled_while_it_waits() {
    let mut network = Network::new(15);
    network.target.sshd = None;
    let mut command = Daemon::start(&network.site, &mut network.provision("quick", &[]), "out.log");
    wait_until("it waits", || network.site.read("out.log").contains("waiting up to"));

    network.site.json(&["cancel", "local:1"]);
    assert_eq!(
        (command.exit_code(), &network.site.callback("1")["state"]),
        (1, &"canceled".into())
    );
}

#[test]
fn with_no_bastion_and_no_key_of_ours_the_login_is_left_to_ansible() {
    let Network { site, target, user, .. } = &Network::new(16);
    let file = site.write("own-key", key("ed25519", "private_key_openssh"));
    let words = format!(
        "provision --type quick --host {} --port {} --user {user} --timeout 0s --var ansible_ssh_private_key_file={}",
        target.ip,
        target.port,
        file.display()
    );
    run(site
        .command(&words.split(' ').collect::<Vec<_>>())
        .args(["--host-key", &target.host_key]))
    .expect(0, "done");
}
