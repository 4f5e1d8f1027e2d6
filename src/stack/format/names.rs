//! Checks the names that a stack declares.

use crate::domain::text::quoted;
use crate::stack::document::{Checked, Place};

/// Returns `name` if Terraform allows it as a name.
pub fn identifier<'a>(name: &'a str, place: &Place) -> Checked<&'a str> {
    let starts_well = name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_');
    if starts_well && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_' || c == '-') {
        return Ok(name);
    }

    let name = quoted(name);
    Err(place.note(format!(
        "{name} cannot be a name; use letters, digits, _ and -, and start with a letter"
    )))
}

/// Adds `name` to `names`, unless it is there already or cannot be a name.
pub fn declare<'a>(names: &mut Vec<&'a str>, name: &'a str, place: &Place) -> Checked<()> {
    identifier(name, place)?;
    if names.contains(&name) {
        return Err(place.note(format!("`{name}` is declared twice; rename or remove one")));
    }

    names.push(name);
    Ok(())
}
