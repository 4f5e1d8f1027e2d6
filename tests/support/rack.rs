//! An order of forty machines, of which three never call, with two clones and a stranger.

use serde_json::{Value, json};

use super::rig::{Rig, text};
use super::site::machine;
use super::{column, eventually};

pub const ORDERED: u16 = 40;
pub const ARRIVING: u16 = 37;
/// Approves what is on the list called `order`, from the network of the sample machines.
pub const RULE: &str = "\n[[rules]]\nname = \"order 4711\"\nwhen = { expected = \"order\", network = \"127.1.0.0/16\" }\nthen = \"approve\"\n";

pub fn name(number: u16) -> String {
    format!("node{number:02}")
}

pub fn serial(number: u16) -> String {
    format!("G0WQ{number:03}")
}

/// As a vendor's spreadsheet saves it: with a title, semicolons, bare MACs in capitals, and passwords.
pub fn vendors_file(count: u16) -> String {
    let mut text = "\u{feff}Order 4711;;;;\r\n;;;;\r\n".to_owned();
    text += "Host Name;Dell Service Tag;Embedded MAC Address 1;Pass Through MAC;iDRAC Password\r\n";

    for number in 1..=count {
        let mac = machine(number).mac.replace(':', "").to_uppercase();
        text += &format!(
            "{};{};{mac};NONE;planted-bmc-password\r\n",
            name(number),
            serial(number)
        );
    }
    text
}

/// Sample machine `number` calls with these facts, and names no type. Returns the callback's id.
#[track_caller]
pub fn call_with(rig: &Rig, number: u16, facts: Value) -> String {
    let own = machine(number);
    let body = json!({"ipaddress": own.ip, "macaddress": own.mac, "facts": facts});
    let (status, answer) = rig.server().post_callback(&own.ip, &rig.token, &body);

    assert_eq!(status, 202, "{answer}");
    text(&answer["id"]).into()
}

/// An ordered machine calls.
#[track_caller]
pub fn call(rig: &Rig, number: u16) -> String {
    call_with(rig, number, json!({"serial": serial(number), "hostname": "localhost"}))
}

#[track_caller]
pub fn wait_until_done(rig: &Rig, count: u16) {
    eventually(|| {
        let lists = rig.json(&["expected", "lists"]);
        (lists[0]["done"] == count)
            .then_some(())
            .ok_or(format!("{count} done in {lists:#}"))
    });
}

/// The machines call and are provisioned, and then the two clones and the stranger call. Checks that exactly the
/// exceptions are left.
pub fn arrive(rig: &Rig) {
    for number in 1..=ARRIVING {
        call(rig, number);
    }
    wait_until_done(rig, ARRIVING);
    let clones = [1, 2].map(|number| call_with(rig, 100 + number, json!({"serial": serial(number)})));
    let stranger = call_with(rig, 200, json!({"serial": "NOT-OURS"}));

    let open = rig.json(&["callbacks"]);
    assert_eq!(column(&open, "id"), [&clones[..], &[stranger]].concat());
    assert_eq!(column(&open, "state"), ["pending"; 3]);
    assert_eq!(column(&open, "unexpected"), ["false", "false", "true"]);
    for clone in [&open[0], &open[1]] {
        assert!(
            column(&clone["warnings"], "code").contains(&"expected_conflict".into()),
            "{clone:#}"
        );
    }

    let awaited = rig.json(&["expected", "--filter", "state:awaited"]);
    assert_eq!(
        column(&awaited, "name"),
        Vec::from_iter((ARRIVING + 1..=ORDERED).map(name))
    );
    rig.run(&["expected", "lists"]).expect(0, "37 of 40 arrived");
}
