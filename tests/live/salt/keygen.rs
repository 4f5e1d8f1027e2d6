//! The Terraform example of docs/salt.md: from OpenTofu's `external` source to a minion that answers.

use serde_json::{Value, json};

use super::Master;
use crate::programs::{installed, program, run, source};
use crate::support::site::{BINARY, Ran, Site};

const ID: &str = "web1.dc1.internal";

fn tofu(site: &Site, args: &[&str]) -> Ran {
    let ours = std::path::Path::new(BINARY).parent().unwrap().display();
    let mut command = program(site, installed("terraform/bin/tofu"));
    command
        .env("PATH", format!("{ours}:{}", site.env["PATH"]))
        .env("TF_CLI_CONFIG_FILE", installed("terraform/cli.tfrc"));
    command.envs([
        ("CHECKPOINT_DISABLE", "1"),
        ("TF_VAR_hostname", "web1"),
        ("TF_VAR_site", "dc1"),
    ]);
    run(command.args(args).arg("-no-color"))
}

fn validate_with_cloud_init(site: &Site) {
    let script = "from cloudinit import util; from cloudinit.config import schema; \
        schema.validate_cloudconfig_schema(util.load_yaml(open('user-data').read()), schema.get_schema(), strict=True)";
    let mut python = program(site, installed("cloud-init/bin/python"));
    run(python
        .env("PYTHONPATH", installed("cloud-init/usr/lib/python3/dist-packages"))
        .args(["-c", script]))
    .expect(0, "");
}

/// Returns whether the private key could be found among the master's files.
fn enrol_and_destroy(mode: &str) -> bool {
    let master = Master::start(&format!(
        "[salt_keygen]\nmode = \"{mode}\"\nencrypt_with = \"file:wrap\""
    ));
    let site = &master.site;
    site.write("wrap", "a long and random secret");
    site.write(
        "main.tf",
        &std::fs::read_to_string(source("docs/salt/main.tf")).unwrap(),
    );
    site.write(
        "cloud-config.tpl",
        &site.run(&["snippet", "salt"]).expect(0, "#cloud-config").out,
    );
    site.write("cloud-config-web.tpl", "packages: [nginx]\n");
    let neighbour = site
        .run_with_input(&["salt", "keygen"], r#"{"host": "web1", "site": "dc10"}"#)
        .expect(0, "");
    let _server = (mode == "local").then(|| site.serve());

    tofu(site, &["init"]).expect(0, "");
    let applied = tofu(site, &["apply", "-auto-approve"]).expect(0, "1 added");
    assert!(!format!("{applied:?}").contains("PRIVATE KEY"));
    let user_data = tofu(site, &["output", "-json"]).json()["cloud_config"]["value"]
        .as_str()
        .unwrap()
        .to_owned();
    site.write("user-data", &user_data);
    validate_with_cloud_init(site);
    let config: Value = serde_saphyr::from_str(&user_data).unwrap();
    let (minion, packages) = (&config["salt_minion"], &config["packages"]);
    assert_eq!(
        (&minion["conf"]["id"], &minion["conf"]["master"], packages),
        (&json!(ID), &json!(master.address), &json!(["nginx"]))
    );

    // What cloud-init would write.
    let private = minion["private_key"].as_str().unwrap();
    site.write("minion/etc/salt/pki/minion/minion.pem", private);
    site.write(
        "minion/etc/salt/pki/minion/minion.pub",
        minion["public_key"].as_str().unwrap(),
    );
    let running = master.minion("minion", ID);
    master.await_ping(ID);
    tofu(site, &["plan", "-detailed-exitcode"]).expect(0, "No changes");
    let is_in =
        |folder| run(program(site, "grep").args(["-rqsF", "--", private.lines().nth(3).unwrap(), folder])).code == 0;
    assert!(is_in("terraform.tfstate") && !is_in("state"));
    let reached_master = is_in("master");

    drop(running);
    tofu(site, &["destroy", "-auto-approve"]).expect(0, "1 destroyed");
    let left = if mode == "master" {
        json!(["web1.dc10.internal"])
    } else {
        json!([])
    };
    assert_eq!(master.lists()["minions"], left);
    assert!(!site.path(&format!("state/salt-keys/{ID}.json")).exists());
    assert_eq!(
        site.run_with_input(&["salt", "keygen"], r#"{"host": "web1", "site": "dc10"}"#)
            .out,
        neighbour.out
    );
    reached_master
}

#[test]
fn a_pair_from_the_master_enrols_a_minion_and_stays_in_the_masters_job_cache() {
    assert!(enrol_and_destroy("master"));
}

#[test]
fn a_pair_made_here_is_accepted_by_the_engine_and_never_reaches_the_master() {
    assert!(!enrol_and_destroy("local"));
}

#[test]
fn after_the_move_from_the_old_script_a_replaced_machine_has_its_key_and_a_full_id_removes_it() {
    let master = Master::start("[salt_keygen]\nencrypt_with = \"file:wrap\"\nimport_from = \"old\"");
    let site = &master.site;
    site.write("wrap", "a long and random secret");
    let pair = site
        .run_with_input(&["salt", "keygen"], r#"{"host": "web1", "site": "dc1"}"#)
        .expect(0, "")
        .json();
    std::fs::remove_dir_all(site.path("state/salt-keys")).unwrap();
    for (file, key) in [("private", "salt_private_key"), ("pub", "salt_public_key")] {
        site.write(
            &format!("old/web1.dc1/{file}"),
            &pair[key].as_str().unwrap().replace("    ", ""),
        );
    }

    // The manual's own text, with the full id, around a stand-in for the machine.
    let manual = std::fs::read_to_string(source("docs/salt.md")).unwrap();
    let advice = manual
        .split("### Coming from")
        .nth(1)
        .unwrap()
        .split("```")
        .nth(1)
        .unwrap()
        .trim_start_matches("hcl");
    let rest = "variable \"hostname\" {}\nvariable \"site\" {}\n\
                resource \"terraform_data\" \"vm\" { input = data.external.salt-key.result.salt_public_key }\n";
    site.write(
        "main.tf",
        &(advice.replace("${var.site}", "${var.site}.internal") + rest),
    );
    tofu(site, &["init"]).expect(0, "");
    tofu(site, &["apply", "-auto-approve"]).expect(0, "2 added");

    tofu(site, &["apply", "-auto-approve", "-replace=terraform_data.vm"]).expect(0, "1 added, 0 changed, 1 destroyed");
    let held = site.read(&format!("master/etc/salt/pki/master/minions/{ID}"));
    assert_eq!(held.trim(), site.read("old/web1.dc1/pub").trim());
    assert!(site.read("terraform.tfstate").contains(held.lines().nth(2).unwrap()));

    tofu(site, &["destroy", "-auto-approve"]).expect(0, "2 destroyed");
    assert_eq!(master.lists()["minions"], json!([]));
}
