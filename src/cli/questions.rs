//! Asks the operator at the terminal for a text, a yes or no, or a choice from a list, until the answer will do.

use super::{input, print};
use crate::domain::text::quoted;
use crate::domain::{Code, Problem, Result};

/// A longer list shows this many, and the operator narrows it by typing part of a name.
const MOST_LISTED: usize = 30;
const LINE_WIDTH: usize = 79;

/// One line of a list to choose from.
pub struct Item<T> {
    pub value: T,
    pub label: String,
    pub detail: String,
    /// Why it cannot be chosen.
    pub fault: Option<String>,
}

impl<T> Item<T> {
    pub fn new(value: T, label: &str, detail: &str) -> Self {
        Self {
            value,
            label: label.into(),
            detail: detail.into(),
            fault: None,
        }
    }
}

/// Prints a paragraph, after an empty line.
pub fn explain(text: &str) {
    print::note("");
    print_wrapped(text, "");
}

fn print_wrapped(text: &str, indent: &str) {
    let options = textwrap::Options::new(LINE_WIDTH)
        .initial_indent(indent)
        .subsequent_indent(indent);
    textwrap::wrap(text, options).iter().for_each(|line| print::note(line));
}

/// Asks until `parse` takes the answer. An empty answer stands for `default`.
pub async fn ask<T>(question: &str, default: &str, parse: impl Fn(&str) -> Result<T>) -> Result<T> {
    let prompt = match default {
        "" => format!("{question}:"),
        default => format!("{question} [{default}]:"),
    };

    loop {
        print::prompt(&prompt);
        let line = input::line().await?;
        if line.is_empty() {
            print::note("");
            return Err(Problem::refused("the input ended, so nothing was changed").with_code(Code::Interrupted));
        }

        let answer = Some(line.trim()).filter(|typed| !typed.is_empty());
        match parse(answer.unwrap_or(default)) {
            Ok(value) => return Ok(value),
            Err(problem) => print_wrapped(&problem.message, "  "),
        }
    }
}

pub async fn confirm(question: &str, default: bool) -> Result<bool> {
    let parse = |answer: &str| match answer.to_lowercase().as_str() {
        "y" | "yes" => Ok(true),
        "n" | "no" => Ok(false),
        _ => Err(Problem::invalid("type y or n")),
    };
    ask(&format!("{question} (y/n)"), if default { "y" } else { "n" }, parse).await
}

/// `default` is the position of the item that an empty answer chooses.
pub async fn choose_one<T: Clone>(question: &str, items: &[Item<T>], default: Option<usize>) -> Result<T> {
    list(items, |_| true);
    let default = default.map(|position| (position + 1).to_string()).unwrap_or_default();
    ask(question, &default, |answer| find(items, answer)).await
}

/// Takes numbers or names with commas between them, or nothing.
pub async fn choose_any<T: Clone + PartialEq>(question: &str, items: &[Item<T>]) -> Result<Vec<T>> {
    list(items, |_| true);

    let parse = |answer: &str| {
        // A name may have a comma in it.
        let is_one_name = items.iter().any(|item| item.label == answer);
        let parts = answer.split(|c| c == ',' && !is_one_name).map(str::trim);

        let mut chosen = Vec::new();
        for part in parts.filter(|part| !part.is_empty()) {
            let value = find(items, part)?;
            if !chosen.contains(&value) {
                chosen.push(value);
            }
        }
        Ok(chosen)
    };
    ask(question, "", parse).await
}

/// An item keeps its number however the list is narrowed.
fn list<T>(items: &[Item<T>], is_wanted: impl Fn(&Item<T>) -> bool) {
    let wanted: Vec<_> = (1..).zip(items).filter(|(_, item)| is_wanted(item)).collect();

    for (number, item) in wanted.iter().take(MOST_LISTED) {
        let detail = match item.detail.as_str() {
            "" => String::new(),
            detail => format!("  ({detail})"),
        };
        print::note(&format!("{number:>4}  {}{detail}", item.label));
        if let Some(fault) = &item.fault {
            print_wrapped(&format!("cannot be used: {fault}"), "        ");
        }
    }
    if wanted.len() > MOST_LISTED {
        let more = wanted.len() - MOST_LISTED;
        print::note(&format!(
            "      and {more} more; type part of a name to see those that have it"
        ));
    }
}

/// Finds an item by its number or its whole name. Part of a name only lists the items that have it.
fn find<T: Clone>(items: &[Item<T>], answer: &str) -> Result<T> {
    let lower = answer.to_lowercase();
    let by_number = answer
        .parse::<usize>()
        .ok()
        .and_then(|number| items.get(number.checked_sub(1)?));
    let found = by_number
        .or_else(|| items.iter().find(|item| item.label == answer))
        .or_else(|| items.iter().find(|item| item.label.to_lowercase() == lower));

    if let Some(item) = found {
        return match &item.fault {
            Some(fault) => Err(Problem::refused(format!(
                "{} cannot be used: {fault}. If that is mended now, press Ctrl-C and start again",
                item.label
            ))),
            None => Ok(item.value.clone()),
        };
    }

    let advice = format!("type a number from 1 to {}, or a whole name", items.len());
    let has_answer = |item: &Item<T>| item.label.to_lowercase().contains(&lower);
    if answer.is_empty() {
        return Err(Problem::invalid(advice));
    }
    if !items.iter().any(has_answer) {
        return Err(Problem::invalid(format!(
            "nothing is called {}; {advice}",
            quoted(answer)
        )));
    }
    list(items, has_answer);
    Err(Problem::invalid("type one of these numbers"))
}
