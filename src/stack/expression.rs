//! What can be told of a Terraform expression from its text, without parsing the language.

use std::sync::LazyLock;

use regex::Regex;

#[expect(clippy::unwrap_used, reason = "every pattern is a constant that the tests use")]
pub fn pattern(text: &str) -> Regex {
    Regex::new(text).unwrap()
}

/// Quoted text comes first, so that a name inside it is passed over.
static MENTION: LazyLock<Regex> =
    LazyLock::new(|| pattern(r#""(?:\\.|[^"\\])*"|(?:^|[^[:word:]."-])(var|module|each|count)\.([[:word:]-]+)"#));
/// A whole quoted text, a bracket, or a quote that is never closed.
static BRACKET: LazyLock<Regex> = LazyLock::new(|| pattern(r#""(?:\\.|[^"\\])*"|[\[\](){}"]"#));

/// What starts a comment or a heredoc that lasts until a line ends.
const NEEDS_LINE_END: [&str; 3] = ["#", "//", "<<"];
/// What starts a block comment or a template.
const NESTED_SYNTAX: [&str; 3] = ["/*", "${", "%{"];

/// A name that an expression refers to, such as `module.net`.
pub struct Mention<'a> {
    /// `var`, `module`, `each` or `count`.
    pub root: &'a str,
    pub name: &'a str,
}

impl Mention<'_> {
    /// Whether it names the current item of a repeated module.
    pub fn is_repetition(&self) -> bool {
        matches!((self.root, self.name), ("each", "key" | "value") | ("count", "index"))
    }

    /// Whether the stack file must declare the name.
    pub fn needs_declaration(&self) -> bool {
        matches!(self.root, "var" | "module")
    }
}

pub fn mentions(expression: &str) -> impl Iterator<Item = Mention<'_>> {
    MENTION.captures_iter(expression).filter_map(|found| {
        Some(Mention {
            root: found.get(1)?.as_str(),
            name: found.get(2)?.as_str(),
        })
    })
}

fn contains_any(expression: &str, parts: &[&str]) -> bool {
    parts.iter().any(|part| expression.contains(part))
}

/// Whether it has no comment, heredoc or template. With one, only the tool can tell which words and brackets count.
pub fn is_simple(expression: &str) -> bool {
    !contains_any(expression, &NESTED_SYNTAX) && !contains_any(expression, &NEEDS_LINE_END)
}

/// Whether a `for` in the expression has a variable of this name.
pub fn has_loop_variable(expression: &str, name: &str) -> bool {
    expression.contains(&format!("{name} in ")) || expression.contains(&format!("for {name},"))
}

/// Whether its brackets and quotes pair up.
pub fn is_balanced(expression: &str) -> bool {
    let mut awaited = Vec::new();
    for found in BRACKET.find_iter(expression) {
        match found.as_str() {
            "(" => awaited.push(")"),
            "[" => awaited.push("]"),
            "{" => awaited.push("}"),
            closing @ (")" | "]" | "}") if awaited.last() == Some(&closing) => {
                awaited.pop();
            }
            ")" | "]" | "}" | "\"" => return false,
            _quoted_text => {}
        }
    }
    awaited.is_empty()
}

/// Ends the line if a comment or a heredoc in the expression would swallow the bracket that comes after it.
pub fn closable(expression: &str) -> String {
    if contains_any(expression, &NEEDS_LINE_END) {
        return format!("{expression}\n");
    }
    expression.to_owned()
}
