//! The real controller behind a proxy that answers in its place.

use serde_json::{Value, json};

use super::fixture::{RealAwx, route};
use super::{job_id, provisioning};
use crate::support::awx::{FakeAwx, Fault, Reply};
use crate::support::rig::{LAUNCH, NO_HOSTS, Rig, let_polls_pass};
use crate::support::site::machine;
use crate::support::{assert_contains, column, wait_until};

/// An organization, its template, a proxy, and an engine that reaches the controller through that.
fn proxied(more: &str) -> (RealAwx, Value, FakeAwx, Rig) {
    let (awx, template, site) = provisioning("provision.yml", more);
    let proxy = FakeAwx::in_front_of(&awx.url);
    site.edit_config(&awx.url, &proxy.url());
    (awx, template, proxy, Rig::new(site))
}

#[test]
fn a_launch_that_was_acted_on_makes_one_job_whatever_the_proxy_answers() {
    let (awx, template, proxy, rig) = proxied("");
    let pages = [408, 429, 302, 499, 200].map(Reply::proxy_page);
    let answers = pages.into_iter().chain([Reply::json(202, json!({}))]);
    for (answer, number) in answers.zip(1..) {
        proxy.fault_next(1, "POST", LAUNCH, Fault::ActThenProxy(answer));
        let done = rig.ends(&rig.start("RHEL", number), "done", "");
        let jobs = awx.jobs_of(&template);
        assert_eq!(jobs.len(), usize::from(number));
        assert_eq!(done["jobs"], json!([job_id(jobs.last().unwrap())]));
    }
}

#[test]
fn a_job_that_lands_after_an_operators_relaunch_is_recorded_and_canceled() {
    let (awx, template, proxy, mut rig) = proxied("extra_vars = { hold_seconds = 900 }");
    let hung = proxy.hold_before("POST", LAUNCH);
    let id = rig.start("RHEL", 1);
    hung.wait();
    rig.restart();
    rig.ends(&id, "failed", "unknown outcome");
    rig.json(&["relaunch", &id]);
    rig.wait_for(&id, "state", "running");

    hung.release();
    let [wanted, late] = &awx.jobs_of(&template)[..] else {
        panic!("two jobs were expected")
    };
    awx.wait_for_status(late, "canceled");
    assert_contains(&rig.callback(&id)["jobs"].to_string(), &job_id(late));
    awx.wait_for_status(wanted, "running");
}

#[test]
fn a_proxys_page_in_answer_to_a_delete_removes_no_host() {
    let (awx, _, proxy, rig) = proxied("");
    proxy.fault("DELETE", "/hosts/", Fault::Proxy(Reply::proxy_page(200)));
    let id = rig.start("RHEL", 1);
    rig.ends(&id, "done", "");
    wait_until("the delete is tried again", || {
        assert_eq!(rig.callback(&id)["cleanup"], "pending");
        proxy.requests_to("DELETE", "/hosts/").len() > 1
    });
    assert_eq!(awx.host_names(), [machine(1).host]);

    proxy.clear_faults();
    rig.wait_for(&id, "cleanup", "removed");
    assert_eq!(awx.host_names(), NO_HOSTS);
}

#[test]
fn a_job_that_the_list_leaves_out_is_followed_to_its_end() {
    let (awx, template, proxy, rig) = proxied("extra_vars = { hold_seconds = 900 }");
    let (id, _) = rig.start_job("RHEL", 1);
    proxy.fault(
        "GET",
        "unified_jobs",
        Fault::Json(200, json!({"next": null, "results": []})),
    );
    let_polls_pass(&proxy, 3);
    assert_eq!(rig.callback(&id)["state"], "running");

    awx.post(&route(&awx.jobs_of(&template)[0], "cancel/"), json!({}));
    rig.ends(&id, "canceled", "outside hostgate");
}

#[test]
fn the_queue_waits_behind_a_proxys_403_and_fails_on_the_controllers_own() {
    let (awx, template, proxy, rig) = proxied("");
    proxy.fault("*", "", Fault::Proxy(Reply::proxy_page(403)));
    let id = rig.start("RHEL", 1);
    assert_eq!(rig.wait_for(&id, "reason", "403")["state"], "queued");
    proxy.clear_faults();
    rig.wait_for(&id, "cleanup", "removed");

    awx.grant(&awx.add_inventory("Staging"), "use");
    rig.edit_config("[types.RHEL]", "[types.RHEL]\ninventory = \"Staging\"");
    rig.ends(&rig.start("RHEL", 2), "failed", "Admin role");
    assert_eq!(column(&json!(awx.jobs_of(&template)), "status"), ["successful"]);
}
