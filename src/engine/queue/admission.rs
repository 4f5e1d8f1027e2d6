//! Takes a machine's call: applies its token's terms, joins repeats, and decides it if the evidence is enough.

use std::net::IpAddr;
use std::sync::Arc;

use jiff::Timestamp;
use serde_json::json;

use super::automatic::{Planned, carry_out};
use super::row_index::RowIndex;
use super::{Queue, deferred};
use crate::config::Config;
use crate::domain::access::{Token, TokenId};
use crate::domain::audit::AuditAction;
use crate::domain::callback::{Callback, CallbackId, Claims, Evidence, Source, host_name};
use crate::domain::proof::Proof;
use crate::domain::text::quoted;
use crate::domain::{Code, Problem, ProblemKind, Result};
use crate::engine::auth::Bearer;
use crate::engine::callbacks::insert_with_warnings;
use crate::engine::matching;
use crate::engine::proofs::{self, Proved};
use crate::engine::rules::judge_call;
use crate::planning::approval::Verdict;
use crate::secrets::hashing::sha256;
use crate::store::{CallLookup, Db};

/// What every dialect of the listener makes of a request.
#[derive(Clone)]
pub struct Call {
    pub source: Source,
    pub claims: Claims,
    /// The address that it came from.
    pub observed: IpAddr,
    /// The trusted proxy or relay that carried it.
    pub via: Option<IpAddr>,
    /// What a peer that is not a trusted proxy wrote in a forwarding header.
    pub ignored_forwarding: Option<String>,
    pub proved: Option<Proved>,
}

impl Call {
    fn proofs(&self) -> &[Proof] {
        self.proved.as_ref().map_or(&[], |proved| &proved.proofs)
    }
}

impl Queue {
    /// Returns once the call is on disk. Nothing here waits for a backend.
    pub async fn admit(&self, call: Call, bearer: Bearer) -> Result<Callback> {
        let config = self.config.get();
        let has_handovers = config.types.iter().any(|server_type| server_type.handover.is_some());
        let row_index = self.row_index.clone();
        let arrival = Arc::new((config, call, bearer));
        let for_lookup = arrival.clone();
        let lookup = move || {
            let (config, call, bearer) = &*for_lookup;
            likely_lookup(config, call.clone(), bearer)
        };
        let save = move |db: &Db| {
            let (config, call, bearer) = &*arrival;
            admit(db, config, &row_index, call.clone(), bearer.id)
        };

        let result = self.store.write_repeatable(lookup, save).await;
        if has_handovers {
            self.signals.deferred_decision.notify_one();
        }
        self.signals.arrival.notify_one();

        match &result {
            Ok(_) => self.alerts.clear("store"),
            // An outage of the database is an alert of its own, which ends with it.
            Err(problem) if matches!(problem.code, Code::StoreUnreachable | Code::CommitUnknown) => {}
            Err(problem) if problem.kind == ProblemKind::Unavailable => self.alerts.set("store", Some(problem)),
            Err(_) => {}
        }
        result
    }

    /// A caller sees only the callbacks of its own token. For it, any other does not exist.
    pub async fn own_callback(&self, id: CallbackId, bearer: &Bearer) -> Result<Callback> {
        match self.store.read(move |db| db.callback(id)).await {
            Ok(callback) if callback.evidence.token_id == Some(bearer.id) => Ok(callback),
            Err(problem) if problem.is_retryable() => Err(problem),
            _ => Err(Problem::not_found(
                "this token made no callback with that id; use the id from its answer",
            )),
        }
    }
}

/// What `admit` will look for, unless the token has changed since the login.
fn likely_lookup(config: &Config, mut call: Call, bearer: &Bearer) -> Option<CallLookup> {
    apply_token_terms(&mut call, &bearer.token, config).ok()?;
    apply_proved_host_key(&mut call);

    let key = repeat_key(&call, bearer.id);
    Some(CallLookup::of(&new_callback(call, key, config, Timestamp::UNIX_EPOCH)))
}

fn apply_proved_host_key(call: &mut Call) {
    if let Some(proved) = &call.proved {
        call.claims.ssh_host_keys = proved.host_key.iter().map(ToString::to_string).collect();
    }
}

