//! Reads a call's facts, which come as a map under `facts`, or in a form as `facts.serial` or `facts[serial]`.

use serde_json::Value;
use strum::IntoEnumIterator;

use super::claims::label;
use super::fields::{Fields, invalid_field, is_same_name};
use crate::domain::Result;
use crate::domain::facts::{FactName, MachineFacts};

pub const FACTS: &str = "facts";

/// Of two values for one fact, the first stands.
pub fn add(facts: &mut MachineFacts, fields: &Fields) -> Result<()> {
    for (name, value) in fields.iter() {
        if is_same_name(name, FACTS) {
            add_map(facts, value)?;
        } else if let Some((outer, inner)) = name.split_once(['.', '['])
            && is_same_name(outer, FACTS)
        {
            add_one(facts, inner.trim_end_matches(']'), value)?;
        }
    }
    Ok(())
}

/// Scripts have long sent their own variables, which are dropped. So a `facts` that is not a map is dropped too.
fn add_map(facts: &mut MachineFacts, value: &Value) -> Result<()> {
    let parsed = value.as_str().and_then(|text| serde_json::from_str::<Value>(text).ok());
    let mut entries = parsed.as_ref().unwrap_or(value).as_object().into_iter().flatten();

    entries.try_for_each(|(name, value)| add_one(facts, name, value))
}

fn add_one(facts: &mut MachineFacts, sent_name: &str, value: &Value) -> Result<()> {
    let Some(name) = FactName::iter().find(|name| is_same_name(sent_name, name.into())) else {
        return Ok(());
    };

    let text = match value {
        Value::String(text) => text.trim().to_owned(),
        Value::Number(_) if matches!(name, FactName::Serial | FactName::Uuid) => {
            return Err(invalid_field(format!(
                "{FACTS}.{name} came as a number, so its text may have changed; quote it"
            )));
        }
        Value::Number(number) => number.to_string(),
        _ => return Ok(()),
    };
    if let Some(text) = label(&format!("{FACTS}.{name}"), &text)? {
        facts.add(name, &text);
    }
    Ok(())
}
