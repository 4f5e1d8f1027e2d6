//! TPMs and SSH host keys, which are known by an expected list.

use super::*;
use crate::support::awx::Behavior;
use crate::support::proofs::SSH_NAMESPACE;
use crate::support::proofs::keys::{HostKey, SoftTpm};
#[cfg(unix)]
use crate::support::terminal::Terminal;

fn import(rig: &Rig, csv: &str) {
    rig.write("order.csv", csv);
    rig.json(&["expected", "import", "order.csv", "--list", "order"]);
}

fn call_with_tpm(rig: &Rig, number: u16, tpm: &SoftTpm) -> Value {
    let terms = challenge(rig, number, &tpm.offers());
    terms.call("tpm", tpm.answer(&terms.issued, &terms.binding()))
}

fn claiming_row(mut call: Value) -> Value {
    call["macaddress"] = machine(1).mac.into();
    call["facts"] = json!({"serial": "SN1"});
    call
}

#[test]
fn a_listed_tpm_is_handed_over_by_a_rule_and_whoever_only_claims_its_row_is_held() {
    let rig = Rig::new(Site::new(&format!("{WEB}{ANY_KNOWN_PROOF}")));
    let [ours, other] = [(); 2].map(|()| SoftTpm::generate());
    import(
        &rig,
        &format!(
            "name,mac,serial,TPM key\nweb07,{},SN1,{}\n",
            machine(1).mac,
            ours.key.to_uppercase()
        ),
    );

    let impostors = [
        (claiming_row(call_with_tpm(&rig, 2, &other)), "this one proved another"),
        (
            claiming_row(json!({"server_type": "web", "ipaddress": machine(3).ip})),
            "this one did not prove it",
        ),
    ];
    for (call, why) in impostors {
        let id = taken(&rig, &call);
        assert_held(&rig, &id, why);
        assert!(column(&rig.callback(&id)["warnings"], "code").contains(&"expected_conflict".into()));
        rig.json(&["deny", &id]);
    }

    // The other TPM answers its own credential, and names the listed key.
    let mut borrowed = call_with_tpm(&rig, 2, &other);
    borrowed["hostgate_proof"]["answers"]["tpm"]["ek"] = ours.offers()["offers"]["tpm"]["ek"].clone();
    assert_refused(&rig, &borrowed, "proof_invalid", "not that TPM's answer");

    let done = rig.wait_for(&taken(&rig, &call_with_tpm(&rig, 1, &ours)), "state", "done");
    assert_eq!(
        done["proofs"],
        json!([{"kind": "tpm", "subject": ours.key, "account": null, "known": true}])
    );
    assert_eq!(column(&rig.json(&["hosts", "local:fleet"]), "name"), ["web07"]);
    rig.run(&["audit"]).expect(0, &format!("proved TPM {}", ours.key));
}

#[test]
fn require_proof_cannot_be_forced_and_a_list_that_comes_later_meets_it() {
    let rig = Rig::new(Site::new(&format!(
        "{WEB}require_proof = [\"tpm\", \"ssh\"]\nauto_approve = [\"127.0.0.0/8\"]"
    )));
    let key = HostKey::generate();
    let terms = Terms {
        host_key: Some(key.public()),
        ..challenge(&rig, 1, &json!({}))
    };
    let (proved, claimed) = (
        taken(&rig, &terms.call("ssh", key.sign(SSH_NAMESPACE, &terms.binding()))),
        rig.call("web", 2),
    );

    rig.wait_for(&claimed, "auto_approval", "requires a known tpm or ssh proof");
    rig.run(&["approve", &claimed, "--force"])
        .expect(1, "have it call with --prove");
    rig.run(&["approve", &proved, "--force"])
        .expect(1, "which is in no expected list");
    rig.run_line("provision --type web --host 127.0.0.9")
        .expect(1, "requires a known");
    rig.run(&["callbacks"]).expect(0, "unlisted");

    import(&rig, &format!("name,ssh_host_key\nweb07,{} root@web07\n", key.public()));
    rig.wait_for(&proved, "state", "done");
    assert_eq!(
        column(&rig.json(&["callbacks", "--all", "--filter", "proof:proved"]), "id"),
        [proved]
    );
}

#[test]
#[cfg(unix)]
fn the_console_says_which_machine_is_proved_and_the_dialog_says_by_what() {
    let (rig, tpm) = (Rig::new(Site::new(WEB)), SoftTpm::generate());
    import(&rig, &format!("name,tpm_key\nweb07,{}\n", tpm.key));
    taken(&rig, &call_with_tpm(&rig, 1, &tpm));
    rig.call("web", 2);

    let mut console = Terminal::open(&rig, &[]);
    let is_proved = |screen: &str, name: &str| {
        screen
            .lines()
            .any(|line| line.contains(name) && line.contains(" proved"))
    };
    console.wait_until("one proved row", |screen| {
        is_proved(screen, "pending  web07")
            && screen.contains("prov_525400000002")
            && !is_proved(screen, "prov_525400000002")
    });
    console.press("a");
    console.wait_until("the proof in the dialog", |screen| {
        screen.contains("Approve")
            && screen
                .lines()
                .any(|line| line.contains("│") && line.contains(&tpm.key[..16]) && line.contains("on its list"))
    });
}

#[test]
fn an_awx_job_is_given_only_the_proved_host_key() {
    let (_awx, rig) = Rig::behaving(Behavior::succeed().stay_running(), "aliases = [\"web\"]");
    let key = HostKey::generate();
    let terms = Terms {
        host_key: Some(key.public()),
        ..challenge(&rig, 1, &json!({}))
    };
    let id = taken(&rig, &terms.call("ssh", key.sign(SSH_NAMESPACE, &terms.binding())));
    rig.json(&["approve", &id]);
    rig.wait_for(&id, "state", "running");

    let hosts = rig.json(&["hosts", "Provisioning Servers"]);
    let arguments = text(&hosts[0]["variables"]["ansible_ssh_args"]);
    assert_contains(arguments, "StrictHostKeyChecking=yes");
    assert_contains(arguments, &key.public());
}

#[test]
fn a_key_that_is_taken_off_the_lists_stops_a_relaunch_and_one_in_a_later_row_is_known() {
    let (rig, tpm) = (
        Rig::new(Site::new(&format!("{WEB}require_proof = [\"tpm\"]"))),
        SoftTpm::generate(),
    );
    import(&rig, &format!("name,serial,tpm_key\nolder,SN1,\nweb07,,{}\n", tpm.key));
    let id = taken(&rig, &claiming_row(call_with_tpm(&rig, 1, &tpm)));
    rig.run(&["approve", &id, "--force", "--name", "web07", "--wait"])
        .expect(0, "done");

    rig.json(&["expected", "remove", "order"]);

    assert_eq!(rig.callback(&id)["proofs"][0]["known"], false);
    rig.run(&["relaunch", &id]).expect(1, "which is in no expected list");
}
