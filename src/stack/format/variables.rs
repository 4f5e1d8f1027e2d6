//! The `input_variables` of a stack: what is declared, and where each value comes from.

use serde_json::Value;

use super::document::{Checked, Entry, Fields, Node, Place, Shape};
use crate::domain::variables::looks_secret;
use crate::secrets::SecretRef;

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

pub(super) fn read(top: &Fields) -> Checked<Vec<Variable>> {
    let Some(Shape::Map(entries)) = top.get("input_variables").map(|node| &node.shape) else {
        return top.items("input_variables")?.iter().map(variable).collect();
    };
    let with_value = |Entry { key, place, value }: &Entry| {
        Ok(Variable {
            name: unreserved(key, place)?.into(),
            place: place.clone(),
            description: None,
            kind: None,
            default: None,
            given: Some(Given::Value(data(value, looks_secret(key))?)),
            sensitive: looks_secret(key),
            ephemeral: false,
        })
    };
    entries.iter().map(with_value).collect()
}

fn unreserved<'a>(name: &'a str, place: &Place) -> Checked<&'a str> {
    if RESERVED.contains(&name) {
        return Err(place.note(format!(
            "Terraform keeps the name `{name}` for itself; rename the variable"
        )));
    }
    Ok(name)
}

/// A value is never looked up or worked out, so one that reads as if it would be is refused.
fn data(node: &Node, is_sensitive: bool) -> Checked<Value> {
    let fix = "declare the variable in a list, as `- {name: NAME, secret: env:NAME}`, or wrap this in {literal: …}";
    match (&node.shape, node.only_entry()) {
        (_, Some(("literal", inner))) => Ok(inner.literal()),
        (_, Some(("ref", _))) => Err(node
            .place
            .note("a variable takes no expression; put it in a module's `arguments`")),
        (_, Some(("secret", _))) => Err(node.place.note(format!("this map would be the value itself; {fix}"))),
        (Shape::Text(text), _) if is_sensitive && text.parse::<SecretRef>().is_ok() => {
            Err(node.place.note(format!("this text would be the value itself; {fix}")))
        }
        _ => Ok(node.data()),
    }
}

fn variable(node: &Node) -> Checked<Variable> {
    let fields = node.fields("an input variable", KEYS)?;
    let name = unreserved(fields.require("name")?.text("name")?, &fields.place)?;
    let sensitive = fields
        .flag("sensitive")?
        .unwrap_or(fields.get("secret").is_some() || looks_secret(name));
    let given = match (fields.get("value"), fields.get("secret")) {
        (Some(_), Some(secret)) => return Err(secret.place.note("give `value` or `secret`, not both")),
        (Some(value), None) => Some(Given::Value(data(value, sensitive)?)),
        (None, Some(secret)) => Some(Given::Secret(secret_reference(secret)?)),
        (None, None) => None,
    };
    if let Some(default) = fields.get("default").filter(|_| sensitive) {
        let fix = "use `secret: env:NAME` or `value`, or else say `sensitive: false`";
        return Err(default
            .place
            .note(format!("a secret's default would be written to main.tf.json; {fix}")));
    }
    Ok(Variable {
        name: name.into(),
        place: fields.place.clone(),
        description: fields.text("description")?.or(fields.text("desc")?).map(Into::into),
        kind: fields.text("type")?.map(Into::into),
        default: fields
            .even_if_null("default")
            .map(|node| data(node, false))
            .transpose()?,
        ephemeral: fields.flag("ephemeral")?.unwrap_or_default(),
        given,
        sensitive,
    })
}

pub fn secret_reference(node: &Node) -> Checked<SecretRef> {
    node.text("a secret")?
        .parse()
        .map_err(|problem: crate::domain::Problem| node.place.note(problem.message))
}
