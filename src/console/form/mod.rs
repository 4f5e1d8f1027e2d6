//! A form: labelled fields that the operator fills in, each with a hint and an error. It does no I/O.
//!
//! Build a [`Form`] from [`Field`]s, say what happens to its answers in a [`FormHandler`], and open both:
//!
//! ```ignore
//! struct Rename;
//!
//! impl FormHandler for Rename {
//!     fn submitted(&mut self, form: &mut Form, context: &mut FormContext) {
//!         context.app.tell(Ok(format!("renamed to {}", form.text("name"))));
//!         context.close();
//!     }
//! }
//!
//! let name = Field::text("name", "Name").required().hint("a host name, such as web07");
//! app.open_form(Form::new("Rename", "save", vec![name]), Rename);
//! ```
//!
//! A form opens on top of everything else. A dialog under it stays open, and shows again when the form closes.
//! For several steps, the handler assigns the next step to `*form`. A form with no fields asks for a confirmation,
//! which only `y` gives.

mod field;
mod handler;
mod input;
mod labelled;
mod picker;
#[cfg(test)]
mod tests;

pub use self::field::{Field, Widget};
pub use self::handler::{FormContext, FormHandler, FormTag, OpenForm, Ticket};
pub use self::labelled::Labelled;
pub use self::picker::Picker;
use super::commands::CommandResult;
use super::keys::Direction;
use super::style::{Fact, Text};

pub struct Form {
    pub title: String,
    /// What submitting does, such as "save". The key bar shows it.
    pub verb: &'static str,
    /// Shown above the fields.
    pub intro: Vec<Fact>,
    /// Shown under the fields, and stays in place while they scroll.
    pub summary: Vec<Fact>,
    /// A message that belongs to no field, such as a refusal from the engine. The next edit clears it.
    pub message: Option<Text>,
    /// What the form waits for, such as "saving…". While this is set, the form can only be closed.
    pub waiting_for: Option<&'static str>,
    /// How far a form with no fields is scrolled. Other forms scroll to the field in focus.
    pub scroll: usize,
    fields: Vec<Field>,
    focus: usize,
}

impl Form {
    pub fn new(title: impl Into<String>, verb: &'static str, fields: Vec<Field>) -> Self {
        Self {
            title: title.into(),
            verb,
            intro: Vec::new(),
            summary: Vec::new(),
            message: None,
            waiting_for: None,
            scroll: 0,
            fields,
            focus: 0,
        }
    }

    pub fn fields(&self) -> &[Field] {
        &self.fields
    }

    /// The index of the field that gets the keys.
    pub fn focus(&self) -> usize {
        self.focus
    }

    pub fn field(&self, key: &str) -> Option<&Field> {
        self.fields.iter().find(|field| field.key == key)
    }

    /// What a text, number, password or choice field holds. Empty if it is blank, or the form has no such field.
    pub fn text(&self, key: &str) -> &str {
        self.field(key).map_or("", Field::value)
    }

    /// What is chosen in a field of choices, in the order of its options.
    pub fn chosen(&self, key: &str) -> Vec<&str> {
        self.field(key).map(Field::chosen).unwrap_or_default()
    }

    pub fn is_yes(&self, key: &str) -> bool {
        self.field(key).is_some_and(Field::is_yes)
    }

    /// Shows an error under a field, and moves to that field. It stays until the field is edited or left.
    pub fn set_error(&mut self, key: &str, error: impl Into<String>) {
        if let Some(index) = self.fields.iter().position(|field| field.key == key) {
            self.fields[index].error = Some(error.into());
            self.focus = index;
        }
    }

    fn focused_mut(&mut self) -> Option<&mut Field> {
        self.fields.get_mut(self.focus)
    }

    fn is_on_last_field(&self) -> bool {
        self.focus + 1 >= self.fields.len()
    }

    /// A blank field gets no error yet, since the operator may only be passing through it.
    fn move_focus(&mut self, direction: Direction) {
        let Some(field) = self.focused_mut() else { return };
        if !field.is_blank() {
            field.validate();
        }
        self.focus = direction.cycle(self.focus, self.fields.len());
    }

    /// Checks every field, and moves to the first that is wrong.
    fn validate(&mut self) -> CommandResult {
        self.fields.iter_mut().for_each(Field::validate);

        let Some(index) = self.fields.iter().position(|field| field.error.is_some()) else {
            return Ok(());
        };
        self.focus = index;
        let field = &self.fields[index];
        Err(format!(
            "{}: {}",
            field.label,
            field.error.as_deref().unwrap_or_default()
        ))
    }
}
