//! cloud-init's `phone_home`. It can set no header, so the token is the URL's password and the rest is in the query.

use axum::http::StatusCode;
use axum::response::Response;

use super::body::Fields;
use super::exchange::{Exchange, Refused};
use super::{claims, native};
use crate::domain::callback::Source;
use crate::domain::variables::{IP_ADDRESS, MAC_ADDRESS, SERVER_TYPE};
use crate::domain::{Problem, Result};

/// What cloud-init sends for a value that it does not have.
const ABSENT: &str = "N/A";
const KEY_FIELDS: [&str; 4] = ["pub_key_ed25519", "pub_key_ecdsa", "pub_key_rsa", "pub_key_dsa"];
const LONGEST_KEY: usize = 4096;

/// The type and the key alone: the comment, or a second line, must not reach a known_hosts file.
/// It is laxer than an operator's `HostKey`, since a key that SSH cannot use is no reason to turn a machine away.
fn host_key(field: &str, text: &str) -> Result<String> {
    let mut words = text.split_whitespace();
    let (kind, key) = (words.next().unwrap_or_default(), words.next().unwrap_or_default());
    let is_kind = (kind.starts_with("ssh-") || kind.starts_with("ecdsa-"))
        && kind.chars().all(|c| c.is_ascii_alphanumeric() || c == '-');
    let is_key = key.starts_with("AAAA") && key.chars().all(|c| c.is_ascii_alphanumeric() || "+/=".contains(c));
    if is_kind && is_key && kind.len() + key.len() <= LONGEST_KEY {
        return Ok(format!("{kind} {key}"));
    }
    Err(Problem::invalid(format!(
        "{field} is not an SSH public key; send the .pub file, URL-encoded"
    )))
}

/// A URL is typed by hand, so it may use the short names.
fn with_full_names(query: Fields) -> Fields {
    let full = |name: String| match name.to_lowercase().as_str() {
        "type" => SERVER_TYPE.into(),
        "mac" => MAC_ADDRESS.into(),
        "ip" => IP_ADDRESS.into(),
        _ => name,
    };
    Fields(
        query
            .0
            .into_iter()
            .filter(|(_, value)| value != "")
            .map(|(name, value)| (full(name), value))
            .collect(),
    )
}

pub async fn call(exchange: Exchange) -> Result<Response, Refused> {
    let query = with_full_names(exchange.query());
    let bearer = match query.text("token") {
        Some(token) => exchange.authenticate(token.into(), None).await?,
        None => exchange.bearer().await?,
    };
    let (mut claims, body) = (claims::read(query, exchange.origin.observed)?, exchange.fields().await?);
    let given = |name| {
        body.text(name)
            .map(str::trim)
            .filter(|text| !text.is_empty() && *text != ABSENT)
    };
    claims.hostname = claims::label("hostname", given("fqdn").or(given("hostname")).unwrap_or_default())?;
    claims.instance_id = claims::label("instance_id", given("instance_id").unwrap_or_default())?;
    claims.ssh_host_keys = KEY_FIELDS
        .iter()
        .filter_map(|field| Some(host_key(field, given(field)?)))
        .collect::<Result<_>>()?;
    Ok(native::receipt(
        StatusCode::ACCEPTED,
        &exchange.admit(Source::PhoneHome, claims, bearer).await?,
    ))
}
