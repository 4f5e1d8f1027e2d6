//! Proof by Azure's attested document, whose nonce is the start of the binding.

use std::num::NonZeroUsize;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use async_trait::async_trait;
use jiff::Timestamp;
use lru::LruCache;
use parking_lot::Mutex;
use reqwest::Method;
use rustls::pki_types::{CertificateDer, TrustAnchor};
use serde::Deserialize;
use serde_json::Value;
use webpki::{EndEntityCert, KeyUsage};
use x509_parser::extensions::{GeneralName, ParsedExtension};

use super::anchors::{Anchor, CaFile, parse_certificate, unix_time};
use super::exchange::Binding;
use super::parsers::signed_data::SignedData;
use super::vendor_site::VendorSite;
use super::{
    Context, Machine, Prover, Verifier, expired, from_base64, made_for_another_call, malformed, not_valid, shaped,
};
use crate::config::proof::AzureTable;
use crate::domain::health::{Finding, Level};
use crate::domain::proof::{Proof, ProofKind};
use crate::domain::time::later;
use crate::domain::{Code, Problem, ProblemKind, Result};

const PUBLISHED_AT: &str = "https://learn.microsoft.com/azure/security/fundamentals/azure-ca-details";
/// The signer has one of these names, or one below it.
const SIGNER_NAMES: [&str; 3] = ["metadata.azure.com", "metadata.azure.us", "metadata.azure.cn"];
/// The caller's certificate says where its issuer is, so nothing is fetched from anywhere else.
const ISSUERS_FOLDER: &str = "://www.microsoft.com/pkiops/certs/";
/// The root that Microsoft's chains end in, directly or through a cross-certificate.
const USUAL_ROOT: &str = "DigiCert Global Root G2";
/// An intermediate, and the cross-certificate of its root.
const MOST_FETCHED_PER_CHAIN: usize = 2;
const MOST_KEPT_ISSUERS: NonZeroUsize = NonZeroUsize::new(32).expect("a constant above zero");
/// The longest nonce that Azure takes.
const NONCE_LENGTH: usize = 32;
const NONCE_TRIES: usize = 3;
const ALLOWED_SKEW: Duration = Duration::from_secs(60);

static SYSTEM_ROOTS: LazyLock<Vec<TrustAnchor<'static>>> = LazyLock::new(|| {
    let roots = rustls_native_certs::load_native_certs().certs;
    roots
        .iter()
        .filter_map(|root| Some(webpki::anchor_from_trusted_cert(root).ok()?.to_owned()))
        .collect()
});

fn nonce_of(binding: &Binding) -> &str {
    &binding.as_str()[..NONCE_LENGTH]
}

