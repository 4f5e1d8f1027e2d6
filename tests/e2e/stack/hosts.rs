//! Which machines of a stack are onboarded, and when.

use serde_json::{Value, json};

use super::{APPLY, next_apply_gives, site_with};
use crate::support::awx::FakeAwx;
use crate::support::column;
use crate::support::site::Site;

fn site() -> Site {
    let config = "[types.web]\ncommand = [\"sh\", \"note.sh\"]";
    let site = site_with(config, "hosts: [{type: web, address: module.m.ips}]");
    let script = "[ ! -e \"$HOSTGATE_HOST.down\" ] && echo \"$HOSTGATE_HOST $HOSTGATE_IP $HOSTGATE_VAR_ROLE\" >>noted";
    site.write("note.sh", script);
    site
}

fn machines(site: &Site, entry: Value) {
    next_apply_gives(site, json!({"hostgate_hosts": [entry]}));
}

/// The machines onboarded since the last look.
fn noted(site: &Site) -> Vec<String> {
    let mut lines: Vec<String> = site.read("noted").lines().map(|line| line.trim().to_owned()).collect();
    site.write("noted", "");
    lines.sort();
    lines
}

#[test]
fn each_new_or_replaced_machine_is_onboarded_once() {
    let site = site();
    machines(
        &site,
        json!({"address": ["127.0.0.2", "127.0.0.3"], "name": ["a", "b"], "id": [1, 2], "vars": {"role": "db"}}),
    );
    site.json(&["stack", "plan", "site.yml"]);
    assert!(noted(&site).is_empty());
    assert_eq!(column(&site.json(&APPLY)["hosts"], "state"), ["done", "done"]);
    assert_eq!(noted(&site), ["a 127.0.0.2 db", "b 127.0.0.3 db"]);

    let _engine = site.serve();
    let address = json!({"a": "127.0.0.2", "b": "127.0.0.3", "c": "127.0.0.4"});
    machines(
        &site,
        json!({"address": address, "name": {"a": "a", "b": "b", "c": "c"}, "id": {"a": 1, "b": 9, "c": 3}}),
    );
    site.run(&APPLY).expect(0, "onboarding c: done");
    assert_eq!(noted(&site), ["b 127.0.0.3", "c 127.0.0.4"]);
    assert_eq!(
        (site.json(&APPLY)["changed"].take(), noted(&site).len()),
        (json!(false), 0)
    );
}

#[test]
fn a_machine_that_failed_is_tried_again_by_the_next_confirmed_apply_and_no_other_is() {
    let site = site();
    machines(
        &site,
        json!({"address": ["127.0.0.2", "127.0.0.3"], "name": ["a", "b"]}),
    );
    let down = site.write("b.down", "");
    site.run(&APPLY).expect(1, "onboarding b: failed");
    assert_eq!(noted(&site), ["a 127.0.0.2"]);

    std::fs::remove_file(down).unwrap();
    site.run(&APPLY[..3])
        .expect(1, "plan: no changes; 1 machine still to onboard");
    assert_eq!(
        (site.json(&APPLY)["changed"].take(), noted(&site)),
        (json!(true), vec!["b 127.0.0.3".into()])
    );
}

#[test]
fn machines_of_an_apply_that_failed_are_not_forgotten() {
    let site = site();
    machines(&site, json!({"address": "127.0.0.2", "name": "a"}));
    // The script then saves its state and fails.
    let failing = site.write("signals", "");
    site.run(&APPLY).expect(1, "apply failed");
    std::fs::remove_file(failing).unwrap();
    assert!(noted(&site).is_empty());
    site.json(&APPLY);
    assert_eq!(noted(&site), ["a 127.0.0.2"]);
}

