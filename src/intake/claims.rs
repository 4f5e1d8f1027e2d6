//! Turns a request's fields into claims. Only the type, the MAC, the address and the facts are read, and every other
//! field is dropped.

use std::net::IpAddr;

use serde_json::Value;

use super::fields::{Fields, invalid_field, refuse_powershell_object};
use super::{extra_vars, facts};
use crate::domain::callback::Claims;
use crate::domain::mac::Mac;
use crate::domain::text::is_unprintable;
use crate::domain::variables::{IP_ADDRESS, MAC_ADDRESS, SERVER_TYPE};
use crate::domain::{Code, Problem, Result, address};

/// Room for every address or adapter of a large machine.
const MAX_VALUE_BYTES: usize = 2048;
const MAX_LABEL_BYTES: usize = 255;

/// Reads the claims from the top level and from `extra_vars` alike.
pub fn read(mut fields: Fields, observed: IpAddr) -> Result<Claims> {
    let inner = extra_vars::read(&fields)?;
    fields.extend(inner);

    let mut claims = Claims {
        server_type: server_type(&fields)?,
        mac: mac(&fields)?,
        addresses: addresses(&fields, observed)?,
        ..Claims::default()
    };
    facts::add(&mut claims.facts, &fields)?;
    Ok(claims)
}

/// For a dialect whose callers always claim something, so that a call with no claim comes from a broken script.
pub fn refuse_empty(claims: &Claims) -> Result<()> {
    if *claims != Claims::default() {
        return Ok(());
    }

    let message = "the call has no server_type, ipaddress or macaddress; send them as a JSON object or a form";
    Err(Problem::invalid(message).with_code(Code::FieldMissing))
}

/// Checks free text that is shown to operators. Empty text gives None.
pub fn label(name: &str, text: &str) -> Result<Option<String>> {
    if text.len() > MAX_LABEL_BYTES || text.contains(is_unprintable) {
        return Err(invalid_field(format!(
            "{name} must be one line of at most {MAX_LABEL_BYTES} bytes, with no control characters"
        )));
    }
    Ok((!text.is_empty()).then(|| text.to_owned()))
}

fn server_type(fields: &Fields) -> Result<Option<String>> {
    let parse = |text: &str| label(SERVER_TYPE, text);
    let is_same = |a: &String, b: &String| a.to_lowercase() == b.to_lowercase();
    single_value(fields, SERVER_TYPE, parse, is_same)
}

fn mac(fields: &Fields) -> Result<Option<Mac>> {
    let parse = |text: &str| Mac::from_claim(text).map(Some);
    single_value(fields, MAC_ADDRESS, parse, PartialEq::eq)
}

fn addresses(fields: &Fields, observed: IpAddr) -> Result<Vec<IpAddr>> {
    let parse = |text: &str| {
        let addresses = address::from_claim(text, observed)?;
        Ok((!addresses.is_empty()).then_some(addresses))
    };

    let addresses = single_value(fields, IP_ADDRESS, parse, PartialEq::eq)?;
    Ok(addresses.unwrap_or_default())
}

/// The value of a field that may have been sent several times, under several spellings. All values must be the same.
/// `parse` returns None for one that counts as not sent.
fn single_value<T>(
    fields: &Fields,
    name: &str,
    parse: impl Fn(&str) -> Result<Option<T>>,
    is_same: impl Fn(&T, &T) -> bool,
) -> Result<Option<T>> {
    let mut first = None;

    for value in fields.all(name) {
        let text = as_text(name, value)?;
        let Some(parsed) = parse(&text).map_err(|problem| problem.with_code(Code::FieldInvalid))? else {
            continue;
        };

        match &first {
            None => first = Some(parsed),
            Some(first) if is_same(first, &parsed) => {}
            Some(_) => {
                return Err(invalid_field(format!(
                    "{name} was sent twice and the values disagree; send it once, in or beside extra_vars"
                )));
            }
        }
    }
    Ok(first)
}

/// A value as text. A list becomes its items, separated by spaces.
fn as_text(name: &str, value: &Value) -> Result<String> {
    let text = match value {
        Value::Null => String::new(),
        Value::String(text) => text.trim().to_owned(),
        Value::Array(items) => {
            let texts: Result<Vec<String>> = items.iter().map(|item| as_text(name, item)).collect();
            texts?.join(" ")
        }
        Value::Object(_) => {
            return Err(invalid_field(format!(
                "{name} is an object, and a string is needed; send the property itself"
            )));
        }
        Value::Number(_) | Value::Bool(_) => {
            return Err(invalid_field(format!(
                "{name} came as a number or boolean, so its text may have changed; quote it"
            )));
        }
    };

    refuse_powershell_object(name, &text)?;
    if text.len() > MAX_VALUE_BYTES {
        return Err(invalid_field(format!(
            "{name} is longer than {MAX_VALUE_BYTES} bytes; send one value"
        )));
    }
    Ok(text)
}
