//! `snippet`: a caller that is ready for this site.

use clap::{Args, ValueEnum};
use serde_json::json;

use super::session::Session;
use super::{Exit, input, print};
use crate::caller::snippet::{Site, TOKEN_PLACEHOLDER, salt_minion};
use crate::config::Config;
use crate::config::salt::DottedName;
use crate::config::sections::ServerCertificate;
use crate::config::values::BaseUrl;
use crate::domain::connection::Address;
use crate::domain::text::is_unprintable;
use crate::domain::{Problem, Result};
use crate::files;
use crate::net::server::guess_url;
use crate::net::tls::Identity;
use crate::protocol::{Endpoint, GetStatus};
use crate::secrets::ExposeSecret;

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Kind {
    /// A POSIX shell script
    Curl,
    /// A PowerShell script
    Powershell,
    /// User data for the phone_home module
    CloudInit,
    /// A unit that runs the curl script at first boot
    Systemd,
    /// A cloud-init template for Terraform, for a Salt minion with keys from `salt keygen`
    Salt,
}

/// Print a script with which a new machine calls this site
#[derive(Args)]
#[command(after_help = "Examples:\n  hostgate snippet curl --type RHEL > call.sh\n  \
    hostgate token create web42 --uses 1 | hostgate snippet cloud-init --type RHEL --token-stdin\n  \
    hostgate snippet salt --master salt.example.com > cloud-config.tpl")]
pub struct Snippet {
    /// What the machine will run
    kind: Kind,
    /// The type to ask for; without it, the token's type or an operator decides
    #[arg(long = "type", value_name = "TYPE")]
    server_type: Option<String>,
    /// Build in the token on standard input, instead of reading HOSTGATE_TOKEN on the machine
    #[arg(long)]
    token_stdin: bool,
    /// The listener as machines reach it
    #[arg(long)]
    url: Option<BaseUrl>,
    /// For salt: the master as minions reach it [default: the host in salt.url]
    #[arg(long, value_name = "ADDRESS")]
    master: Option<Address>,
    /// For salt: add this host's overrides, which for web12 are in ./cloud-config-web.tpl
    #[arg(long, value_name = "NAME")]
    host: Option<DottedName>,
}

/// The certificate that an engine generated when it last ran here.
fn kept_certificate(session: &Session, config: &Config) -> Result<Option<String>> {
    let kept_at = Identity::kept_at(&session.home.state_dir(), "listener");
    match config.listener_certificate() {
        Some(ServerCertificate::Generated) if !kept_at.exists() => Err(Problem::refused(
            "the listener has no certificate to verify yet; run `hostgate serve` once",
        )),
        Some(source @ ServerCertificate::Generated) => Ok(Identity::load(&source, &kept_at, Vec::new())?.generated),
        _ => Ok(None),
    }
}

fn configured_url(config: &Config) -> Result<BaseUrl> {
    match (&config.listener.public_url, config.listener.bind) {
        (Some(url), _) => Ok(url.clone()),
        (None, bind) if bind.port() == 0 => Err(Problem::refused(
            "the listener's port is chosen when it starts; start it, or give --url",
        )),
        (None, bind) => guess_url(bind, config.listener_certificate().is_some()).parse(),
    }
}

/// A listener keeps the settings that it started with, so a snippet for it may not be what the config asks for.
fn check_in_force(live: &Endpoint, config: &Config) -> Result<()> {
    let (wants_tls, has_tls) = (config.listener_certificate().is_some(), live.fingerprint.is_some());
    if wants_tls && !has_tls {
        return Err(Problem::refused(
            "the config asks for TLS, but the running listener still speaks plain HTTP; restart hostgate first",
        ));
    }

    let bind = config.listener.bind;
    if wants_tls != has_tls || bind.ip() != live.bound.ip() || ![0, live.bound.port()].contains(&bind.port()) {
        print::complain("this is for the listener as it runs now, not as the config has it; restart hostgate first");
    }
    Ok(())
}

