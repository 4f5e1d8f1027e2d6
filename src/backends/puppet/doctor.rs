//! The checks that `hostgate doctor` makes of Puppet: our certificate, our permissions on the CA, and the token secret.

use std::time::Duration;

use jiff::Timestamp;

use super::Puppet;
use super::ca::{Endpoint, State};
use crate::domain::Result;
use crate::domain::health::{Finding, Level};
use crate::domain::text::counted;
use crate::domain::time::{brief, elapsed};
use crate::secrets::ExposeSecret;
use crate::secrets::hashing::random_hex;

const RENEW_WITHIN: Duration = Duration::from_secs(30 * 24 * 3600);
/// Anyone can fetch a waiting request's token, and then guess the secret offline.
const SHORTEST_SECRET: usize = 20;

impl Puppet {
    pub(super) async fn findings(&self) -> Vec<Finding> {
        let mut findings = Vec::new();

        match self.ca.requested().await {
            Ok(requests) => {
                let waiting = format!(
                    "{} has {} waiting",
                    self.settings().url,
                    counted(requests.len(), "request")
                );
                findings.push(Finding::new(Level::Ok, "puppet: CA", waiting));
                findings.push(Finding::from_result(
                    "puppet: permissions",
                    self.try_permissions().await,
                ));
                findings.extend(self.diagnose_expiry().await);
            }
            Err(problem) => findings.push(Finding::from_result("puppet: CA", Err(problem))),
        }

        findings.push(self.diagnose_tokens().await);
        findings
    }

    /// Tries each call on a name that nobody has. The CA checks the permission first, and then finds nothing to change.
    async fn try_permissions(&self) -> Result<String> {
        let nobody = format!("hostgate-doctor-{}", random_hex::<8>()?);

        self.ca.status(&nobody).await?;
        self.ca.request(&nobody).await?;
        self.ca.certificate(&nobody).await?;
        self.ca.set_state(&nobody, State::Revoked).await?;
        self.ca.delete(Endpoint::Status, &nobody).await?;

        Ok(format!("{} may sign, deny and clean", self.ca.own_certificate()?.name))
    }

    async fn diagnose_expiry(&self) -> Option<Finding> {
        let own = self.ca.own_certificate().ok()?;
        let status = self.ca.holder(&own.name).await.ok()??;
        if status.fingerprint != own.fingerprint {
            return None;
        }

        let expires_at: Timestamp = status.not_after?.replace("UTC", "Z").parse().ok()?;
        let left = elapsed(Timestamp::now(), expires_at);
        let expiry = format!("{} expires in {}", own.name, brief(left));

        if left < RENEW_WITHIN {
            return Some(Finding::new(
                Level::Warning,
                "puppet: certificate",
                format!("{expiry}; renew it"),
            ));
        }
        Some(Finding::new(Level::Ok, "puppet: certificate", expiry))
    }

    async fn diagnose_tokens(&self) -> Finding {
        const CHECK: &str = "puppet: tokens";

        if self.settings().token_secret.is_none() {
            return Finding::new(
                Level::Ok,
                CHECK,
                "there is no token_secret, so each request needs an approval",
            );
        }
        let secret = match self.token_secret().await {
            Ok(secret) => secret,
            Err(problem) => return Finding::from_result(CHECK, Err(problem)),
        };
        if secret.expose_secret().len() < SHORTEST_SECRET {
            let advice = "puppet.token_secret is short enough to guess; make one with `openssl rand -hex 32`";
            return Finding::new(Level::Warning, CHECK, advice);
        }

        let who_signs = if self.settings().sign_tokens {
            "hostgate signs a request that has a valid token"
        } else {
            "the server's autosign policy must accept tokens; if it has none, set puppet.sign_tokens"
        };
        Finding::new(Level::Ok, CHECK, who_signs)
    }
}
