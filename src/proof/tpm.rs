//! Proof by TPM 2.0. The listener encrypts a secret to the endorsement key, and only that chip can recover it.

mod credential;

use std::path::Path;

use async_trait::async_trait;
use aws_lc_rs::constant_time;
use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::process::Command;
use webpki::{EndEntityCert, KeyUsage};

use self::credential::EndorsementKey;
use super::anchors::{Anchor, CaFile, parse_certificate, unix_time};
use super::challenge::Challenge;
use super::exchange::Binding;
use super::machine::{Requirements, read_output, run, scratch_folder};
use super::{Context, Machine, Prover, Verifier, from_base64, malformed, not_valid, shaped};
use crate::config::proof::TpmTable;
use crate::domain::health::Finding;
use crate::domain::proof::{Proof, ProofKind, TpmKey};
use crate::domain::{Problem, Result};
use crate::files;
use crate::secrets::hashing::sha256;

const TPM_TOOLS: Requirements = Requirements {
    package: "tpm2-tools",
    machine_has: "a TPM 2.0 that is switched on in its firmware or its hypervisor",
};
const PUBLISHED_AT: &str = "the TPM's maker, or from Microsoft's TrustedTpm.cab, which has those of most makers";
/// 2.23.133.8.1, the extended key usage of an endorsement key's certificate.
const ENDORSEMENT_USAGE: &[u8] = &[0x67, 0x81, 0x05, 0x08, 0x01];
/// Some chips store these bytes, and two of length, before the certificate.
const STORED_CERTIFICATE_TAG: &[u8] = &[0x10, 0x01, 0x00];

#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::EnumString)]
#[strum(serialize_all = "lowercase")]
pub enum EndorsementKeyType {
    Rsa,
    P256,
}

/// Both are TPM2B_PUBLIC, in base64.
#[derive(Serialize, Deserialize)]
struct Offer {
    ek: String,
    ak: String,
}

#[derive(Serialize, Deserialize)]
struct Answer {
    ek: String,
    certificate: Option<String>,
    /// From `response_to`. The secret itself is never sent, since it would answer for any address and host key.
    response: String,
}

fn response_to(secret: &[u8], binding: &Binding) -> String {
    sha256(&[secret, binding.as_str().as_bytes()].concat())
}

/// The keys that tpm2-tools have made for one exchange, as files in a folder.
struct Keys {
    folder: TempDir,
    key_type: EndorsementKeyType,
}

impl Keys {
    async fn with_endorsement_key(machine: &Machine) -> Result<Self> {
        if !crate::platform::RUNS_TPM_TOOLS {
            return Err(Problem::refused(
                "a TPM proof needs tpm2-tools, which do not run on Windows; prove with ssh, or with the machine's cloud",
            ));
        }
        if let Some(chosen) = machine.endorsement_key_type {
            return Self::of_type(chosen).await;
        }
        match Self::of_type(EndorsementKeyType::Rsa).await {
            Err(first) => Self::of_type(EndorsementKeyType::P256).await.or(Err(first)),
            made => made,
        }
    }

    async fn of_type(key_type: EndorsementKeyType) -> Result<Self> {
        let keys = Self {
            folder: scratch_folder()?,
            key_type,
        };
        let algorithm = if key_type == EndorsementKeyType::Rsa {
            "rsa"
        } else {
            "ecc"
        };
        keys.run_with_keys(&format!("tpm2_createek -c ek.ctx -u ek.pub -G {algorithm}"))
            .await?;
        Ok(keys)
    }

    async fn run(&self, line: &str) -> Result<()> {
        let (program, arguments) = line.split_once(' ').unwrap_or((line, ""));
        run(
            Command::new(program).args(arguments.split(' ')),
            self.folder.path(),
            &TPM_TOOLS,
        )
        .await
    }

    /// With no resource manager, the keys that a command has loaded would fill the TPM's few slots.
    async fn run_with_keys(&self, line: &str) -> Result<()> {
        let result = self.run(line).await;
        let _ = self.run("tpm2_flushcontext -t").await;
        result
    }

    fn read(&self, name: &str) -> Result<Vec<u8>> {
        read_output(&self.folder.path().join(name))
    }

    fn encoded(&self, name: &str) -> Result<String> {
        Ok(BASE64_STANDARD.encode(self.read(name)?))
    }

    /// Many TPMs have none, or do not let it be read.
    async fn certificate(&self) -> Option<String> {
        let index = if self.key_type == EndorsementKeyType::Rsa {
            "0x01c00002"
        } else {
            "0x01c0000a"
        };
        self.run(&format!("tpm2_nvread {index} -o ek.der")).await.ok()?;
        self.encoded("ek.der").ok()
    }

    async fn activate(&self, credential: &[u8]) -> Result<Vec<u8>> {
        files::replace(&self.folder.path().join("credential"), credential)?;
        self.run("tpm2_startauthsession --policy-session -S session.ctx")
            .await?;
        let activated = async {
            self.run("tpm2_policysecret -S session.ctx -c e").await?;
            self.run_with_keys(
                "tpm2_activatecredential -c ak.ctx -C ek.ctx -i credential -o secret -P session:session.ctx",
            )
            .await
        };
        let activated = activated.await;
        let _ = self.run("tpm2_flushcontext session.ctx").await;
        activated.and_then(|()| self.read("secret"))
    }
}

