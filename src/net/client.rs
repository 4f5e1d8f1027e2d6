//! Builds HTTP clients that trust the right certificates, and describes their failures.

use std::error::Error;
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use reqwest::{Certificate, ClientBuilder};
use tokio::sync::OnceCell;

use super::proxy::proxy_for;
use crate::config::values::{BaseUrl, Fingerprint};
use crate::domain::{Code, Problem, Result};
use crate::secrets::{ExposeSecret, Secret};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

/// Which certificate a server must show.
#[derive(Debug, Clone, Default)]
pub struct Trust {
    /// Root certificates to accept in addition to the system's.
    pub ca_file: Option<PathBuf>,
    /// Accept only this certificate, whatever its names, dates and issuer.
    pub fingerprint: Option<Fingerprint>,
}

impl Trust {
    /// Takes the settings of a config table. A relative `ca_file` starts at the config's folder.
    pub fn configured(config_dir: &Path, ca_file: Option<&Path>, fingerprint: Option<Fingerprint>) -> Self {
        Self {
            ca_file: ca_file.map(|path| config_dir.join(path)),
            fingerprint,
        }
    }
}

/// Starts a client for plain HTTP, which loads no root certificates.
pub fn bare_builder() -> ClientBuilder {
    common_builder().tls_certs_only([])
}

fn common_builder() -> ClientBuilder {
    reqwest::Client::builder()
        .user_agent(concat!("hostgate/", env!("CARGO_PKG_VERSION")))
        // Following a redirect would turn a POST into a GET.
        .redirect(reqwest::redirect::Policy::none())
        .connect_timeout(CONNECT_TIMEOUT)
}

fn with_proxy_for(builder: ClientBuilder, url: &BaseUrl) -> ClientBuilder {
    match proxy_for(url.url()) {
        Some(_) => builder,
        None => builder.no_proxy(),
    }
}

pub fn builder(url: &BaseUrl, trust: &Trust) -> Result<ClientBuilder> {
    let builder = if !url.is_tls() {
        bare_builder()
    } else if let Some(fingerprint) = &trust.fingerprint {
        common_builder().tls_backend_preconfigured(super::pinned::client_config(fingerprint)?)
    } else if let Some(path) = &trust.ca_file {
        // Not left to the system's own check, so that a private CA is held to the same rules on every system.
        common_builder().tls_certs_only(read_roots(path)?.into_iter().chain(system_roots()))
    } else {
        common_builder()
    };

    Ok(with_proxy_for(builder, url))
}

fn system_roots() -> impl Iterator<Item = Certificate> {
    let found = rustls_native_certs::load_native_certs().certs.into_iter();
    found
        .filter(|root| webpki::anchor_from_trusted_cert(root).is_ok())
        .filter_map(|root| Certificate::from_der(&root).ok())
}

fn read_roots(path: &Path) -> Result<Vec<Certificate>> {
    let pem = crate::files::read(path).map_err(|problem| {
        Problem::invalid(format!("the CA file {} cannot be read: {problem}", path.display()))
            .with_code(Code::FileError)
            .caused_by(problem)
    })?;

    let no_certificate = || unusable_certificate(format!("the CA file {} holds no PEM certificate", path.display()));
    let roots = Certificate::from_pem_bundle(pem.as_bytes()).map_err(|error| no_certificate().caused_by(error))?;
    if roots.is_empty() {
        return Err(no_certificate());
    }
    Ok(roots)
}

pub(super) fn unusable_certificate(message: impl Into<String>) -> Problem {
    Problem::invalid(message).with_code(Code::CertificateUnusable)
}

/// A backend's client, which is built when it is first needed.
pub struct Lazy {
    url: BaseUrl,
    trust: Trust,
    built: OnceCell<reqwest::Client>,
}

impl Lazy {
    pub fn new(url: &BaseUrl, config_dir: &Path, ca_file: Option<&Path>, fingerprint: Option<Fingerprint>) -> Self {
        Self {
            url: url.clone(),
            trust: Trust::configured(config_dir, ca_file, fingerprint),
            built: OnceCell::new(),
        }
    }

    /// Every error is retryable, so that a missing CA file makes work wait instead of failing it.
    pub async fn get(&self) -> Result<&reqwest::Client> {
        let build = async || builder(&self.url, &self.trust).and_then(finish);

        self.built.get_or_try_init(build).await.map_err(|problem| {
            Problem::unavailable(&problem.message)
                .with_code(problem.code)
                .caused_by(problem)
        })
    }
}

