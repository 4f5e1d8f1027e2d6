//! What holds for every kind: a challenge is used once, by its token, in its time, and for one call.

use super::*;
use crate::support::eventually;
use crate::support::proofs::SSH_NAMESPACE;
use crate::support::proofs::keys::HostKey;

fn signed(key: &HostKey, terms: Terms) -> Value {
    let terms = Terms {
        host_key: Some(key.public()),
        ..terms
    };
    terms.call("ssh", key.sign(SSH_NAMESPACE, &terms.binding()))
}

fn fresh_call(rig: &Rig, key: &HostKey) -> Value {
    signed(key, challenge(rig, 1, &json!({})))
}

#[test]
fn an_answer_is_taken_once_even_across_a_crash_and_a_new_one_joins_the_same_callback() {
    let mut rig = Rig::new(Site::new(&format!(
        "[proof]\nlistener_urls = [\"gate.example.com\"]\n{WEB}"
    )));
    let key = HostKey::generate();
    let calls = [(); 2].map(|()| {
        signed(
            &key,
            Terms {
                listener: "https://gate.example.com".into(),
                ..challenge(&rig, 1, &json!({}))
            },
        )
    });

    let id = taken(&rig, &calls[0]);
    assert_refused(&rig, &calls[0], "proof_replayed", "has been used");
    rig.restart();
    assert_refused(&rig, &calls[0], "proof_replayed", "has been used");

    assert_eq!(taken(&rig, &calls[1]), id);
    assert_refused(&rig, &calls[1], "proof_replayed", "has been used");
    assert_ne!(
        taken(&rig, &json!({"server_type": "web", "ipaddress": machine(1).ip})),
        id
    );
}

#[test]
fn a_proof_for_another_listener_address_host_key_or_token_is_refused() {
    let (rig, key) = (Rig::new(Site::new(WEB)), HostKey::generate());
    let changed = |mut call: Value, pointer: &str, value: &str| {
        *call.pointer_mut(pointer).unwrap() = value.into();
        call
    };

    let relayed = signed(
        &key,
        Terms {
            listener: "http://127.0.0.1:9".into(),
            ..challenge(&rig, 1, &json!({}))
        },
    );
    assert_refused(&rig, &relayed, "proof_invalid", "made for another listener");
    let relabelled = changed(relayed, "/hostgate_proof/listener", &rig.server().url);
    assert_refused(&rig, &relabelled, "proof_invalid", "not made for this call");

    let call = fresh_call(&rig, &key);
    assert_refused(
        &rig,
        &changed(call.clone(), "/ipaddress", &machine(2).ip),
        "proof_invalid",
        "not made for this call",
    );
    let other_key = changed(
        call.clone(),
        "/hostgate_proof/ssh_host_key",
        &HostKey::generate().public(),
    );
    assert_refused(&rig, &other_key, "proof_invalid", "another key");
    let (status, answer) = rig
        .server()
        .post_callback(&machine(1).ip, &rig.token(&["other"]), &call);
    assert_eq!((status, text(&answer["code"])), (403, "proof_invalid"));

    // None of those has used the challenge up.
    taken(&rig, &call);
}

#[test]
fn a_challenge_expires() {
    let rig = Rig::new(Site::new(&format!("[proof]\nchallenge_lifetime = \"1s\"\n{WEB}")));
    let terms = challenge(&rig, 1, &json!({}));
    let end: jiff::Timestamp = text(&terms.issued["expires_at"]).parse().unwrap();
    eventually(|| {
        (jiff::Timestamp::now() > end)
            .then_some(())
            .ok_or("its time has not passed".into())
    });

    assert_refused(
        &rig,
        &signed(&HostKey::generate(), terms),
        "proof_expired",
        "has expired",
    );
}

#[test]
fn a_proof_that_cannot_be_read_is_refused_with_its_cause() {
    let (rig, key) = (Rig::new(Site::new(WEB)), HostKey::generate());
    let terms = Terms {
        host_key: Some(key.public()),
        ..challenge(&rig, 1, &json!({}))
    };

    for (kind, answer, code, words) in [
        ("ssh", json!("hello"), "proof_malformed", "not an SSH signature"),
        ("ssh", json!("A".repeat(20_000)), "proof_malformed", "limit of 16 KiB"),
        ("ssh", key.sign("git", &terms.binding()), "proof_invalid", "namespace"),
        (
            "tpm",
            json!({"ek": "AAAA", "response": ""}),
            "proof_malformed",
            "TPM2B_PUBLIC",
        ),
        ("tpm", json!([]), "proof_malformed", "not an object"),
        ("aws", json!("AAAA"), "proof_not_set_up", "add [proof.aws]"),
        ("dna", json!(""), "proof_malformed", "hostgate_proof"),
    ] {
        assert_refused(&rig, &terms.call(kind, answer), code, words);
    }
    let made_up = Terms {
        issued: json!({"challenge": "1.2"}),
        ..terms
    };
    assert_refused(&rig, &signed(&key, made_up), "proof_malformed", "/v1/challenges");
    assert_eq!(send(rig.server().post_from("127.0.0.1", "/v1/challenges")).0, 401);
}

#[test]
fn a_challenge_writes_nothing_and_no_backup_has_the_key_that_seals_it() {
    let rig = Rig::new(Site::new(WEB));
    let store = rusqlite::Connection::open(rig.path("state/hostgate.db")).unwrap();
    let version = || {
        store
            .query_row("PRAGMA data_version", [], |row| row.get::<_, i64>(0))
            .unwrap()
    };

    // The engine's own start writes a little, so some round has to be quiet.
    eventually(|| {
        let before = version();
        challenge(&rig, 1, &json!({}));
        (version() == before)
            .then_some(())
            .ok_or("every challenge came with a write".into())
    });

    let key: String = store
        .query_row("SELECT value FROM meta WHERE key = 'challenge_key'", [], |row| {
            row.get(0)
        })
        .unwrap();
    rig.json(&["backup", "copy.db"]);
    assert_eq!(
        memchr::memmem::find(&std::fs::read(rig.path("copy.db")).unwrap(), key.as_bytes()),
        None
    );
}

#[test]
fn a_setting_that_could_never_be_met_is_a_config_error() {
    let rule = |when: &str| format!("[[rules]]\nname = \"r\"\nthen = \"approve\"\nwhen = {{ {when} }}");

    for (config, words) in [
        (format!("{WEB}require_proof = [\"tmp\"]"), "the kinds are tpm, ssh"),
        (
            format!("{WEB}require_proof = [\"gcp\"]"),
            "list your accounts in [proof.gcp]",
        ),
        (rule("proof = \"aws\""), "list your accounts in [proof.aws]"),
        (rule("account = \"111122223333\""), "in its accounts"),
        (
            "[proof.aws]\nca_file = \"a\"\naccounts = [\"1234\"]".into(),
            "12 digits",
        ),
        ("[proof.gcp]\nkeys_url = \"http://keys.invalid\"".into(), "use https"),
    ] {
        Site::new(&config)
            .run(&["types"])
            .expect(2, words)
            .expect(2, "config.toml line");
    }
}
