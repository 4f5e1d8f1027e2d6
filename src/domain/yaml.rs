//! Writes values as text that means the same in JSON and in YAML 1.1, which is the YAML that Ansible and AWX read.

use serde_json::{Number, Value};

use super::text::{is_unprintable, joined};

/// Text in double quotes. Without them, `no` would be a boolean, and `010` or a MAC a number.
pub fn string(text: &str) -> String {
    let mut written = String::from('"');
    for c in text.chars() {
        match c {
            '"' | '\\' => written.extend(['\\', c]),
            '\n' => written += "\\n",
            c if is_unprintable(c) || matches!(c, '\u{feff}' | '\u{fffe}' | '\u{ffff}') => {
                written += &format!("\\u{:04x}", u32::from(c));
            }
            c => written.push(c),
        }
    }
    written + "\""
}

/// A key of a block mapping. It has quotes only if it needs them.
pub fn key(text: &str) -> String {
    const NOT_TEXT: [&str; 9] = ["y", "n", "yes", "no", "on", "off", "true", "false", "null"];

    let is_plain = text.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
        && text.chars().all(|c| c.is_ascii_alphanumeric() || "_.-".contains(c))
        && !NOT_TEXT.contains(&text.to_lowercase().as_str());
    if is_plain { text.into() } else { string(text) }
}

/// YAML 1.1 reads `1e21` as text, because it wants both a point and a sign.
fn number(number: &Number) -> String {
    let text = number.to_string();
    let Some((digits, exponent)) = text.split_once('e') else {
        return text;
    };

    let point = if digits.contains('.') { "" } else { ".0" };
    let sign = if exponent.starts_with(['+', '-']) { "" } else { "+" };
    format!("{digits}{point}e{sign}{exponent}")
}

/// Any value, on one line.
pub fn inline(value: &Value) -> String {
    match value {
        Value::Null | Value::Bool(_) => value.to_string(),
        Value::Number(value) => number(value),
        Value::String(text) => string(text),
        Value::Array(items) => format!("[{}]", joined(items.iter().map(inline), ", ")),
        Value::Object(fields) => {
            let field = |(name, value): (&String, &Value)| format!("{}: {}", string(name), inline(value));
            format!("{{{}}}", joined(fields.iter().map(field), ", "))
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;

    #[test]
    fn what_yaml_would_misread_is_quoted_or_spelled_out() {
        assert_eq!(
            inline(&json!(["no", 1e21, 1.5e-9, 10])),
            r#"["no", 1.0e+21, 1.5e-9, 10]"#
        );
        assert_eq!(
            ["rack", "No", "010", "a b"].map(key),
            ["rack", "\"No\"", "\"010\"", "\"a b\""]
        );
    }

    proptest! {
        #![proptest_config(crate::domain::seeded())]

        #[test]
        fn any_text_reads_back_as_json_and_as_yaml(text in any::<Vec<char>>().prop_map(String::from_iter)) {
            let written = string(&text);
            prop_assert!(!written.chars().any(is_unprintable));
            prop_assert_eq!(&serde_json::from_str::<String>(&written).unwrap(), &text);
            prop_assert_eq!(&serde_saphyr::from_str::<String>(&written).unwrap(), &text);
        }
    }
}
