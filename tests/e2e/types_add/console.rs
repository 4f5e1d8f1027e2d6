//! Adding a type in the console's forms.

use super::*;
use crate::support::awx::{PRODUCTION, Template};
use crate::support::rig::Rig;
use crate::support::terminal::{ENTER, ESC, Terminal};

#[test]
fn a_type_is_put_together_from_what_the_controller_has_and_provisions_at_once() {
    let awx = FakeAwx::start();
    awx.add_template(Template {
        ask_limit: false,
        ..Template::new("Everywhere")
    });
    awx.add_group(PRODUCTION, "web");
    let rig = Rig::new(logged_in(&awx, "inventory = \"Gate\" # not there yet"));
    let mut console = Terminal::open(&rig, &[]);

    console
        .press("4")
        .see("No server types yet")
        .press("a")
        .see("what machines send");
    console
        .press(&format!("web{ENTER}every{ENTER}"))
        .see("it would run on every host");
    console.press(&format!("linux{ENTER}")).see("Add the type web");
    console
        .press(&format!("root{ENTER}"))
        .see("create Gate")
        .press(&format!("{ENTER}produ{ENTER}"));
    console
        .see("Hand-over to Production")
        .press(ESC)
        .see("Add the type web")
        .press(ENTER);
    console
        .see("Hand-over to Production")
        .press(&format!(" {ENTER}{ENTER}{ENTER}"));
    console.see("hands over to Production as web{n:02}, in web");
    assert!(awx.requests().iter().all(|request| request.method == "GET"));
    console
        .press("y")
        .see("added type web")
        .see_line(&["web", "ok", "Provision Linux"]);

    assert!(rig.read("config.toml").contains("# not there yet"));
    rig.provision("web", 1).1.expect(0, "now web01 in Production");
    assert_eq!(awx.members(PRODUCTION, "web"), ["web01"]);
}

#[test]
fn a_type_that_cannot_be_written_keeps_its_form() {
    let site = Site::new("");
    let mut console = Terminal::open(&site, &[]);

    console
        .press("4")
        .see("No server types yet")
        .press("a")
        .see("hostgate login");
    console
        .press(&format!(
            "lab{ENTER}playbook{ENTER}site.yml{ENTER}{ENTER}{ENTER}{ENTER}"
        ))
        .see("runs playbook site.yml");
    console.press("y").see("there is no playbook site.yml");

    site.write("site.yml", "");
    console.press("y").see("added type lab");
    assert_eq!(type_tables(&site), "[types.lab]\nplaybook = \"site.yml\"\n");
}
