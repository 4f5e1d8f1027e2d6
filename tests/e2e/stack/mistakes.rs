//! Mistakes in a stack file, which are reported with their place before anything runs.

use super::{APPLY, MODULE, calls, site_with};
use crate::support::assert_contains;

/// What follows `MODULE`, where the mistake is, and what is said of it.
const MISTAKES: &[(&str, &str, &str)] = &[
    ("output: {}", "4, column 1", "did you mean `outputs`?"),
    ("    argumnets: {}", "4, column 5", "did you mean `arguments`?"),
    ("  - title: n", "4, column 5", "a module needs `source`"),
    ("  - {title: m, source: a/b/c}", "4, column 13", "`m` is declared twice"),
    ("  - {title: my app, source: a/b/c}", "4, column 13", "cannot be a name"),
    (
        "  - {title: n, source: ./nowhere}",
        "4, column 24",
        "there is no folder",
    ),
    (
        "  - {title: n, source: ./, version: 1}",
        "4, column 37",
        "has no version",
    ),
    ("    source: again", "4, column 5", "duplicate"),
    ("    count: -1", "4, column 12", "whole number"),
    ("    count: 1\n    for_each: [a]", "5, column 15", "not both"),
    ("    for_each: [a, a]", "4, column 19", "each once"),
    ("    depends_on: [n]", "4, column 18", "`n` is not in `modules`"),
    (
        "    providers: {cloud: cloud.west}",
        "4, column 24",
        "is not in `providers`",
    ),
    (
        "    arguments: [{a: 1}, {a: 2}]",
        "4, column 26",
        "`a` is declared twice",
    ),
    ("    arguments: [a]", "4, column 17", "must be a map"),
    ("    arguments: {count: 2}", "4, column 17", "put it beside `arguments`"),
    (
        "    arguments: {a: {ref: 'upper(var.x)'}}",
        "4, column 26",
        "`x` is not in `input_variables`",
    ),
    (
        "    arguments: {a: {ref: '${module.m.a}'}}",
        "4, column 26",
        "bare expression",
    ),
    ("    arguments: {a: !vault s3cret}", "4, column", "tag"),
    ("    arguments: {a: 's3cret}", "4, column", "not valid YAML"),
    ("    arguments:\n      a: {{ name }}", "5, column", "not valid YAML"),
    ("    arguments: {a: 1234e567}", "4, column 20", "quote it if it is text"),
    (
        "    arguments: {a: {ref: 'max([1, 2)]'}}",
        "4, column 26",
        "do not pair up",
    ),
    (
        "    arguments: {a: {ref: 'upper(\"a)'}}",
        "4, column 26",
        "do not pair up",
    ),
    (
        "    arguments: {a: {ref: each.key}}\n    count: 2",
        "4, column 26",
        "a module with `for_each`",
    ),
    (
        "    count: 2\noutputs: {a: {ref: count.index}}",
        "5, column 20",
        "a module with `count`",
    ),
    (
        "hosts: [{type: web, address: module.m.ip, port: ssh}]",
        "4, column 49",
        "port: give a number",
    ),
    (
        "hosts: [{type: web, address: module.m.ip, name: [a, b c]}]",
        "4, column 49",
        "not a host name",
    ),
    (
        "hosts: [{type: web, address: module.m.ip, host_key: s3cret}]",
        "4, column 53",
        "the public key itself",
    ),
    (
        "hosts: [{type: web, address: module.m.ip, vars: {a-b: 1}}]",
        "4, column 49",
        "not a variable's name",
    ),
    ("state: gone", "4, column 8", "present or absent"),
    ("provider_upgrade: maybe", "4, column 19", "true or false"),
    (
        "providers: [{name: a/cloud}, {name: a/cloud}]",
        "4, column 37",
        "another `alias`",
    ),
    ("backend: {s3: {}, local: {}}", "4, column 10", "one kind"),
    ("outputs: {hostgate_hosts: 1}", "4, column 11", "hostgate's own"),
    ("input_variables: [{name: region}]", "4, column 19", "set TF_VAR_region"),
    (
        "input_variables: [{name: a, secret: s3cret}]",
        "4, column 37",
        "give a reference",
    ),
    (
        "input_variables: [{name: password, default: s3cret}]",
        "4, column 45",
        "would be written to main.tf.json",
    ),
    (
        "input_variables: {password: 'env:s3cret'}",
        "4, column 29",
        "would be the value itself",
    ),
    (
        "input_variables: [{name: a, value: {secret: s3cret}}]",
        "4, column 36",
        "would be the value itself",
    ),
    (
        "input_variables: {a: {ref: module.m.a}}",
        "4, column 22",
        "takes no expression",
    ),
    (
        "input_variables: {count: 2}",
        "4, column 19",
        "reserves the name `count`",
    ),
    ("input_variables: {a: !s3cret}", "4, column", "quote it if it is text"),
    (
        "input_variables: {a: 12345678901234567890123}",
        "4, column",
        "quote it if it is text",
    ),
    (
        "outputs: {a: {value: s3cret, sensitive: true}}",
        "4, column 14",
        "an output is just its value",
    ),
    ("terraform_version: latest", "4, column 20", "is a constraint"),
    ("  - {title: n, source: box}", "4, column 24", "must start with ./"),
    (
        "hosts: [{type: web, address: [module.mm.ip]}]",
        "4, column 31",
        "did you mean `m`?",
    ),
    (
        "hosts: [{type: play, address: module.m.ip, private_key: module.mm.key}]",
        "4, column 57",
        "did you mean `m`?",
    ),
    (
        "hosts: [{type: play, address: module.m.ip, bastion_port: 22}]",
        "4, column 16",
        "no bastion host",
    ),
    (
        "hosts: [{type: play, address: module.m.ip, connection: winrm, timeout: 1m}]",
        "4, column 16",
        "WinRM takes only",
    ),
    ("hosts: [{type: web}]", "4, column 9", "needs `address`"),
    ("hosts: [{type: wbe, address: module.m.ip}]", "4, column 16", "web"),
    (
        "hosts: [{type: web, address: module.m.ip, private_key: s3cret}]",
        "4, column 56",
        "give a reference",
    ),
    (
        "hosts: [{type: web, address: module.m.ip, private_key: module.m.key}]",
        "4, column 16",
        "runs no local playbook",
    ),
];

