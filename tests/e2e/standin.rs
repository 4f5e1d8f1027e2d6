//! Holds the AWX stand-in to recordings of the real server. Each test rebuilds the recorded site, ids included.

use serde_json::json;

use crate::support::awx::replay::{Caller, Replay};
use crate::support::awx::{
    Access, Behavior, Credential, FakeAwx, Host, Inventory, LINUX_ROOT, Node, Outcome, OutsideJob, PRODUCTION,
    PROVISION_LINUX, PROVISIONING, Task, Template, numbered_lines,
};

/// Adds an inventory with hosts numbered from `first_host`.
fn inventory(awx: &FakeAwx, id: u64, first_host: u64, hosts: &[&str]) {
    awx.set_next_id(id).add_inventory(Inventory::new("Scratch"));
    awx.set_next_id(first_host);
    for name in hosts {
        awx.add_host(id, Host::new(name));
    }
}

fn serial_template(awx: &FakeAwx) -> u64 {
    let behavior = Behavior::succeed().stay_running();
    awx.set_next_id(12).add_template(Template {
        allow_simultaneous: false,
        behavior,
        ..Template::new("Serial")
    })
}

#[test]
fn discovery() {
    Replay::load(&FakeAwx::start(), "discovery").finish();
}

#[test]
fn a_revoked_token_is_refused() {
    let awx = FakeAwx::start();
    let mut replay = Replay::load(awx.set_next_id(4), "tokens");
    replay.through("write token revokes itself");
    assert_eq!(awx.valid_tokens(), [awx.token()]);
    awx.revoke_tokens();
    replay.finish();
}

#[test]
fn errors_have_many_shapes() {
    let awx = FakeAwx::start();
    let mut replay = Replay::load(&awx, "errors");
    awx.revoke_tokens();
    replay.through("no credentials");
    awx.replace_token();
    for id in [PROVISIONING, PRODUCTION] {
        awx.edit_inventory(id, |inventory| inventory.access = Access::None);
    }
    replay.through("list the user may not read");
    awx.set_next_id(13).add_template(Template {
        access: Access::Read,
        ..Template::new("No Prompts")
    });
    inventory(&awx, 6, 100, &[]);
    replay.finish();
}

#[test]
fn paging_and_filters() {
    let awx = FakeAwx::start();
    inventory(&awx, 5, 9, &[]);
    for n in 0..2000 {
        let variables = json!({ "ansible_host": format!("192.0.2.{}", n % 100 + 1) });
        awx.add_host(
            5,
            Host::new(&format!("node{n:04}.example.com")).with_variables(variables),
        );
    }
    Replay::load(&awx, "paging").finish();
    let uncounted = Caller::new(&awx).get("inventories/5/hosts/?count_disabled=1&page_size=1000");
    assert_eq!((uncounted.get("count"), uncounted.get("next")), (None, None));
    assert_eq!(uncounted["results"].as_array().map(Vec::len), Some(200));
}

#[test]
fn names_repeat_across_organizations() {
    let awx = FakeAwx::start();
    let name = "Süd + Nord/東京 & Co";
    awx.set_next_id(8).add_inventory(Inventory::new(name));
    awx.add_inventory(Inventory {
        organization: "Lab".into(),
        ..Inventory::new(name)
    });
    Replay::load(&awx, "names").finish();
}

#[test]
fn host_writes() {
    let awx = FakeAwx::start();
    inventory(&awx, 6, 2011, &[]);
    Replay::load(&awx, "hosts").finish();
}

#[test]
fn any_active_job_locks_the_inventory_except_against_bulk_delete() {
    let awx = FakeAwx::start();
    inventory(
        &awx,
        10,
        2017,
        &["target", "bystander1", "bystander2", "bystander3", "t2"],
    );
    let behavior = Behavior::succeed().stay_running().events_held();
    let job = awx
        .set_next_id(9)
        .add_job(OutsideJob::new(10, "target").behaving(behavior));
    let mut replay = Replay::load(awx.set_next_id(2030), "delete-while-running");
    replay.through("the very host being provisioned");
    awx.finish_job(job);
    replay.through("right after the job ended");
    awx.save_events(job);
    replay.through("its host summary");

    let serial = serial_template(&awx);
    awx.launch_as("alice", serial, json!({}));
    let pending = awx
        .set_next_id(18)
        .launch_as("alice", serial, json!({ "inventory": 10, "limit": "t2" }));
    replay.through("while that job is pending");
    awx.cancel_job(pending);
    replay.finish();
}