/// Starts a client that shows its own certificate and trusts only `roots`. The certificates and the key are in PEM.
pub fn mutual_builder(url: &BaseUrl, roots: &str, certificate: &str, key: &Secret) -> Result<ClientBuilder> {
    let roots = Certificate::from_pem_bundle(roots.as_bytes())
        .map_err(|error| unusable_certificate("the CA's certificate is not in PEM form").caused_by(error))?;

    // The parser's error is dropped, because it may quote a line of the key.
    let bundle = format!("{certificate}\n{}\n", key.expose_secret());
    let identity = reqwest::Identity::from_pem(bundle.as_bytes())
        .map_err(|_| unusable_certificate("the key is not an unencrypted private key in PEM form"))?;

    let builder = common_builder().tls_certs_only(roots).identity(identity);
    Ok(with_proxy_for(builder, url))
}

pub fn finish(builder: ClientBuilder) -> Result<reqwest::Client> {
    builder
        .build()
        .map_err(|error| unusable_certificate(format!("cannot set up HTTPS: {}", root_cause(&error))).caused_by(error))
}

/// The errors below `error`, nearest first. `error` itself is left out: it prints the URL, and a webhook's is a secret.
fn causes(error: &reqwest::Error) -> impl Iterator<Item = &(dyn Error + 'static)> {
    std::iter::successors(error.source(), |&cause| match cause.downcast_ref::<io::Error>() {
        // `io::Error::source` would skip the error that it wraps.
        Some(wrapper) => wrapper.get_ref().map(|inner| inner as &(dyn Error + 'static)),
        None => cause.source(),
    })
}

fn root_cause(error: &reqwest::Error) -> String {
    match causes(error).last() {
        Some(cause) => cause.to_string(),
        None => "the request failed".into(),
    }
}

/// Whether we rejected the server's certificate.
pub fn is_certificate_fault(error: &reqwest::Error) -> bool {
    use rustls::Error::{General, InvalidCertificate, NoCertificatesPresented};

    // Certificate verifiers, such as the one for a pinned fingerprint, report their own errors as `General`.
    let tls_error = causes(error).find_map(|cause| cause.downcast_ref::<rustls::Error>());
    error.is_connect()
        && matches!(
            tls_error,
            Some(InvalidCertificate(_) | NoCertificatesPresented | General(_))
        )
}

/// The name of the TLS alert with which the server rejected our certificate, if it did.
pub fn refused_our_certificate(error: &reqwest::Error) -> Option<String> {
    let cause = root_cause(error);
    let (_, alert) = cause.split_once("received fatal alert: ")?;

    let is_about_certificate = ["Certificate", "UnknownCA", "DecryptError"]
        .iter()
        .any(|word| alert.contains(word));
    is_about_certificate.then(|| alert.into())
}

/// Says why a request to `server` failed. `trust_hint` names the settings that would make its certificate trusted.
pub fn describe(error: &reqwest::Error, server: &str, trust_hint: &str) -> Problem {
    let cause = root_cause(error);
    let server = match error.url().and_then(proxy_for) {
        Some(proxy) => format!("{server} (through the proxy {proxy}; see NO_PROXY)"),
        None => server.to_owned(),
    };

    let message = if cause.contains("UnsupportedCertVersion") {
        format!(
            "the TLS certificate of {server} is of version 1, which cannot be checked against a CA; pin its \
             fingerprint, or issue one with a subjectAltName"
        )
    } else if is_certificate_fault(error) {
        format!("the TLS certificate of {server} is not trusted ({cause}); {trust_hint}")
    } else if error.is_timeout() {
        format!("{server} did not answer in time; check that it is up and not overloaded")
    } else if error.is_connect() {
        format!("cannot reach {server} ({cause}); check its address and that it is up")
    } else if cause.contains("invalid HTTP version") {
        format!("{server} does not speak plain HTTP; try https://")
    } else {
        format!("the connection to {server} broke ({cause}); check the server and any proxy")
    };
    Problem::unavailable(message)
}

/// Fetches the fingerprint of whatever certificate the server shows, for a person to compare. Sends no credential.
pub async fn shown_fingerprint(url: &BaseUrl) -> Option<Fingerprint> {
    let builder = bare_builder()
        .tls_danger_accept_invalid_certs(true)
        .tls_info(true)
        .timeout(CONNECT_TIMEOUT);
    let client = with_proxy_for(builder, url).build().ok()?;

    let response = client.head(url.url().clone()).send().await.ok()?;
    let tls = response.extensions().get::<reqwest::tls::TlsInfo>()?;
    tls.peer_certificate().map(Fingerprint::of)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_missing_ca_file_holds_work_back_until_it_is_there() {
        let folder = tempfile::tempdir().unwrap();
        let client = Lazy::new(
            &"https://127.0.0.1".parse().unwrap(),
            folder.path(),
            Some(Path::new("ca.pem")),
            None,
        );
        assert!(
            client
                .get()
                .await
                .is_err_and(|problem| problem.is_retryable() && problem.message.contains("ca.pem"))
        );
        let root = rcgen::generate_simple_self_signed(["ca".to_owned()])
            .unwrap()
            .cert
            .pem();
        std::fs::write(folder.path().join("ca.pem"), root).unwrap();
        assert!(client.get().await.is_ok());
    }
}
