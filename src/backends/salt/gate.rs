//! Pending and denied minion keys, as requests at a gate.

use async_trait::async_trait;

use super::Salt;
use super::keys::{Key, List};
use crate::backends::{Gate, GateState, Voucher, Waiting};
use crate::domain::callback::{Claims, Source};
use crate::domain::health::Finding;
use crate::domain::text::joined;
use crate::domain::warning::{Warning, WarningCode};
use crate::domain::{Problem, Result};

/// Salt does not record who changed a key.
const SOMEONE: &str = "someone (on the Salt master)";
const NOT_A_KEY: &str = "what it sent is not one plain public key; deny it";

/// The key that has the id, as against those that were denied for wanting it.
fn holder(keys: &[Key]) -> Option<&Key> {
    keys.iter().find(|key| key.list != List::Denied)
}

/// A key that has since been decided may still be among the denied. Its first place counts.
fn find<'a>(keys: &'a [Key], fingerprint: &str) -> Option<&'a Key> {
    keys.iter().find(|key| key.fingerprint == fingerprint)
}

fn waits(key: &Key) -> bool {
    matches!(key.list, List::Pending | List::Denied)
}

fn warnings(id: &str, keys: &[Key], key: &Key) -> Vec<Warning> {
    let others = keys.iter().filter(|other| other.fingerprint != key.fingerprint);
    let others = joined(
        others.map(|other| format!("{} {}", other.list, other.fingerprint)),
        ", ",
    );
    let mut warnings = Vec::new();
    if !others.is_empty() {
        warnings.push(Warning::new(
            WarningCode::NameTaken,
            format!("another key claims the same id: {others}"),
        ));
    } else if key.list == List::Denied {
        warnings.push(Warning::new(
            WarningCode::NameTaken,
            "another key had the same id when this one came",
        ));
    }
    if !key.is_key {
        warnings.push(Warning::new(WarningCode::CannotPass, NOT_A_KEY));
    }
    if id.starts_with(',') || !id.bytes().all(|byte| byte.is_ascii_graphic()) {
        warnings.push(Warning::new(
            WarningCode::OddName,
            format!("its id is \"{}\", which may pass for another", id.escape_default()),
        ));
    }
    warnings
}

/// One key as it waited. If it moves to the other list, approving it would do something else, so that is a new request.
struct Request<'a> {
    id: &'a str,
    list: &'a str,
    fingerprint: &'a str,
}

impl Request<'_> {
    fn among<'k>(&self, keys: &'k [Key]) -> Option<&'k Key> {
        find(keys, self.fingerprint).filter(|key| !waits(key) || key.list.name() == self.list)
    }
}

impl Salt {
    /// The id comes last, since it may hold anything.
    fn request_key(&self, id: &str, key: &Key) -> String {
        format!(
            "{} {} {} {id}",
            self.http.settings.url,
            key.list.name(),
            key.fingerprint
        )
    }

    fn request<'a>(&self, key: &'a str) -> Option<Request<'a>> {
        let mut parts = key
            .strip_prefix(&format!("{} ", self.http.settings.url))?
            .splitn(3, ' ');
        Some(Request {
            list: parts.next()?,
            fingerprint: parts.next()?,
            id: parts.next()?,
        })
    }

    /// Salt cannot accept on condition of a fingerprint, so a key that slipped in after our look is put out again.
    async fn accept(&self, id: &str, key: &Key, before: &[Key]) -> Result<()> {
        let told = self.change("accept", key.list, id).await;
        let after = self.keys_under(id).await?;
        let was_accepted = |fingerprint| find(before, fingerprint).is_some_and(|key| key.list == List::Accepted);
        match after.iter().find(|now| now.list == List::Accepted) {
            Some(Key { fingerprint, .. }) if *fingerprint != key.fingerprint && !was_accepted(fingerprint) => {
                self.change("delete", List::Accepted, id).await?;
                Err(Problem::refused(format!(
                    "another key ({fingerprint}) took the id just as it was accepted, and has been deleted again"
                )))
            }
            _ => told,
        }
    }
}

