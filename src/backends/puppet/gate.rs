//! Certificate requests as items in the queue.

use std::collections::HashMap;
use std::fmt;

use async_trait::async_trait;
use jiff::Timestamp;

use super::ca::{REQUEST, STATUS, State};
use super::x509::{Contents, Request};
use super::{Puppet, clean_hint, token};
use crate::backends::{Gate, GateState, Voucher, Waiting};
use crate::domain::attempt::Marker;
use crate::domain::callback::{Claims, Detail, Source};
use crate::domain::health::Finding;
use crate::domain::puppet::{ExtensionKind, extension_kind, extension_name};
use crate::domain::text::{clipped, joined, quoted};
use crate::domain::warning::{Warning, WarningCode};
use crate::domain::{Problem, Result, variables};
use crate::secrets::{ExposeSecret, Secret};

/// Anyone may send a request, so what is kept of one is bounded.
const MOST_DETAILS: usize = 40;
const LONGEST_DETAIL: usize = 1000;
const UNREADABLE: &str = "-";

/// One exact request. Its public key is what shows, once it has gone, whether it was the one that got signed.
struct Key<'a> {
    url: &'a str,
    name: &'a str,
    fingerprint: &'a str,
    public_key: &'a str,
}

impl fmt::Display for Key<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{} request {} {} key {}",
            self.url, self.name, self.fingerprint, self.public_key
        )
    }
}

