//! A value of a stack once it is known to be data or an expression, and how each is written in Terraform's JSON syntax.

use std::collections::BTreeMap;

use serde_json::Value;

use super::expression::{self, closable};

#[derive(Debug, Clone, PartialEq)]
pub enum Term {
    /// Reaches the module exactly as it is.
    Data(Value),
    /// In Terraform's own language, with no `${ }` around it.
    Expression(String),
    List(Vec<Term>),
    Map(Terms),
}

pub type Terms = BTreeMap<String, Term>;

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
        let mut titles = Vec::new();
        for text in self.expressions() {
            let of_modules = expression::mentions(&text).filter(|mention| mention.root == "module");
            titles.extend(of_modules.map(|mention| mention.name.to_owned()));
        }
        titles
    }

    /// Every expression in it, at any depth.
    pub fn expressions(&self) -> Vec<String> {
        match self {
            Self::Data(_) => Vec::new(),
            Self::Expression(text) => vec![closable(text)],
            Self::List(items) => items.iter().flat_map(Self::expressions).collect(),
            Self::Map(map) => map.values().flat_map(Self::expressions).collect(),
        }
    }
}
