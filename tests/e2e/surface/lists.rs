//! Holding what the binary does today against a committed list, with one fact on each line.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use serde_json::Value;

const ADD: &str = "HOSTGATE_SURFACE=add cargo test --test e2e surface::";
/// Objects whose keys are the user's own.
const FREE_FORM: [&str; 3] = [".variables", ".outputs", ".type_gates"];

/// Lines such as `show .jobs[]: string`. One with no `: ` says only that the thing is there.
#[derive(Default)]
pub struct Facts(BTreeSet<String>);

impl Facts {
    pub fn add(&mut self, line: impl Into<String>) {
        self.0.insert(line.into());
    }

    pub fn lines(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(String::as_str)
    }

    /// Every field of `value`, with its type unless it is null.
    pub fn add_shape(&mut self, subject: &str, value: &Value) {
        self.walk(subject, "", value);
    }

    fn walk(&mut self, subject: &str, path: &str, value: &Value) {
        let kind = match value {
            Value::Null => "",
            Value::Bool(_) => ": boolean",
            Value::Number(_) => ": number",
            Value::String(text) if text.parse::<jiff::Timestamp>().is_ok() => ": time",
            Value::String(_) => ": string",
            Value::Array(items) => {
                items
                    .iter()
                    .for_each(|item| self.walk(subject, &format!("{path}[]"), item));
                ": list"
            }
            Value::Object(_) if FREE_FORM.iter().any(|name| path.ends_with(name)) => ": object",
            Value::Object(fields) => {
                fields
                    .iter()
                    .for_each(|(name, field)| self.walk(subject, &format!("{path}.{name}"), field));
                ": object"
            }
        };
        self.add(format!("{subject} {}{kind}", if path.is_empty() { "." } else { path }));
    }

    fn says_more_than(&self, line: &str) -> bool {
        let start = format!("{line}: ");
        self.0
            .range(start.clone()..)
            .next()
            .is_some_and(|next| next.starts_with(&start))
    }

    fn beyond(&self, other: &Self) -> Vec<&str> {
        self.lines()
            .filter(|line| !other.0.contains(*line) && !other.says_more_than(line))
            .collect()
    }

    pub fn listed_in(name: &str) -> Self {
        Self::read(&list_file(name))
    }

    fn read(file: &Path) -> Self {
        Self(
            std::fs::read_to_string(file)
                .unwrap_or_default()
                .lines()
                .map(str::to_owned)
                .collect(),
        )
    }

    /// Fails unless these are the facts in the list called `name`.
    #[track_caller]
    pub fn pin(&self, name: &str) {
        let may_add = std::env::var("HOSTGATE_SURFACE").is_ok_and(|mode| mode == "add");
        if let Err(message) = self.compare(&list_file(name), may_add) {
            panic!("{message}");
        }
    }

    fn compare(&self, file: &Path, may_add: bool) -> Result<(), String> {
        let (mut listed, name) = (Self::read(file), file.display());
        let gone = listed.beyond(self).join("\n  ");
        if !gone.is_empty() {
            return Err(format!(
                "this breaks the promise that nothing released is removed, renamed or retyped. {name} has:\n  {gone}\n\
                 Keep the old form working, and put the new one beside it."
            ));
        }
        let new: Vec<&str> = self
            .beyond(&listed)
            .into_iter()
            .filter(|line| !self.says_more_than(line))
            .collect();
        if new.is_empty() {
            return Ok(());
        }
        if !may_add {
            return Err(format!(
                "this is new:\n  {}\nIf it is to stay, add it to the list: {ADD}",
                new.join("\n  ")
            ));
        }
        new.into_iter().for_each(|line| listed.add(line));
        std::fs::write(file, listed.lines().map(|line| format!("{line}\n")).collect::<String>()).unwrap();
        Ok(())
    }
}

fn list_file(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("tests/fixtures/surface/{name}.txt"))
}

#[test]
fn a_list_can_be_added_to_but_never_loses_a_line() {
    use serde_json::json;
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("list.txt");
    let compare = |value: Value, may_add| {
        let mut facts = Facts::default();
        facts.add_shape("show", &value);
        facts.compare(&file, may_add)
    };
    compare(json!({"id": "1", "reason": null}), true).unwrap();
    let first = "show .: object\nshow .id: string\nshow .reason\n";
    for changed in [
        json!({"id": "1"}),
        json!({"id": 1, "reason": null}),
        json!({"key": "1", "reason": null}),
    ] {
        assert!(compare(changed, true).unwrap_err().contains("breaks the promise"));
    }
    let grown = json!({"id": "1", "reason": "why", "mac": null});
    let message = compare(grown.clone(), false).unwrap_err();
    assert!(
        message.contains("add it to the list") && !message.contains("breaks"),
        "{message}"
    );
    assert_eq!(std::fs::read_to_string(&file).unwrap(), first);

    compare(grown.clone(), true).unwrap();
    compare(grown, false).unwrap();
    assert!(first.lines().all(|line| Facts::read(&file).0.contains(line)));
}