pub async fn key_of_this_machine(machine: &Machine) -> Result<TpmKey> {
    let keys = Keys::with_endorsement_key(machine).await?;
    Ok(EndorsementKey::read(&keys.read("ek.pub")?)?.id)
}

#[derive(Default)]
pub(super) struct Activation(Option<Keys>);

#[async_trait]
impl Prover for Activation {
    async fn offer(&mut self, machine: &Machine) -> Result<Option<Value>> {
        let keys = self.0.insert(Keys::with_endorsement_key(machine).await?);
        keys.run_with_keys("tpm2_createak -C ek.ctx -c ak.ctx -G ecc -u ak.pub")
            .await?;
        Ok(Some(json!(Offer {
            ek: keys.encoded("ek.pub")?,
            ak: keys.encoded("ak.pub")?
        })))
    }

    async fn answer(&self, _: &Machine, binding: &Binding, reply: Option<&str>) -> Result<Value> {
        let Some((keys, reply)) = self.0.as_ref().zip(reply) else {
            return Err(Problem::refused(
                "the listener sent no credential for the TPM; upgrade hostgate there",
            ));
        };
        let secret = keys.activate(&from_base64(reply, "the listener's credential")?).await?;

        Ok(json!(Answer {
            ek: keys.encoded("ek.pub")?,
            certificate: keys.certificate().await,
            response: response_to(&secret, binding),
        }))
    }
}

pub(super) struct Tpm {
    /// With it, a TPM must have a certificate from one of these.
    makers: Option<CaFile>,
}

impl Tpm {
    pub fn new(table: &TpmTable, config_dir: &Path) -> Self {
        let makers = table
            .ca_file
            .as_ref()
            .map(|path| CaFile::new(config_dir, path, ProofKind::Tpm, PUBLISHED_AT));
        Self { makers }
    }
}

#[async_trait]
impl Verifier for Tpm {
    fn reply_to(&self, offer: Value, challenge: &Challenge) -> Result<String> {
        let offer: Offer = shaped(offer, "an object with ek and ak")?;
        let key = EndorsementKey::read(&from_base64(&offer.ek, "ek")?)?;
        let credential = key.make_credential(&from_base64(&offer.ak, "ak")?, challenge.secret_for(&key.id).as_ref())?;
        Ok(BASE64_STANDARD.encode(credential))
    }

    async fn verify(&self, answer: Value, context: &Context) -> Result<Proof> {
        let answer: Answer = shaped(answer, "an object with ek, certificate and response")?;
        let key = EndorsementKey::read(&from_base64(&answer.ek, "ek")?)?;

        // The secret depends on the key, so a credential for one TPM gives no answer for another.
        let expected = response_to(context.challenge.secret_for(&key.id).as_ref(), context.binding);
        constant_time::verify_slices_are_equal(expected.as_bytes(), answer.response.as_bytes()).map_err(|_| {
            not_valid("it is not that TPM's answer for this call's listener, challenge, address and SSH host key")
        })?;

        if let Some(makers) = &self.makers {
            let missing = || not_valid("the TPM sent no certificate, which proof.tpm.ca_file requires");
            let stored = from_base64(&answer.certificate.ok_or_else(missing)?, "the certificate")?;
            if certified_key(&stored, &makers.anchors()?, context.now)? != key.id {
                return Err(not_valid("its certificate is for another endorsement key"));
            }
        }
        Ok(Proof::of(ProofKind::Tpm, key.id.to_string()))
    }

    async fn diagnose(&self, now: Timestamp) -> Vec<Finding> {
        self.makers.iter().map(|makers| makers.diagnose(now)).collect()
    }
}

/// The key in a certificate as a TPM stores it, if one of `makers` issued that.
pub(super) fn certified_key(stored: &[u8], makers: &[Anchor], now: Timestamp) -> Result<TpmKey> {
    let unreadable = || malformed("the TPM's certificate cannot be read");
    let padded = stored
        .strip_prefix(STORED_CERTIFICATE_TAG)
        .and_then(|rest| rest.get(2..))
        .unwrap_or(stored);
    let der = parse_certificate(padded).ok_or_else(unreadable)?.as_raw().into();
    let certificate = EndEntityCert::try_from(&der).map_err(|_| unreadable())?;

    // Every CA is an anchor, since some makers' intermediates have a critical extension that webpki refuses in a chain.
    let anchors = Vec::from_iter(makers.iter().filter_map(Anchor::for_webpki));
    let usage = KeyUsage::required_if_present(ENDORSEMENT_USAGE);
    certificate
        .verify_for_usage(
            webpki::ALL_VERIFICATION_ALGS,
            &anchors,
            &[],
            unix_time(now),
            usage,
            None,
            None,
        )
        .map_err(|error| match error {
            webpki::Error::CertExpired { .. } | webpki::Error::CertNotValidYet { .. } => {
                not_valid("the TPM's certificate has ended, or has not begun")
            }
            _ => not_valid("no CA in proof.tpm.ca_file issued the TPM's certificate; add its maker's intermediate"),
        })?;
    sha256(&certificate.subject_public_key_info()).parse()
}
