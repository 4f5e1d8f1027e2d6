//! provision.ini, read so that every file that Ansible's `ini` lookup takes keeps its meaning.
//!
//! No message quotes a value or a line, since any of them may be the password.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::str::FromStr;

use crate::config::values::{BaseUrl, Fingerprint};
use crate::domain::text::nearest;
use crate::domain::{Problem, Result};
use crate::secrets::Secret;

const SECTION: &str = "provision";
/// Its keys stand in for those that a section lacks.
const DEFAULTS: &str = "default";
const KEYS: [&str; 8] = [
    "hostname",
    "username",
    "password",
    "token",
    "server_type",
    "job_template",
    "fingerprint",
    "ca_file",
];

#[derive(Debug)]
pub struct Settings {
    pub url: BaseUrl,
    /// The token, or the password that was adopted as one.
    pub secret: Secret,
    pub server_type: String,
    pub fingerprint: Option<Fingerprint>,
    pub ca_file: Option<PathBuf>,
}

struct Entry {
    line: usize,
    value: String,
}

type Section = BTreeMap<String, Entry>;

fn on_line(line: usize, why: impl std::fmt::Display) -> Problem {
    Problem::invalid(format!("line {line}: {why}"))
}

/// The sections by lower-case name. Keys above the first header are under the empty name.
fn sections(text: &str) -> Result<BTreeMap<String, Section>> {
    let (mut sections, mut headers) = (BTreeMap::<String, Section>::new(), BTreeMap::new());
    let (mut current, mut indent_above) = (String::new(), None);
    for (whole, line) in text.replace("\r\n", "\n").split(['\n', '\r']).zip(1..) {
        // Joining two files leaves the second one's byte-order mark inside.
        let whole = whole.trim_start_matches('\u{feff}');
        let (content, indent) = (whole.trim(), whole.chars().take_while(|c| c.is_whitespace()).count());
        if content.is_empty() || content.starts_with(['#', ';']) {
            continue;
        }
        let is_ours = ["", SECTION, DEFAULTS].contains(&current.as_str());
        if indent_above.is_some_and(|above| indent > above) {
            if is_ours {
                return Err(on_line(
                    line,
                    "it is indented, so it would continue the value above; remove the indent",
                ));
            }
            continue;
        }
        if let Some((name, _)) = content.strip_prefix('[').and_then(|rest| rest.split_once(']')) {
            (current, indent_above) = (name.trim().to_lowercase(), None);
            if let (Some(first), SECTION) = (headers.insert(current.clone(), line), current.as_str()) {
                return Err(on_line(
                    line,
                    format!("[{SECTION}] is already on line {first}; keep only one"),
                ));
            }
            sections.entry(current.clone()).or_default();
            continue;
        }
        indent_above = Some(indent);
        if !is_ours {
            continue;
        }
        let (key, value) = content
            .split_once(['=', ':'])
            .ok_or_else(|| on_line(line, "it is not a setting; write key=value"))?;
        let (key, entry) = (
            key.trim().to_lowercase(),
            Entry {
                line,
                value: value.trim().replace("%%", "%"),
            },
        );
        let name = KEYS.into_iter().find(|known| *known == key).unwrap_or("this key");
        if let Some(first) = sections.entry(current.clone()).or_default().insert(key, entry) {
            return Err(on_line(
                line,
                format!("{name} is already set on line {}; keep only one", first.line),
            ));
        }
    }
    Ok(sections)
}

/// The keys that apply, wherever they stand.
fn keys(text: &str, warn: &mut impl FnMut(String)) -> Result<Section> {
    let mut sections = sections(text)?;
    let mut keys = sections.remove(DEFAULTS).unwrap_or_default();
    match (sections.remove(""), sections.remove(SECTION)) {
        (None, Some(own)) => keys.extend(own),
        (Some(loose), None) => {
            warn(format!("there is no [{SECTION}] line; add it at the top"));
            keys.extend(loose);
        }
        (Some(loose), Some(_)) => {
            let line = loose.values().map(|entry| entry.line).min().unwrap_or(1);
            return Err(on_line(line, format!("it stands above [{SECTION}]; move it below")));
        }
        (None, None) => return Err(Problem::invalid(format!("there is no [{SECTION}] section; add one"))),
    }
    keys.retain(|_, entry| !entry.value.is_empty());
    Ok(keys)
}

/// What a person may not expect to be part of a value.
fn oddity(value: &str) -> Option<&'static str> {
    let is_quoted = ['"', '\'']
        .iter()
        .any(|quote| value.len() > 1 && value.starts_with(*quote) && value.ends_with(*quote));
    let has_comment = value
        .split_whitespace()
        .skip(1)
        .any(|word| word.starts_with(['#', ';']));
    is_quoted
        .then_some("the quotes are")
        .or(has_comment.then_some("what looks like a comment is"))
}

fn parsed<T: FromStr<Err = Problem>>(key: &str, entry: &Entry) -> Result<T> {
    if let Some(what) = oddity(&entry.value) {
        return Err(on_line(
            entry.line,
            format!("{what} part of the value of {key}; leave only the value"),
        ));
    }
    entry
        .value
        .parse()
        .map_err(|problem| on_line(entry.line, format!("{key}: {problem}")))
}

/// `warn` hears of what is legal but probably not meant, also when the file is then refused.
pub fn parse(text: &str, mut warn: impl FnMut(String)) -> Result<Settings> {
    if text.contains('\0') {
        return Err(Problem::invalid(
            "it is not UTF-8 text, or only a part of it is; save it as UTF-8",
        ));
    }
    let keys = keys(text, &mut warn)?;
    for (key, entry) in keys.iter().filter(|(key, _)| *key != "job_template") {
        if !KEYS.contains(&key.as_str()) {
            let guess = nearest(key, KEYS)
                .map(|known| format!("; did you mean {known}?"))
                .unwrap_or_default();
            warn(format!("line {}: this key is not used{guess}", entry.line));
        } else if let Some(what) = oddity(&entry.value).filter(|_| !["hostname", "fingerprint"].contains(&key.as_str()))
        {
            warn(format!("line {}: {what} part of the value of {key}", entry.line));
        }
    }
    let missing = |key: &str| Problem::invalid(format!("{key} is missing or empty; set it under [{SECTION}]"));
    let required = |key: &str| keys.get(key).ok_or_else(|| missing(key));
    let url = parsed("hostname", required("hostname")?)?;
    let secret = match (keys.get("token"), keys.get("password")) {
        (Some(token), None) => token,
        // Without its user name, the original playbook could not use this file.
        (None, Some(password)) => required("username").map(|_| password)?,
        (Some(token), Some(password)) => {
            return Err(on_line(
                token.line,
                format!("there is also a password on line {}; keep one", password.line),
            ));
        }
        (None, None) => return Err(missing("password or token")),
    };
    Ok(Settings {
        url,
        secret: secret.value.as_str().into(),
        server_type: required("server_type")?.value.clone(),
        fingerprint: keys
            .get("fingerprint")
            .map(|entry| parsed("fingerprint", entry))
            .transpose()?,
        ca_file: keys.get("ca_file").map(|entry| PathBuf::from(&entry.value)),
    })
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