#[test]
fn bulk_delete_is_all_or_nothing() {
    let awx = FakeAwx::start();
    inventory(&awx, 6, 6, &["b1", "b2", "b3"]);
    let mut replay = Replay::load(&awx, "bulk");
    replay.through("empty list");
    awx.edit_inventory(6, |inventory| inventory.access = Access::Use);
    replay.through("without inventory admin");
    awx.edit_inventory(6, |inventory| inventory.access = Access::Admin);
    replay.finish();
}

#[test]
fn the_final_status_comes_before_the_last_events() {
    let awx = FakeAwx::start();
    awx.set_next_id(4)
        .add_host(PROVISIONING, Host::new("prov-525400bb0001"));
    awx.set_behavior(PROVISION_LINUX, Behavior::succeed().stay_pending().events_held());
    let mut replay = Replay::load(awx.set_next_id(2), "launch-lifecycle");
    replay.through("status=pending");
    awx.start_job(2);
    replay.through("status=running");
    awx.finish_job(2);
    replay.through("event_processing_finished=False");

    let counters = |query: &str| Caller::new(&awx).column(&format!("jobs/2/job_events/{query}"), "counter");
    assert_eq!(counters("?order_by=counter"), [1, 2, 4, 5]);
    awx.save_events(2);
    assert_eq!(counters("?order_by=counter&counter__gt=2"), [3, 4, 5, 6]);
    assert_ne!(counters(""), counters("?order_by=counter"));
    replay.finish();
}

#[test]
fn a_field_without_its_prompt_is_dropped_and_the_job_runs_everywhere() {
    let awx = FakeAwx::start();
    awx.set_next_id(2)
        .add_credential(Credential::machine("Windows Default"));
    awx.set_next_id(13)
        .add_template(Template::new("No Prompts").without_prompts());
    Replay::load(awx.set_next_id(3), "ignored-fields").finish();
}

#[test]
fn credentials_must_cover_those_of_the_template() {
    let awx = FakeAwx::start();
    let windows = awx
        .set_next_id(2)
        .add_credential(Credential::machine("Windows Default"));
    awx.add_credential(Credential {
        asks_password: true,
        ..Credential::machine("Asks")
    });
    let vault = awx.add_credential(Credential::vault("Vault", None));
    awx.set_next_id(9).add_template(Template {
        credentials: vec![windows, vault],
        ..Template::new("Windows")
    });
    Replay::load(&awx, "credentials").finish();
}

#[test]
fn surveys_are_strict() {
    let awx = FakeAwx::start();
    let choices = ["RHEL", "Windows"];
    let survey = vec![
        json!({ "variable": "server_type", "type": "multiplechoice", "choices": choices, "required": true }),
        json!({ "variable": "ipaddress", "type": "text", "min": 7, "max": 45, "required": true }),
        json!({ "variable": "disks", "type": "integer", "min": 1, "max": 8, "default": 1 }),
        json!({ "variable": "join_password", "type": "password" }),
    ];
    awx.set_next_id(16).add_template(Template {
        survey,
        ask_limit: true,
        ..Template::new("Survey").without_prompts()
    });
    Replay::load(awx.set_next_id(6), "survey").finish();
}

#[test]
fn limits_are_checked_only_when_the_job_runs() {
    let awx = FakeAwx::start();
    inventory(&awx, 1, 100, &[]);
    inventory(&awx, 11, 100, &["00", "52-54-00-ab-cd-ef", "52:54:00:ab:cd:ef"]);
    awx.add_host(11, Host::new("disabled").disabled());
    let mut replay = Replay::load(awx.set_next_id(10), "limits");
    replay.through("limit: empty string");
    let ran_on = |job| awx.job(job).hosts.into_iter().map(|host| host.name).collect::<Vec<_>>();
    assert_eq!(ran_on(11), ["00"]);
    assert_eq!(ran_on(13), ["52:54:00:ab:cd:ef"]);
    assert_eq!(ran_on(14), ["52-54-00-ab-cd-ef"]);
    assert_eq!(ran_on(16).len(), 3);
    awx.set_next_id(19);
    replay.finish();
}

