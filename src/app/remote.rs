//! Works out which remote hostgate server to use, if any, and makes a client of it.

use std::str::FromStr;

use crate::api::{Client, Remote};
use crate::config::sections::Server;
use crate::config::values::BaseUrl;
use crate::config::{Config, Home};
use crate::domain::{Problem, Result};
use crate::files;
use crate::net::client::Trust;
use crate::secrets::SecretRef;

const SERVER_VARIABLE: &str = "HOSTGATE_SERVER";
const TOKEN_VARIABLE: &str = "HOSTGATE_TOKEN";

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

fn parsed_variable<T: FromStr<Err = Problem>>(name: &str) -> Result<Option<T>> {
    let Some(text) = variable(name) else {
        return Ok(None);
    };
    text.parse().map(Some).map_err(|problem: Problem| problem.about(name))
}

/// Separated by commas or spaces.
fn listed_urls() -> Result<Vec<BaseUrl>> {
    let Some(text) = variable(SERVER_VARIABLE) else {
        return Ok(Vec::new());
    };

    let words = text.split(|c: char| c == ',' || c.is_whitespace());
    let words = Vec::from_iter(words.filter(|word| !word.is_empty()));
    // Taking this as unset would make a command run on this machine.
    if words.is_empty() {
        return Err(Problem::invalid(format!(
            "{SERVER_VARIABLE} holds no address; give one, or unset it"
        )));
    }
    let parse = |word: &&str| word.parse().map_err(|problem: Problem| problem.about(SERVER_VARIABLE));
    words.iter().map(parse).collect()
}

/// The remote server that the environment or the config names. The environment wins.
pub fn server_settings(config: &Result<Config>) -> Result<Option<Server>> {
    let mut server = config.as_ref().ok().and_then(|config| config.server.clone());
    let urls = listed_urls()?;
    if let Some((first, others)) = urls.split_first() {
        // The configured token must never be sent to a different server.
        let configured = server.filter(|server| urls.iter().all(|url| server.urls().any(|known| known == url)));
        server = Some(Server {
            url: first.clone(),
            fallback_urls: others.to_vec(),
            ..configured.unwrap_or_else(|| Server::at(first.clone()))
        });
    }
    let Some(mut server) = server else {
        return Ok(None);
    };

    if variable(TOKEN_VARIABLE).is_some() {
        server.token = Some(SecretRef::Env(TOKEN_VARIABLE.into()));
    }
    if let Some(fingerprint) = parsed_variable("HOSTGATE_FINGERPRINT")? {
        server.fingerprint = Some(fingerprint);
    }
    if variable("HOSTGATE_ALLOW_PLAIN_HTTP").is_some_and(|value| value == "1") {
        server.allow_plain_http = true;
    }
    Ok(Some(server))
}

/// Like `server_settings`, but a broken config that seems to name a server is an error. Otherwise a typo would make a
/// command run on this machine instead.
pub fn intended_server(home: &Home, config: &Result<Config>) -> Result<Option<Server>> {
    match config {
        Err(problem) if mentions_table(home, "server") => Err(problem.clone()),
        _ => server_settings(config),
    }
}

/// Whether the config file has a table or key of this name. It looks at the text, for a file that does not parse.
pub(super) fn mentions_table(home: &Home, name: &str) -> bool {
    let text = files::read(&home.config_file()).unwrap_or_default();
    text.lines().any(|line| {
        let mut words = line.trim_start_matches([' ', '\t', '[']).split([' ', ']', '.', '=']);
        words.next() == Some(name)
    })
}

pub fn require_private_transport(server: &Server) -> Result<()> {
    let is_private = |url: &BaseUrl| url.is_tls() || url.is_loopback() || server.allow_plain_http;
    let Some(url) = server.urls().find(|url| !is_private(url)) else {
        return Ok(());
    };

    Err(Problem::invalid(format!(
        "{url} is plain HTTP, so your token would cross the network in clear; \
         use https://, or set server.allow_plain_http = true or HOSTGATE_ALLOW_PLAIN_HTTP=1"
    )))
}

pub async fn client(server: Server, home: &Home, read_only: bool) -> Result<Client> {
    require_private_transport(&server)?;
    let Some(reference) = &server.token else {
        let for_others = match server.fallback_urls.as_slice() {
            [] => "",
            _ => " and list the others in server.fallback_urls,",
        };
        return Err(Problem::invalid(format!(
            "there is no token for {0}; run `hostgate login {0}`{for_others} or set {TOKEN_VARIABLE}",
            server.url
        )));
    };

    let config_dir = home.config_dir();
    let remote = Remote {
        token: reference.resolve_line(&config_dir).await?,
        trust: Trust::configured(&config_dir, server.ca_file.as_deref(), server.fingerprint),
        url: server.url,
        fallback_urls: server.fallback_urls,
    };
    Client::remote(remote, read_only)
}
