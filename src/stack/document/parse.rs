//! Parses YAML or JSON into a tree of nodes, and gives each node its place.

use std::fmt;

use serde::de::{Deserialize, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::Value;
use serde_saphyr::{Location, Spanned};

use super::{Checked, Entry, Node, Note, Place, Shape};
use crate::config::pasted;
use crate::domain::text::clipped;

/// The lists whose items are known by a name, each with the key that holds the name.
const NAMED_ITEMS: [(&str, &str); 3] = [("modules", "title"), ("providers", "name"), ("input_variables", "name")];
/// The most characters of the path of keys that a place shows.
const LONGEST_KEYS: usize = 200;

pub fn parse(text: &str) -> Checked<Node> {
    let options = serde_saphyr::options! {
        with_snippet: false,
        strict_booleans: true,
        leading_zero_numbers_as_strings: true,
        allow_numeric_underscores: false,
        reject_unsupported_tags: true,
    };

    match serde_saphyr::from_str_with_options(text, options) {
        Ok(parsed) => Ok(to_node(parsed, text, "")),
        Err(error) => Err(syntax_error(&error, text)),
    }
}

/// The parser's error is not kept, since it may quote a value.
fn syntax_error(error: &serde_saphyr::Error, text: &str) -> Note {
    let place = Place::of(error.location().unwrap_or(Location::UNKNOWN), "");

    let message = error.to_string();
    let cause = message
        .rsplit_once(" at line ")
        .map_or(message.as_str(), |(cause, _)| cause);
    // What follows the first clause is advice for programmers.
    let cause = cause.split([',', ';']).next().unwrap_or(cause);

    // The parser's own words for these would quote the value.
    if cause.starts_with("non-finite float") || cause.starts_with("invalid type: integer") {
        return place.note("this reads as a number that is out of range; quote it if it is text");
    }
    if cause.starts_with("unsupported tag") {
        return place.note("a value that starts with ! is a YAML tag; quote it if it is text");
    }
    place.note(format!("this is not valid YAML or JSON: {cause}{}", pasted::hint(text)))
}

/// `source` is the whole text of the file, and `keys` is the path to this node.
fn to_node(parsed: Spanned<Parsed>, source: &str, keys: &str) -> Node {
    let shape = match parsed.value {
        Parsed::Scalar(Value::Null) => Shape::Null,
        Parsed::Scalar(Value::String(text)) => Shape::Text(text),
        Parsed::Scalar(value) => {
            let written = text_at(parsed.defined, source).map_or_else(|| value.to_string(), str::to_owned);
            Shape::Plain(value, written)
        }
        Parsed::List(items) => Shape::List(to_items(items, source, keys)),
        Parsed::Map(pairs) => Shape::Map(to_entries(pairs, source, keys)),
    };

    Node {
        place: Place::of(parsed.referenced, keys),
        shape,
    }
}

fn text_at(location: Location, source: &str) -> Option<&str> {
    let span = location.span();
    let start = span.byte_offset()? as usize;
    let length = span.byte_len()? as usize;
    source.get(start..start + length)
}

fn to_items(items: Vec<Spanned<Parsed>>, source: &str, outer: &str) -> Vec<Node> {
    let mut nodes = Vec::with_capacity(items.len());
    for (index, item) in items.into_iter().enumerate() {
        let keys = keys_to_item(outer, index, &item.value);
        nodes.push(to_node(item, source, &keys));
    }
    nodes
}

fn to_entries(pairs: Vec<Pair>, source: &str, outer: &str) -> Vec<Entry> {
    let mut entries = Vec::with_capacity(pairs.len());
    for (key, value) in pairs {
        let keys = keys_to_entry(outer, &key.value);
        entries.push(Entry {
            place: Place::of(key.referenced, &keys),
            key: key.value,
            value: to_node(value, source, &keys),
        });
    }
    entries
}

fn keys_to_entry(outer: &str, key: &str) -> String {
    if outer.is_empty() {
        return clipped(key, LONGEST_KEYS);
    }
    clipped(&format!("{outer}.{key}"), LONGEST_KEYS)
}

fn keys_to_item(outer: &str, index: usize, item: &Parsed) -> String {
    let naming_key = NAMED_ITEMS.iter().find(|(list, _)| *list == outer).map(|(_, key)| *key);
    match naming_key.and_then(|key| item.text_under(key)) {
        Some(name) => keys_to_entry(outer, name),
        None => clipped(&format!("{outer}[{index}]"), LONGEST_KEYS),
    }
}

type Pair = (Spanned<String>, Spanned<Parsed>);

/// Any value, as the parser gives it.
enum Parsed {
    Scalar(Value),
    List(Vec<Spanned<Parsed>>),
    Map(Vec<Pair>),
}

impl Parsed {
    fn text_under(&self, wanted: &str) -> Option<&str> {
        let Self::Map(pairs) = self else { return None };
        let (_, found) = pairs.iter().find(|(key, _)| key.value == wanted)?;
        match &found.value {
            Self::Scalar(value) => value.as_str(),
            _ => None,
        }
    }
}

impl<'de> Deserialize<'de> for Parsed {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(ParsedVisitor)
    }
}

struct ParsedVisitor;

macro_rules! scalars {
    ($($visit:ident: $kind:ty),*) => {
        $(fn $visit<E>(self, value: $kind) -> Result<Parsed, E> {
            Ok(Parsed::Scalar(value.into()))
        })*
    };
}

impl<'de> Visitor<'de> for ParsedVisitor {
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

    fn visit_seq<A: SeqAccess<'de>>(self, mut access: A) -> Result<Parsed, A::Error> {
        let mut items = Vec::new();
        while let Some(item) = access.next_element()? {
            items.push(item);
        }
        Ok(Parsed::List(items))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut access: A) -> Result<Parsed, A::Error> {
        let mut pairs = Vec::new();
        while let Some(pair) = access.next_entry()? {
            pairs.push(pair);
        }
        Ok(Parsed::Map(pairs))
    }
}
