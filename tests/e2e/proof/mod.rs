//! Proof of identity. tests/live has the same with a real swtpm, ssh-keygen and sshd.

mod clouds;
mod exchange;
mod keys;

use serde_json::{Value, json};

use crate::support::proofs::Terms;
use crate::support::rig::{Rig, text};
use crate::support::site::{Site, machine, send};
use crate::support::{assert_contains, column};

const WEB: &str = "[types.web]\ncommand = [\"true\"]\nhandover = { inventory = \"local:fleet\", name = \"node{n}\" }\n";
const ANY_KNOWN_PROOF: &str = "[[rules]]\nname = \"proved\"\nwhen = { proof = \"*\" }\nthen = \"approve\"\n";

/// Sample machine `number` asks for a challenge.
fn challenge(rig: &Rig, number: u16, request: &Value) -> Terms {
    let address = machine(number).ip;
    let (status, issued) = send(
        rig.server()
            .post_from(&address, "/v1/challenges")
            .bearer_auth(&rig.token)
            .json(request),
    );
    assert_eq!(status, 200, "{issued}");
    Terms {
        listener: rig.server().url.clone(),
        issued,
        address,
        host_key: None,
    }
}

fn post(rig: &Rig, body: &Value) -> (u16, Value) {
    rig.server().post_callback(text(&body["ipaddress"]), &rig.token, body)
}

/// Returns the callback's id.
#[track_caller]
fn taken(rig: &Rig, body: &Value) -> String {
    let (status, answer) = post(rig, body);
    assert_eq!(status, 202, "{answer}");
    text(&answer["id"]).into()
}

/// The caller and the operator are both told why, and no record is made.
#[track_caller]
fn assert_refused(rig: &Rig, body: &Value, code: &str, words: &str) {
    let records = || rig.json(&["callbacks", "--all"]).as_array().unwrap().len();
    let (before, (status, answer)) = (records(), post(rig, body));

    assert_eq!(
        (status, text(&answer["code"])),
        (if code == "proof_malformed" { 400 } else { 403 }, code),
        "{answer}"
    );
    assert_contains(text(&answer["error"]), words);
    assert_contains(
        &column(&rig.json(&["callbacks", "--refused"]), "reason").join("\n"),
        words,
    );
    assert_eq!(records(), before);
}

#[track_caller]
fn assert_held(rig: &Rig, id: &str, words: &str) {
    rig.run(&["show", id]).expect(0, words);
    assert_eq!(rig.callback(id)["state"], "pending");
}
