//! One field of a form: its kind, what it holds, and what it allows.

use tui_input::Input;

use super::picker::Picker;
use crate::console::commands::CommandResult;

/// Says what is wrong with a value, and what is allowed instead.
type Check = Box<dyn Fn(&str) -> CommandResult>;

pub enum Widget {
    Text(Input),
    Number(Input),
    /// Its characters are never drawn.
    Password(Input),
    /// One choice, or several.
    Choice(Picker),
    YesNo(bool),
}

pub struct Field {
    /// The name by which the form's handler asks for the value.
    pub key: String,
    pub label: String,
    /// Shown while the field has the focus.
    pub hint: String,
    /// Shown while the field is blank, such as what applies then.
    pub placeholder: String,
    pub is_required: bool,
    pub widget: Widget,
    pub error: Option<String>,
    check: Option<Check>,
}

/// Building a field.
impl Field {
    fn new(key: &str, label: &str, widget: Widget) -> Self {
        Self {
            key: key.into(),
            label: label.into(),
            hint: String::new(),
            placeholder: String::new(),
            is_required: false,
            widget,
            error: None,
            check: None,
        }
    }

    pub fn text(key: &str, label: &str) -> Self {
        Self::new(key, label, Widget::Text(Input::default()))
    }

    /// Takes any number. To allow only some, add a `check`.
    pub fn number(key: &str, label: &str) -> Self {
        Self::new(key, label, Widget::Number(Input::default()))
    }

    pub fn password(key: &str, label: &str) -> Self {
        Self::new(key, label, Widget::Password(Input::default()))
    }

    /// One of `options`. Typing narrows the list.
    pub fn choice(key: &str, label: &str, options: Vec<String>) -> Self {
        Self::new(key, label, Widget::Choice(Picker::new(options, false)))
    }

    /// Any number of `options`. Typing narrows the list.
    pub fn multiple_choice(key: &str, label: &str, options: Vec<String>) -> Self {
        Self::new(key, label, Widget::Choice(Picker::new(options, true)))
    }

    pub fn yes_no(key: &str, label: &str, is_yes: bool) -> Self {
        Self::new(key, label, Widget::YesNo(is_yes))
    }

    pub fn hint(mut self, hint: impl Into<String>) -> Self {
        self.hint = hint.into();
        self
    }

    pub fn placeholder(mut self, placeholder: impl Into<String>) -> Self {
        self.placeholder = placeholder.into();
        self
    }

    /// The form cannot be submitted while this field is blank.
    pub fn required(mut self) -> Self {
        self.is_required = true;
        if let Widget::Choice(picker) = &mut self.widget {
            picker.require();
        }
        self
    }

    /// Fills in a text, or chooses an option. In a multiple choice, each call chooses one more.
    pub fn with_value(mut self, value: &str) -> Self {
        match &mut self.widget {
            Widget::Text(input) | Widget::Number(input) | Widget::Password(input) => *input = Input::new(value.into()),
            Widget::Choice(picker) => picker.choose(value),
            Widget::YesNo(_) => {}
        }
        self
    }

    /// Checks a value that is not blank, when the operator leaves the field or submits the form.
    pub fn check(mut self, check: impl Fn(&str) -> CommandResult + 'static) -> Self {
        self.check = Some(Box::new(check));
        self
    }
}

/// Reading a field.
impl Field {
    /// The text or the choice. Spaces at the ends are dropped, except from a password.
    pub fn value(&self) -> &str {
        match &self.widget {
            Widget::Text(input) | Widget::Number(input) => input.value().trim(),
            Widget::Password(input) => input.value(),
            Widget::Choice(picker) => picker.chosen().next().unwrap_or_default(),
            Widget::YesNo(true) => "yes",
            Widget::YesNo(false) => "no",
        }
    }

    pub fn chosen(&self) -> Vec<&str> {
        match &self.widget {
            Widget::Choice(picker) => picker.chosen().collect(),
            _ => Vec::new(),
        }
    }

    pub fn is_yes(&self) -> bool {
        matches!(self.widget, Widget::YesNo(true))
    }

    pub fn is_blank(&self) -> bool {
        self.value().is_empty()
    }

    pub(super) fn validate(&mut self) {
        self.error = self.find_mistake().err();
    }

    fn find_mistake(&self) -> CommandResult {
        if self.is_blank() {
            return match &self.widget {
                _ if !self.is_required => Ok(()),
                Widget::Choice(_) => Err("a choice is required".into()),
                _ => Err("an answer is required".into()),
            };
        }

        // The field's own check comes first, because its message can say which numbers are allowed.
        if let Some(check) = &self.check {
            check(self.value())?;
        }
        if matches!(self.widget, Widget::Number(_)) && !self.value().parse().is_ok_and(f64::is_finite) {
            return Err("must be a number".into());
        }
        Ok(())
    }
}
