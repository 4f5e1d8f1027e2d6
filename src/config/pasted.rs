//! Finds the damage that copying from a web page or a word processor does to a file. A parser's error does not name it.

/// Text to append to a syntax error. It is empty if the file shows no such damage.
pub fn hint(text: &str) -> String {
    for (index, line) in text.lines().enumerate() {
        if let Some(damage) = damage_in(line) {
            return format!("; line {} {damage}", index + 1);
        }
    }
    String::new()
}

fn damage_in(line: &str) -> Option<&'static str> {
    let content = line.trim_start();

    if content.starts_with('#') {
        None
    } else if content.starts_with("```") {
        Some("is a Markdown fence, so remove it")
    } else if line.contains(['\u{a0}', '\u{202f}', '\u{200b}']) {
        Some("holds a no-break or invisible space, so retype it")
    } else if line.contains(['‘', '’', '“', '”']) {
        Some("holds curly quotes, so retype them")
    } else {
        None
    }
}