fn admit(db: &Db, config: &Config, row_index: &RowIndex, mut call: Call, token_id: TokenId) -> Result<Callback> {
    // Read again here, where a revocation or another use cannot slip in between.
    let mut token = db.token(token_id)?;
    token.check_valid(call.observed, db.now())?;
    apply_token_terms(&mut call, &token, config)?;
    if let Some(proved) = &call.proved {
        proved.spend_challenge(db)?;
    }
    apply_proved_host_key(&mut call);

    let key = repeat_key(&call, token_id);
    if let Some(mut known) = db.latest_with_key(&key)?.filter(|known| known.accepts_repeat(db.now())) {
        known.evidence.calls += 1;
        known.evidence.last_seen = db.now();
        db.save_callback(&known)?;
        return Ok(known);
    }

    use_token(db, config, token_id, &mut token)?;

    let mut arrival = format!("{} from {}", call.source, call.observed);
    for proof in call.proofs() {
        arrival += &format!("; proved {} {}", proof.kind.label(), proof.subject);
        arrival.extend(proof.account.iter().map(|account| format!(" in {account}")));
    }
    let mut callback = new_callback(call, key, config, db.now());
    callback.evidence.token = Some(token.name.clone());
    callback.evidence.token_id = Some(token_id);

    db.mark_listed_keys(&mut callback)?;
    let rows = row_index.rows_with(db, &callback.identifiers())?;
    let next = insert_with_warnings(db, &mut callback, |new| {
        proofs::warn_if_instance_was_seen(db, new)?;
        matching::tie(db, new, &rows)?;
        first_look(db, config, new, &token)
    })??;
    proofs::remember_instances(db, &callback)?;
    matching::set_rows_of_new(db, callback.id, &rows)?;
    db.audit_callback(&format!("token {}", token.name), AuditAction::Call, &callback, &arrival)?;

    match next {
        Next::Wait => {}
        Next::DecideLater => db.add_name_check(callback.id)?,
        Next::CarryOut(verdict) => {
            let planned = config.types.plan(&callback, None, None).map(|plan| Planned {
                settled: plan.clone(),
                plan,
            });
            carry_out(db, config, &mut callback, &verdict, planned)?;
        }
    }
    Ok(callback)
}

/// What becomes of a call that has just been saved.
enum Next {
    /// For an operator.
    Wait,
    DecideLater,
    CarryOut(Verdict),
}

/// Decides as much as can be decided without asking a backend, and says so in the callback's evidence.
fn first_look(db: &Db, config: &Config, callback: &mut Callback, token: &Token) -> Result<Next> {
    if config.rules.need_notices() {
        callback.evidence.auto_approval = "the rules decide once its notices have been looked up".into();
        return Ok(Next::DecideLater);
    }

    let verdict = judge_call(db, config, callback, Some(token))?;
    let needs_name_check = deferred::needs_name_check(config, callback, &verdict);
    callback.evidence.auto_approval = match &verdict {
        Verdict::Approve(why) if needs_name_check => {
            format!("it is approved automatically once its lasting name has been checked: {why}")
        }
        _ => verdict.to_string(),
    };

    Ok(match verdict {
        _ if needs_name_check => Next::DecideLater,
        Verdict::Hold(_) => Next::Wait,
        verdict => Next::CarryOut(verdict),
    })
}

fn apply_token_terms(call: &mut Call, token: &Token, config: &Config) -> Result<()> {
    if let Some(only) = &token.server_type {
        if let Some(claimed) = &call.claims.server_type
            && config.types.canonical(claimed).to_lowercase() != only.to_lowercase()
        {
            let why = format!("token {} is only for type {only}, not {}", token.name, quoted(claimed));
            return Err(Problem::forbidden(format!("{why}; use another token")).with_code(Code::TokenWrongType));
        }
        call.claims.server_type = Some(only.clone());
    }

    // All spellings of one type are the same claim.
    if let Some(claimed) = &mut call.claims.server_type {
        *claimed = config.types.canonical(claimed).to_owned();
    }

    if token.relay {
        let [claimed] = call.claims.addresses[..] else {
            let why = "a relayed call needs exactly one ipaddress, since its own address is the relay's";
            return Err(Problem::invalid(why));
        };
        call.via = Some(call.observed);
        call.observed = claimed;
    }
    Ok(())
}

/// Equal for calls with the same token, address, claims and proofs. It is stored, so its form never changes.
///
/// Of the facts only the serial and the UUID count, since a machine's name and system change as it is provisioned.
fn repeat_key(call: &Call, token_id: TokenId) -> String {
    let claims = Claims {
        facts: call.claims.facts.identifying(),
        ..call.claims.clone()
    };
    let mut parts = vec![json!(token_id), json!(call.observed), json!(claims)];
    parts.extend(call.proofs().iter().map(|proof| proof.identity().into()));
    let identity = json!(parts);
    sha256(identity.to_string().as_bytes())[..32].to_owned()
}

/// Counts one more callback against the token, if its limits allow one.
fn use_token(db: &Db, config: &Config, id: TokenId, token: &mut Token) -> Result<()> {
    if token.is_spent() {
        let why = format!("token {} has no uses left; ask an operator for a new one", token.name);
        return Err(Problem::forbidden(why).with_code(Code::TokenSpent));
    }

    let max_open = config.listener.max_open_per_token;
    if db.open_for_token(id)? >= max_open {
        let fix = "an operator must decide some, or raise listener.max_open_per_token";
        let why = format!("token {} already has {max_open} open callbacks; {fix}", token.name);
        return Err(Problem::refused(why).with_code(Code::TooManyOpenCallbacks));
    }

    token.uses = token.uses.saturating_add(1);
    db.save_token_use(id, token)
}

fn new_callback(call: Call, key: String, config: &Config, now: Timestamp) -> Callback {
    let evidence = Evidence {
        observed_ip: Some(call.observed),
        via: call.via,
        proofs: call.proofs().to_vec(),
        ignored_forwarding: call.ignored_forwarding,
        ..Evidence::first_seen_at(now)
    };

    let address = call.claims.addresses.first().copied().unwrap_or(call.observed);
    let name = host_name(&config.cleanup.prefix, call.claims.mac.as_ref(), address);
    Callback::pending(call.source, key, call.claims, evidence, name)
}
