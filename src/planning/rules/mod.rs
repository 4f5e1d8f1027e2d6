//! The config's `[[rules]]`, which approve, hold or deny a callback. The first one that matches decides.

mod condition;

use std::num::NonZeroU32;

use self::condition::CallbackValues;
pub use self::condition::{Condition, Glob, Key};
use super::Types;
use crate::domain::callback::{Callback, Source};
use crate::domain::ruling::{MatchedRule, RuleAction, Ruling};
use crate::domain::text::{joined, quoted};

#[derive(Debug, Clone, PartialEq)]
pub struct Rule {
    pub name: String,
    /// All of them must hold.
    pub when: Vec<Condition>,
    pub then: RuleAction,
    pub server_type: Option<String>,
    pub max_per_hour: Option<NonZeroU32>,
}

impl Rule {
    pub fn has_condition_on(&self, key: Key) -> bool {
        self.when.iter().any(|condition| condition.key() == Some(key))
    }

    /// Such as `expected = po-4711, network = 10.20.0.0/16`.
    pub fn conditions(&self) -> String {
        joined(&self.when, ", ")
    }

    /// A workflow's approval is no machine, so a rule must name that source to apply to one.
    fn applies_to(&self, source: Source) -> bool {
        source != Source::AwxApproval || self.has_condition_on(Key::Source)
    }
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Rules(pub Vec<Rule>);

pub enum Outcome<'a> {
    Matched(&'a Rule),
    /// With the reason.
    NoMatch(String),
}

impl Rules {
    /// Whether a callback's notices must be known before the rules can decide it.
    pub fn need_notices(&self) -> bool {
        self.0.iter().any(|rule| rule.has_condition_on(Key::Notice))
    }

    /// None if there is no rule that could apply to it.
    pub fn apply_to(&self, callback: &Callback, types: &Types) -> Option<Outcome<'_>> {
        let mut rules = self.0.iter().filter(|rule| rule.applies_to(callback.source)).peekable();
        rules.peek()?;

        let subject = CallbackValues::of(callback, types);
        let mut nearest: Option<(usize, &Rule)> = None;
        for rule in rules {
            // Most rules are left at their first unmet condition. The network is last, and the quickest to compare.
            let unmet_limit = nearest.map_or(usize::MAX, |(most_met, _)| {
                rule.when.len().saturating_sub(most_met).max(1)
            });
            let unmet = rule
                .when
                .iter()
                .rev()
                .filter(|condition| !condition.holds_for(&subject));
            match unmet.take(unmet_limit).count() {
                0 => return Some(Outcome::Matched(rule)),
                count if count < unmet_limit => nearest = Some((rule.when.len() - count, rule)),
                _ => {}
            }
        }

        let (_, rule) = nearest?;
        let unmet = rule.when.iter().find(|condition| !condition.holds_for(&subject))?;
        let (name, found) = (quoted(&rule.name), unmet.found_in(&subject));
        Some(Outcome::NoMatch(format!(
            "no rule matches; the nearest, {name}, needs {unmet}, and it has {found}"
        )))
    }
}

impl Outcome<'_> {
    /// `recent_approvals` is how many callbacks the rule has approved in the last hour. No rule changes the type of a
    /// callback whose token is for one type.
    pub fn into_ruling(self, recent_approvals: u64, has_fixed_type: bool) -> Ruling {
        let rule = match self {
            Self::Matched(rule) => rule,
            Self::NoMatch(why) => return Ruling { rule: None, why },
        };

        let mut why = format!("rule {} matches ({})", quoted(&rule.name), rule.conditions());
        let mut then = rule.then;
        if then == RuleAction::Hold {
            why += ", and leaves it to an operator";
        } else if let Some(limit) = rule.max_per_hour.filter(|limit| recent_approvals >= limit.get().into()) {
            why += &format!(", but has reached its max_per_hour of {limit}");
            then = RuleAction::Hold;
        }

        let matched = MatchedRule {
            name: rule.name.clone(),
            then,
            server_type: rule.server_type.clone().filter(|_| !has_fixed_type),
        };
        Ruling {
            rule: Some(matched),
            why,
        }
    }
}