#[test]
fn each_mistake_is_named_with_its_place_and_without_its_value() {
    let site = site_with(
        "[types.web]\ncommand = [\"true\"]\n[types.play]\nplaybook = \"play.yml\"",
        "",
    );
    site.write("box/main.tf", "");
    let misreported = MISTAKES.iter().filter_map(|(more, place, words)| {
        site.write("site.yml", &format!("{MODULE}{more}\n"));
        let ran = site.run(&APPLY);
        let is_named = ran.err.contains(&format!("site.yml, line {place}")) && ran.err.contains(words);
        (ran.code != 2 || !is_named || ran.err.contains("s3cret")).then_some((more, ran))
    });
    let misreported = Vec::from_iter(misreported);
    assert!(misreported.is_empty(), "{misreported:#?}");
    assert_eq!((calls(&site).len(), site.path("site.stack").exists()), (0, false));
}

#[test]
fn an_empty_or_cut_off_file_is_never_taken_as_a_wish_to_remove_everything() {
    let site = site_with("", "");
    for (text, words) in [("", "must be a map"), ("state: present\nmodules:\n", "needs `modules`")] {
        site.run_with_input(&["stack", "apply", "-", "--dir", "out", "--yes"], text)
            .expect(2, words);
    }
    site.run_with_input(&["stack", "apply", "-"], MODULE)
        .expect(2, "give --dir or project_path");
}

#[test]
fn a_missing_tool_secret_or_state_is_named_with_the_fix() {
    let site = site_with("", "input_variables: [{name: pin, secret: 'env:PIN'}]");
    site.run(&["stack", "plan", "site.yml", "--program", "./none"])
        .expect(1, "./none was not found");
    site.run(&["stack", "plan", "site.yml"])
        .expect(1, "variable pin: cannot read the secret env:PIN");
    site.run(&["stack", "output", "site.yml"])
        .expect(1, "run `hostgate stack apply`");
    site.run(&["stack", "destroy", "site.yml", "--yes", "--dir", "slip"])
        .expect(1, "nothing has run in");

    let site = site_with(
        "[types.web]\nplaybook = \"play.yml\"",
        "hosts: [{type: web, address: module.m.ip, password: 'env:PIN'}]",
    );
    site.run(&APPLY)
        .expect(1, "password in hosts: cannot read the secret env:PIN");
    assert!(calls(&site).is_empty());
}

#[test]
fn a_slip_that_stays_text_is_a_warning_in_the_report_too() {
    let site = site_with("", "outputs: {a: module.mm.a}");
    assert_contains(
        site.json(&APPLY)["warnings"][0].as_str().unwrap(),
        "site.yml, line 4, column 14: this stays text",
    );
}
