//! Adding a type with flags: what is checked on the controller, what is created there, and who may do it.

use serde_json::json;

use super::*;
use crate::support::awx::{Credential, Fault, Inventory, Node, PROVISION_LINUX, PROVISIONING, Template};
use crate::support::rig::{Rig, only_launch};
use crate::support::{assert_contains, column, wait_until};
use crate::team::shared::{API, Api};

const WEB: &str = "web --template 'Provision Linux'";

#[test]
fn a_running_engine_provisions_with_a_type_and_an_inventory_that_were_just_made() {
    let awx = FakeAwx::start();
    let rig = Rig::new(logged_in(&awx, ""));

    let flags = "--credential 'Linux Default Root' --inventory Staging --create-inventory --var disks=2 --json";
    let added = add(&rig, &format!("{WEB} {flags}")).expect(0, "").json();

    let fields = ["name", "health", "inventory", "created_inventory", "replaced"].map(|key| added[key].clone());
    assert_eq!(json!(fields), json!(["web", "ok", "Staging", "Staging", false]));
    assert_eq!(
        type_tables(&rig),
        "[types.web]\ntemplate = \"Provision Linux\"\ncredentials = [\"Linux Default Root\"]\n\
         inventory = \"Staging\"\n\n[types.web.extra_vars]\ndisks = 2\n"
    );
    assert_eq!(
        trail(&rig)[1..],
        [
            "tester intent Staging",
            "tester create_inventory Staging",
            "tester intent web",
            "tester add_type web",
            "tester reload_config config.toml"
        ]
    );
    rig.provision("web", 1).1.expect(0, "done");
    assert_eq!(only_launch(&awx).extra_vars["disks"], 2);

    add(
        &rig,
        "db --template 'Provision Linux' --inventory Staging --create-inventory",
    )
    .expect(0, "added type db");
    assert_eq!(
        awx.requests_to("POST", "/inventories/").len(),
        2,
        "one inventory and one host"
    );
}

#[test]
fn a_name_that_the_controller_cannot_use_changes_nothing() {
    let awx = FakeAwx::start();
    awx.add_template(Template::workflow("Build", [Node::Template(PROVISION_LINUX)]));
    awx.add_inventory(Inventory {
        kind: "smart",
        ..Inventory::new("Everything")
    });
    awx.add_credential(Credential {
        asks_password: true,
        ..Credential::machine("Typed")
    });
    let site = logged_in(&awx, "");

    let create = "--inventory New --create-inventory";
    for (line, words) in [
        (
            format!("web --template 'provision linx' {create}"),
            "did you mean `Provision Linux`?",
        ),
        ("web --template Build".into(), "give it as --workflow"),
        (
            format!("{WEB} --credential Absent {create}"),
            "no credential named `Absent`",
        ),
        (format!("{WEB} --credential Typed"), "asks for a password at launch"),
        (format!("{WEB} --inventory New"), "give --create-inventory"),
        (
            format!("{WEB} --inventory Everything --create-inventory"),
            "smart inventory",
        ),
        (format!("{WEB} --organization Absent"), "in organization Absent"),
    ] {
        refused(&site, &line, 1, words);
    }
    assert!(awx.requests().iter().all(|request| request.method == "GET"));
    add(&site, "web --workflow Build").expect(0, "added type web");
}

#[test]
fn bad_flags_are_refused_and_a_secret_among_them_is_not_echoed() {
    let site = Site::new("");
    site.write("site.yml", "");

    for (line, words) in [
        ("", "give the type's name"),
        ("web", "one of --template"),
        ("web --command true --playbook site.yml", "cannot be used with"),
        ("web --command true --group web", "--handover-inventory"),
        ("web --command true --create-inventory", "cannot be used with"),
        ("web --command ''", "name a program"),
        ("'{web}' --command true", "no braces"),
        ("' ' --command true", "plain text"),
        ("web --playbook absent.yml", "there is no playbook absent.yml"),
        ("web --template T", "hostgate login"),
        ("web --command true --var server_type=x", "set by hostgate"),
        ("web --command true --var db_password=hunter2", "looks like a secret"),
        (
            "web --command true --var 'db={\"token\": \"hunter2\"}'",
            "looks like a secret",
        ),
        ("web --command true --var hunter2", "NAME=VALUE"),
        ("web --playbook site.yml --private-key hunter2", "give a reference"),
    ] {
        let ran = refused(&site, line, 2, words);
        assert!(!ran.err.contains("hunter2"), "{ran:?}");
    }
}

#[test]
fn a_type_whose_template_needs_a_tick_is_added_and_the_command_fails_with_the_fix() {
    let awx = FakeAwx::start();
    awx.edit_template(PROVISION_LINUX, |template| template.ask_limit = false);
    let site = logged_in(&awx, "");

    let ran = add(&site, WEB).expect(1, "ask_limit_on_launch");

    assert_contains(&ran.out, "added type web");
    awx.edit_template(PROVISION_LINUX, |template| template.ask_limit = true);
    assert_eq!(column(&site.json(&["types"]), "health"), ["ok"]);
}

