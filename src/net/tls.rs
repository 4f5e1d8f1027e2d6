//! A server's certificate: the site's own, or one that is generated once and then kept.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::TlsAcceptor;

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
            Problem::invalid(format!("{} holds no usable {what} in PEM form; check the setting", path.display()))
        };
        let pem = files::read(certificate_path)?;
        let chain: Vec<_> = CertificateDer::pem_slice_iter(pem.as_bytes()).flatten().collect();
        let fingerprint = Fingerprint::of(chain.first().ok_or_else(|| unusable(certificate_path, "certificate"))?);
        let key = PrivateKeyDer::from_pem_slice(files::read(key_path)?.as_bytes());
        let key = key.map_err(|_| unusable(key_path, "unencrypted private key"))?;
        let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
        let config = rustls::ServerConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .and_then(|builder| builder.with_no_client_auth().with_single_cert(chain, key))
            .map_err(|error| {
                Problem::invalid(format!("{} does not fit its key: {error}", certificate_path.display()))
            })?;
        let generated = (*source == ServerCertificate::Generated).then(|| certificates_in(&pem));
        Ok(Self { acceptor: Arc::new(config).into(), fingerprint, generated })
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
