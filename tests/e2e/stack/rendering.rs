//! From a stack file to main.tf.json.

use std::os::unix::fs::PermissionsExt;

use serde_json::{Value, json};

use super::{MODULE, site_with};
use crate::support::site::Site;

fn root_module(site: &Site, folder: &str) -> Value {
    serde_json::from_str(&site.read(&format!("{folder}/main.tf.json"))).unwrap()
}

fn rendered(text: &str) -> Value {
    let site = Site::without_config();
    site.run_with_input(&["stack", "render", "-", "--dir", "out"], text)
        .expect(0, "wrote");
    root_module(&site, "out")
}

#[test]
fn providers_and_modules_with_lists_of_arguments_and_bare_references_render() {
    let mut root = rendered(
        r#"
project_path: "overridden"
terraform_version: ">= 1.8"
provider_upgrade: true # a remark
providers:
  - name: acme/cloud
    version: "~> 2.1"
    arguments:
      - region: "moon-2"
      - login: "var.cloud_token"
modules:
  - title: "make_net"
    source: "acme/net/cloud"
    arguments:
      - label: "{{ left_for_ansible }}"
  - title: "make_box"
    source: "acme/box/cloud"
    arguments:
      - net: "module.make_net.id"
input_variables:
  - name: cloud_token
    desc: "Who pays"
state: present
"#,
    );
    root.as_object_mut().unwrap().remove("//");
    let required = json!({"cloud": {"source": "acme/cloud", "version": "~> 2.1"}});
    let wanted = json!({
        "terraform": {"required_version": ">= 1.8", "required_providers": required},
        "provider": {"cloud": [{"region": "moon-2", "login": "${var.cloud_token}"}]},
        "variable": {"cloud_token": {"description": "Who pays", "sensitive": true}},
        "module": {
            "make_net": {"source": "acme/net/cloud", "label": "{{ left_for_ansible }}"},
            "make_box": {"source": "acme/box/cloud", "net": "${module.make_net.id}"},
        },
    });
    assert_eq!(root, wanted);
}

#[test]
fn values_keep_what_was_written_where_yaml_could_bend_it() {
    let root = rendered(&format!(
        "{MODULE}    version: 1.10\n    count: '2.0'\n    arguments:\n      account: 012345678901\n      country: no\n      \
         base: &base {{80: http, on: true}}\n      more: {{<<: *base, none: ~}}\n      text: {{literal: 1.50}}\n      \
         map: {{literal: {{ref: main}}}}\n      day: 2026-01-02\n"
    ));
    let wanted = json!({
        "source": "acme/box/cloud", "version": "1.10", "count": 2, "account": "012345678901", "country": "no",
        "base": {"80": "http", "on": true}, "more": {"80": "http", "on": true, "none": null}, "text": "1.50",
        "map": {"ref": "main"}, "day": "2026-01-02",
    });
    assert_eq!(root["module"]["m"], wanted);
}

#[test]
fn aliases_order_and_loops_become_terraforms_own_settings() {
    let root = rendered(&format!(
        "{MODULE}  - {{title: n, source: a/b/c, for_each: [x, y], depends_on: [m], providers: {{cloud: cloud.west}}}}\n\
         providers: [{{name: acme/cloud}}, {{name: acme/cloud, alias: west, version: 2.0}}]\n"
    ));
    let wanted = json!({
        "source": "a/b/c", "for_each": {"x": "x", "y": "y"}, "depends_on": ["module.m"],
        "providers": {"cloud": "cloud.west"},
    });
    assert_eq!(
        (&root["module"]["n"], &root["provider"]["cloud"]),
        (&wanted, &json!([{}, {"alias": "west"}]))
    );
    assert_eq!(root["terraform"]["required_providers"]["cloud"]["version"], "2.0");
}

#[test]
fn text_that_only_looks_like_a_reference_stays_text_with_a_warning() {
    let site = site_with(
        "",
        "    arguments: {a: var.regoin, b: each.key, c: '${var.region}'}\ninput_variables: [{name: region}]",
    );
    let ran = site.run(&["stack", "render", "site.yml"]);
    ran.expect(0, "line 4, column 20: this stays text")
        .expect(0, "did you mean `region`?")
        .expect(0, "{ref: each.key}")
        .expect(0, "{ref: var.region}");
    assert_eq!(root_module(&site, "site.stack")["module"]["m"]["a"], "var.regoin");
}

