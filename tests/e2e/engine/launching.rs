//! What is sent to the controller at a launch, and when nothing is.

use serde_json::json;

use super::{LAUNCH, NO_HOSTS, Rig, only_launch, text};
use crate::support::awx::{Behavior, Credential, Host, Node, OutsideJob, PROVISION_LINUX, PROVISIONING, Template};
use crate::support::site::machine;
use crate::support::{assert_contains, column};

#[test]
fn six_overlapping_servers_each_get_one_job_and_leave_no_host_while_another_job_runs() {
    let (awx, rig) = Rig::behaving(Behavior::succeed().stay_running(), "");
    awx.add_host(PROVISIONING, Host::new("bastion"));
    let unrelated = awx.add_job(OutsideJob::new(PROVISIONING, "bastion"));
    let ids: Vec<String> = (1..=6).map(|number| rig.start("RHEL", number)).collect();
    let jobs = awx.wait_for_launches(6);

    // The first to finish is removed while the other five still run.
    let first = jobs.iter().find(|job| job.limit == machine(1).host).unwrap();
    awx.finish_job(first.id);
    rig.wait_for(&ids[0], "cleanup", "removed");
    assert_eq!(awx.host_names(PROVISIONING).len(), 6);
    jobs.iter().for_each(|job| awx.finish_job(job.id));

    for (id, number) in ids.iter().zip(1..) {
        let callback = rig.wait_for(id, "cleanup", "removed");
        assert_eq!(callback["state"], "done");
        let own: Vec<_> = awx
            .launches()
            .into_iter()
            .filter(|job| job.limit == machine(number).host)
            .collect();
        assert_eq!((own.len(), own[0].hosts.len()), (1, 1));
        assert_eq!(own[0].hosts[0].variable("ansible_host"), machine(number).ip);
    }
    assert_eq!(awx.host_names(PROVISIONING), ["bastion"]);
    assert_eq!(awx.job(unrelated).status, "running");
}

#[test]
fn a_template_that_would_not_do_as_told_is_never_launched_and_the_setting_is_named() {
    let (awx, rig) = Rig::on_awx("[jobs]\npause_after_failures = 0");
    let sound = || Template::new("Provision Linux");
    let faulty = [
        (
            Template {
                ask_limit: false,
                ..sound()
            },
            "ask_limit_on_launch",
        ),
        (
            Template {
                ask_inventory: false,
                ..sound()
            },
            "ask_inventory_on_launch",
        ),
        (
            Template {
                ask_variables: false,
                ..sound()
            },
            "ask_variables_on_launch",
        ),
        (
            Template {
                ask_credential: false,
                ..sound()
            },
            "ask_credential_on_launch",
        ),
        (
            Template {
                check_mode: true,
                ..sound()
            },
            "set Job Type to Run",
        ),
        (Template { slices: 3, ..sound() }, "set Job Slicing to 1"),
    ];
    for ((faulty, setting), number) in faulty.into_iter().zip(1..) {
        awx.edit_template(PROVISION_LINUX, |template| *template = faulty);
        rig.provision("RHEL", number).1.expect(1, setting);
    }
    assert!(
        awx.requests_to("POST", "").is_empty(),
        "no host was added and nothing was launched"
    );
}

#[test]
fn a_template_that_already_uses_our_inventory_need_not_prompt_for_it() {
    let (awx, rig) = Rig::on_awx("extra_vars = { site = \"north\" }");
    awx.edit_template(PROVISION_LINUX, |template| {
        (template.ask_inventory, template.inventory) = (false, Some(PROVISIONING))
    });
    rig.provision("RHEL", 1).1.expect(0, "done");
    let job = only_launch(&awx);
    assert_eq!(job.body["inventory"], json!(null));
    assert_eq!(
        (text(&job.extra_vars["site"]), text(&job.extra_vars["macaddress"])),
        ("north", "52:54:00:00:00:01")
    );
}

#[test]
fn a_launch_whose_limit_was_ignored_is_canceled_at_once_and_pauses_its_type() {
    let (awx, rig) = Rig::behaving(Behavior::succeed().stay_running(), "");
    awx.edit_template(PROVISION_LINUX, |template| {
        (template.ask_limit, template.claims_all_prompts) = (false, true)
    });
    rig.provision("RHEL", 1).1.expect(1, "the controller ignored our limit");
    assert_eq!(only_launch(&awx).status, "canceled");
    assert_eq!(column(&rig.json(&["status"])["pauses"], "server_type"), ["RHEL"]);
}

#[test]
fn the_types_credential_replaces_the_templates_of_its_kind_and_the_rest_are_kept() {
    let (awx, rig) = Rig::on_awx("");
    let machine = awx.add_credential(Credential::machine("Old Root"));
    let vault = awx.add_credential(Credential::vault("Vault", None));
    awx.edit_template(PROVISION_LINUX, |template| template.credentials = vec![machine, vault]);
    rig.provision("RHEL", 1).1.expect(0, "done");
    assert_eq!(
        only_launch(&awx).body["credentials"],
        json!([crate::support::awx::LINUX_ROOT, vault])
    );
}

#[test]
fn a_name_in_two_organizations_is_refused_with_both_until_one_is_chosen() {
    let (awx, rig) = Rig::on_awx("");
    let twin = awx.add_credential(Credential {
        organization: "Lab".into(),
        ..Credential::machine("Linux Default Root")
    });
    let (id, refused) = rig.provision("RHEL", 1);
    refused.expect(1, &format!("id 1 in Default, id {twin} in Lab"));
    assert!(awx.launches().is_empty());

    rig.edit_config("[types.RHEL]", "[types.RHEL]\norganization = \"Default\"");
    rig.run(&["relaunch", &id, "--wait"]).expect(0, "done");
    assert_eq!(only_launch(&awx).credentials, [1]);
}

