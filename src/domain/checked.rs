//! Text types whose every value has passed a check.

use super::text::quoted;
use super::{Problem, Result};

/// Declares text that can only be made by `check`, which gives its plain form.
macro_rules! checked_text {
    ($(#[$doc:meta])* $name:ident, $check:expr) => {
        $(#[$doc])*
        #[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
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

/// Letters, digits, `_` and the `others`, which may not come first.
pub(super) fn word(text: &str, others: &str, what: &str) -> Result<String> {
    const LONGEST: usize = 200;
    let is_plain = |c: char| c.is_ascii_alphanumeric() || c == '_';
    if text.starts_with(is_plain) && text.len() <= LONGEST && text.chars().all(|c| is_plain(c) || others.contains(c)) {
        return Ok(text.into());
    }
    let rule = format!("start with a letter or digit, and use at most {LONGEST} letters, digits and _{others}");
    Err(Problem::invalid(format!("{} is not {what}; {rule}", quoted(text))))
}
