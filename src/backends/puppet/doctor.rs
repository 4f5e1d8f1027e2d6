//! Checking our certificate, our permissions on the CA, and the token secret.

use std::time::Duration;

use jiff::Timestamp;

use super::Puppet;
use super::ca::{STATUS, State};
use crate::domain::Result;
use crate::domain::health::{Finding, Level};
use crate::domain::text::counted;
use crate::domain::time::{brief, elapsed};
use crate::secrets::ExposeSecret;
use crate::secrets::hashing::random_hex;

const RENEW_WITHIN: Duration = Duration::from_secs(30 * 24 * 3600);
/// Anyone can fetch a waiting request's token, and then try secrets against it at leisure.
const SHORTEST_SECRET: usize = 20;

impl Puppet {
    pub(super) async fn findings(&self) -> Vec<Finding> {
        let url = &self.settings().url;
        let listed = self
            .ca
            .requested()
            .await
            .map(|all| format!("{url} has {} waiting", counted(all.len(), "request")));
        let mut findings = vec![Finding::from_result("puppet: CA", listed)];
        if findings[0].status == Level::Ok {
            findings.push(Finding::from_result(
                "puppet: permissions",
                self.try_permissions().await,
            ));
            findings.extend(self.own_expiry().await);
        }
        findings.push(self.judge_tokens().await);
        findings
    }

    /// The CA checks permission before it looks for the name, so a name that nobody has changes nothing.
    async fn try_permissions(&self) -> Result<String> {
        let nobody = format!("hostgate-doctor-{}", random_hex::<8>()?);
        self.ca.status(&nobody).await?;
        self.ca.request(&nobody).await?;
        self.ca.certificate(&nobody).await?;
        self.ca.set_state(&nobody, State::Revoked).await?;
        self.ca.delete(STATUS, &nobody).await?;
        Ok(format!(
            "{} may sign, deny and clean",
            self.ca.own_certificate()?.1.name
        ))
    }

    async fn own_expiry(&self) -> Option<Finding> {
        let (_, own) = self.ca.own_certificate().ok()?;
        let status = self
            .ca
            .holder(&own.name)
            .await
            .ok()?
            .filter(|status| status.fingerprint == own.fingerprint)?;
        let ends: Timestamp = status.not_after?.replace("UTC", "Z").parse().ok()?;
        let left = elapsed(Timestamp::now(), ends);
        let (level, fix) = if left < RENEW_WITHIN {
            (Level::Warning, "; renew it")
        } else {
            (Level::Ok, "")
        };
        Some(Finding::new(
            level,
            "puppet: certificate",
            format!("{} expires in {}{fix}", own.name, brief(left)),
        ))
    }

    async fn judge_tokens(&self) -> Finding {
        let (level, message) = match self.token_secret().await {
            _ if self.settings().token_secret.is_none() => (Level::Ok, "there is no token_secret, so a person signs"),
            Err(problem) => return Finding::from_result("puppet: tokens", Err(problem)),
            Ok(secret) if secret.expose_secret().len() < SHORTEST_SECRET => (
                Level::Warning,
                "puppet.token_secret is short enough to guess; make one with `openssl rand -hex 32`",
            ),
            Ok(_) if self.settings().sign_tokens => (Level::Ok, "hostgate signs a request that has a valid token"),
            Ok(_) => (
                Level::Ok,
                "the server's autosign policy must take them; if it has none, set puppet.sign_tokens",
            ),
        };
        Finding::new(level, "puppet: tokens", message)
    }
}
