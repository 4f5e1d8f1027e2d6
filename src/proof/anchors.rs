//! The certificates that a kind of proof trusts, from its `ca_file`.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use jiff::Timestamp;
use parking_lot::Mutex;
use rustls::pki_types::{CertificateDer, TrustAnchor, UnixTime};
use x509_parser::certificate::X509Certificate;

use crate::domain::health::{Finding, Level};
use crate::domain::proof::ProofKind;
use crate::domain::text::{counted, joined};
use crate::domain::time::{elapsed, later};
use crate::domain::{Code, Problem, Result};
use crate::files;

const WARNING_PERIOD: Duration = Duration::from_secs(30 * 24 * 3600);
const END_OF_CERTIFICATE: &str = "-----END CERTIFICATE-----";
const MOST_NAMED: usize = 3;

pub(super) struct Anchor {
    pub der: CertificateDer<'static>,
    /// From a `# label` line before it.
    pub label: Option<String>,
    /// The bits of its public key: for RSA, the modulus and the exponent in DER.
    pub key: Vec<u8>,
    pub is_root: bool,
    pub subject: String,
    pub ends: Timestamp,
}

impl Anchor {
    /// `block` is one certificate in PEM, with whatever text comes before it.
    fn read(block: &str) -> Option<Self> {
        let comment = block
            .lines()
            .filter_map(|line| line.trim().strip_prefix('#'))
            .next_back();

        Some(Self {
            label: comment.map(|text| text.trim().into()),
            ..Self::from_der(pem::parse(block).ok()?.into_contents())?
        })
    }

    pub fn from_der(der: Vec<u8>) -> Option<Self> {
        let certificate = parse_certificate(&der)?;
        Some(Self {
            label: None,
            key: certificate.public_key().subject_public_key.data.to_vec(),
            is_root: certificate.subject() == certificate.issuer(),
            subject: certificate.subject().to_string(),
            ends: Timestamp::from_second(certificate.validity().not_after.timestamp()).unwrap_or(Timestamp::MAX),
            der: der.into(),
        })
    }

    /// Says when it ends, if that is soon or past.
    pub fn warning_of_end(&self, now: Timestamp) -> Option<String> {
        let name = self.label.as_ref().unwrap_or(&self.subject);
        let verb = if self.ends < now { "ended" } else { "ends" };
        (self.ends < later(now, WARNING_PERIOD)).then(|| format!("{name} {verb} on {}", self.ends.strftime("%F")))
    }

    pub fn for_webpki(&self) -> Option<TrustAnchor<'_>> {
        webpki::anchor_from_trusted_cert(&self.der).ok()
    }
}

pub(super) fn parse_certificate(der: &[u8]) -> Option<X509Certificate<'_>> {
    x509_parser::parse_x509_certificate(der)
        .ok()
        .map(|(_, certificate)| certificate)
}

pub(super) fn unix_time(time: Timestamp) -> UnixTime {
    UnixTime::since_unix_epoch(elapsed(Timestamp::UNIX_EPOCH, time))
}

/// It is read again whenever it changes, so a new certificate needs no reload.
pub(super) struct CaFile {
    path: PathBuf,
    kind: ProofKind,
    /// Where the vendor publishes the certificates.
    published_at: &'static str,
    last_read: Mutex<Option<(SystemTime, Arc<[Anchor]>)>>,
}

impl CaFile {
    pub fn new(config_dir: &Path, path: &Path, kind: ProofKind, published_at: &'static str) -> Self {
        Self {
            path: config_dir.join(path),
            kind,
            published_at,
            last_read: Mutex::default(),
        }
    }

    /// The error is for a caller, who may try again and is not told the server's paths.
    pub fn anchors(&self) -> Result<Arc<[Anchor]>> {
        self.read().map_err(|problem| {
            let message = format!(
                "proof.{}.ca_file cannot be used; see `hostgate doctor` on the server",
                self.kind
            );
            Problem::unavailable(message)
                .with_code(Code::ProofNotSetUp)
                .caused_by(problem)
        })
    }

    fn read(&self) -> Result<Arc<[Anchor]>> {
        let changed_at = self.path.metadata().and_then(|metadata| metadata.modified()).ok();
        let mut last_read = self.last_read.lock();
        if let Some((_, anchors)) = last_read.as_ref().filter(|(time, _)| Some(*time) == changed_at) {
            return Ok(anchors.clone());
        }

        let text = files::read(&self.path)?;
        let path = self.path.display();
        let blocks = text
            .split_inclusive(END_OF_CERTIFICATE)
            .filter(|block| block.contains("-----BEGIN"));
        let read = |(block, number): (&str, u32)| {
            Anchor::read(block).ok_or_else(|| Problem::invalid(format!("certificate {number} of {path} is damaged")))
        };
        let anchors: Arc<[Anchor]> = blocks.zip(1..).map(read).collect::<Result<_>>()?;
        if anchors.is_empty() {
            return Err(Problem::invalid(format!("{path} holds no PEM certificate")));
        }

        *last_read = changed_at.map(|time| (time, anchors.clone()));
        Ok(anchors)
    }

    pub fn diagnose(&self, now: Timestamp) -> Finding {
        let check = format!("proof {}", self.kind);
        let advice = format!("get the certificates from {}", self.published_at);
        let anchors = match self.read() {
            Ok(anchors) => anchors,
            Err(problem) => return Finding::new(Level::Error, check, format!("{problem}; {advice}")),
        };

        let path = self.path.display();
        let ending = Vec::from_iter(anchors.iter().filter_map(|anchor| anchor.warning_of_end(now)));
        if ending.is_empty() {
            return Finding::new(
                Level::Ok,
                check,
                format!("{path} has {}", counted(anchors.len(), "certificate")),
            );
        }
        let named = ending.iter().take(MOST_NAMED);
        Finding::new(
            Level::Warning,
            check,
            format!("in {path}, {}; {advice}", joined(named, ", and ")),
        )
    }
}
