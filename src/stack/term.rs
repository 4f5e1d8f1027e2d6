//! A value in a stack file: telling references from plain data, and writing both in Terraform's JSON syntax.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use super::document::{Checked, Node, Note, Place, Shape, suggestion};
use crate::domain::text::quoted;

#[derive(Debug, Clone, PartialEq)]
pub enum Term {
    Data(Value),
    Expression(String),
    List(Vec<Term>),
    Map(Terms),
}

pub type Terms = BTreeMap<String, Term>;

#[expect(clippy::unwrap_used, reason = "every pattern is a constant that the tests use")]
pub(super) fn pattern(text: &str) -> Regex {
    Regex::new(text).unwrap()
}

/// A root, a name, and any attributes and indexes.
static PATH: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r#"^(var|module|each|count)\.([[:word:]-]+)((?:\.[[:word:]-]+|\[(?:[0-9]+|\*|"[^"\\$%\n]*")\])*)$"#)
});
/// Quoted text comes first, so that a name inside it is passed over.
static MENTION: LazyLock<Regex> =
    LazyLock::new(|| pattern(r#""(?:\\.|[^"\\])*"|(?:^|[^[:word:]."-])(var|module|each|count)\.([[:word:]-]+)"#));
static BRACKET: LazyLock<Regex> = LazyLock::new(|| pattern(r#""(?:\\.|[^"\\])*"|[\[\](){}"]"#));

/// What starts a comment or a heredoc that lasts until a line ends.
const LINE_ENDED: [&str; 3] = ["#", "//", "<<"];

/// What becomes of text that only looks like a reference.
#[derive(Clone, Copy)]
pub enum Slips {
    Warned,
    /// For places where the slip would otherwise show only once machines have been made.
    Refused,
}

enum Reading {
    Reference,
    Text,
    /// Text that looks like a reference, with what would make it one.
    NearMiss(String),
}

/// The names that a value can refer to.
pub struct Scope<'a> {
    pub variables: Vec<&'a str>,
    pub modules: Vec<&'a str>,
    /// `each` or `count`, among the arguments of a module that is repeated so.
    pub repeated_by: Option<&'static str>,
    /// About values that look like something other than what they are.
    pub warnings: Vec<Note>,
}

impl Scope<'_> {
    /// What is wrong with `root.name`, if it is not declared.
    pub fn unknown(&self, root: &str, name: &str) -> Option<String> {
        let (list, known) = if root == "var" {
            ("input_variables", &self.variables)
        } else {
            ("modules", &self.modules)
        };
        let fix = || suggestion(name, known.iter().copied());
        (!known.contains(&name)).then(|| format!("{} is not in `{list}`; {}", quoted(name), fix()))
    }

    pub fn term(&mut self, node: &Node) -> Checked<Term> {
        self.term_with(node, Slips::Warned)
    }

    pub fn term_with(&mut self, node: &Node, slips: Slips) -> Checked<Term> {
        Ok(match (&node.shape, node.only_entry()) {
            (Shape::Text(text), _) => match (self.reading(text), slips) {
                (Reading::Reference, _) => Term::Expression(text.clone()),
                (Reading::Text, _) => {
                    self.warn_if_meant_otherwise(text, &node.place);
                    Term::Data(node.data())
                }
                (Reading::NearMiss(why), Slips::Refused) => {
                    return Err(node.place.note(format!("{why} (for text, write {{literal: …}})")));
                }
                (Reading::NearMiss(why), Slips::Warned) => {
                    self.warn_that_it_stays_text(&node.place, &why);
                    Term::Data(node.data())
                }
            },
            (Shape::List(items), _) => Term::List(
                items
                    .iter()
                    .map(|item| self.term_with(item, slips))
                    .collect::<Checked<_>>()?,
            ),
            (_, Some(("ref", inner))) => self.expression(inner)?,
            (_, Some(("literal", inner))) => Term::Data(inner.literal()),
            (Shape::Map(entries), _) => {
                entries
                    .iter()
                    .for_each(|entry| self.warn_if_meant_otherwise(&entry.key, &entry.place));
                let pairs = entries
                    .iter()
                    .map(|entry| Ok((entry.key.clone(), self.term_with(&entry.value, slips)?)));
                Term::Map(pairs.collect::<Checked<_>>()?)
            }
            _ => {
                self.warnings.extend(node.respelled_numbers());
                Term::Data(node.data())
            }
        })
    }

    fn warn_that_it_stays_text(&mut self, place: &Place, advice: &str) {
        self.warnings
            .push(place.note(format!("this stays text, as {{literal: …}} would say: {advice}")));
    }

    fn warn_if_meant_otherwise(&mut self, text: &str, place: &Place) {
        if let Some(advice) = self.advice_on(text) {
            self.warn_that_it_stays_text(place, advice);
        }
    }

    fn reading(&self, text: &str) -> Reading {
        let wrapped = text.strip_prefix("${").and_then(|rest| rest.strip_suffix('}'));
        let Some(found) = PATH.captures(wrapped.unwrap_or(text)) else {
            return Reading::Text;
        };
        let (path, [root, name, rest]) = found.extract();
        Reading::NearMiss(match (root, name) {
            _ if wrapped.is_some() => format!("write {{ref: {path}}} for its value"),
            ("each", "key" | "value") | ("count", "index") => format!("write {{ref: {root}.{name}}} for its value"),
            ("each" | "count", _) => return Reading::Text,
            _ => match self.unknown(root, name) {
                Some(why) => why,
                None if root == "module" && rest.is_empty() => format!("name an output, or write {{ref: {text}}}"),
                None => return Reading::Reference,
            },
        })
    }

    fn expression(&self, node: &Node) -> Checked<Term> {
        let text = node.text("ref")?.trim();
        if text.is_empty() || text.starts_with("${") {
            return Err(node
                .place
                .note("ref takes a bare expression, such as module.net.ids[0], with no ${ }"));
        }
        let mut mentions = MENTION
            .captures_iter(text)
            .filter_map(|found| found.get(1).zip(found.get(2)));
        // With comments or templates in it, only the tool can tell which words and brackets count.
        let is_simple =
            !text.contains("/*") && !["${", "%{"].iter().chain(&LINE_ENDED).any(|start| text.contains(start));
        if is_simple && !is_balanced(text) {
            return Err(node.place.note("this expression's brackets or quotes do not pair up"));
        }
        let fault = |root: &str, name: &str| match (root, name) {
            ("each", "key" | "value") | ("count", "index") if is_simple && self.repeated_by != Some(root) => {
                let setting = if root == "each" { "for_each" } else { root };
                // A `for` may have a variable of that name.
                let is_own = text.contains(&format!("{root} in ")) || text.contains(&format!("for {root},"));
                (!is_own).then(|| format!("{root}.{name} exists only in the arguments of a module with `{setting}`"))
            }
            ("each" | "count", _) => None,
            _ => self.unknown(root, name),
        };
        match mentions.find_map(|(root, name)| fault(root.as_str(), name.as_str())) {
            Some(why) => Err(node.place.note(why)),
            None => Ok(Term::Expression(text.into())),
        }
    }
}

fn is_balanced(expression: &str) -> bool {
    let mut open = Vec::new();
    let pairs_up = BRACKET.find_iter(expression).all(|found| match found.as_str() {
        start @ ("(" | "[" | "{") => {
            open.push(start);
            true
        }
        ")" => open.pop() == Some("("),
        "]" => open.pop() == Some("["),
        "}" => open.pop() == Some("{"),
        quoted_text => quoted_text.len() > 1,
    });
    pairs_up && open.is_empty()
}

/// Terraform reads every string as a template, keys too.
fn escaped(text: &str) -> String {
    text.replace("${", "$${").replace("%{", "%%{")
}

fn literal(data: &Value) -> Value {
    match data {
        Value::String(text) => escaped(text).into(),
        Value::Array(items) => items.iter().map(literal).collect(),
        Value::Object(map) => map.iter().map(|(key, value)| (escaped(key), literal(value))).collect(),
        other => other.clone(),
    }
}

impl Term {
    pub fn rendered(&self) -> Value {
        match self {
            Self::Data(data) => literal(data),
            Self::Expression(text) => format!("${{{}}}", closable(text)).into(),
            Self::List(items) => items.iter().map(Self::rendered).collect(),
            Self::Map(map) => map
                .iter()
                .map(|(key, value)| (escaped(key), value.rendered()))
                .collect(),
        }
    }

    /// The titles of the modules that it refers to.
    pub fn modules(&self) -> Vec<String> {
        let expressions = self.expressions();
        let mentions = expressions.iter().flat_map(|text| MENTION.captures_iter(text));
        let of_modules = mentions.filter(|found| found.get(1).is_some_and(|root| root.as_str() == "module"));
        of_modules.map(|found| found[2].to_owned()).collect()
    }

    pub fn expressions(&self) -> Vec<String> {
        match self {
            Self::Data(_) => Vec::new(),
            Self::Expression(text) => vec![closable(text)],
            Self::List(items) => items.iter().flat_map(Self::expressions).collect(),
            Self::Map(map) => map.values().flat_map(Self::expressions).collect(),
        }
    }
}

/// A comment or a heredoc at the end of an expression would swallow the bracket after it.
fn closable(expression: &str) -> String {
    let needs_line_end = LINE_ENDED.iter().any(|start| expression.contains(start));
    format!("{expression}{}", if needs_line_end { "\n" } else { "" })
}
