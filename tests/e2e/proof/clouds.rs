//! AWS, GCP and Azure, against a stand-in.

use std::sync::atomic::Ordering;

use jiff::{SignedDuration, Timestamp};

use super::*;
use crate::support::proofs::clouds::{ACCOUNTS, Clouds, Instance, Signer};
use crate::support::wait_until;

fn on(clouds: &Clouds) -> Rig {
    Rig::new(clouds.site(&format!("{WEB}{ANY_KNOWN_PROOF}")))
}

/// The call of sample machine `number`, with the document of `instance`.
fn call(rig: &Rig, signer: &Signer, number: u16, instance: &Instance) -> Value {
    let terms = challenge(rig, number, &json!({}));
    terms.call(instance.kind, signer.document(instance, &terms.binding()))
}

fn instance(kind: &'static str, number: u16) -> Instance {
    Instance::ours(kind, number.into(), &machine(number).ip)
}

#[test]
fn hostgate_call_proves_each_cloud_and_asks_no_other() {
    for ((kind, account), first_path) in ACCOUNTS
        .into_iter()
        .zip(["/latest/", "/computeMetadata/", "/metadata/"])
    {
        let clouds = Clouds::start();
        let rig = on(&clouds);
        let ini = format!(
            "[provision]\nhostname={}\ntoken={}\nserver_type=web\nprove={kind}\n",
            rig.server().url,
            rig.token
        );
        rig.write("provision.ini", &ini);
        rig.write("key.pub", &crate::support::proofs::keys::HostKey::generate().public());

        rig.run_line("call --ini provision.ini --host-key key --wait")
            .expect(0, "is done");

        assert_eq!(
            rig.callback("1")["proofs"],
            json!([{"kind": kind, "subject": "i-1", "account": account, "known": true}])
        );
        let asked = clouds.contents.asked.lock().clone();
        assert!(
            asked.iter().all(|path| [first_path, "/keys", "/issuers/"]
                .iter()
                .any(|start| path.starts_with(start))),
            "{asked:?}"
        );
        rig.run(&["show", "1"]).expect(
            0,
            if kind == "aws" {
                "could be a copy"
            } else {
                "covers this call and its SSH host key"
            },
        );
    }
}

#[test]
fn another_account_and_a_second_call_of_an_instance_are_held_and_a_forgery_is_refused() {
    let (clouds, forger) = (Clouds::start(), Signer::named("metadata.azure.com"));
    let (rig, signer) = (on(&clouds), &clouds.contents.signer);

    for ((kind, _), number) in ACCOUNTS.into_iter().zip([10, 20, 30]) {
        let first = taken(&rig, &call(&rig, signer, number, &instance(kind, number)));
        rig.wait_for(&first, "state", "done");

        let again = taken(&rig, &call(&rig, signer, number + 1, &instance(kind, number)));
        assert_held(&rig, &again, &format!("i-{number} called before as {first}"));

        let stranger = Instance {
            account: "999999999999".into(),
            ..instance(kind, number + 2)
        };
        let id = taken(&rig, &call(&rig, signer, number + 2, &stranger));
        assert_held(
            &rig,
            &id,
            &format!("999999999999, which is not in proof.{kind}.accounts"),
        );

        assert_refused(
            &rig,
            &call(&rig, &forger, number + 3, &instance(kind, number + 3)),
            "proof_invalid",
            kind,
        );
    }
    assert_eq!(
        clouds
            .contents
            .asked
            .lock()
            .iter()
            .filter(|path| *path == "/keys")
            .count(),
        1
    );
}

#[test]
fn a_document_that_is_old_or_for_another_call_does_not_approve() {
    let clouds = Clouds::start();
    let (rig, signer) = (on(&clouds), &clouds.contents.signer);
    let old = |kind| Instance {
        time: Timestamp::now() - SignedDuration::from_hours(7),
        ..instance(kind, 1)
    };

    assert_held(
        &rig,
        &taken(&rig, &call(&rig, signer, 1, &old("aws"))),
        "proof.aws.max_age is 30m",
    );
    assert_held(
        &rig,
        &taken(&rig, &call(&rig, signer, 2, &instance("aws", 3))),
        "the job would go to 127.1.0.2",
    );

    let terms = challenge(&rig, 4, &json!({}));
    for kind in ["gcp", "azure"] {
        assert_refused(&rig, &call(&rig, signer, 1, &old(kind)), "proof_expired", "has expired");
        let for_another = terms.call(kind, signer.document(&instance(kind, 4), &"0".repeat(64)));
        assert_refused(&rig, &for_another, "proof_invalid", "not made for this call");
    }
    let of_a_user = terms.call("gcp", signer.token(&terms.binding(), Timestamp::now(), Value::Null));
    assert_refused(&rig, &of_a_user, "proof_invalid", "not an instance's token");
}

