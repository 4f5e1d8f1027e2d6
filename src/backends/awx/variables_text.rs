//! Sets some variables in the YAML or JSON text that AWX keeps for a host, and leaves the rest of the text as it is.
//!
//! Parsing the text and printing it again would lose its comments. It would also change values, because AWX reads
//! YAML 1.1, in which `no` is false and `010` is eight.

use std::ops::Range;

use serde_json::Value;
use serde_saphyr::granit_parser::{ScalarStyle, Scanner, StrInput, Token, TokenType};

use super::wire::parse_variables;
use crate::domain::text::joined;
use crate::domain::variables::Variables;
use crate::domain::{Result, yaml};
use crate::net::upstream::unexpected_reply;

/// One variable in the text.
struct Entry {
    /// None until its key has been read.
    name: Option<String>,
    /// From the start of its key to the end of its value.
    place: Range<usize>,
    /// Whether it ends in a `|` or `>` text, whose value would change if a line end were put after it.
    ends_in_block_text: bool,
}

/// Where the variables and the comments of a text are, in bytes.
#[derive(Default)]
struct Layout {
    /// Whether the variables stand between braces, as in JSON.
    has_braces: bool,
    /// Just after the opening brace, if there is one.
    inside: usize,
    entries: Vec<Entry>,
    comments: Vec<Range<usize>>,
    /// How many mappings and lists are open at the last token that was read.
    depth: usize,
}

impl Layout {
    fn of(text: &str) -> Option<Self> {
        let mut layout = Self::default();
        for token in Scanner::new(StrInput::new(text)) {
            layout.read(&token.ok()?, text)?;
        }
        Some(layout)
    }

    fn read(&mut self, token: &Token, text: &str) -> Option<()> {
        let kind = token.token_type();
        let outer_depth = self.depth;
        match kind {
            TokenType::BlockMappingStart { .. }
            | TokenType::BlockSequenceStart { .. }
            | TokenType::FlowMappingStart { .. }
            | TokenType::FlowSequenceStart { .. } => self.depth += 1,
            TokenType::BlockEnd { .. } | TokenType::FlowMappingEnd { .. } | TokenType::FlowSequenceEnd { .. } => {
                self.depth = self.depth.checked_sub(1)?;
            }
            _ => {}
        }

        let place = token.span().byte_range()?;
        let written = text.get(place.clone())?.trim_end();
        match kind {
            TokenType::Comment { .. } => self.comments.push(place.start..place.start + written.len()),
            TokenType::FlowMappingStart { .. } if outer_depth == 0 => {
                self.has_braces = true;
                self.inside = place.start + 1;
            }
            TokenType::Key { .. } if outer_depth == 1 => self.entries.push(Entry {
                name: None,
                place: place.start..place.start,
                ends_in_block_text: false,
            }),
            TokenType::FlowEntry { .. } if outer_depth == 1 => {}
            // The span of the colon after a key is empty.
            TokenType::Value { .. } if text.get(place.start..)?.starts_with(':') => {
                self.entries.last_mut()?.extend(kind, place.start, ":");
            }
            _ if outer_depth == 0 || self.depth == 0 || written.is_empty() => {}
            _ => self.entries.last_mut()?.extend(kind, place.start, written),
        }
        Some(())
    }

    fn comments_in<'a>(&'a self, text: &'a str, place: Range<usize>) -> impl Iterator<Item = &'a str> {
        let inside = self
            .comments
            .iter()
            .filter(move |comment| place.contains(&comment.start));
        inside.filter_map(|comment| text.get(comment.clone()))
    }

    fn entry_text(&self, name: &str, value: &Value) -> String {
        let key = if self.has_braces { yaml::string } else { yaml::key };
        format!("{}: {}", key(name), yaml::inline(value))
    }

    /// What starts a line of the mapping.
    fn new_line(&self, text: &str) -> String {
        let before = self.entries.first().and_then(|first| text.get(..first.place.start));
        let indent = before.and_then(|before| before.rsplit('\n').next()).unwrap_or_default();
        let line_end = if text.contains("\r\n") { "\r\n" } else { "\n" };
        format!("{line_end}{}", " ".repeat(indent.len()))
    }

    /// Where new variables go, and their text.
    fn insertion(&self, text: &str, added: &[String]) -> Option<(usize, String)> {
        let new_line = self.new_line(text);
        let lines = joined(added, &new_line);

        Some(match self.entries.last() {
            None if self.has_braces => (self.inside, joined(added, ", ")),
            Some(last) if self.has_braces => (last.place.end, format!(", {}", joined(added, ", "))),
            None if text.is_empty() => (0, lines),
            None => (text.len(), format!("{new_line}{lines}")),
            Some(last) if last.ends_in_block_text => (self.entries.first()?.place.start, format!("{lines}{new_line}")),
            Some(last) => {
                let rest = text.get(last.place.end..)?;
                let line_end = last.place.end + rest.find(['\r', '\n']).unwrap_or(rest.len());
                (line_end, format!("{new_line}{lines}"))
            }
        })
    }
}

impl Entry {
    /// Takes in the next token of its key or its value.
    fn extend(&mut self, kind: &TokenType, start: usize, written: &str) {
        self.ends_in_block_text = false;
        let length = match kind {
            TokenType::Scalar { style, value, .. } => {
                self.name.get_or_insert_with(|| value.to_string());
                self.ends_in_block_text = matches!(style, ScalarStyle::Literal { .. } | ScalarStyle::Folded { .. });
                written.len()
            }
            TokenType::Alias { .. } | TokenType::Anchor { .. } | TokenType::Tag { .. } => written.len(),
            // Any other token is one character of punctuation, though its span may take in a comment after it.
            _ => 1,
        };
        self.place.end = start + length;
    }
}

