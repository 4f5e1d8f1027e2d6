//! Proof by AWS's instance identity document. It covers no challenge, so a copy of it is as good as the original.

use std::net::IpAddr;
use std::path::Path;
use std::time::Duration;

use async_trait::async_trait;
use jiff::Timestamp;
use reqwest::Method;
use serde::Deserialize;
use serde_json::Value;

use super::anchors::CaFile;
use super::exchange::Binding;
use super::parsers::signed_data::SignedData;
use super::{Context, Machine, Prover, Verifier, from_base64, malformed, not_valid, shaped};
use crate::config::proof::AwsTable;
use crate::domain::Result;
use crate::domain::health::Finding;
use crate::domain::proof::{Proof, ProofKind};
use crate::domain::time::{brief, elapsed};

const PUBLISHED_AT: &str = "https://docs.aws.amazon.com/AWSEC2/latest/UserGuide/regions-certs.html (RSA-2048)";

pub(super) struct Instance;

#[async_trait]
impl Prover for Instance {
    async fn answer(&self, machine: &Machine, _: &Binding, _: Option<&str>) -> Result<Value> {
        let token = machine.ask_metadata_service(Method::PUT, "/latest/api/token", |request| {
            request.header("X-aws-ec2-metadata-token-ttl-seconds", "60")
        });
        let token = token.await?;
        let document =
            machine.ask_metadata_service(Method::GET, "/latest/dynamic/instance-identity/rsa2048", |request| {
                request.header("X-aws-ec2-metadata-token", token.trim())
            });
        Ok(document.await?.into())
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Document {
    account_id: String,
    instance_id: String,
    region: String,
    pending_time: Timestamp,
    /// None in a subnet that has only IPv6.
    private_ip: Option<IpAddr>,
}

pub(super) struct Aws {
    certificates: CaFile,
    max_age: Duration,
}

impl Aws {
    pub fn new(table: &AwsTable, config_dir: &Path) -> Self {
        Self {
            certificates: CaFile::new(config_dir, &table.ca_file, ProofKind::Aws, PUBLISHED_AT),
            max_age: table.max_age,
        }
    }

    pub(super) fn check(&self, encoded: &str, address: IpAddr, now: Timestamp) -> Result<Proof> {
        let unreadable = || malformed("it is not an instance identity document in the rsa2048 form");
        let signed = SignedData::read(&from_base64(encoded, "it")?).ok_or_else(unreadable)?;
        let document: Document = serde_json::from_slice(&signed.content).map_err(|_| unreadable())?;

        let certificates = self.certificates.anchors()?;
        // A comment that is more than one word names no region.
        let is_region = |label: &&String| !label.contains(' ');
        let mut of_region = certificates
            .iter()
            .filter(|anchor| {
                anchor
                    .label
                    .as_ref()
                    .filter(is_region)
                    .is_none_or(|region| *region == document.region)
            })
            .peekable();
        if of_region.peek().is_none() {
            return Err(not_valid(format!(
                "proof.aws.ca_file has no certificate for its region; see {PUBLISHED_AT}"
            )));
        }
        if !of_region.any(|anchor| signed.is_signed_by(&anchor.key)) {
            return Err(not_valid("no certificate in proof.aws.ca_file signed it"));
        }

        Ok(Proof {
            doubt: self.doubt_about(&document, address, now),
            account: Some(document.account_id),
            ..Proof::of(ProofKind::Aws, document.instance_id)
        })
    }

    fn doubt_about(&self, document: &Document, address: IpAddr, now: Timestamp) -> Option<String> {
        let age = elapsed(document.pending_time, now);
        let fact = match document.private_ip {
            Some(signed) if signed != address => {
                format!("gives the address {signed}, and the job would go to {address}")
            }
            None => "gives no address".into(),
            Some(_) if age > self.max_age => {
                format!(
                    "is of a start {} ago, and proof.aws.max_age is {}",
                    brief(age),
                    brief(self.max_age)
                )
            }
            Some(_) => return None,
        };
        Some(format!("its AWS document {fact}, so it may be a copy"))
    }
}

#[async_trait]
impl Verifier for Aws {
    async fn verify(&self, answer: Value, context: &Context) -> Result<Proof> {
        self.check(&shaped::<String>(answer, "text")?, context.address, context.now)
    }

    async fn diagnose(&self, now: Timestamp) -> Vec<Finding> {
        vec![self.certificates.diagnose(now)]
    }
}
