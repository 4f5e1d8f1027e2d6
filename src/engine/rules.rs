//! Applies the config's rules to a callback, lists them, and tries them out. Each function runs inside a transaction.

use crate::config::Config;
use crate::domain::access::{Role, Token};
use crate::domain::callback::{Callback, CallbackId};
use crate::domain::health::{Finding, Level};
use crate::domain::ruling::RuleAction;
use crate::domain::{Problem, Result};
use crate::planning::approval::{self, Facts, Verdict};
use crate::planning::rules::{Condition, Key, Outcome, Rule};
use crate::protocol::{RuleRow, RuleTest};
use crate::store::Db;

const MAX_TESTED: usize = 50_000;

/// Notes on the callback which rule matches it, or why none does.
pub fn apply_rules(db: &Db, config: &Config, callback: &mut Callback, token: Option<&Token>) -> Result<()> {
    let Some(outcome) = config.rules.apply_to(callback, &config.types) else {
        callback.ruling = None;
        return Ok(());
    };

    let recent_approvals = match outcome {
        Outcome::Matched(rule) => approvals_in_last_hour(db, rule)?.unwrap_or_default(),
        Outcome::NoMatch(_) => 0,
    };
    let has_fixed_type = token.is_some_and(|token| token.server_type.is_some());
    callback.ruling = Some(outcome.into_ruling(recent_approvals, has_fixed_type).into());
    Ok(())
}

fn approvals_in_last_hour(db: &Db, rule: &Rule) -> Result<Option<u64>> {
    rule.max_per_hour
        .map(|_| db.rule_approvals_in_last_hour(&rule.name))
        .transpose()
}

/// Applies the rules to a call, and decides it.
pub fn judge_call(db: &Db, config: &Config, callback: &mut Callback, token: Option<&Token>) -> Result<Verdict> {
    apply_rules(db, config, callback, token)?;

    Ok(approval::decide(&Facts {
        token,
        ..Facts::about(callback, &config.types, db.now())
    }))
}

pub fn token_of(db: &Db, callback: &Callback) -> Result<Option<Token>> {
    callback.evidence.token_id.map(|token| db.token(token)).transpose()
}

/// Counts an automatic approval against the `max_per_hour` of the rule that gave it, if one did.
pub fn count_approval(db: &Db, config: &Config, callback: &Callback) -> Result<()> {
    let Some(matched) = callback.matched_rule() else {
        return Ok(());
    };
    let is_limited = |rule: &Rule| rule.name == matched.name && rule.max_per_hour.is_some();

    if config.rules.0.iter().any(is_limited) {
        db.add_rule_approval(&matched.name)?;
    }
    Ok(())
}

pub fn list(db: &Db, config: &Config) -> Result<Vec<RuleRow>> {
    let row = |(rule, number): (&Rule, u32)| {
        Ok(RuleRow {
            number,
            name: rule.name.clone(),
            when: rule.conditions(),
            then: rule.then,
            server_type: rule.server_type.clone(),
            max_per_hour: rule.max_per_hour.map(Into::into),
            last_hour: approvals_in_last_hour(db, rule)?,
        })
    };
    config.rules.0.iter().zip(1..).map(row).collect()
}

/// With no ids, tries the open callbacks.
pub fn test(db: &Db, config: &Config, mut ids: Vec<CallbackId>) -> Result<Vec<RuleTest>> {
    if ids.is_empty() {
        ids = db.open_callback_ids()?;
    }
    if ids.len() > MAX_TESTED {
        return Err(Problem::refused(format!(
            "at most {MAX_TESTED} callbacks are tried at once; name some by their ids"
        )));
    }

    ids.into_iter()
        .map(|id| test_one(db, config, db.callback(id)?))
        .collect()
}

fn test_one(db: &Db, config: &Config, mut callback: Callback) -> Result<RuleTest> {
    // As if it had just arrived.
    callback.decision = None;
    let token = token_of(db, &callback)?;
    let verdict = judge_call(db, config, &mut callback, token.as_ref())?;

    let unplannable = config.types.optional_plan(&callback, None, None).err();
    let (outcome, mut why) = match verdict {
        Verdict::Approve(_) if let Some(problem) = unplannable => (RuleAction::Hold, problem.message),
        Verdict::Approve(why) | Verdict::ApprovedBy(why) => (RuleAction::Approve, why),
        Verdict::Deny(why) => (RuleAction::Deny, why),
        Verdict::Hold(reason) => (RuleAction::Hold, reason.to_string()),
    };
    if let Some(ruling) = callback.ruling.as_ref().filter(|ruling| !why.contains(&ruling.why)) {
        why = format!("{}; {why}", ruling.why);
    }

    let rule = callback.matched_rule();
    Ok(RuleTest {
        id: callback.id,
        host_name: callback.host_name.clone(),
        rule: rule.map(|rule| rule.name.clone()),
        then: rule.map(|rule| rule.then),
        outcome,
        why,
    })
}

/// Warns of each rule that names a token or a list that is not there, and so matches nothing.
pub fn diagnose(db: &Db, config: &Config) -> Result<Vec<Finding>> {
    let mut tokens = db.tokens()?;
    tokens.retain(|token| token.role == Role::Caller && token.revoked_at.is_none());
    let tokens = Vec::from_iter(tokens.into_iter().map(|token| token.name));
    let stored = db.expected_lists()?.into_iter().map(|list| list.name);
    let lists = Vec::from_iter(
        stored
            .chain(config.expected.keys().cloned())
            .map(|name| name.to_string()),
    );

    let why_unmet = |condition: &Condition| {
        let (globs, names, fix) = match condition {
            Condition::Text(Key::Token, globs) => (globs, &tokens, "`hostgate token list` shows the tokens"),
            Condition::Text(Key::Expected, globs) => (globs, &lists, "`hostgate expected lists` shows the lists"),
            _ => return None,
        };
        let exists = globs.iter().any(|glob| names.iter().any(|name| glob.matches(name)));
        (!exists).then(|| format!("it matches nothing yet, since there is no {condition}; {fix}"))
    };
    let finding = |rule: &Rule| {
        let check = format!("rule {}", rule.name);
        match rule.when.iter().find_map(why_unmet) {
            Some(why) => Finding::new(Level::Warning, check, why),
            None => Finding::new(Level::Ok, check, format!("{} when {}", rule.then, rule.conditions())),
        }
    };
    Ok(config.rules.0.iter().map(finding).collect())
}