/// The text with these variables set. None if that cannot be done without changing another variable.
pub fn edited(text: &str, changes: &Variables) -> Option<String> {
    let layout = Layout::of(text)?;
    let new_line = layout.new_line(text);

    let mut edits = Vec::new();
    let mut added = Vec::new();
    for (name, value) in changes {
        let written = layout.entry_text(name, value);
        let Some(entry) = layout.entries.iter().find(|entry| entry.name.as_ref() == Some(name)) else {
            added.push(written);
            continue;
        };

        // The comments inside the old value move to the lines above the new one.
        let comments = layout.comments_in(text, entry.place.clone());
        edits.push((entry.place.clone(), joined(comments.chain([&*written]), &new_line)));
    }
    if !added.is_empty() {
        let (at, written) = layout.insertion(text, &added)?;
        edits.push((at..at, written));
    }

    edits.sort_by_key(|(place, _)| (place.start, place.end));
    let mut result = String::new();
    let mut copied = 0;
    for (place, written) in edits {
        result += text.get(copied..place.start)?;
        result += &written;
        copied = place.end;
    }
    result += text.get(copied..)?;

    // This fails if, for example, another variable is an alias of one that was replaced.
    let mut expected = parse_variables(text);
    expected.extend(changes.clone());
    (parse_variables(&result) == expected).then_some(result)
}

/// For a text that cannot be edited: a new one from its `current` values, and a remark on what became of its comments.
pub fn rewritten(text: &str, mut current: Variables, changes: Variables) -> Result<(String, Option<String>)> {
    let layout = Layout::of(text);
    // A proxy's `{}` must not be taken for the host's variables, since writing it would delete them.
    if current.is_empty() && layout.as_ref().is_none_or(|layout| !layout.entries.is_empty()) {
        return Err(unexpected_reply(
            "the controller gave no values for the host's variables; check that they are valid YAML there",
        ));
    }

    let comments: Vec<&str> = match &layout {
        Some(layout) => layout.comments_in(text, 0..text.len()).collect(),
        None => Vec::new(),
    };
    let fate = match &layout {
        None if text.contains('#') => Some("any comments among them were lost"),
        _ if comments.is_empty() => None,
        _ => Some("their comments are now at the top"),
    };

    current.extend(changes);
    let entries = current
        .iter()
        .map(|(name, value)| format!("{}: {}", yaml::key(name), yaml::inline(value)));
    let lines = comments.into_iter().map(str::to_owned).chain(entries);
    let remark = fate.map(|fate| format!("the host's variables had to be written anew, and {fate}"));
    Ok((joined(lines, "\n"), remark))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn with_rack(text: &str) -> Option<String> {
        edited(text, &Variables::from_iter([("rack".into(), json!("r7"))]))
    }

    #[test]
    fn only_the_variable_that_is_set_changes() {
        for (before, after) in [
            ("", "rack: \"r7\""),
            ("---", "---\nrack: \"r7\""),
            ("# é\n", "# é\n\nrack: \"r7\""),
            ("---\na: no # é\n# end", "---\na: no # é\nrack: \"r7\"\n# end"),
            ("é: 010\r\nb: 1\r\n", "é: 010\r\nb: 1\r\nrack: \"r7\"\r\n"),
            ("  a: 1\n...", "  a: 1\n  rack: \"r7\"\n..."),
            ("a:\n  rack: r1", "a:\n  rack: r1\nrack: \"r7\""),
            ("# top\na: |\n  # text", "# top\nrack: \"r7\"\na: |\n  # text"),
            ("rack: r1   # old\nb: 2", "rack: \"r7\"   # old\nb: 2"),
            ("'rack': 'r1' # old\nb: 2", "rack: \"r7\" # old\nb: 2"),
            ("rack: # none\n\n# on b\nb: 2", "rack: \"r7\" # none\n\n# on b\nb: 2"),
            ("rack:\n- r1 # one\n- r2\nb: 2", "# one\nrack: \"r7\"\nb: 2"),
            ("rack: [r1, {a: 1}] # two\nb: 2", "rack: \"r7\" # two\nb: 2"),
            ("rack: >\n  r1\n\nb: 2", "rack: \"r7\"\n\nb: 2"),
            ("{}", r#"{"rack": "r7"}"#),
            (r#"{"z": 1.0, "a": [1]}"#, r#"{"z": 1.0, "a": [1], "rack": "r7"}"#),
            (r#"{"rack":{"a":1},"z":1}"#, r#"{"rack": "r7","z":1}"#),
        ] {
            assert_eq!(with_rack(before).as_deref(), Some(after), "{before:?}");
        }
    }

    #[test]
    fn a_text_that_cannot_be_edited_is_written_anew_with_its_comments() {
        let text = "rack: &here r1 # moved in May\nspare: *here";
        assert_eq!(with_rack(text), None);

        let values = |value| serde_json::from_value::<Variables>(value).unwrap();
        let changes = values(json!({"rack": "r7"}));
        let (written, remark) = rewritten(text, values(json!({"rack": "r1", "spare": "r1"})), changes.clone()).unwrap();
        assert_eq!(written, "# moved in May\nrack: \"r7\"\nspare: \"r1\"");
        assert!(remark.unwrap().contains("comments are now at the top"));

        assert!(rewritten(text, Variables::new(), changes).is_err());
    }
}