impl Snippet {
    async fn site(self, session: &Session) -> Result<Site> {
        // First, so that `token create` at the other end of a pipe has finished.
        let token = if self.token_stdin {
            Some(input::secret("Token: ").await?)
        } else {
            None
        };
        let texts = [
            token.as_ref().map(ExposeSecret::expose_secret),
            self.server_type.as_deref(),
        ];
        if texts.into_iter().flatten().any(|text| text.contains(is_unprintable)) {
            return Err(Problem::invalid(
                "the token or the type holds a control character; give plain text",
            ));
        }
        // A remote server's config is not ours to read.
        let config = (!session.is_remote())
            .then(|| Config::load(&session.home).ok())
            .flatten();
        if let Some((config, name)) = config.as_ref().zip(self.server_type.as_ref()) {
            config.types.require(name)?;
        }
        let (url, certificate) = match (session.ask(GetStatus { seen: None }).await?.listener, &config) {
            (Some(live), config) => {
                config.as_ref().map_or(Ok(()), |config| check_in_force(&live, config))?;
                (
                    self.url.map_or_else(|| live.url.parse(), Ok)?,
                    live.generated_certificate,
                )
            }
            (None, Some(config)) => (
                self.url.map_or_else(|| configured_url(config), Ok)?,
                kept_certificate(session, config)?,
            ),
            (None, None) => return Err(Problem::refused("the listener is not running; see `hostgate status`")),
        };
        Ok(Site {
            certificate: certificate.filter(|_| url.is_tls()),
            url,
            server_type: self.server_type,
            token,
        })
    }

    fn salt_template(self, session: &Session) -> Result<Exit> {
        if self.server_type.is_some() || self.token_stdin || self.url.is_some() {
            return Err(Problem::invalid(
                "a minion calls its master, not hostgate; leave out --type, --token-stdin and --url",
            ));
        }
        let config = Config::load(&session.home)?;
        let of_api = || {
            config
                .salt
                .as_ref()?
                .url
                .url()
                .host_str()?
                .trim_matches(['[', ']'])
                .parse()
                .ok()
        };
        let master = self.master.or_else(of_api);
        let master = master.ok_or_else(|| Problem::invalid("the config has no [salt] table; give --master ADDRESS"))?;
        let mut text = salt_minion(&master, &config);
        if config.runs_states_on_new_minions() {
            print::complain(
                "the template sets no startup_states, so only minions that a type's `minions` match get a run",
            );
        }
        if let Some(host) = self.host {
            let name = format!(
                "cloud-config-{}.tpl",
                host.as_str().trim_end_matches(|c: char| c.is_ascii_digit())
            );
            match files::read_if_present(name.as_ref())? {
                Some(overrides) => text += &overrides.replace("\r\n", "\n"),
                None => print::complain(&format!("there is no {name} here, so {host} has no overrides")),
            }
        }
        if session.options.json {
            print::json(&json!({"master": master, "text": text}))
        } else {
            print::raw(&text).map(drop)
        }
        .map(|()| Exit::Success)
    }

    pub async fn run(self, session: &Session) -> Result<Exit> {
        let kind = self.kind;
        let render = match kind {
            Kind::Curl => Site::curl,
            Kind::Powershell => Site::powershell,
            Kind::CloudInit => Site::cloud_init,
            Kind::Systemd => Site::systemd,
            Kind::Salt => return self.salt_template(session),
        };
        if self.master.is_some() || self.host.is_some() {
            return Err(Problem::invalid(
                "--master and --host are for `snippet salt`; leave them out",
            ));
        }
        let site = self.site(session).await?;
        let text = render(&site)?;
        if site.url.is_loopback() {
            print::complain(&format!(
                "only this machine can reach {}; for a network, set listener.bind = \"0.0.0.0:8470\" and listener.public_url",
                site.url
            ));
        } else if !site.url.is_tls() {
            print::complain("the token will cross the network in clear; set listener.tls = true");
        }
        if kind == Kind::CloudInit && site.token.is_none() {
            print::complain(&format!(
                "replace {TOKEN_PLACEHOLDER} in the URL with a token, or give --token-stdin"
            ));
        }
        if session.options.json {
            print::json(&json!({"url": site.url, "text": text}))?;
        } else {
            print::raw(&text)?;
        }
        Ok(Exit::Success)
    }
}
