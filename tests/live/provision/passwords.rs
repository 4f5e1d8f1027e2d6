//! Logging in with a password.

use super::Network;
use super::keys::{files_holding, processes_with};
use crate::programs::{Daemon, installed, program, run};
use crate::support::{assert_contains, wait_until};

impl Network {
    /// Starts the target's sshd again, where it alone sees a shadow file that gives our user this password.
    fn accept_only(&mut self, password: &str) {
        let files = &self.target.files;
        let hash = run(program(files, "perl")
            .args(["-e", "print crypt($ENV{WORD}, '$6$salt')"])
            .env("WORD", password));
        files.write(
            "shadow",
            &format!("{}:{}:::::::\n", self.user, hash.expect(0, "$6$").out),
        );
        let settings = "PasswordAuthentication yes\nPermitRootLogin yes\nPubkeyAuthentication no\nMaxAuthTries 6";
        files.write(
            "sshd_config",
            &files.read("sshd_config").replace("PasswordAuthentication no", settings),
        );

        self.target.sshd = None;
        files.write("sshd.log", "");
        let script = r#"mount --no-mtab --bind shadow /etc/shadow && exec "$0" -D -e -f "$PWD/sshd_config""#;
        let mut sshd = program(files, "unshare");
        sshd.args(["--mount", "--propagation", "private", "sh", "-c", script])
            .arg(installed("sshd/usr/sbin/sshd"));
        self.target.sshd = Some(Daemon::start(files, &mut sshd, "sshd.log"));
        wait_until("sshd listens", || files.read("sshd.log").contains("listening"));
    }
}

#[test]
fn a_password_logs_in_through_a_bastion_to_an_sshd_in_a_mount_namespace() {
    let mut network = Network::new(7);
    let unique = format!("{:032x}", fastrand::u128(..));
    let password = format!("{{{{ 6*7 }}}} '$é {unique}");
    network.accept_only(&password);
    let Network {
        site,
        bastion,
        target,
        user,
    } = &network;
    site.edit_config("[types.quick]", "[jobs]\nunreachable_retries = 0\n[types.quick]");
    let words = format!(
        "provision --type web --group web --name web1 --user {user} --host {} --port {} --password env:SECRET \
         --bastion-host {} --bastion-port {} --bastion-private-key env:BASTION_KEY",
        target.ip, target.port, bastion.ip, bastion.port
    );
    let provision = || site.command(&words.split(' ').collect::<Vec<_>>());
    run(provision().env("SECRET", "another")).expect(1, "failed: unreachable");
    assert_contains(&target.files.read("sshd.log"), "Failed password");

    let hold = target.files.write("hold", "");
    let mut command = Daemon::start(site, provision().env("SECRET", &password), "out.log");
    wait_until("the playbook holds", || site.read("out.log").contains("TASK [Stay"));
    let holders = [processes_with("cmdline", &unique), files_holding(site.root(), &unique)].concat();
    std::fs::remove_file(hold).unwrap();
    assert_eq!((command.exit_code(), holders), (0, vec![]), "{}", site.read("out.log"));
    assert_eq!(target.files.read("web1.txt"), "web1 plain");
    assert_contains(&target.files.read("sshd.log"), "Accepted password");
}

#[test]
fn ansible_gets_the_settings_for_winrm_and_the_password_as_it_is() {
    let Network { site, target, .. } = &Network::new(8);
    let said =
        "{{ ansible_connection }} to {{ ansible_port }} as {{ ansible_user }} with {{ ansible_password | b64encode }}";
    site.write(
        "quick.yml",
        &format!("- hosts: all\n  gather_facts: false\n  tasks:\n    - debug: {{msg: '{said}'}}\n"),
    );
    let words = format!(
        "provision --type quick --host {} --port 5985 --connection winrm --user admin --password env:SECRET",
        target.ip
    );
    let mut command = site.command(&words.split(' ').collect::<Vec<_>>());
    run(command.env("SECRET", "{{ 6*7 }}")).expect(0, "winrm to 5985 as admin with e3sgNio3IH19");
}
