//! `login`, `doctor`, and the lists that need no callback.

use serde_json::json;

use super::fixture::{INVENTORY, RealAwx, route};
use super::{RHEL, job_id, occupy, provisioning};
use crate::keyring::Desktop;
use crate::support::column;
use crate::support::rig::Rig;

#[test]
fn login_trades_a_password_for_a_token_that_can_write() {
    let (awx, desktop) = (RealAwx::set_up(), Desktop::unlocked());
    let login = ["login", &awx.url, "--username", &awx.name, "--password-stdin"];
    desktop
        .site
        .run_with_input(&login, "mistyped")
        .expect(1, "refused the password");

    desktop
        .site
        .run_with_input(&login, &awx.password)
        .expect(0, "the token is at keyring:");
    assert!(matches!(&desktop.stored()[..], [token] if *token != awx.password));
    awx.add_host(&awx.inventory, "prov_old", json!({}));
    assert_eq!(
        column(&desktop.site.json(&["purge", "--older-than", "0s", "--yes"]), "action"),
        ["removed"]
    );
}

#[test]
fn doctor_passes_the_least_roles_and_names_each_thing_to_fix() {
    let (awx, template, site) = provisioning("provision.yml", "");
    site.run(&["doctor"])
        .expect(0, &awx.name)
        .expect(0, "prompts for all that hostgate sends");

    awx.change(&template, json!({"allow_simultaneous": false}));
    site.run(&["doctor"]).expect(0, "Concurrent Jobs");
    awx.change(&template, json!({"ask_variables_on_launch": false}));
    site.run(&["doctor"]).expect(1, "ask_variables_on_launch");

    awx.grant(
        &awx.add_hidden_template("Read Only", "provision.yml", json!({})),
        "read",
    );
    awx.site("[types.Debian]\ntemplate = \"Read Only\"")
        .run(&["doctor"])
        .expect(1, "Execute role");
    awx.grant(&awx.add_inventory("Staging"), "use");
    awx.site(&format!("inventory = \"Staging\"\n{RHEL}"))
        .run(&["doctor"])
        .expect(1, "Admin role");

    site.write("awx-token", "not-a-token");
    site.run(&["doctor"]).expect(1, "hostgate login");
}

#[test]
fn jobs_inventories_and_hosts_are_listed_and_found() {
    let (awx, template, site) = provisioning("provision.yml", "");
    let production = awx.add_inventory("Production");
    awx.grant(&production, "read");
    awx.add_host(
        &production,
        "db01",
        json!({"ansible_host": "127.2.0.1", "db_password": "hunter2"}),
    );
    awx.change(&awx.add_host(&production, "db02", json!({})), json!({"enabled": false}));
    awx.add_host(
        &awx.inventory,
        "prov_525400abcdef",
        json!({"ansible_host": "127.2.0.2"}),
    );
    let job = occupy(&awx, &template, "prov_525400abcdef");

    let jobs = site.json(&["jobs"]);
    assert_eq!(column(&jobs, "id"), [job_id(&job)]);
    assert_eq!(
        (&jobs[0]["status"], &jobs[0]["limit"]),
        (&json!("running"), &json!("prov_525400abcdef"))
    );

    let inventories = site.json(&["inventories"]);
    let sizes: Vec<_> = column(&inventories, "name")
        .into_iter()
        .zip(column(&inventories, "hosts"))
        .collect();
    assert!(sizes.contains(&("Production".into(), "2".into())) && sizes.contains(&(INVENTORY.into(), "1".into())));

    let hosts = site.json(&["hosts", "Production"]);
    assert_eq!(column(&hosts, "address"), ["127.2.0.1", "null"]);
    assert_eq!(column(&hosts, "enabled"), ["true", "false"]);
    assert!(!hosts.to_string().contains("hunter2"));

    for (text, name) in [
        ("DB02", "db02"),
        ("127.2.0.1", "db01"),
        ("52-54-00-AB-CD-EF", "prov_525400abcdef"),
    ] {
        assert_eq!(column(&site.json(&["find", text]), "name"), [name], "find {text}");
    }
}

#[test]
fn find_and_hosts_give_the_same_groups_with_their_parents() {
    let awx = RealAwx::set_up();
    let parent = awx.post(&route(&awx.inventory, "groups/"), json!({"name": "linux"}));
    let child = awx.post(&route(&parent, "children/"), json!({"name": "web"}));
    awx.post(&route(&child, "hosts/"), json!({"name": "web01"}));
    awx.add_host(&awx.inventory, "db01", json!({}));
    let site = awx.site("");

    let in_parent = site.json(&["hosts", INVENTORY, "--filter", "group:linux"]);
    assert_eq!(column(&in_parent, "name"), ["web01"]);
    assert_eq!(in_parent[0]["groups"], json!(["linux", "web"]));
    assert_eq!(site.json(&["find", "web01"])[0]["groups"], in_parent[0]["groups"]);
}

#[test]
fn a_token_that_may_only_read_is_named_as_a_cause() {
    let (awx, _, site) = provisioning("provision.yml", "");
    site.write("awx-token", &awx.make_token("read"));
    let rig = Rig::new(site);
    rig.provision("RHEL", 1).1.expect(1, "scope");
}
