//! A server's certificate: the site's own, or one that is generated once and then kept.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::{CertifiedKey, SigningKey, SingleCertAndKey};
use tokio_rustls::TlsAcceptor;

use super::certificate::Outline;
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

    /// A generated certificate lives at `kept_at` with its key, and is made for `names`.
    pub fn load(source: &ServerCertificate, kept_at: &Path, names: Vec<String>) -> Result<Self> {
        let (certificate_path, key_path) = match source {
            ServerCertificate::Files { certificate, key } => (certificate.as_path(), key.as_path()),
            ServerCertificate::Generated => {
                // Clients pin it, so it is never replaced unasked.
                if !kept_at.exists() {
                    generate(kept_at, names)?;
                }
                (kept_at, kept_at)
            }
        };
        let unusable = |path: &Path, what: &str| {
            Problem::invalid(format!(
                "{} holds no usable {what} in PEM form; check the setting",
                path.display()
            ))
        };
        let pem = files::read(certificate_path)?;
        let chain: Vec<_> = CertificateDer::pem_slice_iter(pem.as_bytes()).flatten().collect();
        let fingerprint = Fingerprint::of(chain.first().ok_or_else(|| unusable(certificate_path, "certificate"))?);
        let key = PrivateKeyDer::from_pem_slice(files::read(key_path)?.as_bytes());
        let key = key.map_err(|_| unusable(key_path, "unencrypted private key"))?;
        let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
        let key = provider.key_provider.load_private_key(key).map_err(|_| {
            let kinds = "RSA of at least 2048 bits, ECDSA on P-256, P-384 or P-521, or Ed25519";
            Problem::invalid(format!(
                "{} holds a key that TLS cannot use here; use {kinds}",
                key_path.display()
            ))
        })?;
        check_pair(&chain, key.as_ref(), certificate_path, key_path)?;

        let resolver = Arc::new(SingleCertAndKey::from(CertifiedKey::new(chain, key)));
        let config = rustls::ServerConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .map_err(|error| Problem::invalid(format!("cannot set up TLS: {error}")))?
            .with_no_client_auth()
            .with_cert_resolver(resolver);
        let generated = (*source == ServerCertificate::Generated).then(|| certificates_in(&pem));
        Ok(Self {
            acceptor: Arc::new(config).into(),
            fingerprint,
            generated,
        })
    }
}

/// Checks that the first certificate is for this key. The TLS library's own check takes only version 3.
fn check_pair(chain: &[CertificateDer<'_>], key: &dyn SigningKey, path: &Path, key_path: &Path) -> Result<()> {
    let path = path.display();
    let outlines: Option<Vec<_>> = chain.iter().map(Outline::read).collect();
    let outlines =
        outlines.ok_or_else(|| Problem::invalid(format!("{path} holds a damaged certificate; copy it again")))?;
    if outlines.first().is_some_and(|first| first.is_version_1) {
        tracing::warn!(%path, "this version 1 certificate has no alternative names, so most clients can only pin it");
    }

    let public_key = key.public_key();
    match outlines
        .iter()
        .position(|outline| public_key.as_ref().is_none_or(|key| *key == outline.public_key))
    {
        Some(0) => Ok(()),
        Some(_) => Err(Problem::invalid(format!(
            "{path} has the server's certificate after its CA's; put it first"
        ))),
        None => Err(Problem::invalid(format!(
            "{path} does not fit its key; give the key that it was issued for, not {}",
            key_path.display()
        ))),
    }
}

/// The certificates of a PEM bundle, without any key that it holds.
pub fn certificates_in(bundle: &str) -> String {
    let mut blocks = pem::parse_many(bundle).unwrap_or_default();
    blocks.retain(|block| block.tag() == "CERTIFICATE");
    pem::encode_many_config(&blocks, pem::EncodeConfig::new().set_line_ending(pem::LineEnding::LF))
}

fn generate(path: &Path, names: Vec<String>) -> Result<()> {
    let made = rcgen::generate_simple_self_signed(names);
    let made = made.map_err(|error| Problem::invalid(format!("cannot generate a certificate: {error}")))?;
    files::replace(path, (made.cert.pem() + &made.signing_key.serialize_pem()).as_bytes())
}
