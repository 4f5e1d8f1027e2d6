//! A type with several stages.

use super::*;
use crate::support::awx::{Behavior, PROVISION_LINUX, Template};
use crate::support::site::Site;
use crate::support::wait_until;

const THREE_STAGES: &str = r#"then = [
    { template = "Harden" },
    { command = ["sh", "-c", "echo \"$HOSTGATE_NAME $HOSTGATE_VAR_RACK\" >> registered"] },
]
"#;

fn with_three_stages() -> (FakeAwx, Rig, u64) {
    let (awx, rig) = with_group_web(&format!("{THREE_STAGES}{TO_WEB}"));
    let harden = awx.add_template(Template::new("Harden"));
    (awx, rig, harden)
}

fn launched(awx: &FakeAwx) -> Vec<String> {
    awx.launches().into_iter().map(|job| job.name).collect()
}

#[test]
fn stages_run_in_order_across_backends_and_pass_their_artifacts_on_as_data() {
    let (awx, rig, harden) = with_three_stages();
    let stats =
        json!({"rack": "{{ 7*7 }} $(id)", "ansible_host": "10.9.9.9", "server_type": "other", "api_token": "hunter2"});
    awx.set_behavior(PROVISION_LINUX, Behavior::succeed().setting_stats(stats));
    awx.set_behavior(harden, Behavior::succeed().stay_running());

    let id = rig.start("RHEL", 1);
    wait_until("the row names the stage", || {
        text(&rig.callback(&id)["reason"]).starts_with("2 of 3: awx:")
    });
    assert_eq!(rig.callback(&id)["stage"], json!({"number": 2, "of": 3}));
    awx.finish_all_jobs();

    let callback = rig.wait_for(&id, "cleanup", "removed");
    assert_eq!(rig.read("registered"), "web01 {{ 7*7 }} $(id)\n");
    let second = &awx.launches()[1];
    assert_eq!(second.limit, machine(1).host);
    let given = ["rack", "ansible_host", "server_type", "api_token"].map(|name| second.extra_vars[name].clone());
    assert_eq!(json!(given), json!(["{{ 7*7 }} $(id)", null, "RHEL", null]));
    assert_contains(
        text(&callback["reason"]),
        "not passed on: `ansible_host`, `server_type`",
    );
    assert!(!callback.to_string().contains("hunter2"));

    assert_eq!(callback["jobs"].as_array().unwrap().len(), 3);
    wait_until("both temporary hosts are gone", || {
        awx.host_names(PROVISIONING).is_empty() && rig.json(&["hosts", "local"]) == json!([])
    });
}

#[test]
fn a_controller_that_would_evaluate_an_artifact_is_not_sent_it() {
    let (awx, rig, _) = with_three_stages();
    awx.configure(|settings| settings.jinja_in_extra_vars = "always");
    awx.set_behavior(
        PROVISION_LINUX,
        Behavior::succeed().setting_stats(json!({"rack": "{{ 7*7 }}"})),
    );

    rig.provision("RHEL", 1).1.expect(1, "ALLOW_JINJA_IN_EXTRA_VARS");

    assert_eq!(launched(&awx), ["Provision Linux"]);
}

#[test]
fn a_failure_names_its_stage_and_a_relaunch_goes_on_from_there_with_the_artifacts() {
    let (awx, rig, harden) = with_three_stages();
    awx.set_behavior(
        PROVISION_LINUX,
        Behavior::succeed().setting_stats(json!({"rack": "r7"})),
    );
    awx.next_jobs(harden, 2, Behavior::fail_task("Close ports", "no firewall"));

    let (id, ran) = rig.provision("RHEL", 1);
    ran.expect(1, "stage 2 of 3 (Harden): Close ports: no firewall");
    assert_eq!(
        (awx.host_names(PROVISIONING).len(), awx.host_names(PRODUCTION).len()),
        (1, 0)
    );
    rig.run(&["relaunch", &id, "--from-start", "--wait"])
        .expect(1, "stage 2 of 3");
    rig.run(&["relaunch", &id, "--wait"]).expect(0, "now web01");

    assert_eq!(
        launched(&awx),
        ["Provision Linux", "Harden", "Provision Linux", "Harden", "Harden"]
    );
    assert_eq!(rig.read("registered"), "web01 r7\n");
    wait_until("the temporary host is gone", || awx.host_names(PROVISIONING).is_empty());
}

