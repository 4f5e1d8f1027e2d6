//! The options of a choice field. Those that cannot be used are listed too, so that the field can say why.

use crate::console::commands::Hint;
use crate::console::form::Field;
use crate::domain::type_choices::{Choice, Kind, TypeChoices};

/// Each option with what it stands for, or with why it cannot be chosen.
#[derive(Clone)]
pub struct Offers<T>(Vec<(String, Result<T, Hint>)>);

impl<T: Clone + 'static> Offers<T> {
    pub fn new() -> Self {
        Self(Vec::new())
    }

    pub fn add(&mut self, option: &str, value: T) {
        self.0.push((option.into(), Ok(value)));
    }

    /// Adds something that the controller has.
    pub fn add_choice(&mut self, all: &TypeChoices, kind: Kind, choice: &Choice, fault: Option<Hint>, value: T) {
        let label = choice.label(all.of_kind(kind));
        self.0.push(match fault {
            Some(fault) => (format!("{label} · {}, cannot be used", choice.detail), Err(fault)),
            None => (format!("{label} · {}", choice.detail), Ok(value)),
        });
    }

    /// Those that can be chosen come first.
    pub fn options(&self) -> Vec<String> {
        let (usable, others): (Vec<_>, Vec<_>) = self.0.iter().partition(|(_, value)| value.is_ok());
        usable
            .into_iter()
            .chain(others)
            .map(|(option, _)| option.clone())
            .collect()
    }

    pub fn option_of(&self, is_wanted: impl Fn(&T) -> bool) -> Option<&str> {
        let found = self.0.iter().find(|(_, value)| value.as_ref().is_ok_and(&is_wanted));
        found.map(|(option, _)| option.as_str())
    }

    pub fn get(&self, option: &str) -> Result<T, Hint> {
        let found = self.0.iter().find(|(own, _)| own == option);
        found.map_or_else(|| Err("a choice is required".into()), |(_, value)| value.clone())
    }

    /// A field for one of them.
    pub fn field(self, key: &str, label: &str) -> Field {
        Field::choice(key, label, self.options()).check(move |option| self.get(option).map(drop))
    }
}