#[test]
fn a_number_that_would_lose_its_spelling_gets_a_warning() {
    let more = "    version: 1.10\n    arguments:\n      a: 1.30\n      b: [1.5, -2, 2.0, '1.30']\ninput_variables: {c: [12e34]}";
    let warnings = site_with("", more)
        .run(&["stack", "render", "site.yml"])
        .expect(0, "quote it if it is text")
        .err;
    let places = Vec::from_iter(warnings.lines().filter_map(|line| line.split(", ").nth(1)));
    assert_eq!(places, ["line 8", "line 6"]);
}

#[test]
fn brackets_in_text_and_a_loops_own_variables_are_no_mistake() {
    for expression in [
        r#"trim("(a\"", "[")"#,
        r#""${trim("(", ")")}""#,
        "[for each in module.m : each.key]",
        "1 /* ( */",
    ] {
        let root = rendered(&format!("{MODULE}outputs: {}", json!({"a": {"ref": expression}})));
        assert_eq!(root["output"]["a"]["value"], format!("${{{expression}}}"));
    }
}

#[test]
fn paths_start_at_the_file_and_the_folder_is_private() {
    let site = Site::without_config();
    site.write("infra/box/main.tf", "");
    site.write(
        "infra/site.yml",
        "project_path: work/a\nmodules: [{title: m, source: ./box}]",
    );
    for changed in [true, false] {
        assert_eq!(site.json(&["stack", "render", "infra/site.yml"])["changed"], changed);
    }
    assert_eq!(root_module(&site, "infra/work/a")["module"]["m"]["source"], "../../box");
    assert_eq!(
        site.path("infra/work/a").metadata().unwrap().permissions().mode() & 0o777,
        0o700
    );
}

#[test]
fn a_project_path_may_start_at_the_users_home() {
    let mut site = site_with("", "project_path: ~/stacks/a");
    site.env.insert("HOME".into(), site.path("me").display().to_string());
    site.json(&["stack", "render", "site.yml"]);
    assert!(site.path("me/stacks/a/main.tf.json").exists());
}

#[test]
fn a_folder_with_other_uses_is_left_as_it_is() {
    let site = site_with("", "");
    site.write("theirs/main.tf.json", "{}");
    site.run(&["stack", "render", "site.yml", "--dir", "theirs"])
        .expect(2, "that hostgate did not write");
    site.write("by-hand/main.tf", "");
    site.run(&["stack", "apply", "site.yml", "--dir", "by-hand", "--yes"])
        .expect(2, "another root module's folder");
    site.write("shared/notes", "");
    std::fs::set_permissions(site.path("shared"), PermissionsExt::from_mode(0o755)).unwrap();
    site.run(&["stack", "render", "site.yml", "--dir", "shared"])
        .expect(2, "chmod 700");
    assert_eq!(
        (
            site.read("theirs/main.tf.json"),
            site.path("shared").read_dir().unwrap().count()
        ),
        ("{}".into(), 1)
    );
}

#[test]
fn json_as_windows_or_python_saves_it_gives_the_same_module() {
    let site = Site::without_config();
    let text = "\u{feff}{\r\n\t\"modules\":[{\"title\":\"m\",\"source\":\"a\\/b\\/c\",\"arguments\":{\"a\":\"\\ud83d\\ude00\"}}]\r\n}";
    std::fs::write(
        site.path("site.json"),
        Vec::from_iter(text.encode_utf16().flat_map(u16::to_le_bytes)),
    )
    .unwrap();
    site.json(&["stack", "render", "site.json"]);
    assert_eq!(
        root_module(&site, "site.stack")["module"]["m"],
        json!({"source": "a/b/c", "a": "😀"})
    );
}

#[test]
fn the_manual_shows_its_example_files_as_they_are() {
    let docs = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("docs");
    let page = std::fs::read_to_string(docs.join("terraform.md")).unwrap();
    for name in [
        "local-exec/main.tf",
        "site.yml",
        "machines.yml",
        "own-play.yml",
        "from-ansible.yml",
    ] {
        crate::support::assert_contains(
            &page,
            &std::fs::read_to_string(docs.join("terraform").join(name)).unwrap(),
        );
    }
}
