//! The websocket, the emergency stop, and keeping a host.

use serde_json::json;

use super::{job_id, occupy, provisioning};
use crate::support::site::machine;
use crate::support::terminal::Terminal;
use crate::support::{column, wait_until};

#[test]
fn an_ordinary_users_token_opens_the_websocket_and_a_colleagues_job_shows() {
    let (awx, template, site) = provisioning("provision.yml", "");
    awx.add_host(&awx.inventory, "db01", json!({}));
    awx.grant(&template, "admin");
    site.run(&["doctor"]).expect(0, "jobs show as soon as they change");
    let mut console = Terminal::open(&site, &[]);
    console.press("2").see("· live");

    let job = occupy(&awx, &template, "db01");
    console.see_line(&[&job_id(&job), "running"]);
    site.run_line("cancel --filter limit:db01 --yes")
        .expect(0, &job_id(&job));

    console.see_line(&[&job_id(&job), "canceled"]).see("· live");
}

#[test]
fn a_stop_ends_every_job_of_a_type_and_a_kept_host_outlasts_the_purge() {
    let (awx, template, site) = provisioning(
        "provision.yml",
        "extra_vars = { hold_seconds = 900 }\n[jobs]\nmax_running = 2",
    );
    let (server, token) = (site.serve(), site.token(&["rack"]));
    let ids = [1, 2, 3].map(|number| server.call(&token, "RHEL", number));
    site.run_line("approve --filter type:RHEL --yes").expect(0, "queued");
    ids[..2].iter().for_each(|id| drop(site.wait_for(id, "reason", "awx:")));

    site.run_line("stop RHEL --reason runaway")
        .expect(0, "canceled 3 callbacks");

    ids.iter().for_each(|id| drop(site.wait_for(id, "state", "canceled")));
    assert_eq!(column(&json!(awx.jobs_of(&template)), "status"), ["canceled"; 2]);

    site.run(&["keep", &machine(1).host]).expect(0, "");
    wait_until("the other host goes", || {
        site.run_line("purge --older-than 0s --yes");
        awx.host_names() == [machine(1).host]
    });
    site.run(&["report"]).expect(0, "RHEL is paused by tester");
}