#[test]
fn a_stage_that_does_nothing_on_the_machine_fails_it() {
    let (awx, rig, harden) = with_three_stages();
    awx.set_behavior(harden, Behavior::touch_nothing());

    rig.provision("RHEL", 1)
        .1
        .expect(1, "stage 2 of 3 (Harden): nothing ran");

    assert_eq!(
        (rig.read("registered"), awx.host_names(PRODUCTION)),
        (String::new(), Vec::new())
    );
}

#[test]
fn a_cancel_stops_the_later_stages_and_a_reload_changes_none_that_was_approved() {
    let (awx, rig, harden) = with_three_stages();
    awx.set_behavior(PROVISION_LINUX, Behavior::succeed().stay_running());
    let ((canceled, _), (kept, _)) = (rig.start_job("RHEL", 1), rig.start_job("RHEL", 2));
    awx.add_template(Template::new("Other"));
    rig.edit_config("\"Harden\"", "\"Other\"");
    wait_until("the config is reloaded", || rig.run(&["types"]).out.contains("Other"));

    rig.json(&["cancel", &canceled]);
    rig.wait_for(&canceled, "state", "canceled");
    awx.finish_all_jobs();
    rig.ends(&kept, "done", "now web02");

    let later = Vec::from_iter(awx.launches().into_iter().skip(2).map(|job| (job.template, job.limit)));
    assert_eq!(later, [(Some(harden), machine(2).host)]);
}

#[test]
fn a_relaunch_does_not_guess_where_to_go_on_once_the_finished_stages_have_changed() {
    let (awx, rig, harden) = with_three_stages();
    awx.next_jobs(harden, 1, Behavior::fail_task("Close ports", "no firewall"));
    let (id, _) = rig.provision("RHEL", 1);
    awx.add_template(Template::new("Other"));
    rig.edit_config("\"Provision Linux\"", "\"Other\"");
    wait_until("the config is reloaded", || rig.run(&["types"]).out.contains("Other"));

    rig.run(&["relaunch", &id]).expect(1, "--from-start");
    rig.run(&["relaunch", &id, "--from-start", "--wait"])
        .expect(0, "now web01");
}

#[test]
fn a_pause_holds_the_next_stage() {
    let (awx, rig, _) = with_three_stages();
    awx.set_behavior(PROVISION_LINUX, Behavior::succeed().stay_running());
    let (id, _) = rig.start_job("RHEL", 1);

    rig.json(&["pause"]);
    awx.finish_all_jobs();
    wait_until("the second stage waits", || {
        text(&rig.callback(&id)["reason"]).starts_with("2 of 3: all launches are paused")
    });
    assert_eq!(launched(&awx), ["Provision Linux"]);

    rig.json(&["resume"]);
    rig.ends(&id, "done", "now web01");
}

#[test]
fn doctor_checks_every_stage_and_a_mistake_names_its_stage() {
    let (_awx, rig) = with_group_web(THREE_STAGES);
    rig.run(&["doctor"]).expect(1, "stage 2: template");

    let awx = FakeAwx::start();
    for (stages, words) in [
        ("{ template = 'A' }, {}", "stage 3"),
        ("{ template = 'A', command = ['true'] }", "stage 2"),
        ("{ templat = 'A' }", "template"),
    ] {
        Site::on_awx(&awx, &format!("then = [{stages}]"))
            .run(&["types"])
            .expect(2, words);
    }
}
