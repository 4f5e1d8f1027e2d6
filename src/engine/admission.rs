//! Taking a machine's call: repeats, warnings, the token's terms and automatic approval.

use std::collections::HashMap;
use std::net::IpAddr;
use std::sync::Arc;

use jiff::Timestamp;
use parking_lot::Mutex;

use super::decisions::enqueue;
use super::{Bearer, Engine};
use crate::config::Config;
use crate::domain::access::Token;
use crate::domain::attempt::Cause;
use crate::domain::audit::{AuditAction, ENGINE, Refusal};
use crate::domain::callback::{Callback, CallbackId, Claims, Evidence, Source, State, host_name};
use crate::domain::plan::Plan;
use crate::domain::text::{joined, quoted};
use crate::domain::{Problem, ProblemKind, Result, address, warning};
use crate::secrets::hashing::sha256;
use crate::store::Db;

const MOST_UNSAVED_REFUSALS: usize = 1000;

/// What every dialect of the listener makes of a request.
#[derive(Debug, Clone)]
pub struct Call {
    pub source: Source,
    pub claims: Claims,
    pub observed: IpAddr,
    pub via: Option<IpAddr>,
    pub ignored_forwarding: Option<String>,
}

/// Refusals wait here and are saved once a second, so that a flood of them costs no more than that.
#[derive(Default)]
pub struct Tally {
    unsaved: Mutex<HashMap<(IpAddr, String), Refusal>>,
    /// Held while a batch is on its way to the store, where a listing would otherwise miss it.
    saving: tokio::sync::Mutex<()>,
}

fn forbidden(why: String) -> Problem {
    Problem::new(ProblemKind::Forbidden, why)
}

/// Applies the token's terms to a call.
fn under_terms(mut call: Call, token: &Token, config: &Config) -> Result<Call> {
    let name = &token.name;
    match (&token.server_type, &call.claims.server_type) {
        (Some(only), Some(claimed)) if config.types.canonical(claimed).to_lowercase() != only.to_lowercase() => {
            return Err(forbidden(format!(
                "token {name} is only for type {only}, not {}; use another token",
                quoted(claimed)
            )));
        }
        (Some(only), _) => call.claims.server_type = Some(only.clone()),
        (None, _) => {}
    }
    // Spellings of one type are one claim.
    call.claims.server_type = call
        .claims
        .server_type
        .map(|claimed| config.types.canonical(&claimed).to_owned());
    if token.relay {
        let [claimed] = call.claims.addresses[..] else {
            return Err(Problem::invalid(
                "a relayed call needs exactly one ipaddress, since its own address is the relay's",
            ));
        };
        call.via = Some(std::mem::replace(&mut call.observed, claimed));
    }
    Ok(call)
}

/// The plan if a rule approves this callback, and either way the reason in words.
fn automatic_approval(callback: &Callback, token: &Token, config: &Config) -> (Option<Plan>, String) {
    let type_warning = config.types.warning_for(callback);
    let labels: Vec<_> = callback
        .warnings
        .iter()
        .chain(&type_warning)
        .map(|warning| warning.code.label())
        .collect();
    let server_type = callback
        .claims
        .server_type
        .as_ref()
        .and_then(|name| config.types.find(name));
    let (Some(server_type), Some(observed), true) = (server_type, callback.evidence.observed_ip, labels.is_empty())
    else {
        return (
            None,
            format!("not approved automatically, because of: {}", labels.join(", ")),
        );
    };
    let (name, networks) = (&server_type.name, joined(&server_type.auto_approve, ", "));
    let why = if token.auto_approve {
        format!("token {} is pre-approved", token.name)
    } else if address::within(observed, &server_type.auto_approve) {
        format!("{observed} is within {name}'s auto_approve ({networks})")
    } else if networks.is_empty() {
        return (
            None,
            format!("not approved automatically: {name} has no auto_approve networks"),
        );
    } else {
        return (
            None,
            format!("not approved automatically: {observed} is outside {name}'s auto_approve ({networks})"),
        );
    };
    (
        server_type.plan_for(callback).ok(),
        format!("approved automatically: {why}"),
    )
}

/// Saves a new record, with what it and its neighbours cast on each other. `finish` sees it before it is saved.
pub(super) fn open_record(db: &Db, callback: &mut Callback, finish: impl FnOnce(&mut Callback)) -> Result<()> {
    let neighbours = db.related_callbacks(callback)?;
    callback.warnings = warning::about_call(callback);
    for other in &neighbours {
        if let Some(found) = warning::from_neighbour(callback, other) {
            callback.previous.get_or_insert(other.id);
            warning::add(&mut callback.warnings, found);
        }
    }
    finish(callback);
    db.insert_callback(callback)?;
    // Either of two clones may be the impostor, so the first gets the warning too.
    for mut other in neighbours.into_iter().filter(|other| other.state.is_open()) {
        if warning::from_neighbour(&other, callback).is_some_and(|found| warning::add(&mut other.warnings, found)) {
            db.save_callback(&other)?;
        }
    }
    Ok(())
}

