//! A question of a template's survey, and how a typed answer gets the type that the controller insists on.

use serde::{Deserialize, Serialize};
use serde_json::{Number, Value};

use crate::domain::text::{joined, quoted};
use crate::domain::variables;

/// A message names at most this many choices.
const MAX_LISTED_CHOICES: usize = 20;

/// The names are the controller's own.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, strum::EnumString)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum QuestionKind {
    Text,
    Textarea,
    Password,
    Integer,
    Float,
    /// One of the choices.
    MultipleChoice,
    /// Any number of the choices.
    MultiSelect,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Question {
    pub variable: String,
    pub label: String,
    pub description: String,
    #[serde(rename = "type")]
    pub kind: QuestionKind,
    pub required: bool,
    /// For a password, this only shows that the controller has a default.
    pub default: Option<Value>,
    /// For a text, these bound its length.
    pub min: Option<Number>,
    pub max: Option<Number>,
    pub choices: Vec<String>,
}

impl Question {
    /// What an answer may be, such as "a whole number from 1 to 8".
    pub fn allows(&self) -> String {
        match self.kind {
            QuestionKind::Integer => format!("a whole number{}", self.range_in_words()),
            QuestionKind::Float => format!("a number{}", self.range_in_words()),
            QuestionKind::Password => format!("a password{}", self.length_in_words()),
            QuestionKind::Text | QuestionKind::Textarea => format!("a text{}", self.length_in_words()),
            QuestionKind::MultipleChoice => format!("one of {}", self.choices_in_words()),
            QuestionKind::MultiSelect => format!("any of {}", self.choices_in_words()),
        }
    }

    fn range_in_words(&self) -> String {
        match (&self.min, &self.max) {
            (Some(min), Some(max)) => format!(" from {min} to {max}"),
            (Some(min), None) => format!(" of at least {min}"),
            (None, Some(max)) => format!(" of at most {max}"),
            (None, None) => String::new(),
        }
    }

    fn length_in_words(&self) -> String {
        match (self.min.as_ref().filter(|min| min.as_f64() > Some(0.0)), &self.max) {
            (Some(min), Some(max)) => format!(" of {min} to {max} characters"),
            (Some(min), None) => format!(" of at least {min} characters"),
            (None, Some(max)) => format!(" of at most {max} characters"),
            (None, None) => String::new(),
        }
    }

    fn choices_in_words(&self) -> String {
        let listed = joined(self.choices.iter().take(MAX_LISTED_CHOICES), ", ");
        match self.choices.len().saturating_sub(MAX_LISTED_CHOICES) {
            0 => listed,
            more => format!("{listed} and {more} more"),
        }
    }

    /// The default as an operator would type it.
    pub fn default_text(&self) -> Option<String> {
        self.default.as_ref().map(variables::shown)
    }

    /// The value to send for a typed answer. The error says what is allowed, and never repeats a secret.
    pub fn typed(&self, text: &str) -> Result<Value, String> {
        let value = match self.kind {
            QuestionKind::Text | QuestionKind::Textarea | QuestionKind::Password => {
                self.is_within_bounds(text.chars().count() as f64).then(|| text.into())
            }
            QuestionKind::Integer => {
                let number = text.trim().parse::<i64>().ok();
                number
                    .filter(|number| self.is_within_bounds(*number as f64))
                    .map(Value::from)
            }
            QuestionKind::Float => {
                let number = text.trim().parse::<f64>().ok().filter(|number| number.is_finite());
                number.filter(|number| self.is_within_bounds(*number)).map(Value::from)
            }
            QuestionKind::MultipleChoice => self.choice(text).map(Value::from),
            QuestionKind::MultiSelect => self.selection(text).map(Value::from),
        };

        let is_secret = self.kind == QuestionKind::Password || variables::looks_secret(&self.variable);
        value.ok_or_else(|| {
            if is_secret {
                return format!("must be {}", self.allows());
            }
            format!("must be {}, not {}", self.allows(), quoted(text))
        })
    }

    fn is_within_bounds(&self, size: f64) -> bool {
        let bound = |bound: &Option<Number>| bound.as_ref().and_then(Number::as_f64);
        bound(&self.min).is_none_or(|min| size >= min) && bound(&self.max).is_none_or(|max| size <= max)
    }

    /// The controller compares exactly, and a choice may have stray spaces that nobody can see.
    fn choice(&self, text: &str) -> Option<&str> {
        let found = self.choices.iter().find(|choice| choice.trim() == text.trim());
        found.map(String::as_str)
    }

    /// The choices in `text`: one, a JSON list, or several between commas or on lines.
    pub fn selection(&self, text: &str) -> Option<Vec<&str>> {
        if let Some(only) = self.choice(text) {
            return Some(vec![only]);
        }

        let separator = if text.contains('\n') { '\n' } else { ',' };
        let items: Vec<String> =
            serde_json::from_str(text).unwrap_or_else(|_| text.split(separator).map(str::to_owned).collect());

        let mut selection = Vec::new();
        for item in items.iter().filter(|item| !item.trim().is_empty()) {
            let choice = self.choice(item)?;
            if !selection.contains(&choice) {
                selection.push(choice);
            }
        }
        (!self.required || !selection.is_empty()).then_some(selection)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn question(kind: QuestionKind) -> Question {
        Question {
            variable: "answer".into(),
            label: String::new(),
            description: String::new(),
            kind,
            required: true,
            default: None,
            min: Some(2.into()),
            max: Some(8.into()),
            choices: ["dns", "ntp ", "a,b"].map(String::from).into(),
        }
    }

    #[test]
    fn an_answer_gets_the_type_of_its_question() {
        for (kind, text, wanted) in [
            (QuestionKind::Text, "007", json!("007")),
            (QuestionKind::Text, "éééééééé", json!("éééééééé")),
            (QuestionKind::Integer, " 8", json!(8)),
            (QuestionKind::Float, "2.5", json!(2.5)),
            (QuestionKind::MultipleChoice, "ntp", json!("ntp ")),
            (QuestionKind::MultiSelect, "a,b", json!(["a,b"])),
            (QuestionKind::MultiSelect, "dns, ntp,dns", json!(["dns", "ntp "])),
            (QuestionKind::MultiSelect, r#"["a,b", "dns"]"#, json!(["a,b", "dns"])),
        ] {
            assert_eq!(question(kind).typed(text), Ok(wanted));
        }
    }

    #[test]
    fn a_wrong_answer_is_told_what_is_allowed() {
        for (kind, text, wanted) in [
            (
                QuestionKind::Integer,
                "9",
                "must be a whole number from 2 to 8, not `9`",
            ),
            (
                QuestionKind::Integer,
                "2.0",
                "must be a whole number from 2 to 8, not `2.0`",
            ),
            (QuestionKind::Float, "NaN", "must be a number from 2 to 8, not `NaN`"),
            (QuestionKind::Password, "x", "must be a password of 2 to 8 characters"),
            (
                QuestionKind::MultiSelect,
                "[]",
                "must be any of dns, ntp , a,b, not `[]`",
            ),
        ] {
            assert_eq!(question(kind).typed(text), Err(wanted.into()));
        }
    }
}
