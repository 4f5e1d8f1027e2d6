//! Shows the CA's certificate requests as requests at a gate.

use std::collections::HashSet;
use std::fmt;

use async_trait::async_trait;
use jiff::Timestamp;

use super::ca::{Endpoint, State, Status};
use super::x509::{Contents, Request};
use super::{Puppet, clean_hint, request_review, token};
use crate::backends::{Gate, GateState, Voucher, Waiting};
use crate::domain::attempt::Marker;
use crate::domain::callback::{Claims, Source};
use crate::domain::health::Finding;
use crate::domain::text::quoted;
use crate::domain::warning::{Warning, WarningCode};
use crate::domain::{Problem, Result};
use crate::secrets::Secret;

/// Stands for the public key of a request that cannot be parsed.
const UNREADABLE: &str = "-";

/// Identifies one exact request. Once the request has gone, its public key shows whether it got signed.
struct RequestKey<'a> {
    url: &'a str,
    name: &'a str,
    fingerprint: &'a str,
    public_key: &'a str,
}

impl fmt::Display for RequestKey<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{} request {} {} key {}",
            self.url, self.name, self.fingerprint, self.public_key
        )
    }
}

impl<'a> RequestKey<'a> {
    fn parse(text: &'a str) -> Option<Self> {
        let (url, rest) = text.split_once(" request ")?;
        let (rest, public_key) = rest.rsplit_once(" key ")?;
        let (name, fingerprint) = rest.rsplit_once(' ')?;

        Some(Self {
            url,
            name,
            fingerprint,
            public_key,
        })
    }
}

impl Puppet {
    fn parse_key<'a>(&self, text: &'a str) -> Result<RequestKey<'a>> {
        match RequestKey::parse(text) {
            Some(key) if key.url == self.settings().url.to_string() => Ok(key),
            _ => Err(Problem::not_found(
                "the request is on another Puppet CA than puppet.url now names",
            )),
        }
    }

    /// The gate key of a listed request. `None` if the CA does not hand the request out.
    async fn key_of(&self, status: &Status) -> Result<Option<String>> {
        if let Some(known) = self.keys.lock().get(&status.fingerprint) {
            return Ok(Some(known.clone()));
        }

        let request = match self.ca.request(&status.name).await {
            Ok(Some(request)) => request,
            Err(problem) if problem.is_retryable() => return Err(problem),
            // One request that the CA will not hand out must not hide the rest.
            Ok(None) | Err(_) => return Ok(None),
        };
        let key = RequestKey {
            url: &self.settings().url.to_string(),
            name: &status.name,
            fingerprint: &request.fingerprint,
            public_key: request.contents.as_ref().map_or(UNREADABLE, |contents| &contents.key),
        }
        .to_string();

        // It is cached at once, so that a first listing that is cut short does not have to start again.
        self.keys.lock().insert(request.fingerprint, key.clone());
        Ok(Some(key))
    }

    /// The request, if it is still the one that waits under its name.
    async fn waiting_request(&self, key: &RequestKey<'_>) -> Result<Option<Request>> {
        let request = self.ca.request(key.name).await?;
        Ok(request.filter(|request| request.fingerprint == key.fingerprint))
    }

    /// The secret that tokens are checked with, or why they are not checked.
    async fn signing_secret(&self) -> Result<Secret> {
        if !self.settings().sign_tokens {
            return Err(Problem::refused("puppet.sign_tokens is off"));
        }
        self.token_secret().await
    }

    async fn voucher(&self, name: &str, contents: Option<&Contents>) -> Voucher {
        let Some(password) = contents.and_then(|contents| contents.password.as_ref()) else {
            return Voucher::None("it carries no token".into());
        };
        let secret = match self.signing_secret().await {
            Ok(secret) => secret,
            Err(problem) => return Voucher::Unchecked(format!("its challenge password was not checked: {problem}")),
        };

        match token::check(&secret, password, name, Timestamp::now()) {
            Ok(grant) => Voucher::SingleUse {
                id: format!("puppet token {}", grant.uuid),
                why: format!("it carries a valid token from {}", quoted(&grant.requester)),
                attempt: Marker::parse(&grant.requester),
            },
            Err(rejection) => Voucher::None(rejection.to_string()),
        }
    }

    /// Refuses to revoke the certificate of the Puppet server or of hostgate, because nothing would work afterwards.
    fn check_may_revoke(&self, name: &str, certificate: &Status) -> Result<()> {
        let server = self.settings().host();
        let owner = if name == server || certificate.dns_alt_names.contains(&format!("DNS:{server}")) {
            "the Puppet server's"
        } else if name == self.ca.own_certificate()?.name {
            "hostgate's"
        } else {
            return Ok(());
        };

        Err(Problem::refused(format!(
            "{name} is {owner} own certificate; if it must go, use `puppetserver ca clean` there"
        )))
    }
}

