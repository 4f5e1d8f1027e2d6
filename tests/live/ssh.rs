//! Local playbooks against a real sshd on loopback: machines that are not up yet, and host keys.

use serde_json::json;

use crate::programs::{
    Daemon, make_ssh_key, phone_home, playbook_key, program, run, site_with_ansible, source, start_sshd,
    users_ssh_folder,
};
use crate::support::ports::free_port;
use crate::support::site::{Server, Site};
use crate::support::{assert_contains, column};

const HOST_KEY: &str = "keys/ssh_host_ed25519_key";
const OTHER_KEY: &str = "keys/rebuilt";

/// A home whose type `lab` connects to one machine.
struct Lab {
    server: Server,
    site: Site,
    token: String,
    /// Each test has an address to itself, so that nothing else takes the port while sshd is down.
    ip: String,
    port: u16,
}

impl Lab {
    /// `config` goes on from the type's extra_vars.
    fn new(number: u8, config: &str) -> Self {
        let (site, ip) = (site_with_ansible(""), format!("127.3.0.{number}"));
        let port = free_port(&ip);
        for key in [HOST_KEY, OTHER_KEY, "keys/login"] {
            make_ssh_key(&site, key);
        }
        let user = run(program(&site, "id").arg("-un")).out;
        site.configure(&format!(
            "[types.lab]\n{}[types.lab.extra_vars]\nansible_port = {port}\nansible_user = {:?}\n\
             ansible_ssh_private_key_file = {:?}\nansible_ssh_common_args = \"-F /dev/null -o IdentitiesOnly=yes\"\n{config}",
            playbook_key("connect.yml"),
            user.trim(),
            site.path("keys/login"),
        ));
        Self {
            server: site.serve(),
            token: site.token(&["rack"]),
            site,
            ip,
            port,
        }
    }

    fn start_sshd(&self, host_key: &str) -> Daemon {
        start_sshd(&self.site, &format!("{}:{}", self.ip, self.port), host_key, "")
    }

    fn call(&self) -> String {
        self.call_from(&self.ip, 1)
    }

    fn call_from(&self, ip: &str, machine: u8) -> String {
        let body = json!({"server_type": "lab", "ipaddress": ip, "macaddress": format!("52:54:00:00:00:{machine:02}")});
        self.server.post_callback(ip, &self.token, &body).1["id"]
            .as_str()
            .unwrap()
            .to_owned()
    }

    /// Sends the public half of `HOST_KEY`.
    fn phone_home(&self) -> String {
        let base = self.server.url.replace("://", &format!("://rack:{}@", self.token));
        let config = format!("phone_home:\n  url: {base}/v1/phone-home?type=lab&ip={}\n", self.ip);
        run(&mut phone_home(&self.site, &config)).expect(0, "");
        column(&self.site.json(&["callbacks"]), "id").remove(0)
    }

    fn logins(&self) -> usize {
        self.site.read("sshd.log").matches("Accepted publickey").count()
    }
}

#[test]
fn a_machine_that_stays_unreachable_is_tried_a_bounded_number_of_times() {
    let lab = Lab::new(1, "[jobs]\nunreachable_retries = 2\nretry_delay = \"1s\"");
    let id = lab.call();

    lab.site
        .run(&["approve", &id, "--wait"])
        .expect(1, "unreachable")
        .expect(1, "Connection refused");
    assert_eq!(lab.site.callback(&id)["jobs"], json!(["local:1", "local:2", "local:3"]));
}

#[test]
fn a_machine_that_calls_before_its_ssh_is_up_is_provisioned_by_a_retry() {
    let lab = Lab::new(2, "[jobs]\nretry_delay = \"2s\"");
    let id = lab.call();
    lab.site.json(&["approve", &id]);
    lab.site.wait_for(&id, "reason", "retry");

    let _sshd = lab.start_sshd(HOST_KEY);
    assert_contains(
        &column(&lab.site.wait_for(&id, "state", "done")["timeline"], "action").join(" "),
        "retry",
    );
}