impl<'a> Key<'a> {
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

fn details(contents: &Contents) -> Vec<Detail> {
    let password = contents
        .password
        .as_ref()
        .map(ExposeSecret::expose_secret)
        .filter(|text| !text.is_empty());
    let names = Some(joined(&contents.alternative_names, ", ")).filter(|names| !names.is_empty());
    let extensions = contents.extensions.iter().map(|(oid, value)| {
        // A misplaced challenge password arrives as a foreign extension.
        let is_secret = extension_kind(oid) == ExtensionKind::Foreign
            || variables::looks_secret(extension_name(oid))
            || password == Some(value);
        (
            extension_name(oid),
            if is_secret {
                variables::HIDDEN.into()
            } else {
                value.clone()
            },
        )
    });
    let attributes = Some(joined(contents.attributes.iter().map(|oid| extension_name(oid)), ", "));
    let attributes = attributes
        .filter(|oids| !oids.is_empty())
        .map(|oids| ("attributes", oids));
    let all = names
        .map(|names| ("alt names", names))
        .into_iter()
        .chain(extensions)
        .chain(attributes);
    let detail = |(label, value): (&str, String)| Detail {
        label: clipped(label, LONGEST_DETAIL / 10),
        value: clipped(&value, LONGEST_DETAIL),
    };
    all.take(MOST_DETAILS).map(detail).collect()
}

/// What a CA refuses as it comes. Where it was told to allow them, these are what a token must not vouch for.
fn objections(name: &str, contents: &Contents) -> Vec<String> {
    let own = format!("DNS:{name}");
    let other_names = joined(contents.alternative_names.iter().filter(|other| **other != own), ", ");
    let of_kind = |kind| {
        let oids = contents
            .extensions
            .iter()
            .filter(|(oid, _)| extension_kind(oid) == kind);
        joined(oids.map(|(oid, _)| extension_name(oid)), ", ")
    };
    let asked = [
        (
            other_names,
            "lets it pose as another host; the CA refuses that without allow-subject-alt-names",
        ),
        (
            of_kind(ExtensionKind::Authorization),
            "grants access to the server; the CA refuses that without allow-authorization-extensions",
        ),
        (of_kind(ExtensionKind::Foreign), "is not Puppet's; the CA refuses that"),
    ];
    let found = asked.into_iter().filter(|(what, _)| !what.is_empty());
    let mut all: Vec<_> = found
        .map(|(what, why)| format!("asks for {}, which {why}", clipped(&what, 200)))
        .collect();
    if contents.extensions.len() > MOST_DETAILS - 2 {
        all.push("has too many extensions to show; read it on the CA".into());
    }
    all
}

impl Puppet {
    fn open_key<'a>(&self, text: &'a str) -> Result<Key<'a>> {
        let key = Key::parse(text).filter(|key| key.url == self.settings().url.to_string());
        key.ok_or_else(|| Problem::not_found("it waits on another Puppet CA"))
    }

    /// The request, if it is still the one that waits under its name.
    async fn exact(&self, key: &Key<'_>) -> Result<Option<Request>> {
        Ok(self
            .ca
            .request(key.name)
            .await?
            .filter(|request| request.fingerprint == key.fingerprint))
    }

    /// What tokens are checked with, or why they are not checked.
    async fn signing_secret(&self) -> Result<Secret, String> {
        if !self.settings().sign_tokens {
            return Err("puppet.sign_tokens is off".into());
        }
        self.token_secret().await.map_err(|problem| problem.message)
    }

    async fn voucher(&self, name: &str, contents: Option<&Contents>) -> Voucher {
        let Some(password) = contents.and_then(|contents| contents.password.as_ref()) else {
            return Voucher::None("it carries no token".into());
        };
        let secret = match self.signing_secret().await {
            Ok(secret) => secret,
            Err(why) => return Voucher::Unchecked(format!("its challenge password was not checked: {why}")),
        };
        match token::check(&secret, password, name, Timestamp::now()) {
            Ok(grant) => Voucher::SingleUse {
                id: format!("puppet token {}", grant.uuid),
                why: format!("it carries a valid token from {}", quoted(&grant.requester)),
                attempt: Marker::parse(&grant.requester),
            },
            Err(why) => Voucher::None(why),
        }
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
        let (url, mut keys) = (self.settings().url.to_string(), HashMap::new());
        let mut listed = self.ca.requested().await?;
        listed.sort_by(|a, b| a.name.cmp(&b.name));
        for status in &listed {
            let known = self.keys.lock().get(&status.fingerprint).cloned();
            let key = match known {
                Some(key) => key,
                None => {
                    let request = match self.ca.request(&status.name).await {
                        // One request that the CA will not hand out must not hide the rest.
                        Err(problem) if !problem.is_retryable() => None,
                        result => result?,
                    };
                    let Some(Request { fingerprint, contents }) = &request else {
                        continue;
                    };
                    let public_key = contents.as_ref().map_or(UNREADABLE, |contents| &contents.key);
                    let key = Key {
                        url: &url,
                        name: &status.name,
                        fingerprint,
                        public_key,
                    }
                    .to_string();
                    // At once, so that a first look that is cut short is not made again from the start.
                    self.keys.lock().insert(fingerprint.clone(), key.clone());
                    key
                }
            };
            keys.insert(&status.fingerprint, key);
        }
        self.keys.lock().retain(|fingerprint, _| keys.contains_key(fingerprint));
        Ok(listed
            .iter()
            .filter_map(|status| keys.remove(&status.fingerprint))
            .collect())
    }

    async fn describe(&self, key: &str) -> Result<Waiting> {
        let key = self.open_key(key)?;
        let name = key.name;
        let request = self
            .exact(&key)
            .await?
            .ok_or_else(|| Problem::not_found("the request has just gone"))?;
        let contents = request.contents.as_ref();
        let unreadable = || vec!["cannot be read, so what it asks for is unknown; read it on the CA".to_owned()];
        let objections = contents.map_or_else(unreadable, |contents| objections(name, contents));
        let mut warnings = Vec::new();
        if self.ca.certificate(name).await?.is_some() {
            let message = format!(
                "{name} already has a certificate, which signing would not revoke; {}",
                clean_hint(name)
            );
            warnings.push(Warning::new(WarningCode::NameTaken, message));
        }
        if !objections.is_empty() {
            warnings.push(Warning::new(
                WarningCode::CannotPass,
                format!("it {}", objections.join("; it ")),
            ));
        }
        let claims = Claims {
            hostname: Some(name.into()),
            fingerprint: Some(request.fingerprint.clone()),
            details: contents.map(details).unwrap_or_default(),
            ..Claims::default()
        };
        let consequence = format!("sign a certificate for {name} on {}", self.settings().url.authority());
        let voucher = self.voucher(name, contents).await;
        Ok(Waiting {
            name: name.into(),
            claims,
            consequence,
            job: None,
            warnings,
            voucher,
        })
    }

    async fn checks_vouchers(&self) -> bool {
        self.signing_secret().await.is_ok()
    }

    async fn state(&self, key: &str) -> Result<GateState> {
        let key = match self.open_key(key) {
            Ok(key) => key,
            Err(problem) => return Ok(GateState::Gone(problem.message)),
        };
        let waiting = self.ca.request(key.name).await?;
        if waiting
            .as_ref()
            .is_some_and(|request| request.fingerprint == key.fingerprint)
        {
            return Ok(GateState::Waiting);
        }
        Ok(match (self.ca.certificate(key.name).await?, waiting) {
            (Some(certificate), _) if certificate.key == key.public_key => GateState::Approved {
                by: "someone (on the Puppet CA)".into(),
            },
            (Some(_), _) if key.public_key != UNREADABLE => {
                GateState::TakenByAnother("the request has gone, and its name is signed for another key".into())
            }
            (_, Some(_)) => GateState::Gone("another request has taken its name on the Puppet CA".into()),
            (Some(_), None) => GateState::Gone("the request has gone, and its name is signed".into()),
            (None, None) => GateState::Gone("the request was deleted on the Puppet CA".into()),
        })
    }

    async fn decide(&self, key: &str, approve: bool) -> Result<bool> {
        let key = self.open_key(key)?;
        // Deleting the status would take a certificate of that name too, and leave it unrevoked.
        let route = if !approve && self.ca.certificate(key.name).await?.is_some() {
            REQUEST
        } else {
            STATUS
        };
        // The API decides by name alone, so the comparison comes last.
        if self.exact(&key).await?.is_none() {
            return Ok(false);
        }
        if approve {
            self.ca.set_state(key.name, State::Signed).await
        } else {
            self.ca.delete(route, key.name).await
        }
    }

    async fn admitted(&self, name: &str) -> Result<Option<String>> {
        let holder = self.ca.holder(name).await?;
        // A proxy's 404 looks like the CA's, so an absence counts only while the CA is answering.
        if holder.is_none() {
            self.ca.requested().await?;
        }
        Ok(holder.map(|status| status.fingerprint))
    }

    async fn revoke(&self, name: &str) -> Result<()> {
        let Some(held) = self.ca.holder(name).await? else {
            return Ok(());
        };
        let host = self.settings().host();
        let is_servers = name == host || held.dns_alt_names.contains(&format!("DNS:{host}"));
        if is_servers || name == self.ca.own_certificate()?.1.name {
            let whose = if is_servers {
                "the Puppet server's"
            } else {
                "hostgate's"
            };
            let why = format!("{name} is {whose} own certificate; if it must go, use `puppetserver ca clean` there");
            return Err(Problem::refused(why));
        }
        // A certificate that is only deleted stays valid.
        self.ca.set_state(name, State::Revoked).await?;
        let removed = self.ca.delete(STATUS, name).await;
        removed
            .map(drop)
            .map_err(|problem| problem.about(format!("{name} was revoked, but not removed")))
    }
}
