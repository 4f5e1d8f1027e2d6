//! Declares string types whose every value has passed a check.

use super::text::quoted;
use super::{Problem, Result};

/// Declares a string type that can be made only by parsing. `check` refuses the text, or returns its normal form.
macro_rules! checked_text {
    ($(#[$doc:meta])* $name:ident, $check:expr) => {
        $(#[$doc])*
        #[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name(String);

        $crate::domain::serde_as_text!($name);

        impl std::str::FromStr for $name {
            type Err = $crate::domain::Problem;

            fn from_str(text: &str) -> $crate::domain::Result<Self> {
                $check(text.trim()).map(Self)
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.write_str(&self.0)
            }
        }

        impl std::ops::Deref for $name {
            type Target = str;

            fn deref(&self) -> &str {
                &self.0
            }
        }
    };
}
pub(crate) use checked_text;

/// Accepts letters, digits, `_` and the characters in `others`, which may not come first. `what` names it in the error.
pub(super) fn word(text: &str, others: &str, what: &str) -> Result<String> {
    const MAX_LENGTH: usize = 200;
    let is_plain = |c: char| c.is_ascii_alphanumeric() || c == '_';
    let is_allowed = |c: char| is_plain(c) || others.contains(c);

    if text.starts_with(is_plain) && text.len() <= MAX_LENGTH && text.chars().all(is_allowed) {
        return Ok(text.into());
    }

    let rule = format!("start with a letter or digit, and use at most {MAX_LENGTH} letters, digits and _{others}");
    Err(Problem::invalid(format!("{} is not {what}; {rule}", quoted(text))))
}
