//! Host keys that ssh-keygen signs with, and jobs that then accept no other.

use std::net::SocketAddr;

use super::*;
use crate::programs::{make_ssh_key, playbook_key, powershell, program, run, site_with_ansible, start_sshd};
use crate::support::ports::free_port;
use crate::support::rig::text;

#[test]
fn each_type_of_host_key_is_proved_under_the_fingerprint_that_ssh_keygen_prints() {
    for key_type in ["ed25519", "ecdsa -b 256", "ecdsa -b 384", "ecdsa -b 521", "rsa"] {
        let rig = Rig::new(Site::new(BY_RULE));
        run(program(&rig, "ssh-keygen")
            .args(["-q", "-N", "", "-f", "key", "-t"])
            .args(key_type.split(' ')))
        .expect(0, "");
        expect(&rig, &rig, "--host-key key.pub");

        call(&rig, &rig, "--prove ssh --host-key key --wait").expect(0, "is done");

        run(program(&rig, "ssh-keygen").args(["-lf", "key.pub"]))
            .expect(0, text(&rig.callback("1")["proofs"][0]["subject"]));
    }
}

#[test]
fn the_snippets_prove_through_hostgate_call_over_tls() {
    let mut rig = Rig::new(Site::new("tls = true\n[types.web]\ncommand = [\"true\"]"));
    make_ssh_key(&rig, "key");
    // The machine's own host keys stay out of the test.
    let wrapper = format!("#!/bin/sh\nexec '{}' \"$@\" --host-key key\n", rig.program);
    run(program(&rig, "install")
        .arg(rig.write("wrapper", &wrapper))
        .arg("hostgate"))
    .expect(0, "");
    let path = format!("{}:{}", rig.root().display(), rig.env["PATH"]);
    rig.site.env.insert("PATH".into(), path);
    let snippet = |kind| {
        rig.run_with_input(
            &["snippet", kind, "--type", "web", "--prove", "ssh", "--token-stdin"],
            &rig.token,
        )
        .expect(0, "")
        .out
    };

    let user_data: serde_json::Value = serde_saphyr::from_str(&snippet("cloud-init")).unwrap();
    for script in [&snippet("curl"), text(&user_data["write_files"][0]["content"])] {
        run(program(&rig, "sh").args(["-c", script])).expect(0, "callback 1 is pending");
    }
    run(&mut powershell(&rig, &snippet("powershell"))).expect(0, "callback 1 is pending");

    let callback = rig.callback("1");
    assert_eq!(
        (&callback["calls"], text(&callback["proofs"][0]["kind"])),
        (&3.into(), "ssh")
    );
}

/// Another machine takes the address between the call and the job. The site's last table is the type that is `web`.
pub fn check_takeover(site: Site) {
    let address = SocketAddr::from(([127, 0, 0, 1], free_port("127.0.0.1")));
    for key in ["keys/impostor", "keys/login"] {
        make_ssh_key(&site, key);
    }
    // ssh prefers another type, which the real machine has too.
    for key in ["keys/proved", "keys/same_type"] {
        run(program(&site, "ssh-keygen").args(["-q", "-N", "", "-t", "ecdsa", "-f", key])).expect(0, "");
    }
    let user = run(program(&site, "id").arg("-un")).out;
    let variables = format!(
        "ansible_connection = \"ssh\", ansible_port = {}, ansible_user = {:?}, ansible_ssh_private_key_file = {:?}, \
         ansible_ssh_common_args = \"-F /dev/null -o IdentitiesOnly=yes -o StrictHostKeyChecking=no\"",
        address.port(),
        user.trim(),
        site.path("keys/login"),
    );
    site.write(
        "config.toml",
        &format!(
            "{}extra_vars = {{ {variables} }}\n[jobs]\nunreachable_retries = 0\n",
            site.read("config.toml")
        ),
    );
    let rig = Rig::new(site);
    call(&rig, &rig, "--prove ssh --host-key keys/proved").expect(0, "is pending");
    let logins = || rig.read("sshd.log").matches("Accepted publickey").count();

    for (command, impostors_key) in [("approve", "keys/impostor"), ("relaunch", "keys/same_type")] {
        let _impostor = start_sshd(&rig, &address.to_string(), impostors_key, "");
        rig.run(&[command, "1", "--wait"]).expect(1, "failed");
        assert!(
            rig.read("sshd.log").contains("[preauth]"),
            "the job did not try: {}",
            rig.read("sshd.log")
        );
        assert_eq!(logins(), 0);
    }

    let other_type = format!("HostKey {}", rig.path("keys/impostor").display());
    let _machine = start_sshd(&rig, &address.to_string(), "keys/proved", &other_type);
    rig.run(&["relaunch", "1", "--wait"]).expect(0, "done");
    assert!(logins() > 0);
}

#[test]
fn a_machine_that_takes_over_the_address_gets_no_login_whatever_the_site_tells_ansible() {
    let site = site_with_ansible(&format!("[types.web]\n{}", playbook_key("connect.yml")));
    let careless = "[defaults]\nhost_key_checking = False\n\
                    [ssh_connection]\nssh_args = -o StrictHostKeyChecking=no -o UserKnownHostsFile=/dev/null\n";
    site.write(".ansible.cfg", careless);

    check_takeover(site);
}
