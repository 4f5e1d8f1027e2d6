//! Reads a value of a stack file as a `Term`. The names that the file declares decide whether a text is a reference.

use std::sync::LazyLock;

use regex::Regex;

use super::document::{Checked, Entry, Node, Note, Place, Shape, suggestion};
use super::expression::{self, Mention, pattern};
use super::term::{Term, Terms};
use crate::domain::text::quoted;

/// A root, a name, and any attributes and indexes.
static PATH: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r#"^(var|module|each|count)\.([[:word:]-]+)((?:\.[[:word:]-]+|\[(?:[0-9]+|\*|"[^"\\$%\n]*")\])*)$"#)
});

/// What to do about a near miss, which is text that looks like a reference and is not one.
#[derive(Clone, Copy, PartialEq)]
pub enum OnNearMiss {
    Warn,
    /// For places where the mistake would otherwise show only once machines have been made.
    Refuse,
}

enum Meaning {
    Reference,
    Text,
    /// It holds what would make the text a reference.
    NearMiss(String),
}

/// The names that a value can refer to.
#[derive(Default)]
pub struct Scope<'a> {
    pub variables: Vec<&'a str>,
    pub modules: Vec<&'a str>,
    /// `each` or `count`, while the arguments of a module that is repeated in that way are read.
    pub repeated_by: Option<&'static str>,
    /// About values that look like something other than what they are.
    pub warnings: Vec<Note>,
}

impl Scope<'_> {
    /// What is wrong with `root.name`, if it is not declared. `root` is `var` or `module`.
    pub fn undeclared(&self, root: &str, name: &str) -> Option<String> {
        let is_variable = root == "var";
        let declared = if is_variable { &self.variables } else { &self.modules };
        if declared.contains(&name) {
            return None;
        }

        let section = if is_variable { "input_variables" } else { "modules" };
        let fix = suggestion(name, declared.iter().copied());
        Some(format!("{} is not in `{section}`; {fix}", quoted(name)))
    }

    pub fn term(&mut self, node: &Node) -> Checked<Term> {
        self.term_with(node, OnNearMiss::Warn)
    }

    pub fn term_with(&mut self, node: &Node, on_near_miss: OnNearMiss) -> Checked<Term> {
        match &node.shape {
            Shape::Text(text) => self.text_term(text, &node.place, on_near_miss),
            Shape::List(items) => {
                let terms = items.iter().map(|item| self.term_with(item, on_near_miss));
                Ok(Term::List(terms.collect::<Checked<_>>()?))
            }
            Shape::Map(entries) => match node.only_entry() {
                Some(("ref", inner)) => self.expression(inner),
                Some(("literal", inner)) => Ok(Term::Data(inner.literal())),
                _ => self.map_term(entries, on_near_miss),
            },
            Shape::Null | Shape::Plain(..) => {
                self.warnings.extend(node.respelled_numbers());
                Ok(Term::Data(node.data()))
            }
        }
    }

    fn text_term(&mut self, text: &str, place: &Place, on_near_miss: OnNearMiss) -> Checked<Term> {
        match self.meaning_of(text) {
            Meaning::Reference => return Ok(Term::Expression(text.into())),
            Meaning::NearMiss(why) if on_near_miss == OnNearMiss::Refuse => {
                return Err(place.note(format!("{why} (for text, write {{literal: …}})")));
            }
            Meaning::NearMiss(why) => self.warn_that_it_stays_text(place, &why),
            Meaning::Text => self.warn_if_meant_otherwise(text, place),
        }
        Ok(Term::Data(text.into()))
    }

    fn map_term(&mut self, entries: &[Entry], on_near_miss: OnNearMiss) -> Checked<Term> {
        for entry in entries {
            self.warn_if_meant_otherwise(&entry.key, &entry.place);
        }

        let mut terms = Terms::new();
        for entry in entries {
            terms.insert(entry.key.clone(), self.term_with(&entry.value, on_near_miss)?);
        }
        Ok(Term::Map(terms))
    }

    fn warn_that_it_stays_text(&mut self, place: &Place, advice: &str) {
        let warning = place.note(format!("this stays text, as {{literal: …}} would say: {advice}"));
        self.warnings.push(warning);
    }

    fn warn_if_meant_otherwise(&mut self, text: &str, place: &Place) {
        if let Some(advice) = self.advice_on(text) {
            self.warn_that_it_stays_text(place, advice);
        }
    }

    fn meaning_of(&self, text: &str) -> Meaning {
        let inside_template = text.strip_prefix("${").and_then(|rest| rest.strip_suffix('}'));
        let Some(found) = PATH.captures(inside_template.unwrap_or(text)) else {
            return Meaning::Text;
        };
        let (path, [root, name, attributes]) = found.extract();
        let mention = Mention { root, name };

        if inside_template.is_some() {
            return Meaning::NearMiss(format!("write {{ref: {path}}} for its value"));
        }
        if mention.is_repetition() {
            return Meaning::NearMiss(format!("write {{ref: {root}.{name}}} for its value"));
        }
        if !mention.needs_declaration() {
            return Meaning::Text;
        }
        if let Some(why) = self.undeclared(root, name) {
            return Meaning::NearMiss(why);
        }
        if root == "module" && attributes.is_empty() {
            return Meaning::NearMiss(format!("name an output, or write {{ref: {text}}}"));
        }
        Meaning::Reference
    }

    /// Reads the value of `{ref: …}`.
    fn expression(&self, node: &Node) -> Checked<Term> {
        let text = node.text("ref")?.trim();
        if text.is_empty() || text.starts_with("${") {
            return Err(node.note("ref takes a bare expression, such as module.net.ids[0], with no ${ }"));
        }
        if expression::is_simple(text) && !expression::is_balanced(text) {
            return Err(node.note("this expression's brackets or quotes do not pair up; close each one that it opens"));
        }

        match expression::mentions(text).find_map(|mention| self.out_of_scope(&mention, text)) {
            Some(why) => Err(node.note(why)),
            None => Ok(Term::Expression(text.into())),
        }
    }

    /// What is wrong with a name that the expression `text` mentions, if that name does not exist here.
    fn out_of_scope(&self, mention: &Mention, text: &str) -> Option<String> {
        let Mention { root, name } = *mention;
        if mention.needs_declaration() {
            return self.undeclared(root, name);
        }
        if !mention.is_repetition() || self.repeated_by == Some(root) {
            return None;
        }
        if !expression::is_simple(text) || expression::has_loop_variable(text, root) {
            return None;
        }

        let setting = if root == "each" { "for_each" } else { root };
        Some(format!(
            "{root}.{name} exists only in the arguments of a module with `{setting}`"
        ))
    }
}
