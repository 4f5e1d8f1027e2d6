//! `hostgate call`: trust, retries, waiting and removing its file.

use std::io::{BufRead, BufReader, Read};
use std::net::TcpListener;
use std::process::{Child, Stdio};

use serde_json::json;

use super::*;
use crate::support::site::wait_for_end;
use crate::support::wait_until;

/// Starts a call, and returns once it has said `words`.
fn start_until(site: &Site, flags: &[&str], words: &str) -> Child {
    let mut command = site.command(&[&["call", "--ini", "provision.ini"], flags].concat());
    let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let mut said = BufReader::new(child.stderr.as_mut().unwrap()).lines();
    assert!(
        said.any(|line| line.unwrap().contains(words)),
        "it ended without saying {words:?}"
    );
    child
}

fn assert_ends(child: Child, code: i32, out: &str) {
    let ended = wait_for_end(child);
    assert_eq!((ended.code, ended.out.as_str()), (code, out), "{ended:?}");
}

#[test]
fn a_call_needs_no_home_goes_round_any_proxy_and_leaves_nothing_behind() {
    let (gate, mut machine) = (Gate::open(), Site::without_config());
    machine.env.retain(|name, _| name == "PATH");
    machine
        .env
        .insert("http_proxy".into(), format!("http://{}", unused_address("127.7.0.1")));
    machine.write("provision.ini", &gate.ini("RHEL").replace("127.0.0.1", "localhost"));
    let receipt = machine.json(&["call", "--ini", "provision.ini", "--remove-ini"]);
    assert_eq!(
        receipt,
        json!({"id": "1", "state": "pending", "server_type": "RHEL", "ip": "127.0.0.1", "mac": null})
    );
    assert_fields(&gate.site.callback("1"), json!({"ip_claimed": true, "warnings": []}));
    assert_eq!(std::fs::read_dir(machine.root()).unwrap().count(), 0);
}

#[test]
fn a_listener_on_ipv6_is_called_from_an_ipv6_address() {
    let site = Site::new(TYPES);
    site.edit_config("127.0.0.1:0", "[::1]:0");
    let gate = Gate::on(site);
    assert_eq!(call_with(gate.ini("RHEL"), &["--json"]).json()["ip"], "::1");
    assert_fields(&gate.site.callback("1"), json!({"observed_ip": "::1", "warnings": []}));
}

/// The listener and the call share a network namespace that holds one interface and no default route.
#[cfg(target_os = "linux")]
#[test]
fn with_no_default_route_the_interface_that_reaches_the_listener_is_reported() {
    let in_namespace = |script: &str| {
        let mut unshare = std::process::Command::new("unshare");
        let script = format!("set -e; PATH=$PATH:/usr/sbin:/sbin; {script}");
        unshare.args([
            "--map-root-user",
            "--net",
            "sh",
            "-c",
            &script,
            crate::support::site::BINARY,
        ]);
        unshare
    };
    if !in_namespace("ip link add type veth")
        .output()
        .is_ok_and(|probe| probe.status.success())
    {
        return eprintln!("skipped: this system allows no network namespace; the live suite has this case too");
    }
    let site = Site::new(TYPES);
    site.edit_config("127.0.0.1:0", "10.77.0.1:8470");
    let token = site.token(&["rack"]);
    site.write(
        "provision.ini",
        &format!("[provision]\nhostname=http://10.77.0.1:8470\ntoken={token}\nserver_type=RHEL"),
    );
    site.write(
        "call.sh",
        &site.run(&["snippet", "curl", "--type", "RHEL"]).expect(0, "").out,
    );
    let script = format!(
        "ip link set lo up; ip link add new0 address {MAC} type veth peer name new1
         ip address add 10.77.0.1/24 dev new0 label new0:1; ip link set new0 up; ip link set new1 up
         \"$0\" serve >serve.log 2>&1 & trap 'kill $!' EXIT
         \"$0\" call --ini provision.ini; sh call.sh"
    );
    let mut namespace = in_namespace(&script);
    namespace
        .env_clear()
        .envs(&site.env)
        .env("HOSTGATE_TOKEN", token)
        .current_dir(site.root());
    crate::support::site::finish(&mut namespace, "").expect(0, "callback 1 is pending");
    assert_fields(
        &site.callback("1"),
        json!({"ip": "10.77.0.1", "mac": MAC, "calls": 2, "warnings": []}),
    );
}

