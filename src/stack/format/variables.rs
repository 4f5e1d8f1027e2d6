//! Reads the `input_variables` of a stack: what is declared, and where each value comes from.

use serde_json::Value;

use crate::domain::variables::looks_secret;
use crate::secrets::SecretRef;
use crate::stack::document::{Checked, Entry, Fields, Node, Place, Shape};

const KEYS: &[&str] = &[
    "name",
    "desc",
    "description",
    "type",
    "default",
    "value",
    "secret",
    "sensitive",
    "ephemeral",
];
/// A module call could not set a variable of one of these names, so Terraform allows none.
const RESERVED: &[&str] = &[
    "source",
    "version",
    "providers",
    "count",
    "for_each",
    "lifecycle",
    "depends_on",
    "locals",
];

pub struct Variable {
    pub name: String,
    pub place: Place,
    pub description: Option<String>,
    /// Its `type`.
    pub kind: Option<String>,
    pub default: Option<Value>,
    pub given: Option<Given>,
    pub sensitive: bool,
    pub ephemeral: bool,
}

/// A variable's value, which is piped to the tool and never rendered.
pub enum Given {
    Value(Value),
    Secret(SecretRef),
}

/// `input_variables` is a list of declarations, or a map from names to values.
pub fn read(top: &Fields) -> Checked<Vec<Variable>> {
    match top.get("input_variables").map(|node| &node.shape) {
        Some(Shape::Map(entries)) => entries.iter().map(from_name_and_value).collect(),
        _ => top.items("input_variables")?.iter().map(from_declaration).collect(),
    }
}

fn from_name_and_value(entry: &Entry) -> Checked<Variable> {
    let name = unreserved(&entry.key, &entry.place)?;
    let sensitive = looks_secret(name);

    Ok(Variable {
        name: name.into(),
        place: entry.place.clone(),
        description: None,
        kind: None,
        default: None,
        given: Some(Given::Value(data(&entry.value, sensitive)?)),
        sensitive,
        ephemeral: false,
    })
}

fn from_declaration(node: &Node) -> Checked<Variable> {
    let fields = node.fields("an input variable", KEYS)?;
    let name = unreserved(fields.require("name")?.text("name")?, &fields.place)?;

    let seems_sensitive = fields.get("secret").is_some() || looks_secret(name);
    let sensitive = fields.flag("sensitive")?.unwrap_or(seems_sensitive);
    let given = given(&fields, sensitive)?;
    if sensitive && let Some(default) = fields.get("default") {
        let fix = "use `secret: env:NAME` or `value`, or else say `sensitive: false`";
        return Err(default.note(format!("a secret's default would be written to main.tf.json; {fix}")));
    }

    let description = fields.text("description")?.or(fields.text("desc")?);
    let kind = fields.text("type")?;
    // A default of null makes the variable optional, so it differs from having no default.
    let default = fields.even_if_null("default").map(|node| data(node, false));

    Ok(Variable {
        name: name.into(),
        place: fields.place.clone(),
        description: description.map(Into::into),
        kind: kind.map(Into::into),
        default: default.transpose()?,
        ephemeral: fields.flag("ephemeral")?.unwrap_or_default(),
        given,
        sensitive,
    })
}

fn given(fields: &Fields, is_sensitive: bool) -> Checked<Option<Given>> {
    match (fields.get("value"), fields.get("secret")) {
        (Some(_), Some(secret)) => Err(secret.note("give `value` or `secret`, not both")),
        (Some(value), None) => Ok(Some(Given::Value(data(value, is_sensitive)?))),
        (None, Some(secret)) => Ok(Some(Given::Secret(secret_reference(secret)?))),
        (None, None) => Ok(None),
    }
}

fn unreserved<'a>(name: &'a str, place: &Place) -> Checked<&'a str> {
    if RESERVED.contains(&name) {
        return Err(place.note(format!("Terraform reserves the name `{name}`; rename the variable")));
    }
    Ok(name)
}

/// A variable's value is never looked up or evaluated, so one that looks as if it would be is refused.
fn data(node: &Node, is_sensitive: bool) -> Checked<Value> {
    let fix = "declare the variable in a list, as `- {name: NAME, secret: env:NAME}`, or wrap this in {literal: …}";

    if let Shape::Text(text) = &node.shape
        && is_sensitive
        && text.parse::<SecretRef>().is_ok()
    {
        return Err(node.note(format!("this text would be the value itself; {fix}")));
    }

    match node.only_entry() {
        Some(("literal", inner)) => Ok(inner.literal()),
        Some(("ref", _)) => Err(node.note("a variable takes no expression; put it in a module's `arguments`")),
        Some(("secret", _)) => Err(node.note(format!("this map would be the value itself; {fix}"))),
        _ => Ok(node.data()),
    }
}

pub fn secret_reference(node: &Node) -> Checked<SecretRef> {
    let parsed = node.text("a secret")?.parse::<SecretRef>();
    parsed.map_err(|problem| node.note(problem.message))
}