#[test]
fn a_name_in_two_organizations_needs_one_named_and_the_inventory_is_created_there() {
    let awx = FakeAwx::start();
    awx.add_template(Template {
        organization: "Lab".into(),
        ..Template::new("Provision Linux")
    });
    let site = logged_in(&awx, "");

    refused(&site, WEB, 1, "(in Default, Lab); say which with --organization");
    add(&site, &format!("{WEB} --organization Lab --create-inventory")).expect(0, "created the inventory");

    assert_contains(&type_tables(&site), "organization = \"Lab\"");
    assert_eq!(awx.requests_to("POST", "/inventories/")[0].json()["organization"], 2);
}

#[test]
fn the_trail_says_what_became_of_an_inventory_that_was_refused_or_whose_answer_was_lost() {
    let awx = FakeAwx::start();
    let site = logged_in(&awx, "");
    let line = format!("{WEB} --inventory New --create-inventory");

    awx.configure(|settings| settings.superuser = false);
    refused(&site, &line, 1, "give it the Inventory Admin role");
    awx.configure(|settings| settings.superuser = true);
    awx.fault_next(1, "POST", "/inventories/", Fault::Status(502));
    refused(&site, &line, 1, "502");
    awx.fault_next(1, "POST", "/inventories/", Fault::ActThenDrop);
    add(&site, &line).expect(0, "created the inventory New");

    let results: Vec<_> = trail(&site)
        .into_iter()
        .filter(|entry| !entry.contains("intent"))
        .collect();
    assert_eq!(
        results[..3],
        ["tester error New", "tester error New", "tester create_inventory New"]
    );
    assert_eq!(awx.requests_to("POST", "/inventories/").len(), 3);
}

#[test]
fn an_engine_that_is_killed_while_it_creates_the_inventory_records_it_after_its_restart() {
    let awx = FakeAwx::start();
    let site = logged_in(&awx, "");
    let (server, hold) = (site.serve(), awx.hold_after("POST", "/inventories/"));

    std::thread::scope(|scope| {
        scope.spawn(|| refused(&site, &format!("{WEB} --inventory New --create-inventory"), 1, ""));
        hold.wait();
        drop(server);
    });
    hold.release();
    let _server = site.serve();

    wait_until("the result is on record", || {
        trail(&site) == ["tester intent New", "tester create_inventory New"]
    });
}

#[test]
fn it_is_refused_when_read_only_and_over_the_network_even_to_an_admin_who_sends_the_requests() {
    let awx = FakeAwx::start();
    let site = logged_in(&awx, API);
    let (_server, admin) = (site.serve(), site.token(&["ada", "--role", "admin"]));
    let (api, config) = (Api::of(&site), site.read("config.toml"));

    refused(&site, &format!("{WEB} --read-only"), 1, "read-only");
    let jump = api.jump_host(&admin);
    refused(&jump, WEB, 1, "run this on the server");
    refused(&jump, "web --command true", 1, "run this on the server");
    for request in [
        json!({"create_inventory": {"name": "New", "organization": "Default", "server_type": "web"}}),
        json!({"list_type_choices": {"check_templates": true}}),
        json!({"list_groups": {"inventory": "Production"}}),
        json!({"check_type": {"name": "web"}}),
    ] {
        let (status, answer) = api.ask(&admin, &request);
        assert_eq!((status, &answer["code"]), (409, &json!("local_only")), "{request}");
    }

    assert_eq!(site.read("config.toml"), config);
    assert!(awx.requests_to("POST", "/").is_empty());
}

#[test]
fn the_first_types_inventory_becomes_the_default_only_in_place_of_a_built_in_one_that_is_missing() {
    let add_first_type = |awx: &FakeAwx, settings: &str| {
        let site = logged_in(awx, settings);
        add(&site, &format!("{WEB} --inventory Staging --create-inventory")).expect(0, "added type web");
        let defaults = site.read("config.toml").replace(&type_tables(&site), "");
        (site, defaults)
    };

    let awx = FakeAwx::start();
    let (_, defaults) = add_first_type(&awx, "");
    assert!(!defaults.contains("inventory"), "{defaults}");

    awx.edit_inventory(PROVISIONING, |inventory| inventory.name = "Renamed".into());
    let (site, defaults) = add_first_type(&awx, "");
    assert_contains(&defaults, "inventory = \"Staging\"");
    let doctor = site.run(&["doctor"]).expect(0, "Staging");
    assert!(!doctor.out.contains("Provisioning Servers"), "{}", doctor.out);
    site.run(&["purge", "--yes"]).expect(0, "");

    let (_, defaults) = add_first_type(&awx, "inventory = \"Later\"\n");
    assert_contains(&defaults, "inventory = \"Later\"");
}