#[test]
fn a_job_reads_its_inventory_when_it_starts() {
    let awx = FakeAwx::start();
    inventory(&awx, 20, 2391, &["waiting-host"]);
    awx.launch_as("alice", serial_template(&awx), json!({}));
    let mut replay = Replay::load(awx.set_next_id(95), "host-removed-while-pending");
    replay.through("bulk delete");
    awx.finish_all_jobs();
    replay.finish();
}

#[test]
fn long_output_is_held_back() {
    let awx = FakeAwx::start();
    let noisy = Behavior::succeed().printing(&numbered_lines(1_200_000));
    awx.set_next_id(21)
        .add_job(OutsideJob::new(PRODUCTION, "web01*").behaving(noisy));
    Replay::load(&awx, "events-stdout").finish();

    let stdout = |query: &str| Caller::new(&awx).column(&format!("jobs/21/job_events/?counter=10{query}"), "stdout");
    let (cut, whole) = (stdout(""), stdout("&no_truncate=1"));
    let (cut, whole) = (cut[0].as_str().unwrap(), whole[0].as_str().unwrap());
    // The recorded event had this length and this ending.
    assert_eq!((cut.chars().count(), cut.ends_with("…\x1b[0m")), (1028, true));
    assert_eq!(whole.lines().count(), 50);
}

#[test]
fn cancel() {
    let awx = FakeAwx::start();
    let serial = serial_template(&awx);
    awx.set_next_id(17).launch_as("alice", serial, json!({}));
    awx.launch_as("alice", serial, json!({}));
    let mut replay = Replay::load(&awx, "cancel");
    replay.through("after canceling pending");
    awx.configure(|settings| settings.superuser = false);
    awx.edit_template(serial, |template| template.access = Access::Use);
    replay.through("did not start it");
    awx.configure(|settings| settings.superuser = true);
    replay.finish();
}

#[test]
fn relaunch_does_not_notice_that_the_host_is_gone() {
    let awx = FakeAwx::start();
    inventory(&awx, 14, 2035, &["good", "bad", "gone"]);
    awx.set_next_id(2).launch_as("alice", PROVISION_LINUX, json!({}));
    awx.next_jobs(
        PROVISION_LINUX,
        1,
        Behavior::fail_task("Install packages", "No package").stay_running(),
    );
    // A stand-in job ends the same way on all its hosts, so "good" stays out of this one.
    let body = json!({ "inventory": 14, "limit": "gone,bad", "extra_vars": { "request_id": "req-0003" } });
    let broken = awx.set_next_id(28).launch_as("alice", PROVISION_LINUX, body);
    let mut replay = Replay::load(&awx, "relaunch");
    replay.through("too early");
    awx.finish_job(broken);
    replay.through("of a successful job");
    awx.remove_host(2036);
    awx.remove_host(2037);
    awx.set_next_id(33)
        .launch_as("alice", PROVISION_LINUX, json!({ "inventory": 14, "limit": "temp" }));
    awx.set_next_id(35);
    replay.through("output of job 35");
    awx.remove_host(2035);
    awx.set_next_id(37);
    replay.finish();
}

#[test]
fn a_job_can_be_found_by_limit_but_not_by_variables() {
    let awx = FakeAwx::start();
    awx.add_finished_jobs(30);
    for _ in 0..6 {
        let body = json!({ "limit": "prov-525400bb0001", "extra_vars": { "request_id": "req-0004" } });
        awx.launch_as("alice", PROVISION_LINUX, body);
    }
    Replay::load(awx.set_next_id(42), "recovery").finish();
}

fn approval_workflow(awx: &FakeAwx) -> u64 {
    inventory(awx, 13, 2032, &["w1", "w2"]);
    let nodes = [Node::Approval("Approve new host"), Node::Template(PROVISION_LINUX)];
    awx.edit_template(PROVISION_LINUX, |template| template.name = "Provision RHEL".into());
    awx.set_next_id(18)
        .add_template(Template::workflow("Provision With Approval", nodes))
}

