//! Loads a server's certificate, which is either the site's own or one that hostgate generates once and keeps.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::{CertifiedKey, SigningKey, SingleCertAndKey};
use tokio_rustls::TlsAcceptor;

use super::certificate::Outline;
use super::client::unusable_certificate;
use crate::config::sections::ServerCertificate;
use crate::config::values::Fingerprint;
use crate::domain::{Problem, Result};
use crate::files;

pub struct Identity {
    pub acceptor: TlsAcceptor,
    pub fingerprint: Fingerprint,
    /// The certificate in PEM, if it is a generated one.
    pub generated: Option<String>,
}

impl Identity {
    /// Where the certificate generated for a config table, such as `listener`, is kept.
    pub fn kept_at(state_dir: &Path, table: &str) -> PathBuf {
        state_dir.join(format!("{table}-tls.pem"))
    }

    /// A generated certificate is stored at `kept_at` together with its key. If it is missing, it is made for `names`.
    pub fn load(source: &ServerCertificate, kept_at: &Path, names: Vec<String>) -> Result<Self> {
        let (certificate_path, key_path) = match source {
            ServerCertificate::Files { certificate, key } => (certificate.as_path(), key.as_path()),
            ServerCertificate::Generated => {
                // Clients pin the certificate, so an existing one is never replaced.
                if !kept_at.exists() {
                    generate(kept_at, names)?;
                }
                (kept_at, kept_at)
            }
        };

        let pem = files::read(certificate_path)?;
        let chain: Vec<_> = CertificateDer::pem_slice_iter(pem.as_bytes()).flatten().collect();
        let own_certificate = chain
            .first()
            .ok_or_else(|| not_in_pem(certificate_path, "certificate"))?;
        let fingerprint = Fingerprint::of(own_certificate);

        let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
        let key = load_key(key_path, &provider)?;
        check_pair(&chain, key.as_ref(), certificate_path, key_path)?;

        let resolver = Arc::new(SingleCertAndKey::from(CertifiedKey::new(chain, key)));
        let config = rustls::ServerConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .map_err(setup_failed)?
            .with_no_client_auth()
            .with_cert_resolver(resolver);

        Ok(Self {
            acceptor: Arc::new(config).into(),
            fingerprint,
            generated: (*source == ServerCertificate::Generated).then(|| certificates_in(&pem)),
        })
    }
}

pub(super) fn setup_failed(error: rustls::Error) -> Problem {
    unusable_certificate(format!("cannot set up TLS: {error}")).caused_by(error)
}

fn not_in_pem(path: &Path, what: &str) -> Problem {
    unusable_certificate(format!(
        "{} holds no usable {what} in PEM form; check the setting",
        path.display()
    ))
}

fn load_key(path: &Path, provider: &CryptoProvider) -> Result<Arc<dyn SigningKey>> {
    // The parser's error is dropped, because it may quote a line of the key.
    let key = PrivateKeyDer::from_pem_slice(files::read(path)?.as_bytes())
        .map_err(|_| not_in_pem(path, "unencrypted private key"))?;

    provider.key_provider.load_private_key(key).map_err(|error| {
        let kinds = "RSA of at least 2048 bits, ECDSA on P-256, P-384 or P-521, or Ed25519";
        let message = format!("{} holds a key that TLS cannot use here; use {kinds}", path.display());
        unusable_certificate(message).caused_by(error)
    })
}

/// Checks that the first certificate is for this key. The TLS library's own check accepts only version 3 certificates.
fn check_pair(chain: &[CertificateDer<'_>], key: &dyn SigningKey, path: &Path, key_path: &Path) -> Result<()> {
    let path = path.display();
    let Some(outlines) = chain.iter().map(Outline::read).collect::<Option<Vec<_>>>() else {
        return Err(unusable_certificate(format!(
            "{path} holds a damaged certificate; copy it again"
        )));
    };
    if outlines.first().is_some_and(|first| first.is_version_1) {
        tracing::warn!(%path, "this version 1 certificate has no alternative names, so most clients can only pin it");
    }

    let public_key = key.public_key();
    let fits_key = |outline: &Outline| public_key.as_ref().is_none_or(|key| *key == outline.public_key);
    let message = match outlines.iter().position(fits_key) {
        Some(0) => return Ok(()),
        Some(_) => format!("{path} has the server's certificate after its CA's; put it first"),
        None => format!(
            "{path} does not fit its key; give the key that it was issued for, not {}",
            key_path.display()
        ),
    };
    Err(unusable_certificate(message))
}

/// The certificates of a PEM bundle, without any key that it holds.
pub fn certificates_in(bundle: &str) -> String {
    let mut blocks = pem::parse_many(bundle).unwrap_or_default();
    blocks.retain(|block| block.tag() == "CERTIFICATE");
    pem::encode_many_config(&blocks, pem::EncodeConfig::new().set_line_ending(pem::LineEnding::LF))
}

fn generate(path: &Path, names: Vec<String>) -> Result<()> {
    let generated = rcgen::generate_simple_self_signed(names)
        .map_err(|error| Problem::invalid(format!("cannot generate a certificate: {error}")).caused_by(error))?;

    let bundle = generated.cert.pem() + &generated.signing_key.serialize_pem();
    files::replace(path, bundle.as_bytes())
}
