//! `doctor` names the checkbox, role or line to fix, before any machine calls.

#[cfg(unix)]
use std::os::unix::fs::PermissionsExt;

use serde_json::json;

use super::{row, text};
use crate::support::awx::{Access, Credential, FakeAwx, LINUX_ROOT, PROVISION_LINUX, PROVISIONING, Template};
use crate::support::site::Site;
use crate::support::{assert_contains, column};

/// Checks that after `spoil`, the finding for `check` is an error that says `words`.
#[track_caller]
fn names(check: &str, words: &str, spoil: impl FnOnce(&FakeAwx, &Site)) {
    let awx = FakeAwx::start();
    let site = Site::on_awx(&awx, "");
    spoil(&awx, &site);
    let findings = site.run(&["doctor", "--json"]).expect(1, "").json();
    let finding = row(&findings, "check", check);
    assert_eq!(finding["status"], "error");
    assert_contains(text(&finding["message"]), words);
}

#[track_caller]
fn names_in_template(words: &str, spoil: impl FnOnce(&mut Template)) {
    names("type RHEL: template", words, |awx, _| {
        awx.edit_template(PROVISION_LINUX, spoil)
    });
}

#[test]
fn a_sound_site_passes_with_advice_and_nothing_is_changed() {
    let awx = FakeAwx::start();
    awx.edit_template(PROVISION_LINUX, |template| template.allow_simultaneous = false);
    let findings = Site::on_awx(&awx, "").json(&["doctor"]);
    for check in [
        "config",
        "keyring",
        "controller",
        "tls",
        "login",
        "inventory",
        "type RHEL: template",
    ] {
        assert_eq!(row(&findings, "check", check)["status"], "ok");
    }
    assert_contains(text(&row(&findings, "status", "warning")["message"]), "Concurrent Jobs");
    assert_contains(
        text(&row(&findings, "check", "type RHEL: default limit")["message"]),
        "matches nothing",
    );
    assert!(awx.requests().iter().all(|request| request.method == "GET"));
}

#[test]
fn each_checkbox_is_named() {
    names_in_template("\"Prompt on launch\" beside Limit", |template| {
        template.ask_limit = false
    });
    names_in_template("beside Variables", |template| template.ask_variables = false);
    names_in_template("beside Inventory", |template| template.ask_inventory = false);
    names_in_template("beside Credentials", |template| template.ask_credential = false);
    names_in_template("Job Type", |template| template.check_mode = true);
    names_in_template("Job Slicing", |template| template.slices = 2);
    names_in_template("survey requires disks", |template| {
        template.survey = vec![json!({"variable": "disks", "type": "integer", "required": true})];
    });
}

#[test]
fn each_missing_role_is_named() {
    names_in_template("Execute role on template Provision Linux", |template| {
        template.access = Access::Read
    });
    names_in_template("give the account the Execute role", |template| {
        template.access = Access::None
    });
    names("inventory", "Admin role", |awx, _| {
        awx.edit_inventory(PROVISIONING, |inventory| inventory.access = Access::Use)
    });
    names(
        "type RHEL: template",
        "Use role on credential Linux Default Root",
        |awx, _| {
            awx.edit_template(PROVISION_LINUX, |template| template.credentials.clear());
            awx.edit_credential(LINUX_ROOT, |credential| credential.access = Access::Read);
        },
    );
}

#[test]
#[cfg(unix)]
fn objects_that_cannot_serve_are_named() {
    names("inventory", "smart", |awx, _| {
        awx.edit_inventory(PROVISIONING, |inventory| inventory.kind = "smart")
    });
    names("type RHEL: template", "asks for a password", |awx, _| {
        awx.edit_credential(LINUX_ROOT, |credential| credential.asks_password = true);
    });
    names("type RHEL: template", "of the same type", |awx, site| {
        awx.add_credential(Credential::machine("Other Root"));
        site.edit_config("credentials = [", "credentials = [\"Other Root\", ");
    });
    names("type lab: program", "does not exist", |_, site| {
        site.configure("[types.lab]\nplaybook = \"base.yml\"")
    });
}

#[test]
fn a_link_that_does_not_work_is_named() {
    names("login", "hostgate login", |awx, _| awx.revoke_tokens());
    names("login", "AWX_TOKEN is not set", |_, site| {
        site.edit_config("file:awx-token", "env:AWX_TOKEN")
    });
    names("controller", "cannot reach", |awx, _| awx.go_down());
}

#[test]
fn a_bad_config_is_a_finding_and_exit_2() {
    let findings = Site::new("[jobs]\nmax_runing = 3")
        .run(&["doctor", "--json"])
        .expect(2, "max_running")
        .json();
    assert_eq!(column(&findings, "check"), ["config"]);
}

#[test]
#[cfg(unix)]
fn a_types_key_that_every_user_can_read_is_named() {
    let site = Site::new("[types.lab]\nplaybook = \"base.yml\"\nconnection.private_key = \"file:lab.key\"");
    std::fs::set_permissions(site.write("lab.key", "key"), PermissionsExt::from_mode(0o644)).unwrap();
    let findings = site.run(&["doctor", "--json"]).json();
    assert_contains(
        text(&row(&findings, "check", "secrets")["message"]),
        "every user can read file:lab.key",
    );
}
