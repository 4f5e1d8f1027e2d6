//! Splits the text of provision.ini into sections and keys, by the rules of Python's `configparser`, which Ansible uses.

use std::collections::BTreeMap;

use super::{KEYS, SECTION, on_line};
use crate::domain::{Problem, Result};

/// Its keys stand in for those that a section lacks.
const DEFAULTS: &str = "default";
/// Stands for the lines above the first header.
const NO_SECTION: &str = "";

pub struct Entry {
    pub line: usize,
    pub value: String,
}

/// The entries by lower-case key.
pub type Section = BTreeMap<String, Entry>;

#[derive(Default)]
struct Parser {
    /// By lower-case name.
    sections: BTreeMap<String, Section>,
    current: String,
    /// The line of the header `[provision]`, once it has been seen.
    own_header: Option<usize>,
    /// The indent of the last key in this section. A line with a deeper indent continues that key's value.
    key_indent: Option<usize>,
}

impl Parser {
    /// Other programs' sections may hold anything, and are passed over.
    fn is_in_our_section(&self) -> bool {
        [NO_SECTION, SECTION, DEFAULTS].contains(&self.current.as_str())
    }

    fn read_line(&mut self, text: &str, line: usize) -> Result<()> {
        // Joining two files leaves the second one's byte-order mark inside.
        let text = text.trim_start_matches('\u{feff}');
        let content = text.trim();
        if content.is_empty() || content.starts_with(['#', ';']) {
            return Ok(());
        }

        let indent = text.chars().take_while(|c| c.is_whitespace()).count();
        if self.key_indent.is_some_and(|above| indent > above) {
            return self.read_continuation(line);
        }
        if let Some((name, _)) = content.strip_prefix('[').and_then(|rest| rest.split_once(']')) {
            return self.read_header(name, line);
        }

        self.key_indent = Some(indent);
        self.read_setting(content, line)
    }

    fn read_continuation(&self, line: usize) -> Result<()> {
        if self.is_in_our_section() {
            return Err(on_line(
                line,
                "it is indented, so it would continue the value above; remove the indent",
            ));
        }
        Ok(())
    }

    fn read_header(&mut self, name: &str, line: usize) -> Result<()> {
        self.current = name.trim().to_lowercase();
        self.key_indent = None;

        if self.current == SECTION
            && let Some(first) = self.own_header.replace(line)
        {
            return Err(on_line(
                line,
                format!("[{SECTION}] is already on line {first}; keep only one"),
            ));
        }
        self.sections.entry(self.current.clone()).or_default();
        Ok(())
    }

    fn read_setting(&mut self, content: &str, line: usize) -> Result<()> {
        if !self.is_in_our_section() {
            return Ok(());
        }
        let Some((key, value)) = content.split_once(['=', ':']) else {
            return Err(on_line(line, "it is not a setting; write key=value"));
        };

        let key = key.trim().to_lowercase();
        let value = value.trim().replace("%%", "%");
        // A key that we do not know is not quoted, since it may be a part of the password.
        let name = KEYS.into_iter().find(|known| *known == key).unwrap_or("this key");

        let section = self.sections.entry(self.current.clone()).or_default();
        match section.insert(key, Entry { line, value }) {
            Some(first) => Err(on_line(
                line,
                format!("{name} is already set on line {}; keep only one", first.line),
            )),
            None => Ok(()),
        }
    }
}

fn sections(text: &str) -> Result<BTreeMap<String, Section>> {
    let mut parser = Parser::default();
    for (index, line) in text.replace("\r\n", "\n").split(['\n', '\r']).enumerate() {
        parser.read_line(line, index + 1)?;
    }
    Ok(parser.sections)
}

/// The keys that apply and have a value: those of `[provision]`, over those of `[DEFAULT]`.
pub fn keys(text: &str, warn: &mut impl FnMut(String)) -> Result<Section> {
    let mut sections = sections(text)?;
    let mut keys = sections.remove(DEFAULTS).unwrap_or_default();

    match (sections.remove(NO_SECTION), sections.remove(SECTION)) {
        (None, Some(own)) => keys.extend(own),
        (Some(loose), None) => {
            warn(format!("there is no [{SECTION}] line; add it at the top"));
            keys.extend(loose);
        }
        (Some(loose), Some(_)) => {
            let line = loose.values().map(|entry| entry.line).min().unwrap_or(1);
            return Err(on_line(line, format!("it stands above [{SECTION}]; move it below")));
        }
        (None, None) => return Err(Problem::invalid(format!("there is no [{SECTION}] section; add one"))),
    }

    keys.retain(|_, entry| !entry.value.is_empty());
    Ok(keys)
}