#[test]
fn workflow_approvals() {
    let awx = FakeAwx::start();
    let workflow = approval_workflow(&awx);
    let mut replay = Replay::load(awx.set_next_id(22), "workflow-approvals");
    replay.through("while the workflow waits");
    awx.edit_template(workflow, |template| template.access = Access::Read);
    replay.through("without the role");
    awx.edit_template(workflow, |template| template.access = Access::Use);
    replay.through("child job inherits");
    awx.launch_as("alice", workflow, json!({ "inventory": 13, "limit": "w1" }));
    replay.finish();
}

#[test]
fn unified_jobs_omits_approvals() {
    let awx = FakeAwx::start();
    let workflow = approval_workflow(&awx);
    awx.add_finished_jobs(1);
    awx.set_next_id(21)
        .add_job(OutsideJob::new(PROVISIONING, "prov-525400bb0001"));
    awx.launch_as("alice", workflow, json!({ "inventory": 13, "limit": "w1" }));
    Replay::load(&awx, "unified-jobs").finish();
}

#[test]
fn each_action_needs_its_role() {
    let awx = FakeAwx::start();
    awx.configure(|settings| settings.superuser = false);
    awx.edit_credential(LINUX_ROOT, |credential| credential.access = Access::None);
    awx.set_next_id(2).add_credential(Credential {
        access: Access::None,
        ..Credential::machine("Windows Default")
    });
    let template = Template {
        access: Access::Use,
        credentials: vec![LINUX_ROOT],
        ..Template::new("Slow")
    };
    awx.set_next_id(11).add_template(template);
    awx.set_next_id(15).add_inventory(Inventory {
        access: Access::None,
        ..Inventory::new("Least")
    });
    let mut replay = Replay::load(&awx, "least-privilege");
    replay.through("launch on another inventory");
    awx.edit_inventory(15, |inventory| inventory.access = Access::Use);
    replay.through("inventory Use");
    awx.edit_inventory(15, |inventory| inventory.access = Access::Admin);
    replay.through("inventory Admin");
    awx.set_next_id(30);
    replay.finish();
}

#[test]
fn the_controller_marks_its_own_errors_with_headers() {
    let awx = FakeAwx::start();
    let mut replay = Replay::load(&awx, "headers");
    replay.through("not allowed");
    awx.revoke_tokens();
    replay.finish();
}

#[test]
fn an_ignored_unreachable_task_counts_as_ok() {
    let awx = FakeAwx::start();
    inventory(&awx, 5, 10, &["prov_a"]);
    let tasks = [
        Task::IgnoredUnreachable("ansible.builtin.ping"),
        Task::Ok("ansible.builtin.debug"),
        Task::Ok("ansible.builtin.set_fact"),
        Task::Delegated("ansible.builtin.command"),
    ];
    awx.set_next_id(24);
    for tasks in [&tasks[..1], &tasks] {
        awx.add_job(OutsideJob::new(5, "prov_a").behaving(Behavior::tasks(tasks)));
    }
    Replay::load(&awx, "ignored-unreachable").finish();
}

#[test]
fn a_workflow_whose_failure_node_succeeds_is_successful() {
    let awx = FakeAwx::start();
    let behavior = Behavior::ending(Outcome::SyntaxError);
    let broken = awx.set_next_id(34).add_template(Template {
        behavior,
        ..Template::new("Broken")
    });
    let sound = awx.add_template(Template::new("Sound"));
    let nodes = [Node::Template(broken), Node::OnFailure(sound), Node::Template(sound)];
    let workflow = awx.add_template(Template::workflow("Build", nodes));
    awx.set_next_id(26)
        .launch_as("alice", workflow, json!({ "limit": "web01.example.com" }));
    Replay::load(&awx, "failure-node").finish();
}

#[test]
fn only_some_routes_show_parent_groups() {
    let awx = FakeAwx::start();
    inventory(&awx, 5, 10, &[]);
    awx.add_host(5, Host::new("prov_a").in_group("web"));
    awx.nest_group(5, "linux", "web");
    Replay::load(&awx, "parent-groups").finish();
}
