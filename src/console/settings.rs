//! What the config's `[console]` table sets: keys, colours, the mouse and saved filters.

use ratatui::style::Color;

use super::keys::Keymap;
use super::style::Tone;
use super::views::TABS;
use crate::config::console::ConsoleTable;
use crate::domain::text::{joined, quoted};
use crate::domain::{Problem, Result};

const COLOURED_TONES: [(&str, Tone); 4] = [
    ("good", Tone::Good),
    ("busy", Tone::Busy),
    ("attention", Tone::Attention),
    ("bad", Tone::Bad),
];

pub struct Settings {
    pub(super) keymap: Keymap,
    /// Each default colour that is replaced, with its replacement.
    colours: Vec<(Color, Color)>,
    configured_mouse: bool,
    /// What the operator has switched it to since the console opened.
    pub(super) chosen_mouse: Option<bool>,
    pub(super) filters: Vec<SavedFilter>,
}

pub(super) struct SavedFilter {
    /// An index into `TABS`.
    pub tab: usize,
    pub name: String,
    pub text: String,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            keymap: Keymap::default(),
            colours: Vec::new(),
            configured_mouse: true,
            chosen_mouse: None,
            filters: Vec::new(),
        }
    }
}

impl Settings {
    pub fn from_config(table: &ConsoleTable) -> Result<Self> {
        let colours = table
            .colors
            .iter()
            .map(|(meaning, colour)| replacement(meaning, colour));
        let mut filters = Vec::new();
        for (view, named) in &table.filters {
            let tab = tab_named(view).map_err(|problem| problem.about("console.filters"))?;
            filters.extend(named.iter().map(|(name, text)| SavedFilter {
                tab,
                name: name.clone(),
                text: text.clone(),
            }));
        }

        Ok(Self {
            keymap: Keymap::from_config(&table.keys).map_err(|problem| problem.about("console.keys"))?,
            colours: colours
                .collect::<Result<_>>()
                .map_err(|problem| problem.about("console.colors"))?,
            configured_mouse: table.mouse,
            chosen_mouse: None,
            filters,
        })
    }

    pub(super) fn uses_mouse(&self) -> bool {
        self.chosen_mouse.unwrap_or(self.configured_mouse)
    }

    pub(super) fn colour_for(&self, default: Color) -> Color {
        let replaced = self.colours.iter().find(|(from, _)| *from == default);
        replaced.map_or(default, |(_, to)| *to)
    }
}

fn replacement(meaning: &str, colour: &str) -> Result<(Color, Color)> {
    let tone = COLOURED_TONES.iter().find(|(name, _)| *name == meaning);
    let default = tone.and_then(|(_, tone)| tone.style().fg).ok_or_else(|| {
        let meanings = joined(COLOURED_TONES.map(|(name, _)| name), ", ");
        Problem::invalid(format!("no colour is called {}; they are {meanings}", quoted(meaning)))
    })?;

    let chosen = colour.parse().map_err(|_| {
        Problem::invalid(format!(
            "{} is not a colour; write a name such as blue or lightred, a number to 255, or #rrggbb",
            quoted(colour)
        ))
    })?;
    Ok((default, chosen))
}

fn tab_named(name: &str) -> Result<usize> {
    TABS.iter()
        .position(|tab| tab.info.title.eq_ignore_ascii_case(name))
        .ok_or_else(|| {
            let names = joined(TABS.iter().map(|tab| tab.info.title.to_lowercase()), ", ");
            Problem::invalid(format!("there is no view {}; they are {names}", quoted(name)))
        })
}
