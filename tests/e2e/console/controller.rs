//! The console on a controller's jobs, inventories and stale hosts, with no listener traffic at all.

use std::time::Duration;

use serde_json::json;

use super::Fixture;
use crate::support::awx::{Behavior, FakeAwx, Host, OutsideJob, PRODUCTION, PROVISION_LINUX, PROVISIONING};
use crate::support::site::{Site, machine};
use crate::support::terminal::{ENTER, ESC, Terminal};

const WEEK: Duration = Duration::from_secs(7 * 24 * 3600);

fn running(awx: &FakeAwx, limit: &str) -> u64 {
    awx.add_host(PRODUCTION, Host::new(limit));
    awx.add_job(OutsideJob::new(PRODUCTION, limit).behaving(Behavior::succeed().stay_running()))
}

#[test]
fn every_job_that_matches_a_filter_is_canceled_in_a_few_keys() {
    let awx = FakeAwx::start();
    let site = Site::on_awx(&awx, "");
    let mut console = Terminal::open(&site, &[]);

    console.press("2").see("No jobs yet");
    let jobs = ["edge1", "core1", "edge2"].map(|limit| running(&awx, limit));
    console
        .see("edge2")
        .filter("limit:edge state:running")
        .press("*c")
        .see("Cancel 2 jobs")
        .press("y")
        .see("2 of 2");
    console
        .press(ESC)
        .press(ESC)
        .see_line(&["canceled", "edge1"])
        .see_line(&["canceled", "edge2"]);

    assert_eq!(awx.job(jobs[1]).status, "running");
}

#[test]
fn a_failed_row_says_why_and_its_relaunch_shows_the_inputs_first() {
    let awx = FakeAwx::start();
    awx.add_host(PRODUCTION, Host::new("edge1"));
    awx.next_jobs(PROVISION_LINUX, 1, Behavior::fail_task("Install nginx", "No package"));
    awx.launch_as(
        "admin",
        PROVISION_LINUX,
        json!({"limit": "edge1", "extra_vars": {"tier": "gold", "db_password": "hunter2"}}),
    );
    let site = Site::on_awx(&awx, "");
    let mut console = Terminal::open_sized(&site, &[], (140, 30));

    console
        .press("2")
        .see_line(&["failed", "edge1", "Install nginx: No package"]);
    console
        .press("r")
        .see_line(&["Limit", "edge1"])
        .see("tier=gold")
        .see("db_password=<hidden>");

    assert_eq!(awx.jobs().len(), 1);
    console.press("y").see_line(&["successful", "edge1"]);

    assert!(!console.written().contains("hunter2"));
}

#[test]
fn older_jobs_page_in_from_the_server() {
    let awx = FakeAwx::start();
    awx.add_finished_jobs(160);
    let site = Site::on_awx(&awx, "");
    let mut console = Terminal::open(&site, &[]);

    console
        .press("2")
        .see(" 20+ ")
        .press("G")
        .see(" 100+ ")
        .press("G")
        .see(" 160 ");
}

#[test]
fn inventories_lead_to_hosts_and_their_variables_and_a_host_is_found_by_its_mac() {
    let awx = FakeAwx::start();
    awx.add_host(
        PRODUCTION,
        Host::new("edge1").with_variables(json!({"ansible_host": "192.0.2.7", "mac": "52:54:00:ab:cd:ef"})),
    );
    let site = Site::on_awx(&awx, "");
    let mut console = Terminal::open(&site, &[]);

    console
        .press("3")
        .see_line(&["Provisioning Servers", "provisioning"])
        .filter("production")
        .press(ENTER);
    console
        .see_line(&["edge1", "192.0.2.7"])
        .filter("edge1")
        .press(ENTER)
        .see_line(&["mac", "52:54:00:ab:cd:ef"]);
    console
        .press("1F52-54-00-AB-CD-EF\r")
        .see("callbacks matching")
        .see_line(&["edge1", "Production"]);
}

#[test]
fn a_purge_of_many_needs_their_count_and_spares_what_is_kept() {
    let awx = FakeAwx::start();
    for number in 0..12 {
        awx.add_host(PROVISIONING, Host::new(&machine(number).host).aged(WEEK));
    }
    awx.add_host(PROVISIONING, Host::new("prov_young"));
    let site = Site::on_awx(&awx, "");
    let mut console = Terminal::open(&site, &[]);

    console
        .press("5")
        .see_line(&["stale", "7d"])
        .press("p")
        .see("Purge 12 hosts")
        .press("y")
        .see("type 12 first");

    assert_eq!(awx.host_names(PROVISIONING).len(), 13);
    console
        .press("12y")
        .see("12 of 12")
        .press(ENTER)
        .see_line(&["not stale  prov_young", "until it has"]);

    assert_eq!(awx.host_names(PROVISIONING), ["prov_young"]);
}

#[test]
fn the_types_view_names_the_checkbox_to_tick() {
    let awx = FakeAwx::start();
    awx.edit_template(PROVISION_LINUX, |template| template.ask_limit = false);
    let site = Site::on_awx(&awx, "");
    Terminal::open(&site, &[])
        .press("4")
        .see_line(&["RHEL", "error"])
        .see("ask_limit_on_launch");
}

#[test]
fn a_dead_controller_is_loud_saved_rows_are_marked_old_and_both_pass_by_themselves() {
    let awx = FakeAwx::start();
    running(&awx, "edge1");
    let site = Site::on_awx(&awx, "");
    let mut console = Terminal::open(&site, &[]);

    console.press("2").see("edge1").see("s ago");
    awx.go_down();
    console.see("DOWN, data").see("cannot reach").press("q").exit_code();

    let mut console = Terminal::open(&site, &[]);
    console.press("2").see_line(&["edge1", "old data"]).see("DOWN");
    awx.come_back();
    console
        .see("ok ")
        .see_no("old data")
        .see_no("cannot reach")
        .see_line(&["running", "edge1"]);
}

#[test]
fn a_callback_leads_to_its_job_its_host_and_back_to_its_timeline() {
    let awx = FakeAwx::start();
    awx.set_behavior(PROVISION_LINUX, Behavior::fail_task("Install nginx", "No package"));
    let mut fixture = Fixture::new(Site::on_awx(&awx, ""));
    fixture.send_callback("RHEL", 1);

    fixture
        .console
        .press("a")
        .see_line(&["Credentials", "Linux Default Root"])
        .press("y")
        .see_no("Approve 1")
        .see_line(&["failed", &machine(1).host]);
    fixture
        .console
        .press("l")
        .see("TASK [Install nginx]")
        .press("h")
        .see_line(&[&machine(1).host, "Provisioning Servers"]);
    fixture
        .console
        .press("t")
        .see("timeline")
        .see("fail · Install nginx: No package");
    fixture
        .console
        .press(ESC)
        .see("hosts matching")
        .press(ESC)
        .see("TASK [Install nginx]")
        .press(ESC)
        .see("Evidence");
}

#[test]
fn l_on_a_lasting_host_opens_the_output_of_its_last_job() {
    let awx = FakeAwx::start();
    let patching = Behavior::succeed().printing("kernel updated");
    awx.add_job(OutsideJob::new(PRODUCTION, "web*").behaving(patching));
    let site = Site::on_awx(&awx, "");
    let mut console = Terminal::open(&site, &[]);

    console
        .press("3")
        .see("Production")
        .filter("production")
        .press(ENTER)
        .see("db01")
        .press("l")
        .see("no job has run");

    console.filter("web02").press("l").see("kernel updated");
}