#[test]
fn a_generated_certificate_is_trusted_only_by_its_fingerprint_its_file_or_an_explicit_flag() {
    let gate = Gate::with_listener("tls = true");
    let listener = &gate.site.json(&["status"])["listener"];
    let (pin, other) = (listener["fingerprint"].as_str().unwrap(), "ab".repeat(32));
    let pem = gate
        .site
        .write("listener.pem", listener["generated_certificate"].as_str().unwrap());
    // A bare host name means HTTPS.
    let ini = gate.ini("RHEL").replace("https://", "");
    for (extra, cause) in [
        (String::new(), "set fingerprint"),
        (format!("fingerprint={other}"), "not the pinned"),
    ] {
        assert!(
            !call_with(format!("{ini}{extra}"), &[])
                .expect(1, cause)
                .err
                .contains("retry")
        );
    }
    assert!(gate.records().is_empty());

    call_with(format!("{ini}fingerprint={pin}"), &[]).expect(0, "pending");
    for flags in [
        &["--fingerprint", pin][..],
        &["--ca-file", pem.to_str().unwrap()],
        &["--insecure"],
    ] {
        call_with(format!("{ini}fingerprint={other}"), flags).expect(0, "pending");
    }
    call_with(gate.ini("RHEL").replace("https", "http"), &["--fingerprint", pin]).expect(2, "no certificate to check");
}

#[test]
fn a_ca_file_is_found_beside_the_ini_file() {
    let site = Site::without_config();
    site.configure(&format!("{}\n{TYPES}", own_certificate(&site)));
    let gate = Gate::on(site);
    let ini = gate.site.write("provision.ini", &(gate.ini("RHEL") + "ca_file=ca.pem"));
    Site::without_config()
        .run(&["call", "--ini", ini.to_str().unwrap()])
        .expect(0, "pending");
    call_with(gate.ini("RHEL") + "ca_file=ca.pem", &[]).expect(2, "ca.pem cannot be read");
}

#[test]
fn a_call_is_retried_until_the_listener_is_up_but_not_for_ever() {
    let (site, address) = (Site::new(TYPES), unused_address("127.7.0.2"));
    site.edit_config("127.0.0.1:0", &address);
    let ini = format!(
        "[provision]\nhostname=http://{address}\ntoken={}\nserver_type=RHEL",
        site.token(&["rack"])
    );
    let ran = call_with(&ini, &["--retries", "1"]).expect(1, "retry 1 of 1");
    assert_eq!(ran.err.matches("cannot reach").count(), 2);
    call_with(&ini, &["--timeout", "200ms"]).expect(1, "--timeout has passed");

    site.write("provision.ini", &ini);
    let call = start_until(&site, &[], "retry 1 of 15");
    let _server = site.serve();
    assert_ends(call, 0, "callback 1 is pending\n");
}

#[test]
fn a_busy_listener_is_tried_again_and_a_refusal_is_not() {
    let gate = Gate::with_listener("max_open_per_token = 1");
    taken(gate.post(&clean()));
    gate.site.write("provision.ini", &gate.ini("RHEL"));
    let mut call = start_until(&gate.site, &[], "max_open_per_token (retry 1 of 15 in 1");
    call.kill().unwrap();
    call.wait().unwrap();

    gate.site.json(&["token", "revoke", "rack"]);
    let ran = gate
        .site
        .run(&["call", "--ini", "provision.ini", "--remove-ini"])
        .expect(1, "token rack was revoked");
    assert!(!ran.err.contains("retry") && gate.site.path("provision.ini").exists());
}

#[test]
fn waiting_succeeds_and_removes_the_file_only_when_the_machine_is_done() {
    let gate = Gate::open();
    for (id, server_type, state, code) in [
        ("1", "other", "denied", 1),
        ("2", "broken", "failed", 1),
        ("3", "RHEL", "done", 0),
    ] {
        let ini = gate.site.write("provision.ini", &gate.ini(server_type));
        let call = start_until(&gate.site, &["--wait", "--remove-ini"], "is pending");
        gate.site.json(&if state == "denied" {
            vec!["deny", id]
        } else {
            vec!["approve", id, "--force"]
        });
        assert_ends(call, code, &format!("callback {id} is {state}\n"));
        assert_eq!(ini.exists(), code != 0);
    }
    call_with(gate.ini("other"), &[]).expect(1, "callback 1 is denied");
}

#[test]
fn waiting_outlasts_a_restart_of_the_listener() {
    let site = Site::new(TYPES);
    site.edit_config("127.0.0.1:0", &unused_address("127.7.0.3"));
    let gate = Gate::on(site);
    gate.site.write("provision.ini", &gate.ini("RHEL"));
    let mut call = start_until(&gate.site, &["--wait"], "is pending");
    drop(gate.server);
    let mut said = BufReader::new(call.stderr.as_mut().unwrap()).lines();
    wait_until("it retries", || said.next().unwrap().unwrap().contains("retry"));

    let _server = gate.site.serve();
    gate.site.json(&["approve", "1"]);
    assert_ends(call, 0, "callback 1 is done\n");
}

#[test]
fn an_endless_answer_is_cut_off_at_a_limit_that_is_named() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let ini = format!(
        "[provision]\nhostname=http://{}\ntoken=t\nserver_type=RHEL",
        listener.local_addr().unwrap()
    );
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            if stream.read(&mut [0; 4096]).is_ok_and(|count| count > 0) {
                let mut answer = b"HTTP/1.1 202 Accepted\r\n\r\n".chain(std::io::repeat(b' '));
                let _ = std::io::copy(&mut answer, &mut stream);
            }
        }
    });
    call_with(ini, &[]).expect(1, "over the limit of 64 KiB");
}
