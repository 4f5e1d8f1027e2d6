//! The `--filter` flag that every list takes.

use clap::Args;

use crate::app::lists;
use crate::protocol::filter::Searchable;

#[derive(Args)]
pub struct FilterArg {
    /// Show only matching rows: a word matches any column, FIELD:TEXT matches one, and ! in front negates
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    filter: Option<String>,
}

impl FilterArg {
    pub fn text(&self) -> Option<&str> {
        self.filter.as_deref()
    }

    pub fn apply<T: Searchable>(&self, rows: Vec<T>) -> Vec<T> {
        lists::matching(rows, self.text())
    }

    /// What to say of an empty list of `T`. With no filter, that is `unfiltered`.
    pub fn if_empty<T: Searchable>(&self, unfiltered: &str) -> String {
        match &self.filter {
            Some(_) => format!("nothing matches the filter; its fields are {}", T::FIELDS.join(", ")),
            None => unfiltered.into(),
        }
    }
}
