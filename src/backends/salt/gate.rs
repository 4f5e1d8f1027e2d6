//! Shows the master's pending and denied minion keys as requests at a gate.

use async_trait::async_trait;

use super::Salt;
use super::keys::{Key, List};
use crate::backends::{Gate, GateState, Voucher, Waiting};
use crate::domain::callback::{Claims, Source};
use crate::domain::health::Finding;
use crate::domain::text::joined;
use crate::domain::warning::{Warning, WarningCode};
use crate::domain::{Code, Problem, Result};

/// Salt does not record who changed a key.
const SOMEONE: &str = "someone (on the Salt master)";
const NOT_A_KEY: &str = "what it sent is not one plain public key; deny it";

/// The key that holds the id. Any others were denied because they came under the same id.
fn holder(keys: &[Key]) -> Option<&Key> {
    keys.iter().find(|key| key.list != List::Denied)
}

/// A key that has been decided may still be in the denied list too. The first list that has it is the one that counts.
fn find<'a>(keys: &'a [Key], fingerprint: &str) -> Option<&'a Key> {
    keys.iter().find(|key| key.fingerprint == fingerprint)
}

fn waits(key: &Key) -> bool {
    matches!(key.list, List::Pending | List::Denied)
}

fn name_taken_warning(keys: &[Key], key: &Key) -> Option<Warning> {
    let others = keys.iter().filter(|other| other.fingerprint != key.fingerprint);
    let others = joined(
        others.map(|other| format!("{} {}", other.list, other.fingerprint)),
        ", ",
    );

    let message = if !others.is_empty() {
        format!("another key claims the same id: {others}")
    } else if key.list == List::Denied {
        "another key had the same id when this one came".into()
    } else {
        return None;
    };
    Some(Warning::new(WarningCode::NameTaken, message))
}

/// The warnings for `key`, which is one of the `keys` that the minion id has.
fn warnings(id: &str, keys: &[Key], key: &Key) -> Vec<Warning> {
    let mut warnings = Vec::from_iter(name_taken_warning(keys, key));

    if !key.is_key {
        warnings.push(Warning::new(WarningCode::CannotPass, NOT_A_KEY));
    }
    if id.starts_with(',') || !id.bytes().all(|byte| byte.is_ascii_graphic()) {
        let message = format!(
            "its id is \"{}\", which can be mistaken for another",
            id.escape_default()
        );
        warnings.push(Warning::new(WarningCode::OddName, message));
    }
    warnings
}

/// One key in one list. If it moves between pending and denied it is a new request, because approving it then differs.
struct Request<'a> {
    id: &'a str,
    list: &'a str,
    fingerprint: &'a str,
}

impl Request<'_> {
    /// The request's key, if it has been decided or still waits in the same list.
    fn find_in<'k>(&self, keys: &'k [Key]) -> Option<&'k Key> {
        find(keys, self.fingerprint).filter(|key| !waits(key) || key.list.name() == self.list)
    }

    fn waiting_in<'k>(&self, keys: &'k [Key]) -> Option<&'k Key> {
        self.find_in(keys).filter(|key| waits(key))
    }
}

impl Salt {
    /// The id comes last, because it may hold any character.
    fn request_key(&self, id: &str, key: &Key) -> String {
        format!(
            "{} {} {} {id}",
            self.http.settings.url,
            key.list.name(),
            key.fingerprint
        )
    }