#[test]
fn outputs_that_do_not_describe_a_machine_are_named() {
    let site = site();
    for (entry, words) in [
        (
            json!({"address": ["127.0.0.2", "127.0.0.3"], "name": ["a"]}),
            "`name` must be one value, or have the same",
        ),
        (json!({"address": "127.0.0.2\nProxyCommand x"}), "address: "),
        (json!({"address": ""}), "its address is empty"),
    ] {
        machines(&site, entry);
        site.run(&APPLY).expect(1, words);
    }
    let report = site.run(&[&APPLY[..], &["--json"]].concat()).expect(1, "").json();
    assert_eq!(report["hosts"][0]["reason"], "its address is empty");
    assert_eq!(report["hosts"][0]["code"], "invalid");

    machines(&site, json!({"address": null}));
    site.run(&APPLY).expect(0, "entry 1 of hosts has a null address");
    assert!(noted(&site).is_empty());
}

#[test]
fn the_tool_never_sees_a_machines_secret_from_the_environment() {
    let hosts = "hosts: [{type: web, address: module.m.ip, password: 'env:LOGIN'}]";
    let mut site = site_with("[types.web]\nplaybook = \"site.yml\"", hosts);
    site.env
        .extend([("LOGIN".into(), "s3cret".into()), ("REGION".into(), "moon".into())]);
    for command in ["plan", "output"] {
        site.json(&["stack", command, "site.yml"]);
        let inherited = site.read("inherited");
        assert_eq!(
            (inherited.contains("REGION=moon"), inherited.contains("s3cret")),
            (true, false),
            "{command}"
        );
    }
}

#[test]
fn a_machines_variables_keep_their_types_and_jinja_at_any_depth_is_kept_from_awx() {
    let awx = FakeAwx::start();
    let site = site_with("", "hosts: [{type: RHEL, address: module.m.ip}]");
    let on_awx = Site::on_awx(&awx, "");
    for name in ["config.toml", "awx-token"] {
        site.write(name, &on_awx.read(name));
    }

    for vars in [
        json!({"deep": {"list": ["{{ 6 * 7 }}"]}}),
        json!({"deep": [{"{% if x %}": 1}]}),
    ] {
        machines(&site, json!({"address": "127.0.0.2", "vars": vars}));
        site.run(&APPLY).expect(1, "deep holds Jinja's braces");
    }
    assert!(awx.launches().is_empty());

    let vars = json!({"on": false, "pkgs": ["a", "b"], "port": 80, "text": "false", "nested": {"a": {"b": null}}});
    machines(&site, json!({"address": "127.0.0.2", "vars": vars}));
    site.run(&APPLY).expect(0, "done");
    for (name, value) in vars.as_object().unwrap() {
        assert_eq!(&awx.launches()[0].extra_vars[name], value, "{name}");
    }
}

#[test]
fn a_destroy_forgets_the_host_key_of_the_stacks_own_bastion_and_of_no_other() {
    let hosts = "hosts:\n  - {type: web, address: module.m.ip, bastion_host: module.m.bastion}\n  \
                 - {type: web, address: module.m.other, bastion_host: 127.0.0.9}";
    let site = site_with(
        "[types.web]\nplaybook = \"site.yml\"\nconnection = { port = 2222 }",
        hosts,
    );
    site.json(&["stack", "render", "site.yml"]);
    let entries = ["127.0.0.8", "127.0.0.9"].map(|bastion| json!({"address": "127.0.0.2", "bastion_host": bastion}));
    site.write(
        "site.stack/state",
        &json!({"hostgate_hosts": {"sensitive": true, "value": entries}}).to_string(),
    );
    let records = ["127.0.0.8_2222", "127.0.0.8_22", "127.0.0.9_2222"];
    let records = records.map(|name| site.write(&format!("state/known_hosts/bastions/{name}"), "a key"));

    site.run(&["stack", "destroy", "site.yml"]).expect(1, "not confirmed");
    assert!(records[0].exists());
    site.run(&["stack", "destroy", "site.yml", "--yes"])
        .expect(0, "forgot the host key of the bastion 127.0.0.8");
    assert_eq!(records.map(|record| record.exists()), [false, true, true]);
}
