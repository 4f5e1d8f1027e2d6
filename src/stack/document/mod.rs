//! A YAML or JSON document as a tree in which every node knows its place, so that a message can point at a mistake.
//!
//! The methods that take `what` use it to name the node in their error.

mod note;
mod parse;

pub use note::{Checked, Note, Place};
pub use parse::parse;
use serde_json::Value;

use crate::domain::text::{joined, nearest, quoted};

pub struct Node {
    pub place: Place,
    pub shape: Shape,
}

pub enum Shape {
    Null,
    Text(String),
    /// A number or a boolean, and how it was written. The spelling matters for a version, where 1.10 is not 1.1.
    Plain(Value, String),
    List(Vec<Node>),
    Map(Vec<Entry>),
}

pub struct Entry {
    pub key: String,
    pub place: Place,
    pub value: Node,
}

impl Node {
    /// An error or a warning about this node.
    pub fn note(&self, message: impl Into<String>) -> Note {
        self.place.note(message)
    }

    pub fn text(&self, what: &str) -> Checked<&str> {
        match &self.shape {
            Shape::Text(text) | Shape::Plain(_, text) => Ok(text),
            _ => Err(self.note(format!("{what} must be text"))),
        }
    }

    pub fn flag(&self, what: &str) -> Checked<bool> {
        match self.text(what).unwrap_or_default().to_lowercase().as_str() {
            "true" | "yes" | "on" => Ok(true),
            "false" | "no" | "off" => Ok(false),
            _ => Err(self.note(format!("{what} must be true or false"))),
        }
    }

    pub fn items(&self, what: &str) -> Checked<&[Self]> {
        match &self.shape {
            Shape::List(items) => Ok(items),
            _ => Err(self.note(format!("{what} must be a list; start each item with `- `"))),
        }
    }

    pub fn entries(&self, what: &str) -> Checked<&[Entry]> {
        match &self.shape {
            Shape::Map(entries) => Ok(entries),
            _ => Err(self.note(format!("{what} must be a map of `name: value`"))),
        }
    }

    /// A map that may hold only the `known` keys.
    pub fn fields<'a>(&'a self, what: &'a str, known: &[&str]) -> Checked<Fields<'a>> {
        let entries = self.entries(what)?;
        if let Some(unknown) = entries.iter().find(|entry| !known.contains(&entry.key.as_str())) {
            let fix = suggestion(&unknown.key, known.iter().copied());
            return Err(unknown
                .place
                .note(format!("{what} has no key {}; {fix}", quoted(&unknown.key))));
        }

        Ok(Fields {
            place: self.place.clone(),
            what,
            entries,
        })
    }

    /// Warnings about numbers that may be meant as text, such as the version 1.30 or the commit 12e34.
    pub fn respelled_numbers(&self) -> Vec<Note> {
        match &self.shape {
            Shape::Plain(Value::Number(number), written) if number.to_string() != *written => {
                vec![self.note("this is a number, and will not keep its spelling; quote it if it is text")]
            }
            Shape::List(items) => items.iter().flat_map(Self::respelled_numbers).collect(),
            Shape::Map(entries) => entries
                .iter()
                .flat_map(|entry| entry.value.respelled_numbers())
                .collect(),
            _ => Vec::new(),
        }
    }

    /// The key and value of a map with one entry, such as `{ref: …}`.
    pub fn only_entry(&self) -> Option<(&str, &Self)> {
        match self.entries("").ok()? {
            [only] => Some((&only.key, &only.value)),
            _ => None,
        }
    }

    /// What `{literal: …}` makes of the node: a scalar becomes text as it was written, and anything else stays as it is.
    pub fn literal(&self) -> Value {
        match &self.shape {
            Shape::Text(text) | Shape::Plain(_, text) => text.as_str().into(),
            _ => self.data(),
        }
    }

    /// The plain data, with no meaning given to any of it.
    pub fn data(&self) -> Value {
        match &self.shape {
            Shape::Null => Value::Null,
            Shape::Text(text) => text.as_str().into(),
            Shape::Plain(value, _) => value.clone(),
            Shape::List(items) => items.iter().map(Self::data).collect(),
            Shape::Map(entries) => entries
                .iter()
                .map(|entry| (entry.key.clone(), entry.value.data()))
                .collect(),
        }
    }
}

/// What to write instead of `word`.
pub fn suggestion<'a>(word: &str, known: impl Iterator<Item = &'a str> + Clone) -> String {
    if let Some(near) = nearest(word, known.clone()) {
        return format!("did you mean `{near}`?");
    }

    let all = joined(known, ", ");
    if all.is_empty() {
        return "there are none".into();
    }
    format!("use one of {all}")
}

/// A map whose keys have been checked.
pub struct Fields<'a> {
    pub place: Place,
    what: &'a str,
    entries: &'a [Entry],
}

impl<'a> Fields<'a> {
    pub fn even_if_null(&self, key: &str) -> Option<&'a Node> {
        self.entries
            .iter()
            .find(|entry| entry.key == key)
            .map(|entry| &entry.value)
    }

    /// A key that is left empty counts as absent.
    pub fn get(&self, key: &str) -> Option<&'a Node> {
        self.even_if_null(key).filter(|node| !matches!(node.shape, Shape::Null))
    }

    pub fn require(&self, key: &str) -> Checked<&'a Node> {
        self.get(key)
            .ok_or_else(|| self.place.note(format!("{} needs `{key}`", self.what)))
    }

    /// Reads the node under `key`, if there is one.
    pub fn optional<T>(&self, key: &str, read: impl FnOnce(&'a Node) -> Checked<T>) -> Checked<Option<T>> {
        self.get(key).map(read).transpose()
    }

    pub fn text(&self, key: &str) -> Checked<Option<&'a str>> {
        self.optional(key, |node| node.text(key))
    }

    pub fn flag(&self, key: &str) -> Checked<Option<bool>> {
        self.optional(key, |node| node.flag(key))
    }

    pub fn items(&self, key: &str) -> Checked<&'a [Node]> {
        self.get(key).map_or(Ok(&[]), |node| node.items(key))
    }

    pub fn entries(&self, key: &str) -> Checked<&'a [Entry]> {
        self.get(key).map_or(Ok(&[]), |node| node.entries(key))
    }
}
