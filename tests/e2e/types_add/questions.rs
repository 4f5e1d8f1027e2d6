//! Adding a type by answering questions on a terminal.

use serde_json::json;

use super::*;
use crate::support::awx::{Access, Inventory, Node, Template};
use crate::support::terminal::{ENTER, Terminal};

fn start(site: &Site, name: &[&str]) -> Terminal {
    Terminal::open_sized(site, &[&["types", "add"], name].concat(), (80, 100))
}

/// Waits until the last line holds the question, and types the answer.
#[track_caller]
pub fn answer(terminal: &mut Terminal, question: &str, typed: &str) {
    terminal.wait_until(question, |text| {
        let last = text.trim_end().lines().last().unwrap_or_default();
        last.contains(question) && last.ends_with(':')
    });
    let before = terminal.text();
    terminal.press(&format!("{typed}{ENTER}"));
    terminal.wait_until("the answer", |text| text != before);
}

#[test]
fn the_answers_are_kept_while_a_missing_role_is_given() {
    let awx = FakeAwx::start();
    let site = logged_in(&awx, "inventory = \"Gate\"");
    let terminal = &mut start(&site, &["web"]);

    answer(terminal, "Run", "Provision Linux");
    for question in [
        "Credentials",
        "Provisioning inventory [1]",
        "Name of the new inventory",
        "Hand over to",
    ] {
        answer(terminal, question, "");
    }
    awx.configure(|settings| settings.superuser = false);
    answer(terminal, "Add it?", "");

    terminal.see("may not create inventories");
    awx.configure(|settings| settings.superuser = true);
    answer(terminal, "Try again with the same answers?", "y");
    terminal.exit_code();
    assert!(site.read("config.toml").contains("\n[types.web]"));
}

#[test]
fn it_offers_what_the_controller_has_and_says_what_cannot_be_used() {
    let awx = FakeAwx::start();
    let everywhere = awx.add_template(Template {
        ask_limit: false,
        ..Template::new("Everywhere")
    });
    awx.add_template(Template::workflow("Chain", [Node::Template(everywhere)]));
    awx.add_template(Template {
        access: Access::Read,
        ..Template::new("Theirs")
    });
    awx.add_template(Template {
        survey: vec![json!({"variable": "disks", "type": "integer", "required": true})],
        ..Template::new("Surveyed")
    });
    awx.add_inventory(Inventory {
        kind: "constructed",
        ..Inventory::new("Merged")
    });
    let site = logged_in(&awx, "inventory = \"Gate\"");
    let terminal = &mut start(&site, &[]);

    answer(terminal, "Name of the type", "{x}");
    answer(terminal.see("no braces"), "Name of the type", "web");
    terminal
        .see_line(&["1", "Provision Linux", "(job template)"])
        .see("cannot be used: node `Everywhere`: it would run on every host")
        .see("cannot be used: give the account the Execute role");
    answer(terminal, "Run", "everywhere");
    answer(terminal.see("Everywhere cannot be used"), "Run", "99");
    answer(terminal.see("type a number from 1 to 7"), "Run", "Surveyed");
    answer(
        terminal.see_line(&["Linux Default Root", "(Machine)"]),
        "Credentials",
        "1",
    );
    answer(terminal, "disks", "2");
    answer(
        terminal.see("it is a constructed inventory"),
        "Provisioning inventory [1]",
        "",
    );
    answer(terminal, "Name of the new inventory [Gate]", "Production");
    answer(terminal.see("exists already"), "Name of the new inventory", "");
    answer(terminal, "Hand over to", "");
    assert!(awx.requests().iter().all(|request| request.method == "GET"));
    answer(terminal, "Add it?", "");

    assert_eq!(
        terminal
            .see("created the inventory Gate and added type web")
            .exit_code(),
        0
    );
    assert_eq!(
        type_tables(&site),
        "[types.web]\ntemplate = \"Surveyed\"\ncredentials = [\"Linux Default Root\"]\n\n\
         [types.web.extra_vars]\ndisks = 2\n"
    );
}

#[test]
fn a_long_list_is_narrowed_by_typing_and_a_shared_name_brings_its_organization() {
    let awx = FakeAwx::start();
    for number in 0..40 {
        awx.add_template(Template::new(&format!("Filler {number:02}")));
    }
    awx.add_template(Template {
        organization: "Lab".into(),
        ask_credential: false,
        ..Template::new("Provision Linux")
    });
    let site = logged_in(&awx, "");
    let terminal = &mut start(&site, &["web"]);

    answer(terminal.see("and 14 more"), "Run", "linux");
    answer(terminal.see_line(&["42", "Provision Linux (Lab)"]), "Run", "42");
    answer(terminal.see("one organization"), "Provisioning inventory [1]", "");
    answer(terminal, "Name of the new inventory [Provisioning Servers]", "");
    answer(terminal, "Hand over to", "");
    answer(terminal, "Add it?", "y");

    assert_eq!(terminal.exit_code(), 0);
    assert_eq!(
        type_tables(&site),
        "[types.web]\ntemplate = \"Provision Linux\"\norganization = \"Lab\"\n"
    );
}

#[test]
fn saying_no_or_leaving_changes_nothing() {
    let site = Site::new("[types.web]\ncommand = [\"true\"]");
    let config = site.read("config.toml");

    let terminal = &mut start(&site, &["WEB"]);
    answer(terminal, "The type web exists. Overwrite it? (y/n) [n]", "");
    assert_eq!(terminal.see("nothing was changed").exit_code(), 1);

    for key in ["\x03", "\x04"] {
        assert_eq!(start(&site, &["db"]).see("Run:").press(key).exit_code(), 1);
    }

    let terminal = &mut start(&site, &["db"]);
    answer(terminal.see("hostgate login"), "Run", "a command");
    answer(terminal, "Program and arguments", "true");
    answer(terminal, "Hand over to", "");
    answer(terminal, "Add it?", "n");
    assert_eq!(terminal.exit_code(), 1);
    assert_eq!(site.read("config.toml"), config);
}
