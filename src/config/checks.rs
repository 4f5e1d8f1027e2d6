//! Checks the settings that each parse by themselves, but are unsafe or contradict another.

use std::path::Path;

use super::salt::Salt;
use super::sections::{Api, Awx};
use super::{Config, Mistake};

/// Checks every table but those of the server types.
pub(super) fn check(config: &Config) -> Result<(), Mistake> {
    check_prefix(&config.cleanup.prefix)?;
    super::proof::check(config)?;
    super::store::check(&config.store)?;
    if let Some(awx) = &config.awx {
        check_awx(awx)?;
    }
    if let Some(salt) = &config.salt {
        check_salt(salt)?;
    }

    let listener = &config.listener;
    check_certificate_files("listener", listener.cert_file.as_deref(), listener.key_file.as_deref())?;
    if let Some(api) = &config.api {
        check_api(api, config)?;
    }

    if let Some(puppet) = &config.puppet {
        puppet.check()?;
    }
    Ok(())
}

fn check_prefix(prefix: &str) -> Result<(), Mistake> {
    let starts_well = prefix.starts_with(|c: char| c.is_ascii_alphanumeric());
    let is_plain = prefix
        .chars()
        .all(|c| c.is_ascii_alphanumeric() || c == '_' || c == '-');
    if starts_well && is_plain {
        return Ok(());
    }

    let message = "the prefix marks a host as temporary, so it must start with a letter or digit \
                   and hold only letters, digits, _ and -";
    Err(Mistake::at(&["cleanup", "prefix"], message))
}

fn check_awx(awx: &Awx) -> Result<(), Mistake> {
    let keys = ["awx", "password"];

    if awx.password.is_some() && awx.token.is_some() {
        return Err(Mistake::at(&keys, "give a token or a password, not both"));
    }
    if awx.password.is_some() && awx.username.is_none() {
        return Err(Mistake::at(&keys, "a password needs `username` beside it"));
    }
    Ok(())
}

fn check_salt(salt: &Salt) -> Result<(), Mistake> {
    if salt.url.is_tls() || salt.url.is_loopback() {
        return Ok(());
    }

    let message = "the password and minions' keys would cross the network in clear; use https";
    Err(Mistake::at(&["salt", "url"], message))
}

fn check_api(api: &Api, config: &Config) -> Result<(), Mistake> {
    check_certificate_files("api", api.cert_file.as_deref(), api.key_file.as_deref())?;
    let keys = ["api", "bind"];

    let is_plain_on_network = config.api_certificate().is_none() && !api.bind.ip().is_loopback();
    if is_plain_on_network && !api.allow_plain_http {
        let message = "tokens would cross the network in clear; set `tls = true`, or `allow_plain_http = true`";
        return Err(Mistake::at(&keys, message));
    }

    // Port 0 asks the system for any free port.
    if api.bind.port() != 0 && api.bind.port() == config.listener.bind.port() {
        return Err(Mistake::at(
            &keys,
            "the operator API cannot use the same port as listener.bind; pick another port",
        ));
    }
    Ok(())
}

fn check_certificate_files(table: &str, cert_file: Option<&Path>, key_file: Option<&Path>) -> Result<(), Mistake> {
    if cert_file.is_some() == key_file.is_some() {
        return Ok(());
    }
    Err(Mistake::at(
        &[table],
        "cert_file and key_file go together; set both or neither",
    ))
}
