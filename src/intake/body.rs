//! Parses a request's body into fields. What the body looks like counts for more than its Content-Type.
//!
//! A parser's error is never passed on, or kept as a cause, because it can quote a secret from the body.

use std::borrow::Cow;

use axum::body::Bytes;
use encoding_rs::Encoding;

use super::fields::{EXAMPLE, Fields, refuse_powershell_object, too_complex};
use crate::domain::{Code, Problem, Result};

pub async fn parse(bytes: Bytes, content_type: &str) -> Result<Fields> {
    if let Ok(boundary) = multer::parse_boundary(content_type) {
        let fields = from_multipart(bytes, boundary).await;
        return fields.map_err(|_| malformed("the multipart body is malformed; send JSON instead"));
    }

    from_text(&decode(&bytes, content_type)?)
}

fn malformed(message: impl Into<String>) -> Problem {
    Problem::invalid(message).with_code(Code::BodyMalformed)
}

async fn from_multipart(bytes: Bytes, boundary: String) -> Result<Fields, multer::Error> {
    let stream = futures_util::stream::iter([Ok::<_, multer::Error>(bytes)]);
    let mut parts = multer::Multipart::new(stream, boundary);

    let mut fields = Fields::default();
    while let Some(part) = parts.next_field().await? {
        let name = part.name().unwrap_or_default().to_owned();
        fields.push(name, part.text().await?);
    }
    Ok(fields)
}

/// The body as text. A byte order mark decides its encoding, or else the charset in `content_type`, or else it is
/// UTF-8.
fn decode<'a>(bytes: &'a [u8], content_type: &str) -> Result<Cow<'a, str>> {
    let encoding = named_encoding(content_type).unwrap_or(encoding_rs::UTF_8);
    let (text, _, had_errors) = encoding.decode(bytes);

    // UTF-16 that nothing names as such decodes with no error, but is full of NULs.
    if had_errors || text.contains('\0') {
        return Err(malformed(
            "the body is not UTF-8 text; send UTF-8, or name its charset in Content-Type",
        ));
    }
    Ok(text)
}

/// Read by hand, because a strict parser of media types would drop the charset of a header with a stray space.
fn named_encoding(content_type: &str) -> Option<&'static Encoding> {
    let content_type = content_type.to_lowercase();
    let (_, rest) = content_type.split_once("charset=")?;
    let name = rest.split(';').next()?.trim_matches([' ', '"']);

    Encoding::for_label(name.as_bytes())
}

fn from_text(text: &str) -> Result<Fields> {
    let text = without_single_quotes(text.trim());
    refuse_powershell_object("the body", text).map_err(|problem| problem.with_code(Code::BodyMalformed))?;

    let looks_like_json = text.starts_with(['{', '[', '"']);
    if !looks_like_json {
        return Ok(Fields::from_form(text));
    }
    serde_json::from_str(text).map_err(|error| json_problem(&error))
}

/// cmd.exe does not treat single quotes as quotes, and passes them on.
fn without_single_quotes(text: &str) -> &str {
    let inner = text.strip_prefix('\'').and_then(|rest| rest.strip_suffix('\''));
    inner.unwrap_or(text)
}

fn json_problem(error: &serde_json::Error) -> Problem {
    // serde_json has no way but its text to tell this from a syntax error. Only the advice depends on it.
    if error.to_string().starts_with("recursion limit") {
        return malformed(too_complex("the body"));
    }
    if error.is_data() {
        return malformed(format!("the body must be one JSON object, like {EXAMPLE}"));
    }

    malformed(format!(
        "the body is not valid JSON at line {}, column {}; check the quoting: names and text need double quotes, and \
         quotes inside a string such as extra_vars need a backslash",
        error.line(),
        error.column()
    ))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::domain::seeded())]

        #[test]
        fn json_and_a_form_carry_the_same_value(value in "\\PC{0,20}") {
            let json = serde_json::json!({"server_type": value}).to_string();
            let form = form_urlencoded::Serializer::new(String::new()).append_pair("server_type", &value).finish();
            prop_assert_eq!(from_text(&json), from_text(&form));
        }
    }
}
