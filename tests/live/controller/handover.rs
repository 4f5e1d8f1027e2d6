//! Stages and the hand-over, and setting a type up with no TOML.

use serde_json::json;

use super::fixture::{RealAwx, route};
use super::provisioning;
use crate::support::rig::{Rig, text};
use crate::support::{assert_contains, wait_until};

pub const TO_WEB: &str = "handover = { inventory = \"Production\", groups = [\"web\"], name = \"web{n:02}\" }\n";

#[test]
fn a_new_user_takes_five_machines_to_production_without_opening_awx() {
    let awx = RealAwx::set_up();
    awx.add_template("Provision Linux", "provision.yml", json!({}));
    let (production, web) = awx.add_production();
    let rig = Rig::new(awx.site(""));
    let add = "types add web --template 'Provision Linux' --inventory Gate --create-inventory \
               --handover-inventory Production --group web";

    rig.run_line(add).expect(1, "Inventory Admin role");
    awx.grant(&awx.organization, "inventory_admin");
    rig.run_line(add)
        .expect(0, "created the inventory Gate and added type web");
    let gate = awx.find("inventories/", "Gate");
    awx.remove_at_the_end(&gate);

    let ids = [1, 2, 3, 4, 5].map(|number| rig.call("web", number));
    rig.run_line(&format!("approve {} --wait", ids.join(" ")))
        .expect(0, "now web05 in Production");

    assert_eq!(
        awx.names_in(&web, "hosts/"),
        ["web01", "web02", "web03", "web04", "web05"]
    );
    let script = awx.get(&route(&production, "script/?hostvars=1"));
    assert_eq!(
        script["_meta"]["hostvars"]["web03"],
        json!({"ansible_host": "127.1.0.3"})
    );
    wait_until("the temporary hosts are gone", || {
        awx.names_in(&gate, "hosts/").is_empty()
    });
    rig.run(&["doctor"]).expect(0, "Production has web");
}

#[test]
fn a_later_stage_gets_the_artifacts_as_data_and_a_relaunch_goes_on_from_it() {
    let stages = format!(
        "then = [{{ template = \"Harden\" }}]\n{}",
        TO_WEB.replace("web{n:02}", "{artifact.chosen_name}")
    );
    let (awx, first, site) = provisioning(
        "publish.yml",
        &format!("extra_vars = {{ mirror_is_down = true }}\n{stages}"),
    );
    let second = awx.add_template("Harden", "provision.yml", json!({}));
    let (_, web) = awx.add_production();
    let rig = Rig::new(site);

    let id = rig.call("RHEL", 1);
    rig.run_line(&format!("approve {id} --var wanted_name=app7 --wait"))
        .expect(1, "stage 2 of 2 (Harden): Install packages");
    rig.run_line(&format!("relaunch {id} --var mirror_is_down=false --wait"))
        .expect(0, "now app7 in Production");

    let callback = rig.wait_for(&id, "cleanup", "removed");
    rig.run(&["logs", "--follow", text(&callback["jobs"][2])])
        .expect(0, "in r7-{{ 7*7 }}");
    assert_eq!((awx.jobs_of(&first).len(), awx.jobs_of(&second).len()), (1, 2));
    assert_eq!(
        (awx.names_in(&web, "hosts/"), awx.host_names()),
        (vec!["app7".into()], vec![])
    );
}

#[test]
fn adopting_keeps_the_hosts_comments_its_other_values_and_its_groups_members() {
    let (awx, _, site) = provisioning("provision.yml", &TO_WEB.replace(" }", ", vars = { rack = \"r7\" } }"));
    let (production, web) = awx.add_production();
    for number in 1..=30 {
        awx.post(&route(&web, "hosts/"), json!({"name": format!("web-{number}")}));
    }
    let yaml = "---\n# bought in May\nansible_host: 127.9.9.9  # old\nmonitored: no\nmode: 010\n";
    let old = awx.post(
        &route(&production, "hosts/"),
        json!({"name": "Web-31", "variables": yaml, "description": "ours"}),
    );
    let rig = Rig::new(site);
    let id = rig.call("RHEL", 1);

    rig.run_line(&format!("approve {id} --name web-31 --force"))
        .expect(1, "host_exists");
    rig.run_line(&format!("approve {id} --name web-31 --adopt --wait"))
        .expect(0, "now Web-31");

    let host = awx.get(&route(&old, ""));
    assert_contains(
        text(&host["variables"]),
        "# bought in May\nansible_host: \"127.1.0.1\"  # old",
    );
    let values = json!({"ansible_host": "127.1.0.1", "monitored": false, "mode": 8, "rack": "r7"});
    assert_eq!(
        (awx.get(&route(&old, "variable_data/")), text(&host["description"])),
        (values, "ours")
    );
    assert_eq!(awx.names_in(&web, "hosts/").len(), 31);
}

#[test]
fn doctor_refuses_a_lasting_inventory_that_takes_no_hosts_and_a_missing_group_can_be_created() {
    let (awx, _, site) = provisioning("provision.yml", TO_WEB);
    let production = awx.add_inventory("Production");
    let smart = awx.make_in_organization(
        "inventories/",
        "Smart",
        json!({"kind": "smart", "host_filter": "name=x"}),
    );
    let constructed = awx.make_in_organization("constructed_inventories/", "Constructed", json!({}));
    awx.grant(&smart, "admin");
    awx.grant(&constructed, "admin");

    awx.grant(&production, "use");
    site.run(&["doctor"]).expect(1, "Admin role");
    awx.grant(&production, "admin");
    site.run(&["doctor"]).expect(1, "no group named `web`");
    site.edit_config("\"Production\"", "\"Smart\"");
    site.run(&["doctor"]).expect(1, "smart inventory");
    site.edit_config("\"Smart\"", "\"Constructed\"");
    site.run(&["doctor"]).expect(1, "constructed inventory");

    site.edit_config("\"Constructed\"", "\"Production\", create_groups = true");
    site.run_line("provision --type RHEL --host 127.1.0.1")
        .expect(0, "now web01 in Production");
    let web = &awx.get(&route(&production, "groups/"))["results"][0];
    assert_eq!(awx.names_in(web, "hosts/"), ["web01"]);
}
