//! Gathers and checks what a snippet needs to know of this site. `caller::snippet` writes the text.

use std::path::Path;

use super::Session;
use crate::caller::snippet::{Site, TOKEN_PLACEHOLDER, salt_minion};
use crate::config::Config;
use crate::config::salt::DottedName;
use crate::config::sections::ServerCertificate;
use crate::config::values::BaseUrl;
use crate::domain::connection::Address;
use crate::domain::proof::ProofKind;
use crate::domain::text::is_unprintable;
use crate::domain::{Problem, Result};
use crate::files;
use crate::net::server::guess_url;
use crate::net::tls::Identity;
use crate::protocol::Endpoint;
use crate::secrets::{ExposeSecret, Secret};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Format {
    Curl,
    Powershell,
    CloudInit,
    Systemd,
}

/// Asks for a snippet with which a machine calls the listener.
pub struct Request {
    pub format: Format,
    pub server_type: Option<String>,
    /// Without one, the machine has to supply the token.
    pub token: Option<Secret>,
    /// The URL at which machines reach the listener. `None` takes it from the running listener or the config.
    pub url: Option<BaseUrl>,
    pub proofs: Vec<ProofKind>,
}

pub struct Snippet {
    pub url: BaseUrl,
    pub text: String,
}

pub async fn for_listener(session: &Session, request: Request) -> Result<Snippet> {
    let format = request.format;
    if !request.proofs.is_empty() && format == Format::CloudInit && request.token.is_none() {
        return Err(Problem::invalid(
            "user data with --prove must hold its token; give --token-stdin",
        ));
    }
    let site = describe_site(session, request).await?;
    let text = match format {
        Format::Curl => site.curl()?,
        Format::Powershell => site.powershell()?,
        Format::CloudInit => site.cloud_init()?,
        Format::Systemd => site.systemd()?,
    };

    let context = &session.context;
    if site.url.is_loopback() {
        context.warn(&format!(
            "only this machine can reach {}; for a network, set listener.bind = \"0.0.0.0:8470\" and \
             listener.public_url",
            site.url
        ));
    } else if !site.url.is_tls() {
        context.warn("the token will cross the network in clear; set listener.tls = true");
    }
    if format == Format::CloudInit && site.token.is_none() {
        context.warn(&format!(
            "replace {TOKEN_PLACEHOLDER} in the URL with a token, or give --token-stdin"
        ));
    }

    Ok(Snippet { url: site.url, text })
}

async fn describe_site(session: &Session, request: Request) -> Result<Site> {
    let token = request.token.as_ref().map_or("", ExposeSecret::expose_secret);
    let server_type = request.server_type.as_deref().unwrap_or_default();
    if token.contains(is_unprintable) || server_type.contains(is_unprintable) {
        return Err(Problem::invalid(
            "the token or the type holds a control character; give plain text",
        ));
    }

    // The config on this machine says nothing about a remote server.
    let config = if session.is_remote() {
        None
    } else {
        Config::load(&session.home).ok()
    };
    if let Some(config) = &config
        && let Some(name) = &request.server_type
    {
        config.types.require(name)?;
    }

    let listener = find_listener(session, config.as_ref(), request.url).await?;
    Ok(Site {
        certificate: listener.generated_certificate.filter(|_| listener.url.is_tls()),
        url: listener.url,
        server_type: request.server_type,
        token: request.token,
        proofs: request.proofs,
    })
}

struct Listener {
    url: BaseUrl,
    generated_certificate: Option<String>,
}

/// Describes the running listener, or else the one that the config would start.
async fn find_listener(session: &Session, config: Option<&Config>, given_url: Option<BaseUrl>) -> Result<Listener> {
    if let Some(running) = session.status().await?.listener {
        if let Some(config) = config {
            compare_with_config(session, &running, config)?;
        }
        return Ok(Listener {
            url: given_url.map_or_else(|| running.url.parse(), Ok)?,
            generated_certificate: running.generated_certificate,
        });
    }

    let Some(config) = config else {
        return Err(Problem::refused("the listener is not running; see `hostgate status`"));
    };
    Ok(Listener {
        url: given_url.map_or_else(|| configured_url(config), Ok)?,
        generated_certificate: saved_certificate(session, config)?,
    })
}

/// A listener keeps the settings that it started with, so a snippet for it may not be what the config asks for.
fn compare_with_config(session: &Session, running: &Endpoint, config: &Config) -> Result<()> {
    let wants_tls = config.listener_certificate().is_some();
    let has_tls = running.fingerprint.is_some();
    if wants_tls && !has_tls {
        return Err(Problem::refused(
            "the config asks for TLS, but the running listener still speaks plain HTTP; restart hostgate first",
        ));
    }

    let bind = config.listener.bind;
    let same_port = bind.port() == 0 || bind.port() == running.bound.port();
    if wants_tls != has_tls || bind.ip() != running.bound.ip() || !same_port {
        session.context.warn(
            "the config's listener settings have changed, and this snippet still uses the old ones; \
             restart hostgate first",
        );
    }
    Ok(())
}

fn configured_url(config: &Config) -> Result<BaseUrl> {
    if let Some(url) = &config.listener.public_url {
        return Ok(url.clone());
    }

    let bind = config.listener.bind;
    if bind.port() == 0 {
        return Err(Problem::refused(
            "the listener's port is chosen when it starts; run `hostgate serve`, or give --url",
        ));
    }
    guess_url(bind, config.listener_certificate().is_some()).parse()
}

/// The certificate that an engine generated when it last ran here.
fn saved_certificate(session: &Session, config: &Config) -> Result<Option<String>> {
    let Some(source @ ServerCertificate::Generated) = config.listener_certificate() else {
        return Ok(None);
    };

    let path = Identity::kept_at(&session.home.state_dir(), "listener");
    if !path.exists() {
        return Err(Problem::refused(
            "the listener has no certificate to verify yet; run `hostgate serve` once",
        ));
    }
    Ok(Identity::load(&source, &path, Vec::new())?.generated)
}

/// A cloud-init template that sets up a Salt minion.
pub struct MinionTemplate {
    pub master: Address,
    pub text: String,
}

/// With a `host`, that host's overrides are appended from a file in the current folder.
pub fn for_salt_minion(session: &Session, master: Option<Address>, host: Option<DottedName>) -> Result<MinionTemplate> {
    let context = &session.context;
    let config = Config::load(&session.home)?;
    let Some(master) = master.or_else(|| configured_master(&config)) else {
        return Err(Problem::invalid(
            "the config has no [salt] table; give --master ADDRESS",
        ));
    };

    let mut text = salt_minion(&master, &config);
    if config.runs_states_on_new_minions() {
        context.warn("the template sets no startup_states, so only minions that a type's `minions` match get a run");
    }

    if let Some(host) = host {
        let without_number = host.as_str().trim_end_matches(|c: char| c.is_ascii_digit());
        let file = format!("cloud-config-{without_number}.tpl");
        match files::read_if_present(Path::new(&file))? {
            Some(overrides) => text += &overrides.replace("\r\n", "\n"),
            None => context.warn(&format!("there is no {file} here, so {host} has no overrides")),
        }
    }
    Ok(MinionTemplate { master, text })
}

/// The host in `salt.url`.
fn configured_master(config: &Config) -> Option<Address> {
    let host = config.salt.as_ref()?.url.url().host_str()?;
    host.trim_matches(['[', ']']).parse().ok()
}
