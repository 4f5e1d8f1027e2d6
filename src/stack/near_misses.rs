//! Recognises text that was probably meant as a reference or an expression, and will not be read as one.

use std::sync::LazyLock;

use regex::Regex;

use super::document::{Node, Note, Shape};
use super::expression::pattern;
use super::scope::Scope;

/// One of Terraform's own names, anywhere inside `${ }` or `%{ }`. A shell's `${HOME}` has none.
static TEMPLATE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"[$%]\{(?:[^}]*?[^[:word:].}-])?(?:var|module|each|count|local|data|path|terraform)\.[[:alpha:]_]")
});
/// A name after `var.` or `module.`, or after a usual misspelling of those, where an expression could have one.
static MENTION: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?:^|[\s(\[{,!=])(?:((?i)vars?|variables?)|(?i)modules?)\.([[:word:]-]+)"));
/// A reference with an index that only an expression can have, as in `module.net.ids[count.index]`.
static INDEXED: LazyLock<Regex> = LazyLock::new(|| pattern(r"^(?:var|module|each)\.[[:word:].-]+\["));

/// The keys whose values are plainly meant as text.
const TEXT_KEYS: [&str; 3] = ["literal", "desc", "description"];

impl Scope<'_> {
    fn mentions_a_declared_name(&self, text: &str) -> bool {
        MENTION.captures_iter(text).any(|found| {
            let is_variable = found.get(1).is_some();
            let declared = if is_variable { &self.variables } else { &self.modules };
            declared.contains(&&found[2])
        })
    }

    /// What to write instead, if `text` reads like an expression or a template. It quotes nothing of the text.
    pub(super) fn advice_on(&self, text: &str) -> Option<&'static str> {
        if TEMPLATE.is_match(text) {
            return Some(r#"to fill in ${…}, write it as an expression in quotes, like {ref: '"web-${var.NAME}"'}"#);
        }

        // A script or a document may well name a variable.
        let is_one_line = !text.trim().contains('\n');
        let is_expression = is_one_line && (INDEXED.is_match(text) || self.mentions_a_declared_name(text));
        is_expression.then_some("a reference is exactly var.NAME or module.NAME.OUTPUT; for more, write {ref: …}")
    }

    /// Warnings about a part of the file that is never evaluated, where not even `{ref: …}` helps.
    pub(super) fn near_misses_in_plain_data(&self, node: &Node) -> Vec<Note> {
        match &node.shape {
            Shape::Text(text) if self.advice_on(text).is_some() => {
                vec![node.note("this stays text, since nothing is filled in here; write the value out")]
            }
            Shape::List(items) => items
                .iter()
                .flat_map(|item| self.near_misses_in_plain_data(item))
                .collect(),
            Shape::Map(entries) => entries
                .iter()
                .filter(|entry| !TEXT_KEYS.contains(&entry.key.as_str()))
                .flat_map(|entry| self.near_misses_in_plain_data(&entry.value))
                .collect(),
            _ => Vec::new(),
        }
    }
}
