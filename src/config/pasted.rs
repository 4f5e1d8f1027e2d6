//! What copying from a web page or a word processor does to a file, which a parser's own message hides.

/// Words to add to a syntax error. Empty if the text shows no such damage.
pub fn hint(text: &str) -> String {
    let damage = |line: &str| match line.trim_start() {
        comment if comment.starts_with('#') => None,
        fence if fence.starts_with("```") => Some("is a Markdown fence, so remove it"),
        _ if line.contains(['\u{a0}', '\u{202f}', '\u{200b}']) => {
            Some("holds a no-break or invisible space, so retype it")
        }
        _ if line.contains(['‘', '’', '“', '”']) => Some("holds curly quotes, so retype them"),
        _ => None,
    };
    let found = text
        .lines()
        .zip(1..)
        .find_map(|(line, number)| Some(format!("; line {number} {}", damage(line)?)));
    found.unwrap_or_default()
}
