//! Reads and checks the `[[rules]]` tables.

use std::num::NonZeroU32;

use serde::Deserialize;
use strum::IntoEnumIterator;

use super::values::Texts;
use super::{Config, Mistake};
use crate::domain::address;
use crate::domain::callback::Source;
use crate::domain::mac::Mac;
use crate::domain::machine_notice::NoticeCode;
use crate::domain::proof::ProofKind;
use crate::domain::ruling::RuleAction;
use crate::domain::system_uuid::SystemUuid;
use crate::domain::text::{is_unprintable, quoted};
use crate::planning::rules::{Condition, Glob, Key, Rule, Rules};

const MAX_RULES: usize = 1000;
const MAX_NAME_LENGTH: usize = 80;

#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RuleTable {
    name: String,
    when: WhenTable,
    then: RuleAction,
    #[serde(rename = "type")]
    server_type: Option<String>,
    max_per_hour: Option<NonZeroU32>,
    #[serde(default)]
    trust_claims: bool,
}

#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct WhenTable {
    source: Option<Texts>,
    #[serde(rename = "type")]
    server_type: Option<Texts>,
    token: Option<Texts>,
    network: Option<Texts>,
    expected: Option<Texts>,
    mac: Option<Texts>,
    hostname: Option<Texts>,
    serial: Option<Texts>,
    uuid: Option<Texts>,
    vendor: Option<Texts>,
    model: Option<Texts>,
    os: Option<Texts>,
    notice: Option<Texts>,
    proof: Option<Texts>,
    account: Option<Texts>,
}

impl WhenTable {
    fn get(&self, key: Key) -> Option<&Texts> {
        let texts = match key {
            Key::Source => &self.source,
            Key::Type => &self.server_type,
            Key::Token => &self.token,
            Key::Expected => &self.expected,
            Key::Mac => &self.mac,
            Key::Hostname => &self.hostname,
            Key::Serial => &self.serial,
            Key::Uuid => &self.uuid,
            Key::Vendor => &self.vendor,
            Key::Model => &self.model,
            Key::Os => &self.os,
            Key::Notice => &self.notice,
            Key::Proof => &self.proof,
            Key::Account => &self.account,
        };
        texts.as_ref()
    }
}

/// A rule's table with its place among the rules, from 1.
struct Written<'a> {
    table: &'a RuleTable,
    number: usize,
    config: &'a Config,
}

pub(super) fn resolve(config: &Config) -> Result<Rules, Mistake> {
    if config.rule_tables.len() > MAX_RULES {
        let message = format!("there are more than the limit of {MAX_RULES}; give one rule a list of values instead");
        return Err(Mistake::at(&["rules"], message));
    }

    let mut rules = Vec::new();
    for (table, number) in config.rule_tables.iter().zip(1..) {
        let rule = Written { table, number, config }.rule(&rules)?;
        rules.push(rule);
    }
    Ok(Rules(rules))
}

