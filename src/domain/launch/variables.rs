//! Turns what an operator typed into the variables of a launch, or says what is wrong with each of them.

use serde_json::Value;

use super::{LaunchSpec, Prompt, Question, QuestionKind, Template};
use crate::domain::text::{joined, quoted};
use crate::domain::variables::{self, HIDDEN, Variables};
use crate::domain::{Code, Problem, Result};

const MAX_VARIABLES: usize = 200;
const MAX_TOTAL_BYTES: usize = 256 * 1024;
/// Tells the controller to use the default of a password question.
const STORED_PASSWORD: &str = "$encrypted$";

/// It has no `Debug`, because `sent` holds secrets.
pub struct LaunchVariables {
    pub sent: Variables,
    /// The same, with secrets hidden.
    pub shown: Variables,
}

#[derive(Clone, Copy)]
struct Given<'a> {
    text: &'a str,
    is_secret: bool,
}

pub fn launch_variables(template: &Template, spec: &LaunchSpec) -> Result<LaunchVariables> {
    let given = all_given(spec)?;
    let mut sent = Variables::new();
    let mut mistakes = Vec::new();

    for question in &template.survey {
        let name = &question.variable;
        let answer = given.iter().find(|(given_name, _)| given_name == name);
        match answer_to(question, answer.map(|(_, given)| *given)) {
            Ok(value) => sent.extend(value.map(|value| (name.clone(), value))),
            Err(why) => mistakes.push(format!("{} {why}", quoted(name))),
        }
    }

    for (name, given) in given.iter().filter(|(name, _)| template.question(name).is_none()) {
        require_prompt(template, name)?;
        match check_extra_variable(name, *given) {
            Ok(()) => drop(sent.insert((*name).into(), given.text.into())),
            Err(why) => mistakes.push(format!("{} {why}", quoted(name))),
        }
    }

    if !mistakes.is_empty() {
        let message = format!("{template} was not launched: {}", mistakes.join("; "));
        return Err(Problem::invalid(message).with_code(Code::AnswerInvalid));
    }

    let mut shown = variables::redacted(sent.clone());
    for question in template
        .survey
        .iter()
        .filter(|question| question.kind == QuestionKind::Password)
    {
        shown
            .entry(&question.variable)
            .and_modify(|value| *value = HIDDEN.into());
    }
    Ok(LaunchVariables { sent, shown })
}

fn all_given(spec: &LaunchSpec) -> Result<Vec<(&str, Given<'_>)>> {
    let plain = spec.variables.iter().map(|(name, text)| (name, text.as_str(), false));
    let secret = spec.secrets.iter().map(|(name, secret)| (name, secret.expose(), true));
    let given: Vec<_> = plain
        .chain(secret)
        .map(|(name, text, is_secret)| (name.as_str(), Given { text, is_secret }))
        .collect();

    let bytes: usize = given.iter().map(|(name, given)| name.len() + given.text.len()).sum();
    if given.len() > MAX_VARIABLES || bytes > MAX_TOTAL_BYTES {
        return Err(Problem::invalid(format!(
            "a launch takes at most {MAX_VARIABLES} variables, of {} KiB in all; keep larger data in the project",
            MAX_TOTAL_BYTES / 1024
        )));
    }
    if let Some(name) = spec.secrets.keys().find(|name| spec.variables.contains_key(*name)) {
        return Err(Problem::invalid(format!(
            "{} is given twice; give it once",
            quoted(name)
        )));
    }
    Ok(given)
}

/// `None` leaves the variable out.
fn answer_to(question: &Question, given: Option<Given>) -> Result<Option<Value>, String> {
    let is_password = question.kind == QuestionKind::Password;
    let Some(given) = given else {
        return unanswered(question);
    };

    if given.text.is_empty() || (!is_password && given.text.trim().is_empty()) {
        return match question.kind {
            _ if question.required => Err(required(question)),
            // Only an empty value keeps the controller from using the default.
            QuestionKind::Text | QuestionKind::Textarea | QuestionKind::MultiSelect if question.default.is_some() => {
                question.typed("").map(Some)
            }
            _ => unanswered(question),
        };
    }

    if is_password && !given.is_secret {
        return Err("is a password; give it with --secret-var, which keeps it off the command line".into());
    }
    if !is_password {
        check_stays_hidden(&question.variable, given)?;
    }
    question.typed(given.text).map(Some)
}

/// The controller does not use the default of a required question by itself.
fn unanswered(question: &Question) -> Result<Option<Value>, String> {
    let default = match question.default_text() {
        Some(_) if question.kind == QuestionKind::Password => Some(STORED_PASSWORD.into()),
        Some(text) => question.typed(&text).ok(),
        None => None,
    };

    match default {
        None if question.required => Err(required(question)),
        default => Ok(default),
    }
}

fn required(question: &Question) -> String {
    format!("is required, and must be {}", question.allows())
}

fn require_prompt(template: &Template, name: &str) -> Result<()> {
    if template.asks(Prompt::Variables) {
        return Ok(());
    }

    let known = match template.survey.as_slice() {
        [] => "leave it out".into(),
        survey => format!(
            "its survey asks for {}",
            joined(survey.iter().map(|question| &question.variable), ", ")
        ),
    };
    let fix = Prompt::Variables.fix();
    let message = format!(
        "{template} would ignore the variable {}; {known}, or {fix}",
        quoted(name)
    );
    Err(Problem::refused(message).with_code(Code::FieldIgnored))
}

fn check_extra_variable(name: &str, given: Given) -> Result<(), String> {
    let is_plain = name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    if !is_plain || !name.starts_with(|c: char| !c.is_ascii_digit()) {
        return Err("is not a variable's name; use letters, digits and _, and start with a letter".into());
    }

    match name {
        variables::MARKER => Err("is set by hostgate; leave it out".into()),
        "ansible_host" | "ansible_ssh_host" => {
            Err("would send the job to another machine than the one in the inventory; leave it out".into())
        }
        _ => check_stays_hidden(name, given),
    }
}

/// The controller gives back all but its survey's passwords, and hostgate then hides a value only by its name.
fn check_stays_hidden(name: &str, given: Given) -> Result<(), String> {
    if given.is_secret && !variables::looks_secret(name) {
        let fix = "make it a password question of the survey, or put `password`, `secret` or `token` in its name";
        return Err(format!("would be shown among the job's variables; {fix}"));
    }
    Ok(())
}
