//! Certificates of the two kinds that private controllers have.

use std::error::Error;
use std::sync::Arc;

use aws_lc_rs::digest::{SHA256, digest};
use rcgen::{BasicConstraints, CertificateParams, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair};
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::pki_types::PrivatePkcs8KeyDer;
use tokio_rustls::rustls::{ServerConfig, crypto};

#[derive(Clone, Copy, Debug)]
pub enum Tls {
    /// A leaf for `localhost`, `127.0.0.1` and `::1`, signed by a CA made for this server.
    PrivateCa,
    /// A self-signed certificate with a common name and no SAN, which rustls accepts only by a pin.
    SelfSigned,
}

pub struct Identity {
    pub acceptor: TlsAcceptor,
    pub ca_pem: String,
    pub leaf_sha256: String,
}

impl Identity {
    pub fn generate(kind: Tls) -> Self {
        Self::try_generate(kind).expect("certificates can be made")
    }

    fn try_generate(kind: Tls) -> Result<Self, Box<dyn Error>> {
        let key = KeyPair::generate()?;
        let (leaf, ca_pem) = match kind {
            Tls::SelfSigned => {
                let leaf = subject("localhost", &[])?.self_signed(&key)?;
                let pem = leaf.pem();
                (leaf, pem)
            }
            Tls::PrivateCa => {
                let (mut ca, ca_key) = (subject("Stand-in CA", &[])?, KeyPair::generate()?);
                ca.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
                let pem = ca.self_signed(&ca_key)?.pem();
                let mut leaf = subject("localhost", &["localhost", "127.0.0.1", "::1"])?;
                leaf.extended_key_usages.push(ExtendedKeyUsagePurpose::ServerAuth);
                (leaf.signed_by(&key, &Issuer::new(ca, ca_key))?, pem)
            }
        };
        let config = ServerConfig::builder_with_provider(Arc::new(crypto::aws_lc_rs::default_provider()))
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_single_cert(
                vec![leaf.der().clone()],
                PrivatePkcs8KeyDer::from(key.serialize_der()).into(),
            )?;
        Ok(Self {
            acceptor: Arc::new(config).into(),
            ca_pem,
            leaf_sha256: hex::encode(digest(&SHA256, leaf.der())),
        })
    }
}

fn subject(common_name: &str, names: &[&str]) -> Result<CertificateParams, rcgen::Error> {
    let mut params = CertificateParams::new(names.iter().map(|name| name.to_string()).collect::<Vec<_>>())?;
    params.distinguished_name.push(DnType::CommonName, common_name);
    Ok(params)
}
