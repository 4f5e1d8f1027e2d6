//! Makes Puppet autosign tokens, and removes certificates from the Puppet CA.

use std::time::Duration;

use jiff::Timestamp;

use super::{Context, Session};
use crate::backends::puppet::Puppet;
use crate::config::Config;
use crate::domain::callback::Source;
use crate::domain::puppet::Certname;
use crate::domain::{Problem, Result};
use crate::platform;
use crate::protocol::{FindAdmitted, Revoke};
use crate::secrets::Secret;

/// Making a token does not need the CA, so a CA that is down must not delay it for long.
const CA_CHECK_TIMEOUT: Duration = Duration::from_secs(5);

pub struct AutosignToken {
    pub text: Secret,
    pub expires_at: Timestamp,
    /// Why the token may not get the request signed.
    pub warning: Option<String>,
}

/// This process signs the token itself, so that the token never passes through an engine.
pub async fn make_token(context: &Context, name: &Certname, lifetime: Option<Duration>) -> Result<AutosignToken> {
    context.require_writable()?;
    let home = context.home()?;
    let config = Config::load(&home)?;
    let Some(settings) = config.puppet else {
        return Err(Problem::invalid(format!(
            "tokens are made on this machine; add a [puppet] table to {}",
            home.config_file().display()
        )));
    };

    let puppet = Puppet::new(settings, config.directory);
    let token = puppet.mint(name, &platform::user_name(), lifetime).await?;
    Ok(AutosignToken {
        text: token.text,
        expires_at: token.expires_at,
        warning: check_name_is_free(&puppet, name).await,
    })
}

/// Returns a warning unless the CA says that it would take a new request for this name.
async fn check_name_is_free(puppet: &Puppet, name: &Certname) -> Option<String> {
    let answer = tokio::time::timeout(CA_CHECK_TIMEOUT, puppet.obstacle(name)).await;
    let answer = answer.unwrap_or_else(|_| Err(Problem::unavailable("the CA did not answer in time")));

    match answer {
        Ok(None) => None,
        Ok(Some(obstacle)) => Some(format!("the CA will refuse a new request: {obstacle}")),
        Err(problem) => Some(format!("the CA could not be asked whether {name} is free: {problem}")),
    }
}

pub enum CleanOutcome {
    NoCertificate,
    NotConfirmed { fingerprint: String },
    Cleaned { fingerprint: String },
}

/// Revokes and removes a name's certificate. `confirm` gets its fingerprint, and only that certificate is removed.
pub async fn clean(
    session: &Session,
    name: &Certname,
    reason: Option<String>,
    confirm: impl AsyncFnOnce(&str) -> Result<bool>,
) -> Result<CleanOutcome> {
    let find = FindAdmitted {
        source: Source::Puppet,
        name: name.to_string(),
    };
    let Some(fingerprint) = session.ask_slow("looking", find).await? else {
        return Ok(CleanOutcome::NoCertificate);
    };
    if !confirm(&fingerprint).await? {
        return Ok(CleanOutcome::NotConfirmed { fingerprint });
    }

    let revoke = Revoke {
        source: Source::Puppet,
        name: name.to_string(),
        fingerprint: Some(fingerprint.clone()),
        reason,
    };
    session.ask_slow("cleaning", revoke).await?;
    Ok(CleanOutcome::Cleaned { fingerprint })
}