#[async_trait]
impl Gate for Puppet {
    fn source(&self) -> Source {
        Source::Puppet
    }

    async fn diagnose(&self) -> Vec<Finding> {
        self.findings().await
    }

    async fn waiting(&self) -> Result<Vec<String>> {
        let mut listed = self.ca.requested().await?;
        listed.sort_by(|a, b| a.name.cmp(&b.name));

        let mut keys = Vec::new();
        let mut fingerprints = HashSet::new();
        for status in &listed {
            if let Some(key) = self.key_of(status).await?
                && fingerprints.insert(&status.fingerprint)
            {
                keys.push(key);
            }
        }

        self.keys
            .lock()
            .retain(|fingerprint, _| fingerprints.contains(fingerprint));
        Ok(keys)
    }

    async fn describe(&self, key: &str) -> Result<Waiting> {
        let key = self.parse_key(key)?;
        let name = key.name;
        let Some(request) = self.waiting_request(&key).await? else {
            return Err(Problem::not_found("the request has just gone"));
        };
        let contents = request.contents.as_ref();

        let mut warnings = Vec::new();
        if self.ca.certificate(name).await?.is_some() {
            let message = format!(
                "{name} already has a certificate, which signing would not revoke; {}",
                clean_hint(name)
            );
            warnings.push(Warning::new(WarningCode::NameTaken, message));
        }
        warnings.extend(request_review::warning(name, contents));

        let claims = Claims {
            hostname: Some(name.into()),
            fingerprint: Some(request.fingerprint.clone()),
            details: contents.map(request_review::details).unwrap_or_default(),
            ..Claims::default()
        };
        Ok(Waiting {
            name: name.into(),
            claims,
            consequence: format!("sign a certificate for {name} on {}", self.settings().url.authority()),
            workflow_step: None,
            warnings,
            voucher: self.voucher(name, contents).await,
        })
    }

    async fn checks_vouchers(&self) -> bool {
        self.signing_secret().await.is_ok()
    }

    async fn state(&self, key: &str) -> Result<GateState> {
        let key = match self.parse_key(key) {
            Ok(key) => key,
            Err(problem) => return Ok(GateState::Gone(problem.message)),
        };

        let request = self.ca.request(key.name).await?;
        if request
            .as_ref()
            .is_some_and(|request| request.fingerprint == key.fingerprint)
        {
            return Ok(GateState::Waiting);
        }

        let certificate = self.ca.certificate(key.name).await?;
        if let Some(certificate) = &certificate {
            if certificate.key == key.public_key {
                return Ok(GateState::Approved {
                    by: "someone (on the Puppet CA)".into(),
                });
            }
            if key.public_key != UNREADABLE {
                let why = "the request has gone, and its name is signed for another key";
                return Ok(GateState::TakenByAnother(why.into()));
            }
        }

        let why = if request.is_some() {
            "another request has taken its name on the Puppet CA"
        } else if certificate.is_some() {
            "the request has gone, and its name is signed"
        } else {
            "the request was deleted on the Puppet CA"
        };
        Ok(GateState::Gone(why.into()))
    }

    async fn decide(&self, key: &str, approve: bool) -> Result<bool> {
        let key = self.parse_key(key)?;

        // Deleting the status would also delete a certificate of that name, without revoking it.
        let must_spare_certificate = !approve && self.ca.certificate(key.name).await?.is_some();

        // The API decides by name alone, so the fingerprint is compared as late as possible.
        if self.waiting_request(&key).await?.is_none() {
            return Ok(false);
        }

        if approve {
            return self.ca.set_state(key.name, State::Signed).await;
        }
        let endpoint = if must_spare_certificate {
            Endpoint::Request
        } else {
            Endpoint::Status
        };
        self.ca.delete(endpoint, key.name).await
    }

    async fn admitted(&self, name: &str) -> Result<Option<String>> {
        let holder = self.ca.holder(name).await?;

        // A proxy's 404 looks like the CA's, so it counts only if the CA answers another request.
        if holder.is_none() {
            self.ca.requested().await?;
        }
        Ok(holder.map(|status| status.fingerprint))
    }

    async fn revoke(&self, name: &str) -> Result<()> {
        let Some(certificate) = self.ca.holder(name).await? else {
            return Ok(());
        };
        self.check_may_revoke(name, &certificate)?;

        // A certificate that is only deleted stays valid.
        self.ca.set_state(name, State::Revoked).await?;

        let deleted = self.ca.delete(Endpoint::Status, name).await;
        deleted.map_err(|problem| problem.about(format!("{name} was revoked, but not removed")))?;
        Ok(())
    }
}