#[test]
fn the_key_that_phoned_home_is_pinned_even_where_ansible_is_told_not_to_check() {
    let (before, lab) = (users_ssh_folder(), Lab::new(3, ""));
    lab.site
        .write(".ansible.cfg", "[defaults]\nhost_key_checking = False\n");
    let id = lab.phone_home();

    let impostor = lab.start_sshd(OTHER_KEY);
    lab.site
        .run(&["approve", &id, "--force", "--wait"])
        .expect(1, "SSH host key of prov_");
    assert_eq!(
        (lab.logins(), &lab.site.callback(&id)["jobs"]),
        (0, &json!(["local:1"]))
    );
    drop(impostor);

    let _sshd = lab.start_sshd(HOST_KEY);
    lab.site.run(&["relaunch", &id, "--wait"]).expect(0, "done");
    lab.site
        .run(&["logs", "local:2"])
        .expect(0, &format!("{} {}", lab.ip, lab.port));
    assert_eq!(users_ssh_folder(), before);
}

#[test]
fn with_no_key_sent_the_first_one_seen_is_trusted_and_a_later_one_refused() {
    // The key stays on record for as long as the host does, and a failed host stays.
    let (before, lab) = (users_ssh_folder(), Lab::new(4, "mirror_is_down = true"));
    let id = lab.call();

    let first = lab.start_sshd(HOST_KEY);
    lab.site.run(&["approve", &id, "--wait"]).expect(1, "Install packages");
    assert_eq!(lab.logins(), 1);
    drop(first);

    let _rebuilt = lab.start_sshd(OTHER_KEY);
    lab.site
        .run(&["relaunch", &id, "--wait"])
        .expect(1, "SSH host key of prov_525400000001");
    assert_eq!((lab.logins(), users_ssh_folder()), (0, before));
}

#[test]
fn ansible_reaches_five_machines_that_were_handed_over_through_the_exported_inventory() {
    let lab = Lab::new(
        9,
        "[types.lab.handover]\ninventory = \"local:fleet\"\ngroups = [\"web\"]\nname = \"web{n:02}\"",
    );
    let addresses = [1, 2, 3, 4, 5].map(|number| format!("127.3.9.{number}"));
    let listen = addresses
        .each_ref()
        .map(|ip| format!("ListenAddress {ip}:{}\n", lab.port));
    let _sshd = start_sshd(
        &lab.site,
        &format!("{}:{}", lab.ip, lab.port),
        HOST_KEY,
        &listen.concat(),
    );
    let ids = (1..).zip(&addresses).map(|(number, ip)| lab.call_from(ip, number));
    lab.site
        .run_line(&format!("approve {} --wait", Vec::from_iter(ids).join(" ")))
        .expect(0, "now web05 in local:fleet");

    let exported = lab.site.run(&["hosts", "local:fleet", "--ansible"]).expect(0, "web01");
    lab.site.write("fleet.yml", &exported.out);
    let options = "-F /dev/null -o IdentitiesOnly=yes -o StrictHostKeyChecking=no -o UserKnownHostsFile=/dev/null \
                   -o ControlPath=none";
    let mut ansible = program(&lab.site, "ansible-playbook");
    ansible
        .args(["-i", "fleet.yml", "--limit", "web", "--private-key", "keys/login"])
        .args(["--ssh-common-args", options])
        .args(["-e", &format!("ansible_port={}", lab.port)])
        .arg(source("tests/live/playbooks/connect.yml"));

    let printed = run(&mut ansible).expect(0, "PLAY RECAP").out;
    for (number, ip) in (1..).zip(&addresses) {
        assert_contains(&printed, &format!("{ip} {}", lab.port));
        assert_contains(&printed, &format!("provisioned web0{number} at {ip}"));
    }
}