#[async_trait]
impl Gate for Salt {
    fn source(&self) -> Source {
        Source::Salt
    }

    async fn diagnose(&self) -> Vec<Finding> {
        self.check_key_access().await
    }

    async fn waiting(&self) -> Result<Vec<String>> {
        let listed = self.undecided().await?;
        let mut waiting = Vec::new();
        for (id, keys) in &listed {
            let undecided = keys
                .iter()
                .filter(|key| find(keys, &key.fingerprint) == Some(key) && waits(key));
            waiting.extend(undecided.map(|key| self.request_key(id, key)));
        }
        *self.listed.lock() = listed;
        Ok(waiting)
    }

    async fn describe(&self, key: &str) -> Result<Waiting> {
        let gone = || Problem::not_found("the key is no longer listed");
        let request @ Request { id, fingerprint, .. } = self.request(key).ok_or_else(gone)?;
        let keys = self.listed.lock().get(id).cloned().unwrap_or_default();
        let key = request.among(&keys).ok_or_else(gone)?;
        let consequence = match key.list {
            List::Denied => "accept this key in place of any other under its id",
            _ => "accept the key",
        };
        Ok(Waiting {
            name: id.into(),
            claims: Claims {
                fingerprint: Some(fingerprint.into()),
                ..Claims::default()
            },
            consequence: consequence.into(),
            job: None,
            warnings: warnings(id, &keys, key),
            voucher: Voucher::None("only a key from `hostgate salt keygen` is".into()),
        })
    }

    async fn current_warnings(&self, key: &str) -> Result<Vec<Warning>> {
        let Some(request) = self.request(key) else {
            return Ok(Vec::new());
        };
        let keys = self.keys_under(request.id).await?;
        Ok(request
            .among(&keys)
            .filter(|key| waits(key))
            .map(|key| warnings(request.id, &keys, key))
            .unwrap_or_default())
    }

    async fn state(&self, key: &str) -> Result<GateState> {
        let Some(request) = self.request(key) else {
            return Ok(GateState::Gone("it waits on another Salt master".into()));
        };
        Ok(
            match request.among(&self.keys_under(request.id).await?).map(|key| key.list) {
                Some(List::Pending | List::Denied) => GateState::Waiting,
                Some(List::Accepted) => GateState::Approved { by: SOMEONE.into() },
                Some(List::Rejected) => GateState::Denied { by: SOMEONE.into() },
                None => GateState::Gone("its key no longer waits as it did on the Salt master".into()),
            },
        )
    }

    async fn decide(&self, key: &str, approve: bool) -> Result<bool> {
        let Some(request @ Request { id, .. }) = self.request(key) else {
            return Ok(false);
        };
        let keys = self.keys_under(id).await?;
        let Some(key) = request.among(&keys).filter(|key| waits(key)) else {
            return Ok(false);
        };
        let denied = keys.iter().filter(|other| other.list == List::Denied).count();
        match (approve, key.list) {
            (true, _) if !key.is_key => Err(Problem::refused(NOT_A_KEY)),
            (true, List::Denied) if denied > 1 => Err(Problem::refused(format!(
                "{denied} denied keys share this id, and Salt cannot accept one by choice; \
                 deny one, which deletes them all, then restart the right minion"
            ))),
            (true, _) => self.accept(id, key, &keys).await,
            // Rejecting would put this key in the place of the one that has the id.
            (false, List::Denied) => self.change("delete", List::Denied, id).await,
            // Salt rejects only what it can read as a key.
            (false, list) if !key.is_key => self.change("delete", list, id).await,
            (false, list) => self.change("reject", list, id).await,
        }
        .map(|()| true)
    }

    async fn admitted(&self, name: &str) -> Result<Option<String>> {
        Ok(holder(&self.keys_under(name).await?).map(|key| key.fingerprint.clone()))
    }

    async fn revoke(&self, name: &str) -> Result<()> {
        let Some(list) = holder(&self.keys_under(name).await?).map(|key| key.list) else {
            return Ok(());
        };
        self.change("delete", list, name).await
    }
}