#[derive(Deserialize)]
struct Attested {
    signature: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Document {
    vm_id: String,
    subscription_id: String,
    nonce: String,
    time_stamp: Period,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Period {
    created_on: String,
    expires_on: String,
}

impl Period {
    fn includes(&self, now: Timestamp) -> bool {
        let read = |text: &str| Timestamp::strptime("%m/%d/%y %H:%M:%S %z", text).ok();
        read(&self.created_on).is_some_and(|start| start <= later(now, ALLOWED_SKEW))
            && read(&self.expires_on).is_some_and(|end| now < later(end, ALLOWED_SKEW))
    }
}

fn read_document(encoded: &str) -> Result<(SignedData, Document)> {
    let unreadable = || malformed("it is not an attested document in PKCS #7");
    let signed = SignedData::read(&from_base64(encoded, "it")?).ok_or_else(unreadable)?;
    let document = serde_json::from_slice(&signed.content).map_err(|_| unreadable())?;
    Ok((signed, document))
}

pub(super) struct Instance;

#[async_trait]
impl Prover for Instance {
    async fn answer(&self, machine: &Machine, binding: &Binding, _: Option<&str>) -> Result<Value> {
        // The service may answer from its cache, with the nonce of an earlier request.
        for _ in 0..NONCE_TRIES {
            let body = machine.ask_metadata_service(Method::GET, "/metadata/attested/document", |request| {
                request
                    .header("Metadata", "true")
                    .query(&[("api-version", "2025-04-07"), ("nonce", nonce_of(binding))])
            });
            let attested: Attested = serde_json::from_str(&body.await?)
                .map_err(|error| Problem::refused("the metadata service sent no attested document").caused_by(error))?;
            if read_document(&attested.signature)?.1.nonce == nonce_of(binding) {
                return Ok(attested.signature.into());
            }
        }
        Err(Problem::unavailable(
            "the metadata service keeps sending a document with another nonce",
        ))
    }
}

pub(super) struct Azure {
    /// Roots and intermediates, besides the system's roots.
    more_certificates: Option<CaFile>,
    site: VendorSite,
    /// By file name. They are only intermediates, so they need no trust.
    fetched_issuers: Mutex<LruCache<String, CertificateDer<'static>>>,
    /// The file that Microsoft's site did not have, at the latest download.
    unpublished_issuer: Mutex<Option<String>>,
    /// Whether the latest download failed.
    is_site_down: AtomicBool,
}

impl Azure {
    pub fn new(table: &AzureTable, config_dir: &Path) -> Self {
        Self {
            more_certificates: table
                .ca_file
                .as_ref()
                .map(|path| CaFile::new(config_dir, path, ProofKind::Azure, PUBLISHED_AT)),
            site: VendorSite::new(&table.issuers_url),
            fetched_issuers: Mutex::new(LruCache::new(MOST_KEPT_ISSUERS)),
            unpublished_issuer: Mutex::default(),
            is_site_down: AtomicBool::default(),
        }
    }

    pub(super) async fn check(&self, encoded: &str, nonce: &str, now: Timestamp) -> Result<Proof> {
        let (signed, document) = read_document(encoded)?;
        if document.nonce != nonce {
            return Err(made_for_another_call());
        }
        self.require_chain(&signer_of(&signed)?, now).await?;
        if !document.time_stamp.includes(now) {
            return Err(expired(
                "the document has expired or is not valid yet; check the server's clock",
            ));
        }
        Ok(Proof {
            account: Some(document.subscription_id),
            ..Proof::of(ProofKind::Azure, document.vm_id)
        })
    }

    async fn require_chain(&self, signer: &CertificateDer<'_>, now: Timestamp) -> Result<()> {
        let configured = self
            .more_certificates
            .as_ref()
            .map(CaFile::anchors)
            .transpose()?
            .unwrap_or_else(|| Arc::new([]));
        let mut checked = self.check_chain(signer, &configured, now);
        if checked == Err(webpki::Error::UnknownIssuer) {
            let is_enough = || self.check_chain(signer, &configured, now).is_ok();
            if let Some(_turn) = self.site.turn().await {
                let fetched = self.fetch_issuers(signer, is_enough).await;
                self.is_site_down.store(fetched.is_err(), Ordering::Relaxed);
                if let Err(problem) = fetched {
                    tracing::warn!(%problem, "cannot fetch an intermediate certificate of Azure's");
                }
            }
            checked = self.check_chain(signer, &configured, now);
            if let Some(name) = self.missing_issuer(signer).filter(|_| checked.is_err()) {
                return Err(self.why_not_fetched(&name));
            }
        }

        checked.map_err(|error| match error {
            webpki::Error::CertExpired { .. } | webpki::Error::CertNotValidYet { .. } => {
                not_valid("a certificate of its chain has ended, or has not begun")
            }
            _ => not_valid(format!(
                "its certificate leads to no trusted root; add the chain from {PUBLISHED_AT} to proof.azure.ca_file"
            )),
        })
    }

    /// Only an outage of Microsoft's site is the listener's fault.
    fn why_not_fetched(&self, name: &str) -> Problem {
        if self.is_site_down.load(Ordering::Relaxed) {
            VendorSite::not_fetched("its intermediate certificate")
        } else if self.unpublished_issuer.lock().as_deref() == Some(name) {
            not_valid("its certificate names an issuer that Microsoft does not publish")
        } else {
            Problem::refused("its issuer is not known, and another was looked up just now; try again in 10 seconds")
                .with_code(Code::ProofNotSetUp)
        }
    }

    fn check_system_root(&self, now: Timestamp) -> (Level, String) {
        let roots = rustls_native_certs::load_native_certs().certs.into_iter();
        let roots = roots.filter_map(|der| Anchor::from_der(der.to_vec()));
        let usual = roots
            .filter(|root| root.subject.contains(USUAL_ROOT))
            .max_by_key(|root| root.ends);
        let fix = format!("in proof.azure.ca_file, from {PUBLISHED_AT}");

        match usual.map(|root| root.warning_of_end(now)) {
            None => (
                Level::Error,
                format!("the system does not trust {USUAL_ROOT}; put it {fix}"),
            ),
            Some(Some(end)) => (
                Level::Warning,
                format!("in the system's store, {end}; put Azure's current root {fix}"),
            ),
            Some(None) => (
                Level::Ok,
                format!(
                    "the system trusts {USUAL_ROOT}, and intermediates come from {}",
                    self.site.url
                ),
            ),
        }
    }

    fn check_chain(&self, signer: &CertificateDer, configured: &[Anchor], now: Timestamp) -> Result<(), webpki::Error> {
        let mut roots = Vec::from_iter(
            configured
                .iter()
                .filter(|anchor| anchor.is_root)
                .filter_map(Anchor::for_webpki),
        );
        roots.extend(SYSTEM_ROOTS.iter().cloned());
        let mut intermediates = Vec::from_iter(
            configured
                .iter()
                .filter(|anchor| !anchor.is_root)
                .map(|anchor| anchor.der.clone()),
        );
        intermediates.extend(self.fetched_issuers.lock().iter().map(|(_, issuer)| issuer.clone()));

        EndEntityCert::try_from(signer)?
            .verify_for_usage(
                webpki::ALL_VERIFICATION_ALGS,
                &roots,
                &intermediates,
                unix_time(now),
                KeyUsage::server_auth(),
                None,
                None,
            )
            .map(drop)
    }

    /// The first file on the way up from `signer` that has not been fetched.
    fn missing_issuer(&self, signer: &CertificateDer) -> Option<String> {
        let mut fetched = self.fetched_issuers.lock();
        let mut name = issuer_file(signer)?;
        for _ in 0..MOST_FETCHED_PER_CHAIN {
            let Some(issuer) = fetched.get(&name) else {
                return Some(name);
            };
            name = issuer_file(issuer)?;
        }
        None
    }

    async fn fetch_issuers(&self, signer: &CertificateDer<'_>, is_enough: impl Fn() -> bool) -> Result<()> {
        while let Some(name) = self.missing_issuer(signer).filter(|_| !is_enough()) {
            let issuer = match self.site.get(&format!("/{name}")).await {
                Err(problem) if problem.kind == ProblemKind::NotFound => {
                    *self.unpublished_issuer.lock() = Some(name);
                    return Ok(());
                }
                fetched => CertificateDer::from(fetched?),
            };
            // One that webpki cannot parse would fail every chain that it is offered for.
            if EndEntityCert::try_from(&issuer).is_err() {
                return Err(Problem::unavailable(format!(
                    "{} gave no certificate for {name}",
                    self.site.url
                )));
            }
            self.fetched_issuers.lock().put(name, issuer);
        }
        Ok(())
    }
}

/// The certificate that the signature names, which need not be the first one, if it is the metadata service's.
fn signer_of(signed: &SignedData) -> Result<CertificateDer<'_>> {
    let mut certificates = signed.certificates.iter().filter_map(|der| parse_certificate(der));
    let signer = certificates
        .find(|certificate| {
            certificate.issuer().as_raw() == signed.signer_issuer && certificate.raw_serial() == signed.signer_serial
        })
        .ok_or_else(|| malformed("it does not hold its signer's certificate"))?;
    if !signed.is_signed_by(&signer.public_key().subject_public_key.data) {
        return Err(not_valid("its signature does not match its content"));
    }

    let is_of_service = |name: &str| {
        let is_or_is_below = |service| {
            name.strip_suffix(service)
                .is_some_and(|start| start.is_empty() || start.ends_with('.'))
        };
        SIGNER_NAMES.into_iter().any(is_or_is_below)
    };
    let der = signer.as_raw().into();
    if !EndEntityCert::try_from(&der).is_ok_and(|certificate| certificate.valid_dns_names().any(is_of_service)) {
        return Err(not_valid("its signer is not Azure's metadata service"));
    }
    Ok(der)
}

/// The name of the issuer's file in Microsoft's folder, if the certificate points there.
fn issuer_file(der: &[u8]) -> Option<String> {
    let certificate = parse_certificate(der)?;
    let places = certificate
        .extensions()
        .iter()
        .find_map(|extension| match extension.parsed_extension() {
            ParsedExtension::AuthorityInfoAccess(access) => Some(&access.accessdescs),
            _ => None,
        })?;

    places.iter().find_map(|place| {
        let GeneralName::URI(url) = place.access_location else {
            return None;
        };
        let name = url
            .strip_prefix("https")
            .or(url.strip_prefix("http"))?
            .strip_prefix(ISSUERS_FOLDER)?;
        let is_plain = |c: char| c.is_ascii_alphanumeric() || " -_".contains(c);
        name.strip_suffix(".crt")?
            .replace("%20", " ")
            .chars()
            .all(is_plain)
            .then(|| name.to_owned())
    })
}

#[async_trait]
impl Verifier for Azure {
    async fn verify(&self, answer: Value, context: &Context) -> Result<Proof> {
        self.check(
            &shaped::<String>(answer, "text")?,
            nonce_of(context.binding),
            context.now,
        )
        .await
    }

    async fn diagnose(&self, now: Timestamp) -> Vec<Finding> {
        let mut findings = Vec::from_iter(
            self.more_certificates
                .iter()
                .map(|certificates| certificates.diagnose(now)),
        );
        let configured = self
            .more_certificates
            .as_ref()
            .and_then(|certificates| certificates.anchors().ok());
        if configured.is_some_and(|anchors| anchors.iter().any(|anchor| anchor.is_root)) {
            return findings;
        }

        let (level, message) = self.check_system_root(now);
        findings.push(Finding::new(level, "proof azure", message));
        findings
    }
}
