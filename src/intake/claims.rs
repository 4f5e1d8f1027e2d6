//! From a request's fields to claims. Only the three known fields are read; nothing else goes further.

use std::net::IpAddr;

use serde_json::Value;

use super::body::{Fields, refuse_placeholder};
use crate::domain::callback::Claims;
use crate::domain::mac::Mac;
use crate::domain::text::is_unprintable;
use crate::domain::variables::{IP_ADDRESS, MAC_ADDRESS, SERVER_TYPE};
use crate::domain::{Problem, Result, address};

/// Room for every address or adapter of a large machine.
const LONGEST_LIST: usize = 2048;
const LONGEST_NAME: usize = 255;

/// A value as text. A list becomes its items, separated by spaces.
fn text(name: &str, value: &Value) -> Result<String> {
    let text = match value {
        Value::Null => String::new(),
        Value::String(text) => text.trim().to_owned(),
        Value::Array(items) => items
            .iter()
            .map(|item| text(name, item))
            .collect::<Result<Vec<_>>>()?
            .join(" "),
        Value::Object(_) => {
            return Err(Problem::invalid(format!(
                "{name} is an object, and a string is needed; send the property itself"
            )));
        }
        Value::Number(_) | Value::Bool(_) => {
            return Err(Problem::invalid(format!(
                "{name} came as a number or boolean, so its text may have changed; quote it"
            )));
        }
    };
    refuse_placeholder(name, &text)?;
    if text.len() > LONGEST_LIST {
        return Err(Problem::invalid(format!(
            "{name} is longer than {LONGEST_LIST} bytes; send one value"
        )));
    }
    Ok(text)
}

/// Free text that is shown to operators.
pub fn label(name: &str, text: &str) -> Result<Option<String>> {
    if text.len() > LONGEST_NAME || text.contains(is_unprintable) {
        return Err(Problem::invalid(format!(
            "{name} must be one line of at most {LONGEST_NAME} bytes, with no control characters"
        )));
    }
    Ok(Some(text.to_owned()).filter(|text| !text.is_empty()))
}

/// The one meaning of a field, however many times and in whatever spellings it was sent.
fn agreed<T>(
    fields: &Fields,
    name: &str,
    parse: impl Fn(&str) -> Result<Option<T>>,
    same: impl Fn(&T, &T) -> bool,
) -> Result<Option<T>> {
    let mut found: Option<T> = None;
    for value in fields.all(name) {
        match (&found, parse(&text(name, value)?)?) {
            (Some(first), Some(other)) if !same(first, &other) => {
                return Err(Problem::invalid(format!(
                    "{name} was sent twice and the values disagree; send it once, in or beside extra_vars"
                )));
            }
            (None, parsed) => found = parsed,
            _ => {}
        }
    }
    Ok(found)
}

/// Reads the fields at the top level and in `extra_vars` alike.
pub fn read(mut fields: Fields, observed: IpAddr) -> Result<Claims> {
    fields.0.extend(fields.extra_vars()?.0);
    let addresses = |text: &str| Ok(Some(address::from_claim(text, observed)?).filter(|found| !found.is_empty()));
    Ok(Claims {
        server_type: agreed(
            &fields,
            SERVER_TYPE,
            |text| label(SERVER_TYPE, text),
            |a, b| a.to_lowercase() == b.to_lowercase(),
        )?,
        mac: agreed(
            &fields,
            MAC_ADDRESS,
            |text| Mac::from_claim(text).map(Some),
            PartialEq::eq,
        )?,
        addresses: agreed(&fields, IP_ADDRESS, addresses, PartialEq::eq)?.unwrap_or_default(),
        ..Claims::default()
    })
}

/// For dialects whose callers always say something: a call with no field at all is a broken script.
pub fn read_some(fields: Fields, observed: IpAddr, token_has_type: bool) -> Result<Claims> {
    let claims = read(fields, observed)?;
    if claims == Claims::default() && !token_has_type {
        return Err(Problem::invalid(
            "the call has no server_type, ipaddress or macaddress; send them as a JSON object or a form",
        ));
    }
    Ok(claims)
}
