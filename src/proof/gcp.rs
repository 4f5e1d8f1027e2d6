//! Proof by Google Cloud's instance identity token, whose audience is the binding.

use std::collections::HashMap;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use async_trait::async_trait;
use aws_lc_rs::signature::{RSA_PKCS1_2048_8192_SHA256, RsaPublicKeyComponents, UnparsedPublicKey};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use jiff::Timestamp;
use parking_lot::Mutex;
use reqwest::Method;
use serde::Deserialize;
use serde_json::Value;

use super::anchors::{Anchor, CaFile};
use super::exchange::Binding;
use super::parsers::jwt::Jwt;
use super::vendor_site::VendorSite;
use super::{Context, Machine, Prover, Verifier, expired, made_for_another_call, malformed, not_valid, shaped};
use crate::config::proof::GcpTable;
use crate::domain::health::Finding;
use crate::domain::proof::{Proof, ProofKind};
use crate::domain::text::counted;
use crate::domain::{Problem, Result};

const PUBLISHED_AT: &str = "https://www.googleapis.com/oauth2/v1/certs";
const ISSUER: &str = "https://accounts.google.com";
const IDENTITY_PATH: &str = "/computeMetadata/v1/instance/service-accounts/default/identity";
const ALLOWED_SKEW_SECONDS: i64 = 60;
/// After this, a key that Google has withdrawn is no longer accepted.
const KEYS_LIFETIME: Duration = Duration::from_secs(3600);

pub(super) struct Instance;

#[async_trait]
impl Prover for Instance {
    async fn answer(&self, machine: &Machine, binding: &Binding, _: Option<&str>) -> Result<Value> {
        let token = machine.ask_metadata_service(Method::GET, IDENTITY_PATH, |request| {
            request
                .header("Metadata-Flavor", "Google")
                .query(&[("audience", binding.as_str()), ("format", "full")])
        });
        let token = token.await.map_err(|problem| {
            let message = format!("{problem}, and that the VM has a service account");
            if problem.is_retryable() {
                problem
            } else {
                problem.with_message(message)
            }
        })?;
        Ok(token.trim().into())
    }
}

#[derive(Deserialize)]
struct Claims {
    iss: String,
    aud: String,
    iat: i64,
    exp: i64,
    google: Option<GoogleClaims>,
}

#[derive(Deserialize)]
struct GoogleClaims {
    compute_engine: Option<ComputeEngine>,
}

#[derive(Deserialize)]
struct ComputeEngine {
    project_id: String,
    instance_id: String,
}

#[derive(Deserialize)]
struct KeySet {
    keys: Vec<PublishedKey>,
}

#[derive(Deserialize)]
struct PublishedKey {
    kid: String,
    n: String,
    e: String,
}

type RsaKey = RsaPublicKeyComponents<Vec<u8>>;

pub(super) struct Gcp {
    /// It takes the place of `site`, on a server that cannot reach Google.
    certificates: Option<CaFile>,
    site: VendorSite,
    keys: Mutex<Option<(Instant, HashMap<String, RsaKey>)>>,
    has_last_fetch_failed: AtomicBool,
}

impl Gcp {
    pub fn new(table: &GcpTable, config_dir: &Path) -> Self {
        Self {
            certificates: table
                .ca_file
                .as_ref()
                .map(|path| CaFile::new(config_dir, path, ProofKind::Gcp, PUBLISHED_AT)),
            site: VendorSite::new(&table.keys_url),
            keys: Mutex::default(),
            has_last_fetch_failed: AtomicBool::new(false),
        }
    }

    /// Returns how many there are.
    async fn fetch_keys(&self) -> Result<usize> {
        let published: KeySet = serde_json::from_slice(&self.site.get("").await?)
            .map_err(|error| Problem::unavailable(format!("{} gave no key set", self.site.url)).caused_by(error))?;
        let decode = |key: PublishedKey| {
            let (n, e) = (
                BASE64_URL_SAFE_NO_PAD.decode(key.n).ok()?,
                BASE64_URL_SAFE_NO_PAD.decode(key.e).ok()?,
            );
            Some((key.kid, RsaKey { n, e }))
        };
        let keys: HashMap<_, _> = published.keys.into_iter().filter_map(decode).collect();
        let count = keys.len();
        *self.keys.lock() = Some((Instant::now(), keys));
        Ok(count)
    }

