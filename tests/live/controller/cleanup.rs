//! Temporary hosts go, though AWX locks the whole inventory while any job runs on it.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::fixture::route;
use super::{job_id, occupy, provisioning};
use crate::support::site::{Site, machine};
use crate::support::{assert_contains, column, eventually};

#[test]
fn six_overlapping_servers_end_done_and_leave_no_host_while_an_unrelated_job_runs() {
    let (awx, template, site) = provisioning("provision.yml", "extra_vars = { hold_seconds = 5 }");
    awx.add_host(&awx.inventory, "db01", json!({}));
    let unrelated = occupy(&awx, &awx.add_template("Patch", "provision.yml", json!({})), "db01");
    let (server, token) = (site.serve(), site.token(&["rack"]));
    let ids: Vec<String> = (1..=6).map(|number| server.call(&token, "RHEL", number)).collect();

    let approve: Vec<&str> = ["approve", "--wait"]
        .into_iter()
        .chain(ids.iter().map(String::as_str))
        .collect();
    assert_eq!(column(&site.json(&approve), "state"), ["done"; 6]);
    for id in &ids {
        assert_eq!(
            site.wait_for(id, "cleanup", "removed")["jobs"]
                .as_array()
                .unwrap()
                .len(),
            1
        );
    }
    let mut limits = column(&json!(awx.jobs_of(&template)), "limit");
    limits.sort();
    assert_eq!(limits, (1..=6).map(|number| machine(number).host).collect::<Vec<_>>());
    assert_eq!(awx.host_names(), ["db01"]);
    awx.wait_for_status(&unrelated, "running");
}

/// Each host's action and reason. Every host counts as old.
fn purge(site: &Site, flags: &[&str]) -> BTreeMap<String, String> {
    let rows = site.json(&[&["purge", "--older-than", "0s"], flags].concat());
    let outcome = |row: &Value| {
        format!(
            "{}: {}",
            row["action"].as_str().unwrap(),
            row["reason"].as_str().unwrap()
        )
    };
    column(&rows, "name")
        .into_iter()
        .zip(rows.as_array().unwrap().iter().map(outcome))
        .collect()
}

#[test]
fn purge_removes_old_temporary_hosts_and_spares_permanent_and_busy_ones() {
    let (awx, template, site) = provisioning("provision.yml", "");
    let all = ["db01", "prov_busy", "prov_old1", "prov_old2"];
    for name in all {
        awx.add_host(&awx.inventory, name, json!({}));
    }
    let job = occupy(&awx, &template, "prov_busy");

    assert_eq!(
        column(&site.json(&["purge", "--yes"]), "action"),
        ["kept"; 3],
        "none has been idle for a day"
    );
    assert_contains(&purge(&site, &[])["prov_old1"], "would_remove");
    assert_eq!(awx.host_names(), all);

    let outcomes = purge(&site, &["--yes"]);
    assert_contains(&outcomes["prov_old2"], "removed");
    assert_contains(&outcomes["prov_busy"], &format!("kept: job {}", job_id(&job)));
    assert_eq!(awx.host_names(), ["db01", "prov_busy"]);
}

#[test]
fn purge_waits_for_a_job_that_the_account_cannot_read() {
    let (awx, _, site) = provisioning("provision.yml", "");
    for name in ["prov_busy", "prov_old"] {
        awx.add_host(&awx.inventory, name, json!({}));
    }
    let hidden = occupy(
        &awx,
        &awx.add_hidden_template("Secret", "provision.yml", json!({})),
        "prov_busy",
    );
    assert_eq!(site.json(&["jobs"]), json!([]));

    assert_contains(
        &purge(&site, &["--yes"])["prov_busy"],
        &format!("kept: job {}", job_id(&hidden)),
    );
    assert_eq!(awx.host_names(), ["prov_busy", "prov_old"]);

    awx.post(&route(&hidden, "cancel/"), json!({}));
    eventually(|| {
        let outcomes = purge(&site, &["--yes"]);
        if awx.host_names().is_empty() {
            Ok(())
        } else {
            Err(format!("{outcomes:?}"))
        }
    });
}

#[test]
fn purge_spares_a_host_that_a_job_reaches_through_a_parent_group() {
    let (awx, template, site) = provisioning("provision.yml", "");
    let parent = awx.post(&route(&awx.inventory, "groups/"), json!({"name": "racks"}));
    let child = awx.post(&route(&parent, "children/"), json!({"name": "rack7"}));
    awx.post(&route(&child, "hosts/"), json!({"name": "prov_busy"}));
    awx.add_host(&awx.inventory, "prov_old", json!({}));
    occupy(&awx, &template, "racks");

    assert_contains(&purge(&site, &["--yes"])["prov_busy"], "kept");
    assert_eq!(awx.host_names(), ["prov_busy"]);
}

#[test]
fn a_host_left_by_the_old_playbook_is_replaced_not_reused() {
    let (awx, template, site) = provisioning("provision.yml", "");
    awx.add_host(
        &awx.inventory,
        &machine(1).host,
        json!({"ansible_host": "127.2.0.1", "rack": "stale"}),
    );
    let server = site.serve();

    site.run(&["approve", &server.call(&site.token(&["rack"]), "RHEL", 1), "--wait"])
        .expect(0, "done");
    site.run(&["logs", &job_id(&awx.jobs_of(&template)[0])])
        .expect(0, "at 127.1.0.1 as RHEL in no rack");
}
