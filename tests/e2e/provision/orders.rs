//! An order is an ordinary callback, whichever backend and process runs it.

use serde_json::json;

use super::{provision, seen, site};
use crate::support::awx::{FakeAwx, Host, PROVISIONING};
use crate::support::site::Site;
use crate::support::{assert_contains, column};

#[test]
fn an_order_streams_its_output_and_leaves_the_usual_records() {
    let site = site("");
    let ran = site.run(&provision(
        "--type NOTE --host Web1.Example.com --var rack=7=b --reason ticket-9",
    ));
    assert_eq!(
        ran.expect(0, "").out,
        "noted prov_web1.example.com at web1.example.com in 7=b\n1 prov_web1.example.com done: provisioned; temporary host removed\n"
    );
    let callback = site.callback("1");
    assert_eq!(
        (&callback["source"], &callback["decided_by"]),
        (&json!("provision"), &json!("tester"))
    );
    assert_eq!(
        column(&callback["timeline"], "action"),
        ["call", "approve", "add_host", "launch", "done", "remove_host"]
    );
    assert_contains(&callback["timeline"][1].to_string(), "ticket-9");

    site.run(&["relaunch", "1", "--wait"]).expect(0, "done");
    site.run(&["logs", "local:2"]).expect(0, "at web1.example.com in 7=b");
}

#[test]
fn with_json_the_output_goes_to_standard_error() {
    let ran = site("").run(&provision("--type note --host ::1 --json")).expect(0, "");
    assert_eq!(
        (&ran.json()["state"], &ran.json()["ip"]),
        (&json!("done"), &json!("::1"))
    );
    assert_contains(&ran.err, "noted prov_ip---1 at ::1");
}

#[test]
fn a_running_engine_does_the_work_when_there_are_no_secrets() {
    let site = site("");
    let server = site.serve();
    let words = "--type play --host 127.0.0.2 --name web1 --group web --group eu-west --var motd={{6*7}}";
    site.run(&provision(words)).expect(0, "PLAY RECAP");

    assert_eq!(site.read("seen/web1/parent").trim(), server.pid().to_string());
    let inventory = &seen(&site, "web1", "inventory")["all"];
    assert_eq!(inventory["hosts"]["web1"]["ansible_host"], "127.0.0.2");
    assert_eq!(
        inventory["children"],
        json!({"web": {"hosts": {"web1": null}}, "eu-west": {"hosts": {"web1": null}}})
    );
    assert_eq!(
        seen(&site, "web1", "variables")["motd"],
        json!({"__ansible_unsafe": "{{6*7}}"})
    );
}

#[test]
fn a_failed_order_exits_1_pauses_nothing_and_leaves_a_host_that_purge_takes() {
    let site = site(
        "[types.broken]\ncommand = [\"sh\", \"-c\", \"printf 'no mirror'; exit 3\"]\n[jobs]\npause_after_failures = 1",
    );
    for _ in 0..2 {
        let ran = site.run(&provision("--type broken --host 127.0.0.2 --name web1"));
        assert!(
            ran.expect(1, "prov_web1 failed: exit 3: no mirror")
                .out
                .lines()
                .any(|line| line == "no mirror")
        );
    }
    assert_eq!(column(&site.json(&["hosts", "local"]), "name"), ["prov_web1"]);
    site.json(&["purge", "--older-than", "0s", "--yes"]);
    assert_eq!(site.json(&["hosts", "local"]), json!([]));
}

#[test]
fn on_awx_a_lasting_host_of_the_same_name_is_left_alone() {
    let awx = FakeAwx::start();
    let lasting = awx.add_host(PROVISIONING, Host::new("web1"));
    let site = Site::on_awx(&awx, "");
    site.run(&provision(
        "--type RHEL --host web1.example.com --name web1 --var rack=7",
    ))
    .expect(0, "PLAY RECAP");

    let [job] = &awx.launches()[..] else {
        panic!("one launch was expected")
    };
    assert_eq!(
        (job.limit.as_str(), &job.extra_vars["rack"]),
        ("prov_web1", &json!("7"))
    );
    assert_eq!(job.hosts[0].variable("ansible_host"), "web1.example.com");
    assert_eq!(
        awx.hosts(PROVISIONING).iter().map(|host| host.id).collect::<Vec<_>>(),
        [lasting]
    );
}

#[test]
fn a_type_holds_a_connection_for_the_machines_that_call_in() {
    let mut site = site(
        "extra_vars = { ansible_ssh_port = 5985, ansible_port = 1, ansible_user = \"overruled\" }\n\
         [types.play.connection]\ntype = \"winrm\"\nuser = 'LAB\\admin'\npassword = \"env:SECRET\"",
    );
    site.env.insert("SECRET".into(), "12345".into());
    let server = site.serve();
    let id = server.call(&site.token(&["rack"]), "play", 1);
    site.run(&["approve", &id, "--wait"]).expect(0, "done");

    site.run(&["logs", &id]).expect(0, "password: 5 bytes, inherited: []");
    let host = "prov_525400000001";
    let wanted = json!({
        "ansible_host": "127.1.0.1",
        "ansible_connection": "winrm",
        "ansible_user": "LAB\\admin",
        "ansible_port": 5985,
        "ansible_password": "{{ lookup('ansible.builtin.env', 'HOSTGATE_CONNECTION_PASSWORD') }}",
    });
    assert_eq!(seen(&site, host, "inventory")["all"]["hosts"][host], wanted);
    assert!(!seen(&site, host, "variables").to_string().contains("ansible_"));
}

#[test]
fn a_secret_of_a_type_that_cannot_be_read_fails_that_job_alone() {
    let site = site("connection = { type = \"winrm\", password = \"env:SECRET\" }");
    site.run(&["doctor"]).expect(1, "the variable SECRET is not set");
    let _server = site.serve();
    site.run(&provision("--type play --host 127.0.0.2"))
        .expect(1, "failed: the password: cannot read the secret env:SECRET");
    site.run(&provision("--type note --host 127.0.0.2")).expect(0, "done");
}
