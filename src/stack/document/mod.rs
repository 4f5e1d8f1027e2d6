//! YAML or JSON as a tree whose every part knows its place, so that a mistake can be pointed at.

use std::fmt;
use std::sync::Arc;

use serde::de::{Deserialize, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::Value;
use serde_saphyr::{Location, Spanned};

use crate::config::pasted;
use crate::domain::text::{clipped, joined, nearest, quoted};

/// A remark about one place in the file. It never quotes a value, which may be a secret.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Note {
    place: Place,
    message: String,
}

pub type Checked<T> = Result<T, Note>;

impl fmt::Display for Note {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Place { line, column, keys } = &self.place;
        write!(f, "line {line}, column {column}: {}", self.message)?;
        if keys.is_empty() {
            Ok(())
        } else {
            write!(f, " (at {keys})")
        }
    }
}

/// The lists whose items are known by a name, and the key that holds it.
const NAMED_ITEMS: [(&str, &str); 3] = [("modules", "title"), ("providers", "name"), ("input_variables", "name")];
const LONGEST_KEYS: usize = 200;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Place {
    line: u64,
    column: u64,
    /// The way there, such as `modules.app.arguments.zones[0]`. A stack from Ansible has no lines that its author sees.
    keys: Arc<str>,
}

impl Place {
    fn of(location: Location, keys: &str) -> Self {
        Self {
            line: location.line().max(1),
            column: location.column().max(1),
            keys: keys.into(),
        }
    }

    pub fn note(&self, message: impl Into<String>) -> Note {
        Note {
            place: self.clone(),
            message: message.into(),
        }
    }
}

fn keys_to_entry(outer: &str, key: &str) -> String {
    clipped(
        &if outer.is_empty() {
            key.into()
        } else {
            format!("{outer}.{key}")
        },
        LONGEST_KEYS,
    )
}

fn keys_to_item(outer: &str, index: usize, item: &Parsed) -> String {
    let naming_key = NAMED_ITEMS.iter().find(|(list, _)| *list == outer).map(|(_, key)| *key);
    match naming_key.and_then(|key| item.text_under(key)) {
        Some(name) => keys_to_entry(outer, name),
        None => clipped(&format!("{outer}[{index}]"), LONGEST_KEYS),
    }
}

pub struct Node {
    pub place: Place,
    pub shape: Shape,
}

pub enum Shape {
    Null,
    Text(String),
    /// A number or a boolean, and how it was written: as a version, 1.10 is not 1.1.
    Plain(Value, String),
    List(Vec<Node>),
    Map(Vec<Entry>),
}

pub struct Entry {
    pub key: String,
    pub place: Place,
    pub value: Node,
}

pub fn parse(text: &str) -> Checked<Node> {
    let options = serde_saphyr::options! {
        with_snippet: false,
        strict_booleans: true,
        leading_zero_numbers_as_strings: true,
        allow_numeric_underscores: false,
        reject_unsupported_tags: true,
    };
    match serde_saphyr::from_str_with_options(text, options) {
        Ok(parsed) => Ok(Node::new(parsed, text, "")),
        Err(error) => {
            let said = error.to_string();
            let cause = said.rsplit_once(" at line ").map_or(said.as_str(), |(cause, _)| cause);
            // The rest is advice for programmers.
            let cause = cause.split([',', ';']).next().unwrap_or(cause);
            let place = Place::of(error.location().unwrap_or(Location::UNKNOWN), "");
            // The parser's own words for these would quote the value.
            if cause.starts_with("non-finite float") || cause.starts_with("invalid type: integer") {
                return Err(place.note("this reads as a number that is out of range; quote it if it is text"));
            }
            if cause.starts_with("unsupported tag") {
                return Err(place.note("a value that starts with ! is a YAML tag; quote it if it is text"));
            }
            Err(place.note(format!("this is not valid YAML or JSON: {cause}{}", pasted::hint(text))))
        }
    }
}

impl Node {
    fn new(parsed: Spanned<Parsed>, source: &str, keys: &str) -> Self {
        let shape = match parsed.value {
            Parsed::Scalar(Value::Null) => Shape::Null,
            Parsed::Scalar(Value::String(text)) => Shape::Text(text),
            Parsed::Scalar(value) => {
                let span = parsed.defined.span();
                let bytes = span.byte_offset().zip(span.byte_len());
                let written = bytes.and_then(|(start, length)| source.get(start as usize..(start + length) as usize));
                let written = written.map_or_else(|| value.to_string(), str::to_owned);
                Shape::Plain(value, written)
            }
            Parsed::List(items) => {
                let node = |(index, item): (usize, Spanned<Parsed>)| {
                    let keys = keys_to_item(keys, index, &item.value);
                    Self::new(item, source, &keys)
                };
                Shape::List(items.into_iter().enumerate().map(node).collect())
            }
            Parsed::Map(pairs) => {
                let entry = |(key, value): (Spanned<String>, _)| {
                    let keys = keys_to_entry(keys, &key.value);
                    let value = Self::new(value, source, &keys);
                    Entry {
                        place: Place::of(key.referenced, &keys),
                        key: key.value,
                        value,
                    }
                };
                Shape::Map(pairs.into_iter().map(entry).collect())
            }
        };
        Self {
            place: Place::of(parsed.referenced, keys),
            shape,
        }
    }