fn admit(db: &Db, call: Call, bearer: &Bearer, config: &Config) -> Result<Callback> {
    let now = Timestamp::now();
    // Read again here, where a revocation or another use cannot slip in between.
    let mut token = db.token(bearer.id)?;
    token.check_valid(call.observed, now)?;
    let call = under_terms(call, &token, config)?;
    let identity = serde_json::json!([bearer.id, call.observed, call.claims]);
    let key = sha256(identity.to_string().as_bytes())[..32].to_owned();
    if let Some(mut known) = db.latest_with_key(&key)?.filter(|known| known.takes_repeat(now)) {
        (known.evidence.calls, known.evidence.last_seen) = (known.evidence.calls + 1, now);
        db.save_callback(&known)?;
        return Ok(known);
    }
    if token.is_spent() {
        return Err(forbidden(format!(
            "token {} has no uses left; ask an operator for a new one",
            token.name
        )));
    }
    let most = config.listener.max_open_per_token;
    if db.open_for_token(bearer.id)? >= most {
        let fix = "an operator must decide some, or raise listener.max_open_per_token";
        return Err(Problem::refused(format!(
            "token {} already has {most} open callbacks; {fix}",
            token.name
        )));
    }
    token.uses = token.uses.saturating_add(1);
    db.save_token(bearer.id, &token)?;

    let evidence = Evidence {
        observed_ip: Some(call.observed),
        via: call.via,
        ignored_forwarding: call.ignored_forwarding,
        token: Some(token.name.clone()),
        token_id: Some(bearer.id),
        ..Evidence::first_seen_at(now)
    };
    let target = call.claims.addresses.first().copied().unwrap_or(call.observed);
    let name = host_name(&config.cleanup.prefix, call.claims.mac.as_ref(), target);
    let (mut callback, mut plan) = (Callback::pending(call.source, key, call.claims, evidence, name), None);
    open_record(db, &mut callback, |new| {
        (plan, new.evidence.auto_approval) = automatic_approval(new, &token, config)
    })?;
    db.audit_callback(
        &format!("token {}", token.name),
        AuditAction::Call,
        &callback,
        &format!("{} from {}", call.source, call.observed),
    )?;
    if let Some(plan) = plan {
        let why = callback.evidence.auto_approval.clone();
        enqueue(db, &mut callback, plan, Cause::Approval, ENGINE, &why)?;
    }
    Ok(callback)
}

impl Engine {
    /// Returns once the call is on disk. Nothing here waits for a backend.
    pub async fn admit(self: &Arc<Self>, call: Call, bearer: Bearer) -> Result<Callback> {
        let setup = self.setup();
        let result = self
            .store
            .write(move |db| admit(db, call, &bearer, &setup.config))
            .await;
        match &result {
            Err(problem) if problem.kind == ProblemKind::Unavailable => self.report("store", Some(problem)),
            Err(_) => {}
            Ok(callback) => {
                self.report("store", None::<&str>);
                if callback.state == State::Queued {
                    self.wake.scheduler.notify_one();
                }
            }
        }
        result
    }

    /// A caller sees only what its own token asked for. Anything else does not exist.
    pub async fn own_callback(&self, id: CallbackId, bearer: &Bearer) -> Result<Callback> {
        match self.store.read(move |db| db.callback(id)).await {
            Ok(callback) if callback.evidence.token_id == Some(bearer.id) => Ok(callback),
            Err(problem) if problem.is_retryable() => Err(problem),
            _ => Err(Problem::not_found(
                "this token made no callback with that id; use the id from its answer",
            )),
        }
    }

    pub fn note_refusal(&self, from: IpAddr, status: u16, reason: &str) {
        let (now, mut tally) = (Timestamp::now(), self.refusals.unsaved.lock());
        let key = (from, reason.to_owned());
        if tally.len() < MOST_UNSAVED_REFUSALS || tally.contains_key(&key) {
            let new = Refusal {
                observed_ip: from,
                status,
                reason: reason.into(),
                count: 0,
                first_seen: now,
                last_seen: now,
            };
            let refusal = tally.entry(key).or_insert(new);
            (refusal.count, refusal.last_seen) = (refusal.count + 1, now);
        }
    }

    pub(super) async fn save_refusals(&self) -> Result<()> {
        let _one_at_a_time = self.refusals.saving.lock().await;
        let unsaved: Vec<Refusal> = self
            .refusals
            .unsaved
            .lock()
            .drain()
            .map(|(_, refusal)| refusal)
            .collect();
        if !unsaved.is_empty() {
            self.store.write(move |db| db.add_refusals(unsaved)).await?;
            self.note_status_change();
        }
        Ok(())
    }

    pub(super) async fn list_refusals(&self) -> Result<Vec<Refusal>> {
        // On a full disk, what was saved earlier is still worth showing.
        let _ = self.save_refusals().await;
        self.store.read(|db| db.refusals()).await
    }
}
