//! Which remote server a run is meant for, and a client of it.

use crate::api::{Client, Remote};
use crate::config::{Config, Home, sections};
use crate::domain::{Problem, Result};
use crate::files;
use crate::net::client::Trust;
use crate::secrets::SecretRef;

const TOKEN_VARIABLE: &str = "HOSTGATE_TOKEN";

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

/// The remote server that this run is meant for, if any. The environment comes before the config.
pub fn server_settings(config: &Result<Config>) -> Result<Option<sections::Server>> {
    let configured = config.as_ref().ok().and_then(|config| config.server.clone());
    let mut server = match variable("HOSTGATE_SERVER") {
        None => configured,
        Some(url) => {
            let url = url
                .parse()
                .map_err(|problem: Problem| problem.about("HOSTGATE_SERVER"))?;
            // The stored token is for the stored server alone.
            configured
                .filter(|server| server.url == url)
                .or(Some(sections::Server::at(url)))
        }
    };
    if let Some(server) = &mut server {
        if variable(TOKEN_VARIABLE).is_some() {
            server.token = Some(SecretRef::Env(TOKEN_VARIABLE.into()));
        }
        if let Some(fingerprint) = variable("HOSTGATE_FINGERPRINT") {
            server.fingerprint = Some(
                fingerprint
                    .parse()
                    .map_err(|problem: Problem| problem.about("HOSTGATE_FINGERPRINT"))?,
            );
        }
        server.allow_plain_http |= variable("HOSTGATE_ALLOW_PLAIN_HTTP").is_some_and(|value| value == "1");
    }
    Ok(server)
}

/// As `server_settings`, but a config that names a server and has a mistake in it is not taken for a local one.
pub fn intended_server(home: &Home, config: &Result<Config>) -> Result<Option<sections::Server>> {
    let names_server = || {
        let text = files::read(&home.config_file()).unwrap_or_default();
        let first_word = |line: &str| {
            line.trim_start_matches([' ', '\t', '['])
                .split([' ', ']', '.', '='])
                .next()
                .is_some_and(|w| w == "server")
        };
        text.lines().any(first_word)
    };
    match config {
        Err(problem) if names_server() => Err(problem.clone()),
        _ => server_settings(config),
    }
}

pub fn require_private_transport(server: &sections::Server) -> Result<()> {
    if server.url.is_tls() || server.url.is_loopback() || server.allow_plain_http {
        return Ok(());
    }
    let fix = "use https://, or set server.allow_plain_http = true or HOSTGATE_ALLOW_PLAIN_HTTP=1";
    Err(Problem::invalid(format!(
        "{} is plain HTTP, so your token would cross the network in clear; {fix}",
        server.url
    )))
}

pub async fn client(server: sections::Server, home: &Home, read_only: bool) -> Result<Client> {
    require_private_transport(&server)?;
    let missing = || {
        Problem::invalid(format!(
            "there is no token for {0}; run `hostgate login {0}` or set {TOKEN_VARIABLE}",
            server.url
        ))
    };
    let token = server
        .token
        .as_ref()
        .ok_or_else(missing)?
        .resolve_line(&home.config_dir())
        .await?;
    let trust = Trust::configured(&home.config_dir(), server.ca_file.as_deref(), server.fingerprint);
    Client::remote(
        Remote {
            url: server.url,
            token,
            trust,
        },
        read_only,
    )
}
