//! Checks documents that AWS, Microsoft and TPM makers really signed. They are not in the repository: `tests/live/run`
//! runs these tests if `HOSTGATE_IDENTITY_SAMPLES` names their folder.
//!
//! They are unit tests because each sample is valid only at a past time, and Azure's only with its own nonce.

use std::path::{Path, PathBuf};

use jiff::Timestamp;
use tempfile::NamedTempFile;

use super::anchors::CaFile;
use super::aws::Aws;
use super::azure::Azure;
use super::tpm::certified_key;
use crate::config::proof::{AwsTable, AzureTable};
use crate::domain::proof::ProofKind;

fn path(name: &str) -> PathBuf {
    Path::new(&std::env::var("HOSTGATE_IDENTITY_SAMPLES").unwrap()).join(name)
}

fn text(name: &str) -> String {
    std::fs::read_to_string(path(name)).unwrap()
}

fn bundle(folder: &str, names: &[&str]) -> NamedTempFile {
    let file = NamedTempFile::new().unwrap();
    let texts = Vec::from_iter(names.iter().map(|name| text(&format!("{folder}/{name}.pem"))));
    std::fs::write(&file, texts.join("\n")).unwrap();
    file
}

fn at(time: &str) -> Timestamp {
    time.parse().unwrap()
}

#[test]
#[ignore = "needs HOSTGATE_IDENTITY_SAMPLES"]
fn aws_documents_pass_only_with_the_certificate_of_their_region() {
    let check = |certificates: &str, region: &str| {
        let table: AwsTable = toml_edit::de::from_str(&format!("ca_file = '{certificates}.pem'")).unwrap();
        let document = text(&format!("aws/{region}.rsa2048.b64"));
        Aws::new(&table, &path("aws")).check(&document, [10, 0, 0, 209].into(), at("2021-09-03T21:30:00Z"))
    };

    let proof = check("rsa2048-all-regions", "us-west-2").unwrap();
    assert_eq!(
        (&*proof.subject, proof.account.as_deref(), proof.doubt),
        ("i-078517ca8a70a1dde", Some("278576220453"), None)
    );
    assert!(check("rsa2048-all-regions", "us-west-1").unwrap().doubt.is_some());
    assert!(check("us-west-2.rsa2048", "us-west-2").is_ok());
    assert!(
        check("us-west-1.rsa2048", "us-west-2")
            .unwrap_err()
            .message
            .contains("signed it")
    );
}

#[tokio::test]
#[ignore = "needs HOSTGATE_IDENTITY_SAMPLES"]
async fn azure_documents_pass_only_with_their_chain_and_in_their_time() {
    let check = async |sample: &str, chain: &[&str], time: &str| {
        let file = bundle("azure", chain);
        let table = format!("ca_file = {:?}\nissuers_url = 'http://127.0.0.1:9'", file.path());
        let table: AzureTable = toml_edit::de::from_str(&table).unwrap();
        let content: serde_json::Value = serde_json::from_str(&text(&format!("azure/{sample}.content.json"))).unwrap();
        let document = text(&format!("azure/{sample}.pkcs7.b64"));
        Azure::new(&table, Path::new("."))
            .check(&document, content["nonce"].as_str().unwrap(), at(time))
            .await
    };
    let (root, july) = ("digicert-global-root-g2", "2026-07-28T15:00:00Z");
    let direct = ["2026-07.intermediate", "microsoft-tls-rsa-root-g2"];

    check("2025-11", &["2025-11.intermediate", root], "2025-11-19T15:00:00Z")
        .await
        .unwrap();
    check(
        "2026-07",
        &["2026-07.intermediate", "microsoft-tls-rsa-root-g2-cross", root],
        july,
    )
    .await
    .unwrap();
    let proof = check("2026-07", &direct, july).await.unwrap();
    assert_eq!(proof.account.unwrap(), "8a205152-b25a-417f-a676-80465535a6c9");

    let refusal = async |chain: &[&str], time: &str| check("2026-07", chain, time).await.unwrap_err().message;
    assert!(
        refusal(&direct, "2026-07-29T15:00:00Z")
            .await
            .contains("document has expired")
    );
    assert!(
        refusal(&direct, "2026-12-01T00:00:00Z")
            .await
            .contains("chain has ended")
    );
    // With no intermediate, it tries to fetch the one that the certificate names.
    assert!(refusal(&[root], july).await.contains("could not be fetched yet"));
}

#[test]
#[ignore = "needs HOSTGATE_IDENTITY_SAMPLES"]
fn tpm_certificates_pass_only_with_their_makers_ca() {
    let check = |stored: &[u8], maker: &str| {
        let makers = CaFile::new(&path("tpm"), format!("{maker}.pem").as_ref(), ProofKind::Tpm, "");
        certified_key(stored, &makers.anchors().unwrap(), at("2026-01-01T00:00:00Z")).map(|key| key.to_string())
    };

    for (sample, maker, key) in [
        (
            "nuvoton-rsa",
            "NUVO_2111",
            "b3496e611dfb3bd3c7d1fc97bb031245e85844b5042dc573ab419dd7f7b192c4",
        ),
        (
            "st-rsa",
            "STM_RSA_05I",
            "de6a6ba0564fc32ed137b2e2c97b39c741e87a3fbbb80bc9092b75b6dc8a2aab",
        ),
        (
            "st-ecc",
            "STM_ECC_01I",
            "da87f7c33d64091ea39f83a22a4ea25549f6e91b2e448251bd57fa3dfcf39560",
        ),
    ] {
        let stored = std::fs::read(path(&format!("tpm/{sample}.ek.der"))).unwrap();
        assert_eq!(check(&stored, maker).unwrap(), key);
        assert_eq!(check(&[&[0x10, 1, 0, 3, 0], &stored[..]].concat(), maker).unwrap(), key);
        assert!(check(&stored, "GS_TPM_RT").is_err());
    }
}
