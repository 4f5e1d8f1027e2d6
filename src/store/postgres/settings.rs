//! Reads a `postgres://` URL into the settings of a connection. No message here quotes it, since it holds the password.

use std::net::IpAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, RootCertStore};
use tokio_postgres::Config;
use tokio_postgres::config::{Host, SslMode, TargetSessionAttrs};
use tokio_postgres_rustls::MakeRustlsConnect;

use crate::domain::text::joined;
use crate::domain::{Code, Problem, Result};
use crate::files;
use crate::secrets::{ExposeSecret, Secret, masking};

const DEFAULT_PORT: u16 = 5432;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);
/// A connection that a firewall has dropped without a word fails after this long.
const SILENCE_TIMEOUT: Duration = Duration::from_secs(15);
const FORM: &str = "write it as postgres://USER:PASSWORD@HOST:PORT/DATABASE, \
                    and percent-encode any of @ : / ? # % & in the password";

#[derive(Clone)]
pub struct Settings {
    pub(super) config: Config,
    pub(super) tls: MakeRustlsConnect,
}

fn invalid(message: impl Into<String>) -> Problem {
    Problem::invalid(message).with_code(Code::ConfigInvalid)
}

fn malformed() -> Problem {
    invalid(format!("the database's URL cannot be read; {FORM}"))
}

/// The options that hostgate reads itself, since the driver has other values for one and lacks the other.
#[derive(Default)]
struct TlsOptions {
    is_disabled: bool,
    root_file: Option<PathBuf>,
}

/// Returns the URL without those options.
fn take_tls_options(url: &str) -> Result<(String, TlsOptions)> {
    let (base, query) = url.split_once('?').unwrap_or((url, ""));
    let mut options = TlsOptions::default();
    let mut others = Vec::new();

    for pair in query.split('&').filter(|pair| !pair.is_empty()) {
        let (key, value) = form_urlencoded::parse(pair.as_bytes()).next().unwrap_or_default();
        match (key.as_ref(), value.as_ref()) {
            ("sslmode", "disable") => options.is_disabled = true,
            ("sslmode", "allow" | "prefer" | "require" | "verify-ca" | "verify-full") | ("sslrootcert", "system") => {}
            ("sslmode", _) => return Err(invalid("the database's URL has an unknown sslmode; write verify-full")),
            ("sslrootcert", path) => options.root_file = Some(path.into()),
            ("sslcert" | "sslkey", _) => {
                return Err(invalid(
                    "hostgate logs in to the database with a password only; remove sslcert and sslkey from its URL",
                ));
            }
            _ => others.push(pair),
        }
    }

    let separator = if others.is_empty() { "" } else { "?" };
    Ok((format!("{base}{separator}{}", others.join("&")), options))
}

fn host_name(host: &Host) -> Option<&str> {
    match host {
        Host::Tcp(name) => Some(name),
        #[cfg(unix)]
        Host::Unix(_) => None,
    }
}

fn is_on_this_machine(config: &Config) -> bool {
    let is_loopback = |name: &str| name == "localhost" || name.parse().is_ok_and(|ip: IpAddr| ip.is_loopback());
    config.get_hosts().iter().filter_map(host_name).all(is_loopback)
        && config.get_hostaddrs().iter().all(IpAddr::is_loopback)
}

/// A password that is also the user's or the database's name is no secret, and masking it would hide those.
fn mask_password(config: &Config) {
    let password = String::from_utf8_lossy(config.get_password().unwrap_or_default());
    if ![config.get_user(), config.get_dbname()].contains(&Some(&password)) {
        masking::remember(&password);
    }
}

fn roots(file: Option<PathBuf>) -> Result<RootCertStore> {
    let mut roots = RootCertStore::empty();
    let Some(file) = file else {
        roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
        return Ok(roots);
    };

    let pem = files::read(&file).map_err(|problem| problem.about("sslrootcert"))?;
    roots.add_parsable_certificates(CertificateDer::pem_slice_iter(pem.as_bytes()).flatten());
    if roots.is_empty() {
        let message = format!(
            "sslrootcert {} holds no PEM certificate; name the file of the database's CA",
            file.display()
        );
        return Err(Problem::invalid(message).with_code(Code::CertificateUnusable));
    }
    Ok(roots)
}

fn tls_connector(roots: RootCertStore) -> Result<MakeRustlsConnect> {
    let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    let builder = ClientConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .map_err(|error| invalid(format!("cannot set up TLS: {error}")))?;
    Ok(MakeRustlsConnect::new(
        builder.with_root_certificates(roots).with_no_client_auth(),
    ))
}

