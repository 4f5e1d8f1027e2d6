//! Finds the cause of a failure in what the tool printed.

use crate::domain::text::joined;

const ERROR_START: &str = "Error: ";

/// The first error with its explanation, on one line. With no error in the tool's usual form, the last line.
pub fn cause_in(printed: &str) -> Option<String> {
    first_error(printed).or_else(|| {
        let last_line = printed.lines().rfind(|line| !line.trim().is_empty());
        last_line.map(str::to_owned)
    })
}

/// An error is a title, then indented lines that quote the source, and then a paragraph of explanation.
fn first_error(printed: &str) -> Option<String> {
    let mut lines = printed.lines().skip_while(|line| !line.starts_with(ERROR_START));
    let title = lines.next()?.trim_start_matches(ERROR_START);

    let is_source = |line: &&str| line.is_empty() || line.starts_with(' ');
    let subject = match lines.clone().take_while(is_source).find_map(subject_of) {
        Some(subject) => format!(" in {subject}"),
        None => String::new(),
    };

    let explanation = lines
        .skip_while(is_source)
        .take_while(|line| !line.is_empty() && !line.starts_with(ERROR_START));
    let error = format!("{title}{subject}: {}", joined(explanation, " "));
    Some(error.trim_end_matches([':', ' ']).to_owned())
}

/// The resource or block that an error is about, from a line such as `  on main.tf.json line 5, in module.app:`.
fn subject_of(line: &str) -> Option<&str> {
    let line = line.trim();
    if let Some(rest) = line.strip_prefix("with ") {
        return rest.strip_suffix(',');
    }

    let (_file, block) = line.strip_prefix("on ")?.split_once(", in ")?;
    block.strip_suffix(':')
}
