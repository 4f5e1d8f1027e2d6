//! A survey's rules for the variables of a launch, in AWX's own sentences.

use serde_json::{Map, Value};

type Variables = Map<String, Value>;

/// Moves the survey's answers out of `given` and fills in defaults, or says what is wrong with them.
pub fn take_answers(survey: &[Value], given: &mut Variables) -> Result<Variables, Vec<String>> {
    let (mut answers, mut problems) = (Variables::new(), Vec::new());
    for question in survey {
        let name = question["variable"]
            .as_str()
            .expect("a survey question names its variable");
        let answer = given.remove(name);
        match &answer {
            Some(answer) => problems.extend(problem(question, name, answer)),
            None if question["required"] == true => problems.push(format!("'{name}' value missing")),
            None => {}
        }
        if let Some(value) = answer.or_else(|| question.get("default").filter(|value| *value != "").cloned()) {
            answers.insert(
                name.into(),
                if question["type"] == "password" {
                    "$encrypted$".into()
                } else {
                    value
                },
            );
        }
    }
    if problems.is_empty() {
        Ok(answers)
    } else {
        Err(problems)
    }
}

fn problem(question: &Value, name: &str, answer: &Value) -> Option<String> {
    let shown = answer.as_str().map_or_else(|| answer.to_string(), Into::into);
    let expected = |what: &str| Some(format!("Value {shown} for '{name}' expected to be {what}."));
    let (min, max) = (question["min"].as_i64(), question["max"].as_i64());
    let out_of_range = |size: i64, note: &str| match (min, max) {
        (Some(min), _) if size < min => Some(format!(
            "'{name}' value {shown} is too small ({note}must be at least {min})."
        )),
        (_, Some(max)) if size > max => Some(format!(
            "'{name}' value {shown} is too large (must be no more than {max})."
        )),
        _ => None,
    };
    match question["type"].as_str().unwrap_or("text") {
        "integer" => answer
            .as_i64()
            .map_or_else(|| expected("an integer"), |number| out_of_range(number, "")),
        "multiplechoice" => unknown_choice(question, name, answer),
        "multiselect" => match answer.as_array() {
            Some(items) => items.iter().find_map(|item| unknown_choice(question, name, item)),
            None => Some(format!("'{name}' value is expected to be a list.")),
        },
        "text" | "textarea" | "password" => match answer.as_str().map(|text| text.chars().count() as i64) {
            Some(length) => out_of_range(length, &format!("length is {length} ")),
            None => expected("a string"),
        },
        other => panic!("the stand-in has no survey question of type {other:?}"),
    }
}

fn unknown_choice(question: &Value, name: &str, answer: &Value) -> Option<String> {
    let choices: Vec<&str> = match &question["choices"] {
        Value::String(lines) => lines.lines().collect(),
        list => list
            .as_array()
            .into_iter()
            .flatten()
            .filter_map(Value::as_str)
            .collect(),
    };
    if answer.as_str().is_some_and(|answer| choices.contains(&answer)) {
        return None;
    }

    let shown = answer.as_str().map_or_else(|| answer.to_string(), Into::into);
    Some(format!(
        "Value {shown} for '{name}' expected to be one of ['{}'].",
        choices.join("', '")
    ))
}