#[test]
fn a_survey_gets_only_its_variables_and_the_marker_rides_in_the_limit() {
    let (awx, rig) = Rig::on_awx("extra_vars = { disks = 2, site = \"north\" }");
    awx.edit_template(PROVISION_LINUX, |template| {
        template.ask_variables = false;
        template.survey = vec![
            json!({"variable": "server_type", "type": "text", "required": true}),
            json!({"variable": "disks", "type": "integer", "required": true}),
        ];
    });
    awx.fault_next(1, "POST", LAUNCH, crate::support::awx::Fault::ActThenDrop);
    rig.provision("RHEL", 1).1.expect(0, "done");
    let job = only_launch(&awx);
    assert_eq!(job.body["extra_vars"], json!({"server_type": "RHEL", "disks": 2}));
    assert!(job.limit.starts_with("prov_525400000001,!hostgate-"), "{}", job.limit);
}

#[test]
fn a_workflow_runs_on_the_one_host_and_is_refused_if_a_node_would_drop_the_limit() {
    let (awx, rig) = Rig::on_awx("[types.full]\nworkflow = \"Onboard\"");
    let harden = awx.add_template(Template::new("Harden"));
    let inner = awx.add_template(Template::workflow("Finish", [Node::Template(harden)]));
    let nodes = [
        Node::ProjectSync("Playbooks"),
        Node::Template(PROVISION_LINUX),
        Node::Template(inner),
    ];
    awx.add_template(Template::workflow("Onboard", nodes));
    awx.fault_next(1, "POST", LAUNCH, crate::support::awx::Fault::ActThenDrop);
    let (id, ran) = rig.provision("full", 1);
    ran.expect(0, "done");
    let ran_on: Vec<_> = awx
        .jobs()
        .into_iter()
        .flat_map(|job| job.hosts)
        .map(|host| host.name)
        .collect();
    assert_eq!(ran_on, [machine(1).host, machine(1).host]);
    assert_eq!(awx.host_names(PROVISIONING), NO_HOSTS);
    assert_contains(&rig.run(&["logs", &id]).out, "Provision Linux");

    awx.set_behavior(harden, Behavior::fail_task("Lock root", "no such user"));
    rig.provision("full", 2).1.expect(1, "Lock root: no such user");

    awx.edit_template(harden, |template| template.ask_limit = false);
    rig.provision("full", 3)
        .1
        .expect(1, "node `Harden`: it would run on every host")
        .expect(1, "ask_limit_on_launch");
    assert_eq!(awx.launches().len(), 2);
}

#[test]
fn a_foreign_host_of_our_name_is_replaced_only_once_no_job_may_be_using_it() {
    let (awx, rig) = Rig::on_awx("");
    let foreign = Host::new(&machine(1).host).with_variables(json!({"ansible_host": "127.9.9.9", "role": "db"}));
    let foreign = awx.add_host(PROVISIONING, foreign);
    let user = awx.add_job(OutsideJob::new(PROVISIONING, &machine(1).host));
    let id = rig.call("RHEL", 1);
    rig.run(&["show", &id]).expect(0, "already holds a host of this name");
    rig.run(&["approve", &id]).expect(0, "");
    rig.wait_for(&id, "reason", &format!("job awx:{user} may be using it"));
    assert_eq!(awx.hosts(PROVISIONING)[0].id, foreign);
    assert!(awx.launches().is_empty());

    awx.finish_job(user);
    let done = rig.ends(&id, "done", "");
    assert!(column(&done["timeline"], "action").contains(&"replace_host".into()));
    let used = &only_launch(&awx).hosts[0];
    assert_eq!(
        (used.variable("ansible_host"), used.variable("role")),
        (json!("127.1.0.1"), json!(null))
    );
}

#[test]
fn a_machine_costs_the_controller_a_fixed_number_of_requests() {
    let (awx, rig) = Rig::on_awx("");
    rig.provision("RHEL", 1).1.expect(0, "done");
    let before = awx.requests().len();
    rig.provision("RHEL", 2).1.expect(0, "done");
    // The polls, and the reading of lasting inventories for the notices of whichever calls wait at that moment.
    let shared = [
        "or__id__gt",
        "workflow_approvals",
        "inventories/?order_by",
        "name=Production",
        "inventories/3/",
    ];
    let is_shared = |target: &str| shared.iter().any(|part| target.contains(part));
    let own: Vec<_> = awx
        .requests()
        .split_off(before)
        .into_iter()
        .filter(|request| !is_shared(&request.target))
        .collect();
    // The inventory, the credential and the prompts; add and launch; the job and its summary;
    // the host, the active jobs, the host once more and the delete.
    assert_eq!(own.len(), 11, "{own:#?}");
}

#[test]
fn a_template_that_stops_asking_for_a_limit_launches_nothing_though_it_passed_before() {
    let (awx, rig) = Rig::on_awx("");
    let first = rig.provision("RHEL", 1).0;
    rig.wait_for(&first, "cleanup", "removed");
    awx.edit_template(PROVISION_LINUX, |template| template.ask_limit = false);

    let id = rig.start("RHEL", 2);
    rig.ends(&id, "failed", "ask_limit_on_launch");
    assert_eq!(awx.launches().len(), 1);

    awx.edit_template(PROVISION_LINUX, |template| template.ask_limit = true);
    rig.run(&["relaunch", &id, "--wait"]).expect(0, "done");
    rig.wait_for(&id, "cleanup", "removed");
    assert_eq!(awx.host_names(PROVISIONING), NO_HOSTS);
}