#[test]
fn a_trusted_certificate_for_another_name_signs_no_azure_document() {
    let clouds = Clouds::signing_as("notmetadata.azure.com");
    let rig = on(&clouds);

    assert_refused(
        &rig,
        &call(&rig, &clouds.contents.signer, 1, &instance("azure", 1)),
        "proof_invalid",
        "not Azure's metadata service",
    );
}

#[test]
fn doctor_names_an_anchor_that_is_missing_or_ending_and_a_new_one_needs_no_reload() {
    let clouds = Clouds::start();
    let rig = on(&clouds);
    let certificate = rig.read("aws.pem");
    let fresh_call = || call(&rig, &clouds.contents.signer, 1, &instance("aws", 1));
    rig.run(&["doctor"])
        .expect(0, "has 1 key")
        .expect(0, "has 1 certificate");

    std::fs::remove_file(rig.path("aws.pem")).unwrap();
    rig.run(&["doctor"]).expect(1, "regions-certs.html");
    assert_eq!(post(&rig, &fresh_call()).0, 503);

    let mut ending = rcgen::CertificateParams::default();
    ending.not_after = (std::time::SystemTime::now() + std::time::Duration::from_secs(86_400)).into();
    let ending = ending.self_signed(&rcgen::KeyPair::generate().unwrap()).unwrap().pem();
    rig.write("aws.pem", &format!("# us-east-1\n{ending}"));
    rig.run(&["doctor"]).expect(0, "us-east-1 ends on");
    assert_refused(&rig, &fresh_call(), "proof_invalid", "no certificate for its region");

    rig.write("aws.pem", &format!("\u{feff}{}", certificate.replace('\n', "\r\n")));
    taken(&rig, &fresh_call());
}

#[test]
fn machines_are_told_to_try_again_while_a_vendors_keys_cannot_be_fetched_and_then_get_in() {
    let clouds = Clouds::start();
    let rig = on(&clouds);
    let status = |kind, number| {
        post(
            &rig,
            &call(&rig, &clouds.contents.signer, number, &instance(kind, number)),
        )
        .0
    };

    clouds.contents.is_behind_portal.store(true, Ordering::Relaxed);
    assert_eq!(
        [
            status("gcp", 1),
            status("gcp", 1),
            status("azure", 2),
            status("azure", 2)
        ],
        [503; 4]
    );

    clouds.contents.is_behind_portal.store(false, Ordering::Relaxed);
    wait_until("a GCP instance is taken", || status("gcp", 1) == 202);
    wait_until("an Azure VM is taken", || status("azure", 2) == 202);
}

#[test]
fn a_forged_azure_document_whose_issuer_is_not_published_gets_a_4xx() {
    let clouds = Clouds::start();
    let rig = on(&clouds);
    let forged = |issuer_file| {
        let signer = Signer::issued_by("metadata.azure.com", issuer_file);
        call(&rig, &signer, 1, &instance("azure", 1))
    };
    let (first, second) = (forged("Nobody.crt"), forged("Other.crt"));

    assert_refused(&rig, &first, "proof_invalid", "Microsoft does not publish");

    // It is told to wait if it comes before the next download is due, and is refused if it comes later.
    assert!(matches!(post(&rig, &second).0, 429 | 403));
    assert_eq!(rig.json(&["callbacks", "--all"]), json!([]));
}

#[test]
fn doctor_names_azures_root_when_the_systems_store_lacks_it_or_it_is_about_to_end() {
    let mut site = crate::support::site::Site::new("[proof.azure]\nissuers_url = \"http://127.0.0.1:1\"");
    let store = site.path("roots.pem").display().to_string();
    site.env.insert("SSL_CERT_FILE".into(), store);
    let trust = |name: &str, days: u64| {
        let mut root = rcgen::CertificateParams::default();
        root.distinguished_name.push(rcgen::DnType::CommonName, name);
        root.not_after = (std::time::SystemTime::now() + std::time::Duration::from_hours(24 * days)).into();
        let root = root.self_signed(&rcgen::KeyPair::generate().unwrap()).unwrap();
        site.write("roots.pem", &root.pem());
    };

    trust("Another root", 400);
    site.run(&["doctor"])
        .expect(1, "does not trust DigiCert Global Root G2");
    trust("DigiCert Global Root G2", 10);
    site.run(&["doctor"])
        .expect(0, "Root G2 ends on")
        .expect(0, "azure-ca-details");
    trust("DigiCert Global Root G2", 400);
    site.run(&["doctor"]).expect(0, "the system trusts DigiCert");
}
