//! Reads provision.ini, so that every file that Ansible's `ini` lookup takes keeps its meaning.
//!
//! No message quotes a value or a line, since any of them may be the password.

mod sections;

use std::path::PathBuf;
use std::str::FromStr;

use sections::{Entry, Section};

use crate::config::values::{BaseUrl, Fingerprint};
use crate::domain::proof::ProofKind;
use crate::domain::text::{list_items, nearest};
use crate::domain::{Problem, Result};
use crate::secrets::Secret;

const SECTION: &str = "provision";
const KEYS: [&str; 9] = [
    "hostname",
    "username",
    "password",
    "token",
    "server_type",
    "job_template",
    "fingerprint",
    "ca_file",
    "prove",
];

#[derive(Debug)]
pub struct Settings {
    pub url: BaseUrl,
    /// The token, or the password that was adopted as one.
    pub secret: Secret,
    pub server_type: String,
    pub fingerprint: Option<Fingerprint>,
    pub ca_file: Option<PathBuf>,
    pub proofs: Vec<ProofKind>,
}

/// `warn` is told of what is legal but probably not meant, even if the file is then refused.
pub fn parse(text: &str, mut warn: impl FnMut(String)) -> Result<Settings> {
    if text.contains('\0') {
        return Err(Problem::invalid(
            "it is not UTF-8 text, or only a part of it is; save it as UTF-8",
        ));
    }

    let keys = sections::keys(text, &mut warn)?;
    for (key, entry) in &keys {
        if let Some(warning) = warning_about(key, &entry.value) {
            warn(format!("line {}: {warning}", entry.line));
        }
    }

    Ok(Settings {
        url: parsed("hostname", required(&keys, "hostname")?)?,
        secret: secret(&keys)?.value.as_str().into(),
        server_type: required(&keys, "server_type")?.value.clone(),
        fingerprint: keys
            .get("fingerprint")
            .map(|entry| parsed("fingerprint", entry))
            .transpose()?,
        ca_file: keys.get("ca_file").map(|entry| PathBuf::from(&entry.value)),
        proofs: keys.get("prove").map(proofs).transpose()?.unwrap_or_default(),
    })
}

fn on_line(line: usize, why: impl std::fmt::Display) -> Problem {
    Problem::invalid(format!("line {line}: {why}"))
}

fn missing(key: &str) -> Problem {
    Problem::invalid(format!("{key} is missing or empty; set it under [{SECTION}]"))
}

fn required<'a>(keys: &'a Section, key: &str) -> Result<&'a Entry> {
    keys.get(key).ok_or_else(|| missing(key))
}

fn secret(keys: &Section) -> Result<&Entry> {
    match (keys.get("token"), keys.get("password")) {
        (Some(token), None) => Ok(token),
        (None, Some(password)) => {
            // Without its user name, the original playbook could not use this file.
            required(keys, "username")?;
            Ok(password)
        }
        (Some(token), Some(password)) => {
            let why = format!("there is also a password on line {}; keep one", password.line);
            Err(on_line(token.line, why))
        }
        (None, None) => Err(missing("password or token")),
    }
}

fn proofs(entry: &Entry) -> Result<Vec<ProofKind>> {
    let kinds = list_items(&entry.value).map(str::parse).collect::<Result<_>>();
    kinds.map_err(|problem| on_line(entry.line, format!("prove: {problem}")))
}

fn parsed<T: FromStr<Err = Problem>>(key: &str, entry: &Entry) -> Result<T> {
    if let Some(surprise) = surprise_in(key, &entry.value) {
        return Err(on_line(entry.line, format!("{surprise}; leave only the value")));
    }

    // The parser's error is not kept as the cause, since its own cause may quote the value.
    let parsed = entry.value.parse();
    parsed.map_err(|problem| on_line(entry.line, format!("{key}: {problem}")))
}

fn warning_about(key: &str, value: &str) -> Option<String> {
    match key {
        // The first is not used, and `parsed` refuses a surprise in the others.
        "job_template" | "hostname" | "fingerprint" => None,
        _ if KEYS.contains(&key) => surprise_in(key, value),
        _ => match nearest(key, KEYS) {
            Some(known) => Some(format!("this key is not used; did you mean {known}?")),
            None => Some("this key is not used".to_owned()),
        },
    }
}

/// Points out quotes or a comment, which a person may not expect to be part of a value.
fn surprise_in(key: &str, value: &str) -> Option<String> {
    let is_inside = |quote: char| value.len() > 1 && value.starts_with(quote) && value.ends_with(quote);
    if is_inside('"') || is_inside('\'') {
        return Some(format!("the quotes are part of the value of {key}"));
    }

    let mut later_words = value.split_whitespace().skip(1);
    let has_comment = later_words.any(|word| word.starts_with(['#', ';']));
    has_comment.then(|| format!("what looks like a comment is part of the value of {key}"))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::secrets::ExposeSecret;

    proptest! {
        #![proptest_config(crate::domain::seeded())]

        #[test]
        fn any_password_reads_back_as_ansible_would_have_it_written(password in "[!-~]([ -~é]{0,20}[!-~])?") {
            let text = format!("[provision]\nhostname=h\nserver_type=t\nusername=u\npassword = {}", password.replace('%', "%%"));
            let settings = parse(&text, drop).unwrap();
            prop_assert_eq!(settings.secret.expose_secret(), password);
        }

        #[test]
        fn no_message_quotes_the_file(text in "(\\[provision\\]|hostname|token|fingerprint|hunter2|[=: \"#\\[\n]|\n){0,24}") {
            let mut said = Vec::new();
            let refusal = parse(&text, |warning| said.push(warning)).err();
            said.extend(refusal.map(|problem| problem.message));
            prop_assert!(!said.concat().contains("hunter2"), "{said:?}");
        }
    }
}
