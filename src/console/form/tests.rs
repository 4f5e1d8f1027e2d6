//! Tests of what keys do to a form.

use crossterm::event::{KeyCode, KeyEvent};

use super::input::Intent;
use super::{Field, Form};
use crate::console::commands::Hint;

/// Presses each key, and returns what the last one gave. `↓` is the down key.
fn press(form: &mut Form, keys: &str) -> Result<Intent, Hint> {
    let mut last = Ok(Intent::Nothing);
    for key in keys.chars() {
        let code = match key {
            '\n' => KeyCode::Enter,
            '\t' => KeyCode::Tab,
            '\x1b' => KeyCode::Esc,
            '↓' => KeyCode::Down,
            other => KeyCode::Char(other),
        };
        last = form.handle_key(KeyEvent::from(code), 0);
    }
    last
}

fn form_of(fields: Vec<Field>) -> Form {
    Form::new("Test", "save", fields)
}

fn options() -> Vec<String> {
    ["web-old", "web", "db", "Mail relay"].map(String::from).into()
}

#[test]
fn a_wrong_field_stops_the_submit_and_gets_the_focus() {
    let mut form = form_of(vec![
        Field::text("name", "Name").required(),
        Field::number("size", "Size"),
    ]);

    assert_eq!(press(&mut form, "\tbig\n"), Err("Name: an answer is required".into()));
    assert_eq!(form.focus(), 0);
    assert_eq!(press(&mut form, " a \n\n"), Err("Size: must be a number".into()));
    assert_eq!(form.text("name"), "a");
}

#[test]
fn typing_narrows_a_choice_and_a_whole_name_wins() {
    for (keys, chosen) in [
        ("web\n", "web"),
        ("we\n", "web-old"),
        ("L R\n", "Mail relay"),
        ("↓↓\n", "db"),
    ] {
        let mut form = form_of(vec![Field::choice("group", "Group", options()).required()]);

        assert_eq!(press(&mut form, keys), Ok(Intent::Submit));
        assert_eq!(form.text("group"), chosen, "{keys:?}");
    }
}

#[test]
fn a_search_with_no_match_chooses_nothing_and_esc_clears_it_before_it_closes() {
    let mut form = form_of(vec![Field::choice("group", "Group", options()).with_value("db")]);

    assert!(press(&mut form, "zzz\n").is_err());
    assert_eq!(press(&mut form, "\x1b"), Ok(Intent::Nothing));
    assert_eq!(press(&mut form, "\x1b"), Ok(Intent::Dismiss));
    assert_eq!(form.text("group"), "db");
}

#[test]
fn an_optional_choice_stays_blank_when_it_is_passed() {
    let mut form = form_of(vec![Field::choice("group", "Group", options())]);

    assert_eq!(press(&mut form, "\n"), Ok(Intent::Submit));
    assert_eq!(form.text("group"), "");
}

#[test]
fn space_turns_options_on_and_off() {
    let groups = Field::multiple_choice("groups", "Groups", options()).with_value("web");
    let mut form = form_of(vec![groups, Field::yes_no("check", "Check", false)]);

    press(&mut form, " db mail \t ").unwrap();

    assert_eq!(form.chosen("groups"), ["db", "Mail relay"]);
    assert!(form.is_yes("check"));
}

#[test]
fn a_paste_stays_in_its_field_and_is_taken_whole_or_not_at_all() {
    let mut form = form_of(vec![
        Field::password("password", "Password"),
        Field::text("next", "Next"),
    ]);

    form.paste(" one\ntwo \n").unwrap();
    assert!(form.paste(&"x".repeat(9000)).is_err());

    assert_eq!((form.text("password"), form.focus()), (" one two ", 0));
}

#[test]
fn only_y_confirms_a_form_with_no_fields() {
    let mut form = form_of(Vec::new());

    assert!(press(&mut form, "\n").is_err());
    assert_eq!(press(&mut form, "y"), Ok(Intent::Submit));

    form.waiting_for = Some("saving…");
    assert_eq!(press(&mut form, "y"), Ok(Intent::Nothing));
}