    pub fn text(&self, what: &str) -> Checked<&str> {
        match &self.shape {
            Shape::Text(text) | Shape::Plain(_, text) => Ok(text),
            _ => Err(self.place.note(format!("{what} must be text"))),
        }
    }

    pub fn flag(&self, what: &str) -> Checked<bool> {
        match self.text(what).unwrap_or_default().to_lowercase().as_str() {
            "true" | "yes" | "on" => Ok(true),
            "false" | "no" | "off" => Ok(false),
            _ => Err(self.place.note(format!("{what} must be true or false"))),
        }
    }

    pub fn items(&self, what: &str) -> Checked<&[Self]> {
        match &self.shape {
            Shape::List(items) => Ok(items),
            _ => Err(self
                .place
                .note(format!("{what} must be a list; start each item with `- `"))),
        }
    }

    pub fn entries(&self, what: &str) -> Checked<&[Entry]> {
        match &self.shape {
            Shape::Map(entries) => Ok(entries),
            _ => Err(self.place.note(format!("{what} must be a map of `name: value`"))),
        }
    }

    /// A map that may hold only the `known` keys.
    pub fn fields<'a>(&'a self, what: &'a str, known: &[&str]) -> Checked<Fields<'a>> {
        let entries = self.entries(what)?;
        if let Some(stray) = entries.iter().find(|entry| !known.contains(&entry.key.as_str())) {
            let fix = suggestion(&stray.key, known.iter().copied());
            return Err(stray
                .place
                .note(format!("{what} has no key {}; {fix}", quoted(&stray.key))));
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
                vec![
                    self.place
                        .note("this is a number, and will not keep its spelling; quote it if it is text"),
                ]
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

    /// What `{literal: …}` makes of it: a scalar as it was written, and anything else as it is.
    pub fn literal(&self) -> Value {
        self.text("literal").map_or_else(|_| self.data(), Value::from)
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
    match (nearest(word, known.clone()), joined(known, ", ")) {
        (Some(near), _) => format!("did you mean `{near}`?"),
        (None, all) if all.is_empty() => "there are none".into(),
        (None, all) => format!("use one of {all}"),
    }
}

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

    pub fn text(&self, key: &str) -> Checked<Option<&'a str>> {
        self.get(key).map(|node| node.text(key)).transpose()
    }

    pub fn flag(&self, key: &str) -> Checked<Option<bool>> {
        self.get(key).map(|node| node.flag(key)).transpose()
    }

    pub fn items(&self, key: &str) -> Checked<&'a [Node]> {
        self.get(key).map_or(Ok(&[]), |node| node.items(key))
    }

    pub fn entries(&self, key: &str) -> Checked<&'a [Entry]> {
        self.get(key).map_or(Ok(&[]), |node| node.entries(key))
    }
}

enum Parsed {
    Scalar(Value),
    List(Vec<Spanned<Parsed>>),
    Map(Vec<(Spanned<String>, Spanned<Parsed>)>),
}

impl Parsed {
    fn text_under(&self, wanted: &str) -> Option<&str> {
        let Self::Map(pairs) = self else { return None };
        match &pairs.iter().find(|(key, _)| key.value == wanted)?.1.value {
            Self::Scalar(value) => value.as_str(),
            _ => None,
        }
    }
}

impl<'de> Deserialize<'de> for Parsed {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(AnyShape)
    }
}

struct AnyShape;

macro_rules! scalars {
    ($($visit:ident: $kind:ty),*) => {
        $(fn $visit<E>(self, value: $kind) -> Result<Parsed, E> {
            Ok(Parsed::Scalar(value.into()))
        })*
    };
}

impl<'de> Visitor<'de> for AnyShape {
    type Value = Parsed;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a value that JSON can hold")
    }

    scalars!(visit_bool: bool, visit_i64: i64, visit_u64: u64, visit_f64: f64, visit_str: &str);

    fn visit_unit<E>(self) -> Result<Parsed, E> {
        Ok(Parsed::Scalar(Value::Null))
    }

    fn visit_none<E>(self) -> Result<Parsed, E> {
        Ok(Parsed::Scalar(Value::Null))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Parsed, A::Error> {
        std::iter::from_fn(|| items.next_element().transpose())
            .collect::<Result<_, _>>()
            .map(Parsed::List)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut pairs: A) -> Result<Parsed, A::Error> {
        std::iter::from_fn(|| pairs.next_entry().transpose())
            .collect::<Result<_, _>>()
            .map(Parsed::Map)
    }
}