impl Settings {
    /// Every `sslmode` but `disable` checks the certificate and its name. A relative `sslrootcert` starts in `directory`.
    pub fn parse(url: &Secret, directory: &Path) -> Result<Self> {
        let url = url.expose_secret().trim();
        if !url.starts_with("postgres://") && !url.starts_with("postgresql://") {
            return Err(malformed());
        }
        let (url, tls_options) = take_tls_options(url)?;
        // The parser's error is dropped, because it may quote a part of the password.
        let mut config: Config = url.parse().map_err(|_| malformed())?;

        // After a bare `@` in the password, the rest of that would pass for the host.
        let names = Vec::from_iter(config.get_hosts().iter().filter_map(host_name));
        let has_misplaced_at = names.iter().chain(&config.get_dbname()).any(|name| name.contains('@'));
        if config.get_hosts().is_empty() || has_misplaced_at {
            return Err(malformed());
        }
        mask_password(&config);

        let is_plain = tls_options.is_disabled || names.is_empty();
        if is_plain && !is_on_this_machine(&config) {
            return Err(invalid(
                "sslmode=disable is allowed only on loopback, since the password and all records would cross the \
                 network in clear; remove it, and give the database's CA with sslrootcert=FILE",
            ));
        }
        let roots = if is_plain {
            RootCertStore::empty()
        } else {
            roots(tls_options.root_file.map(|file| directory.join(file)))?
        };

        config
            .ssl_mode(if is_plain { SslMode::Disable } else { SslMode::Require })
            .target_session_attrs(TargetSessionAttrs::ReadWrite)
            .application_name("hostgate")
            .connect_timeout(CONNECT_TIMEOUT)
            .keepalives_idle(SILENCE_TIMEOUT)
            .tcp_user_timeout(SILENCE_TIMEOUT);
        Ok(Self {
            config,
            tls: tls_connector(roots)?,
        })
    }

    /// How long it may take to try every host, and to log in to the last.
    pub(super) fn login_timeout(&self) -> Duration {
        CONNECT_TIMEOUT * (self.config.get_hosts().len() as u32 + 1)
    }

    /// Such as `database hostgate on db.example.com:5432`.
    pub fn label(&self) -> String {
        let ports = self.config.get_ports();
        let address = |(index, host): (usize, &Host)| match host_name(host) {
            Some(name) => format!("{name}:{}", ports.get(index).or(ports.first()).unwrap_or(&DEFAULT_PORT)),
            None => "a local socket".into(),
        };

        let name = self.config.get_dbname().or(self.config.get_user()).unwrap_or_default();
        let addresses = joined(self.config.get_hosts().iter().enumerate().map(address), ", ");
        format!("database {name} on {addresses}")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(url: &str) -> Result<Settings> {
        Settings::parse(&url.into(), Path::new("/nonexistent"))
    }

    #[test]
    fn only_a_database_on_this_machine_may_go_without_tls() {
        for (url, wanted) in [
            ("postgres://u@127.0.0.1/d?sslmode=disable", Some(SslMode::Disable)),
            ("postgresql://u@[::1]:5433/d?sslmode=disable", Some(SslMode::Disable)),
            ("postgres://u@localhost/d", Some(SslMode::Require)),
            ("postgres://u@db.example.com/d?sslmode=prefer", Some(SslMode::Require)),
            ("postgres://u@db.example.com/d?sslmode=disable", None),
            ("postgres://u@localhost,db.example.com/d?sslmode=disable", None),
            ("postgres://u@localhost/d?hostaddr=192.0.2.1&sslmode=disable", None),
            ("postgres://u@localhost/d?sslmode=disable&host=db.example.com", None),
        ] {
            let mode = parse(url).ok().map(|settings| settings.config.get_ssl_mode());
            assert_eq!(mode, wanted, "{url}");
        }
    }

    #[test]
    fn no_part_of_a_badly_written_password_is_shown() {
        for url in [
            "postgres://u:half@other-half@localhost/d",
            "postgres://u:half@other/half@localhost/d",
            "host=localhost password=half",
        ] {
            let problem = parse(url).err().unwrap();
            assert!(problem.message.contains("percent-encode"), "{url}: {problem}");
            assert!(!format!("{problem:?}").contains("half"), "{url}: {problem:?}");
        }
    }

    #[test]
    fn the_label_has_every_host_and_no_password() {
        let settings = parse("postgres://u:a%40password@a.example.com,b.example.com:6432/gate").unwrap();
        assert_eq!(
            settings.label(),
            "database gate on a.example.com:5432, b.example.com:6432"
        );
    }
}
