//! Building HTTP clients that trust the right certificates, and wording their failures.

use std::error::Error;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::time::Duration;

use hyper_util::client::proxy::matcher::Matcher;
use tokio::sync::OnceCell;

use crate::config::values::{BaseUrl, Fingerprint};
use crate::domain::{Problem, Result};
use crate::secrets::{ExposeSecret, Secret};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

/// Which certificate a server must show.
#[derive(Debug, Clone, Default)]
pub struct Trust {
    /// Roots to accept beside the system's.
    pub ca_file: Option<PathBuf>,
    /// This certificate and no other, whatever its names, dates and issuer.
    pub fingerprint: Option<Fingerprint>,
}

impl Trust {
    /// As a table of the config gives it, with its CA file named from the config's folder.
    pub fn configured(config_dir: &Path, ca_file: Option<&Path>, fingerprint: Option<Fingerprint>) -> Self {
        Self {
            ca_file: ca_file.map(|path| config_dir.join(path)),
            fingerprint,
        }
    }
}

/// A client that loads no roots, for plain HTTP. Redirects are never followed: they would turn a POST into a GET.
pub fn bare_builder() -> reqwest::ClientBuilder {
    common_builder().tls_certs_only([])
}

fn common_builder() -> reqwest::ClientBuilder {
    reqwest::Client::builder()
        .user_agent(concat!("hostgate/", env!("CARGO_PKG_VERSION")))
        .redirect(reqwest::redirect::Policy::none())
        .connect_timeout(CONNECT_TIMEOUT)
}

pub fn builder(url: &BaseUrl, trust: &Trust) -> Result<reqwest::ClientBuilder> {
    let builder = match (&trust.fingerprint, &trust.ca_file) {
        _ if !url.is_tls() => bare_builder(),
        (Some(fingerprint), _) => {
            common_builder().tls_backend_preconfigured(super::pinned::client_config(fingerprint)?)
        }
        (None, Some(path)) => {
            let unusable = |why: String| Problem::invalid(format!("the CA file {} {why}", path.display()));
            let pem = crate::files::read(path).map_err(|problem| unusable(format!("cannot be read: {problem}")))?;
            let roots = reqwest::Certificate::from_pem_bundle(pem.as_bytes())
                .ok()
                .filter(|roots| !roots.is_empty());
            common_builder().tls_certs_merge(roots.ok_or_else(|| unusable("holds no PEM certificate".into()))?)
        }
        (None, None) => common_builder(),
    };
    Ok(if url.is_loopback() { builder.no_proxy() } else { builder })
}

/// A backend's client, which is built when first needed.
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

    /// A missing CA file holds work back, as an outage does; it does not fail it.
    pub async fn get(&self) -> Result<&reqwest::Client> {
        let build = async || builder(&self.url, &self.trust).and_then(finish);
        self.built
            .get_or_try_init(build)
            .await
            .map_err(|problem| Problem::unavailable(problem.message))
    }
}

/// A client that shows a certificate of its own, to a server that `roots` alone may vouch for. All three are PEM.
pub fn mutual_builder(url: &BaseUrl, roots: &str, certificate: &str, key: &Secret) -> Result<reqwest::ClientBuilder> {
    let roots = reqwest::Certificate::from_pem_bundle(roots.as_bytes());
    let roots = roots.map_err(|_| Problem::invalid("the CA's certificate is not in PEM form"))?;
    let identity = reqwest::Identity::from_pem(format!("{certificate}\n{}\n", key.expose_secret()).as_bytes());
    let identity = identity.map_err(|_| Problem::invalid("the key is not an unencrypted private key in PEM form"))?;
    let builder = common_builder().tls_certs_only(roots).identity(identity);
    Ok(if url.is_loopback() { builder.no_proxy() } else { builder })
}

/// The TLS alert with which a server turned down our own certificate.
pub fn refused_our_certificate(error: &reqwest::Error) -> Option<String> {
    let cause = root_cause(error);
    let alert = cause.split_once("received fatal alert: ")?.1;
    ["Certificate", "UnknownCA", "DecryptError"]
        .iter()
        .any(|word| alert.contains(word))
        .then(|| alert.into())
}

pub fn finish(builder: reqwest::ClientBuilder) -> Result<reqwest::Client> {
    builder
        .build()
        .map_err(|error| Problem::invalid(format!("cannot set up HTTPS: {}", root_cause(&error))))
}

fn root_cause(error: &reqwest::Error) -> String {
    let causes = std::iter::successors(Some(error as &dyn Error), |cause| (*cause).source());
    // The outermost message holds the URL, which for a webhook is a secret.
    causes
        .skip(1)
        .last()
        .map_or_else(|| "the request failed".into(), ToString::to_string)
}

pub fn is_certificate_fault(error: &reqwest::Error) -> bool {
    error.is_connect() && root_cause(error).contains("certificate")
}

/// The host and port of the proxy that requests for `url` go through, as the environment or the system sets it.
pub fn proxy_for(url: &url::Url) -> Option<String> {
    static PROXIES: LazyLock<Matcher> = LazyLock::new(Matcher::from_system);

    let proxy = PROXIES.intercept(&url.as_str().parse().ok()?)?;
    let is_loopback = url
        .origin()
        .ascii_serialization()
        .parse()
        .is_ok_and(|base: BaseUrl| base.is_loopback());
    proxy
        .uri()
        .authority()
        .filter(|_| !is_loopback)
        .map(ToString::to_string)
}

/// Why a request to `server` failed. `trust_hint` names the settings that would make its certificate trusted.
pub fn describe(error: &reqwest::Error, server: &str, trust_hint: &str) -> Problem {
    let cause = root_cause(error);
    let proxy = error.url().and_then(proxy_for);
    let server = proxy.map_or(server.into(), |proxy| {
        format!("{server} (through the proxy {proxy}; see NO_PROXY)")
    });
    Problem::unavailable(if cause.contains("UnsupportedCertVersion") {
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
        format!("the connection to {server} broke ({cause})")
    })
}

/// The fingerprint of whatever certificate the server shows, for a person to compare. No credential is sent.
pub async fn shown_fingerprint(url: &BaseUrl) -> Option<Fingerprint> {
    let builder = bare_builder()
        .tls_danger_accept_invalid_certs(true)
        .tls_info(true)
        .timeout(CONNECT_TIMEOUT);
    let client = if url.is_loopback() { builder.no_proxy() } else { builder }
        .build()
        .ok()?;
    let response = client.head(url.url().clone()).send().await.ok()?;
    response
        .extensions()
        .get::<reqwest::tls::TlsInfo>()?
        .peer_certificate()
        .map(Fingerprint::of)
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