    /// It fails if there are no current keys to look in.
    fn current_key(&self, id: &str) -> Result<Option<RsaKey>> {
        match &*self.keys.lock() {
            Some((fetched, keys)) if fetched.elapsed() < KEYS_LIFETIME => Ok(keys.get(id).cloned()),
            _ => Err(VendorSite::not_fetched("Google's keys")),
        }
    }

    async fn is_signed_by_google(&self, token: &Jwt<'_>) -> Result<bool> {
        let (algorithm, signed) = (&RSA_PKCS1_2048_8192_SHA256, token.signed_part.as_bytes());
        if let Some(certificates) = &self.certificates {
            let has_signed = |anchor: &Anchor| {
                UnparsedPublicKey::new(algorithm, &anchor.key)
                    .verify(signed, &token.signature)
                    .is_ok()
            };
            return Ok(certificates.anchors()?.iter().any(has_signed));
        }

        if !matches!(self.current_key(&token.key_id), Ok(Some(_)))
            && let Some(_turn) = self.site.turn().await
        {
            let fetched = self
                .fetch_keys()
                .await
                .inspect_err(|problem| tracing::warn!(%problem, "cannot fetch Google's keys"));
            self.has_last_fetch_failed.store(fetched.is_err(), Ordering::Relaxed);
        }
        match self.current_key(&token.key_id)? {
            Some(key) => Ok(key.verify(algorithm, signed, &token.signature).is_ok()),
            None if self.has_last_fetch_failed.load(Ordering::Relaxed) => {
                Err(VendorSite::not_fetched("Google's newest keys"))
            }
            None => Ok(false),
        }
    }
}

#[async_trait]
impl Verifier for Gcp {
    async fn verify(&self, answer: Value, context: &Context) -> Result<Proof> {
        let text: String = shaped(answer, "text")?;
        let unreadable = || malformed("it is not an identity token that is signed with RS256");
        let token = Jwt::read_rs256(&text).ok_or_else(unreadable)?;
        let claims: Claims = serde_json::from_slice(&token.claims).map_err(|_| unreadable())?;

        if claims.aud != context.binding.as_str() {
            return Err(made_for_another_call());
        }
        if claims.iss != ISSUER || !self.is_signed_by_google(&token).await? {
            return Err(not_valid("none of Google's current keys signed it"));
        }
        let now = context.now.as_second();
        if claims.exp <= now - ALLOWED_SKEW_SECONDS || claims.iat > now + ALLOWED_SKEW_SECONDS {
            return Err(expired(
                "the token has expired or is not valid yet; check the server's clock",
            ));
        }

        // Google signs tokens for users and service accounts with the same keys.
        let instance = claims.google.and_then(|google| google.compute_engine);
        let instance =
            instance.ok_or_else(|| not_valid("it is not an instance's token; ask with format=full on the VM"))?;
        Ok(Proof {
            account: Some(instance.project_id),
            ..Proof::of(ProofKind::Gcp, instance.instance_id)
        })
    }

    async fn diagnose(&self, now: Timestamp) -> Vec<Finding> {
        if let Some(certificates) = &self.certificates {
            return vec![certificates.diagnose(now)];
        }
        let result = match self.fetch_keys().await {
            Ok(count) => Ok(format!("{} has {}", self.site.url, counted(count, "key"))),
            Err(problem) => Err(Problem::unavailable(format!(
                "{problem}; or set proof.gcp.ca_file to the certificates from {PUBLISHED_AT}"
            ))),
        };
        vec![Finding::from_result("proof gcp", result)]
    }
}
