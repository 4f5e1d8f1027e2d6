//! The dialect of cloud-init's `phone_home`.
//!
//! cloud-init can set no header and add no field, so the token is the URL's password, and the claims are in its query.

use axum::http::StatusCode;
use axum::response::Response;

use super::exchange::Exchange;
use super::fields::{Fields, invalid_field};
use super::{claims, facts, native};
use crate::domain::Result;
use crate::domain::callback::{Claims, Source};
use crate::domain::variables::{IP_ADDRESS, MAC_ADDRESS, SERVER_TYPE};

/// What cloud-init sends for a value that it does not have.
const ABSENT: &str = "N/A";
const KEY_FIELDS: [&str; 4] = ["pub_key_ed25519", "pub_key_ecdsa", "pub_key_rsa", "pub_key_dsa"];
const MAX_KEY_BYTES: usize = 4096;

pub async fn call(exchange: Exchange) -> Result<Response> {
    let query = with_full_names(exchange.query());
    let bearer = match query.text("token") {
        Some(token) => exchange.authenticate(token.into(), None).await?,
        None => exchange.bearer().await?,
    };

    let mut claims = claims::read(query, exchange.origin.observed)?;
    add_posted_claims(&mut claims, &exchange.fields().await?)?;

    let callback = exchange.admit(Source::PhoneHome, claims, bearer).await?;
    Ok(native::receipt(StatusCode::ACCEPTED, &callback))
}

/// Expands the short names that a URL may use because it is typed by hand, and drops empty values.
fn with_full_names(query: Fields) -> Fields {
    let mut fields = Fields::default();

    for (name, value) in query {
        let full_name = match name.to_lowercase().as_str() {
            "type" => SERVER_TYPE,
            "mac" => MAC_ADDRESS,
            "ip" => IP_ADDRESS,
            "serial" => "facts.serial",
            "uuid" => "facts.uuid",
            _ => &name,
        };
        if value != "" {
            fields.push(full_name, value);
        }
    }
    fields
}

/// Adds what cloud-init itself posts: the host's name, its instance id and its SSH host keys. The script that
/// stands in for cloud-init's module posts facts as well.
fn add_posted_claims(claims: &mut Claims, body: &Fields) -> Result<()> {
    let given = |name| {
        let text = body.text(name)?.trim();
        (!text.is_empty() && text != ABSENT).then_some(text)
    };

    let hostname = given("fqdn").or(given("hostname"));
    claims.hostname = claims::label("hostname", hostname.unwrap_or_default())?;
    claims.instance_id = claims::label("instance_id", given("instance_id").unwrap_or_default())?;

    facts::add(&mut claims.facts, body)?;

    for field in KEY_FIELDS {
        if let Some(text) = given(field) {
            claims.ssh_host_keys.push(host_key(field, text)?);
        }
    }
    Ok(())
}

/// Keeps only the type and the key, because a comment or a second line must not reach a known_hosts file.
///
/// It accepts more than `HostKey` does, because a key that SSH cannot use is no reason to refuse a machine.
fn host_key(field: &str, text: &str) -> Result<String> {
    let mut words = text.split_whitespace();
    let key_type = words.next().unwrap_or_default();
    let key = words.next().unwrap_or_default();

    if !is_key_type(key_type) || !is_encoded_key(key) || key_type.len() + key.len() > MAX_KEY_BYTES {
        return Err(invalid_field(format!(
            "{field} is not an SSH public key; send the .pub file, URL-encoded"
        )));
    }
    Ok(format!("{key_type} {key}"))
}

fn is_key_type(text: &str) -> bool {
    let has_known_start = text.starts_with("ssh-") || text.starts_with("ecdsa-");
    has_known_start && text.chars().all(|c| c.is_ascii_alphanumeric() || c == '-')
}

/// A key starts with a small 32-bit length, which base64 writes as `AAAA`.
fn is_encoded_key(text: &str) -> bool {
    text.starts_with("AAAA") && text.chars().all(|c| c.is_ascii_alphanumeric() || "+/=".contains(c))
}