impl Written<'_> {
    fn mistake(&self, keys: &[&str], message: impl Into<String>) -> Mistake {
        Mistake::at(&[&["rules", &self.number.to_string()], keys].concat(), message)
    }

    fn rule(&self, earlier: &[Rule]) -> Result<Rule, Mistake> {
        let table = self.table;
        let when = self.conditions()?;

        if table.then == RuleAction::Approve && !table.trust_claims && !when.iter().any(Condition::is_safeguard) {
            return Err(self.mistake(
                &["when"],
                "any caller can claim these values, so a rule that approves must also name a `token`, a `network` or a `proof` \
                 (* and /0 do not count); to approve on claims alone, set `trust_claims = true`",
            ));
        }
        if table.max_per_hour.is_some() && table.then != RuleAction::Approve {
            return Err(self.mistake(
                &["max_per_hour"],
                "this limits approvals, and the rule makes none; remove it",
            ));
        }

        Ok(Rule {
            name: self.name(earlier)?,
            when,
            then: table.then,
            server_type: self.server_type()?,
            max_per_hour: table.max_per_hour,
        })
    }

    fn name(&self, earlier: &[Rule]) -> Result<String, Mistake> {
        let name = self.table.name.trim();

        if name.is_empty() || name.chars().count() > MAX_NAME_LENGTH || name.contains(is_unprintable) {
            return Err(self.mistake(
                &["name"],
                format!("a name is one line of 1 to {MAX_NAME_LENGTH} characters"),
            ));
        }
        if earlier.iter().any(|other| other.name.eq_ignore_ascii_case(name)) {
            let message = "an earlier rule has this name, and the audit trail must tell them apart; rename one";
            return Err(self.mistake(&["name"], message));
        }
        Ok(name.into())
    }

    fn server_type(&self) -> Result<Option<String>, Mistake> {
        let Some(name) = &self.table.server_type else {
            return Ok(None);
        };

        let found = self.config.types.require(name);
        Ok(Some(
            found
                .map_err(|problem| self.mistake(&["type"], problem.message))?
                .name
                .clone(),
        ))
    }

    fn conditions(&self) -> Result<Vec<Condition>, Mistake> {
        let when = &self.table.when;
        let mut conditions = Vec::new();

        for key in Key::iter() {
            let Some(Texts(texts)) = when.get(key) else { continue };
            let globs = texts.iter().map(|text| self.glob(key, text)).collect::<Result<_, _>>();
            let globs = globs.map_err(|why| self.mistake(&["when", &key.to_string()], why))?;
            conditions.push(Condition::Text(key, globs));
        }
        if let Some(Texts(texts)) = &when.network {
            let networks = texts
                .iter()
                .map(|text| address::network(text))
                .collect::<Result<_, _>>();
            let networks = networks.map_err(|problem| self.mistake(&["when", "network"], problem.message))?;
            conditions.push(Condition::Network(networks));
        }

        if conditions.is_empty() {
            let message = "a rule needs at least one condition; to match every machine, write `source = \"*\"`";
            return Err(self.mistake(&["when"], message));
        }
        Ok(conditions)
    }

    /// Spells the value as a callback's own is spelled, and refuses one that could never match.
    fn glob(&self, key: Key, text: &str) -> Result<Glob, String> {
        let has_wildcard = text.contains(['*', '?']);
        let never_matches = |what: &str| format!("{} is neither {what} nor a glob", quoted(text));

        let spelled = match key {
            Key::Type => self.config.types.canonical(text).to_owned(),
            Key::Mac if has_wildcard => text.replace('-', ":"),
            Key::Mac => text.parse::<Mac>().map_err(|_| never_matches("a MAC"))?.to_string(),
            Key::Uuid if !has_wildcard => text
                .parse::<SystemUuid>()
                .map_err(|_| never_matches("a UUID"))?
                .to_string(),
            _ => text.to_owned(),
        };

        let glob = Glob::new(&spelled);
        let possible: Vec<&str> = match key {
            Key::Source => Source::iter()
                .filter(|source| *source != Source::Provision)
                .map(Into::into)
                .collect(),
            Key::Notice => NoticeCode::iter().map(Into::into).collect(),
            Key::Proof => {
                let accounts = &self.config.types.known_accounts;
                let (usable, others): (Vec<_>, Vec<_>) = ProofKind::iter().partition(|kind| accounts.could_know(*kind));
                if let Some(kind) = others.iter().find(|kind| text.eq_ignore_ascii_case((*kind).into())) {
                    return Err(format!(
                        "only a known proof matches; list your accounts in [proof.{kind}]"
                    ));
                }
                usable.into_iter().map(Into::into).collect()
            }
            Key::Account
                if !self
                    .config
                    .types
                    .known_accounts
                    .iter()
                    .any(|account| glob.matches(account)) =>
            {
                return Err(format!(
                    "only a known proof matches, and no [proof.KIND] has {} in its accounts",
                    quoted(text)
                ));
            }
            _ => return Ok(glob),
        };
        if possible.iter().any(|value| glob.matches(value)) {
            return Ok(glob);
        }
        Err(format!(
            "{} matches no {key}; the values are {}",
            quoted(text),
            possible.join(", ")
        ))
    }
}