    /// Returns `None` for a request on another master.
    fn parse_request<'a>(&self, key: &'a str) -> Option<Request<'a>> {
        let mut parts = key
            .strip_prefix(&format!("{} ", self.http.settings.url))?
            .splitn(3, ' ');
        Some(Request {
            list: parts.next()?,
            fingerprint: parts.next()?,
            id: parts.next()?,
        })
    }

    /// `keys` are all that the id has at this moment.
    async fn approve_key(&self, id: &str, key: &Key, keys: &[Key]) -> Result<()> {
        if !key.is_key {
            return Err(Problem::refused(NOT_A_KEY));
        }

        let denied = keys.iter().filter(|other| other.list == List::Denied).count();
        if key.list == List::Denied && denied > 1 {
            return Err(Problem::refused(format!(
                "{denied} denied keys share this id, and Salt cannot accept one by choice; \
                 deny one, which deletes them all, then restart the right minion"
            )));
        }

        let accepted = self.change("accept", key.list, id).await;
        self.undo_if_another_was_accepted(id, key, keys).await?;
        accepted
    }

    /// Salt accepts by id and not by fingerprint, so another key may have taken the id since `before` was read.
    async fn undo_if_another_was_accepted(&self, id: &str, approved: &Key, before: &[Key]) -> Result<()> {
        let after = self.keys_under(id).await?;
        let Some(Key { fingerprint, .. }) = after.iter().find(|key| key.list == List::Accepted) else {
            return Ok(());
        };

        let was_accepted_before = find(before, fingerprint).is_some_and(|key| key.list == List::Accepted);
        if *fingerprint == approved.fingerprint || was_accepted_before {
            return Ok(());
        }

        self.change("delete", List::Accepted, id).await?;
        let message =
            format!("another key ({fingerprint}) took the id just as it was accepted, and has been deleted again");
        Err(Problem::refused(message).with_code(Code::MinionKeyChanged))
    }

    async fn deny_key(&self, id: &str, key: &Key) -> Result<()> {
        // Rejecting a denied key would replace the key that holds the id. And Salt rejects only what parses as a key.
        let can_reject = key.list != List::Denied && key.is_key;
        let verb = if can_reject { "reject" } else { "delete" };
        self.change(verb, key.list, id).await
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
        let request = self.parse_request(key).ok_or_else(gone)?;
        let keys = self.listed.lock().get(request.id).cloned().unwrap_or_default();
        let key = request.find_in(&keys).ok_or_else(gone)?;

        let consequence = match key.list {
            List::Denied => "accept this key in place of any other under its id",
            _ => "accept the key",
        };
        Ok(Waiting {
            name: request.id.into(),
            claims: Claims {
                fingerprint: Some(request.fingerprint.into()),
                ..Claims::default()
            },
            consequence: consequence.into(),
            workflow_step: None,
            warnings: warnings(request.id, &keys, key),
            voucher: Voucher::None("only a key from `hostgate salt keygen` is".into()),
        })
    }

    async fn current_warnings(&self, key: &str) -> Result<Vec<Warning>> {
        let Some(request) = self.parse_request(key) else {
            return Ok(Vec::new());
        };

        let keys = self.keys_under(request.id).await?;
        Ok(match request.waiting_in(&keys) {
            Some(key) => warnings(request.id, &keys, key),
            None => Vec::new(),
        })
    }

    async fn state(&self, key: &str) -> Result<GateState> {
        let Some(request) = self.parse_request(key) else {
            return Ok(GateState::Gone(
                "the key is on another Salt master than salt.url now names".into(),
            ));
        };
        let keys = self.keys_under(request.id).await?;
        let Some(key) = request.find_in(&keys) else {
            return Ok(GateState::Gone(
                "its key was deleted or moved to another list on the Salt master".into(),
            ));
        };

        Ok(match key.list {
            List::Pending | List::Denied => GateState::Waiting,
            List::Accepted => GateState::Approved { by: SOMEONE.into() },
            List::Rejected => GateState::Denied { by: SOMEONE.into() },
        })
    }

    async fn decide(&self, key: &str, approve: bool) -> Result<bool> {
        let Some(request) = self.parse_request(key) else {
            return Ok(false);
        };
        let keys = self.keys_under(request.id).await?;
        let Some(key) = request.waiting_in(&keys) else {
            return Ok(false);
        };

        if approve {
            self.approve_key(request.id, key, &keys).await?;
        } else {
            self.deny_key(request.id, key).await?;
        }
        Ok(true)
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
