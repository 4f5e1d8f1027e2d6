//! The keys that the config gives to commands, in place of their default ones.

use std::collections::{BTreeMap, HashMap};

use crossterm::event::KeyCode;

use super::{Binding, Command, Key, KeyContext, ScreenKind};
use crate::config::console::Keys;
use crate::domain::text::{joined, nearest, quoted};
use crate::domain::{Problem, Result};

const NAMED_KEYS: [KeyCode; 15] = [
    KeyCode::Enter,
    KeyCode::Esc,
    KeyCode::Tab,
    KeyCode::BackTab,
    KeyCode::Backspace,
    KeyCode::Delete,
    KeyCode::Insert,
    KeyCode::Up,
    KeyCode::Down,
    KeyCode::Left,
    KeyCode::Right,
    KeyCode::PageUp,
    KeyCode::PageDown,
    KeyCode::Home,
    KeyCode::End,
];
/// A terminal sends these as tab and enter.
const UNUSABLE_WITH_CTRL: [char; 2] = ['i', 'm'];

#[derive(Default)]
pub struct Keymap(HashMap<&'static str, Vec<Key>>);

fn parse_key(text: &str) -> Result<Key> {
    let mut chars = text.chars();
    if let (Some(only), None) = (chars.next(), chars.next())
        && !only.is_control()
    {
        return Ok(Key::Char(only));
    }

    let with_ctrl = ('a'..='z')
        .filter(|letter| !UNUSABLE_WITH_CTRL.contains(letter))
        .map(Key::Ctrl);
    let codes = NAMED_KEYS.into_iter().chain((1..=12).map(KeyCode::F)).map(Key::Code);
    let mut all = with_ctrl.chain(codes).chain([Key::Char(' ')]);
    all.find(|key| key.name() == text.to_lowercase().replace('+', "-"))
        .ok_or_else(|| {
            Problem::invalid(format!(
                "{} is not a key; write one character, or a name such as ctrl-a, f5, space or pgdn",
                quoted(text)
            ))
        })
}

/// Dialogs and forms keep their keys.
fn screens() -> impl Iterator<Item = KeyContext> {
    KeyContext::all().filter(|context| matches!(context.kind, ScreenKind::List | ScreenKind::Page))
}

impl Keymap {
    pub fn from_config(table: &BTreeMap<String, Keys>) -> Result<Self> {
        let mut keymap = Self::default();
        if table.is_empty() {
            return Ok(keymap);
        }
        let names = Vec::from_iter(
            screens()
                .flat_map(KeyContext::bindings)
                .filter_map(|binding| binding.command.name()),
        );

        for (name, keys) in table {
            let Some(known) = names.iter().find(|known| *known == name) else {
                let guess = nearest(name, names.iter().copied()).map(|near| format!(" (did you mean {near}?)"));
                return Err(Problem::invalid(format!(
                    "there is no action {}{}; `hostgate keys` lists their names",
                    quoted(name),
                    guess.unwrap_or_default()
                )));
            };
            let keys = keys
                .names()
                .iter()
                .map(|key| parse_key(key).map_err(|problem| problem.about(name)));
            keymap.0.insert(known, keys.collect::<Result<_>>()?);
        }

        match keymap.clashes(screens()).as_slice() {
            [] => Ok(keymap),
            clashes => Err(Problem::invalid(format!(
                "{}; give one of each another key, or [] for none",
                clashes.join("; ")
            ))),
        }
    }

    /// One sentence for each pair of commands that share a key on a screen.
    pub(super) fn clashes(&self, contexts: impl Iterator<Item = KeyContext>) -> Vec<String> {
        let mut first_screens = BTreeMap::new();
        for context in contexts {
            let mut taken: Vec<(Key, &str)> = Vec::new();
            for binding in context.bindings() {
                let name = binding.command.name().unwrap_or("a view's digit");
                for key in self.keys_of(binding) {
                    if let Some((_, other)) = taken.iter().find(|(other, _)| other == key) {
                        first_screens
                            .entry(format!("{} is the key of both {other} and {name}", key.name()))
                            .or_insert(context.name);
                    }
                }
                taken.extend(self.keys_of(binding).iter().map(|key| (*key, name)));
            }
        }
        first_screens
            .into_iter()
            .map(|(clash, screen)| format!("{clash} in {screen}"))
            .collect()
    }

    pub fn keys_of(&self, binding: &Binding) -> &[Key] {
        let configured = binding.command.name().and_then(|name| self.0.get(name));
        configured.map_or(binding.keys, Vec::as_slice)
    }

    pub fn lookup(&self, context: KeyContext, key: Key) -> Option<&'static Binding> {
        context
            .bindings()
            .into_iter()
            .find(|binding| self.keys_of(binding).contains(&key))
    }

    /// Empty if it has no key.
    pub fn first_key_name(&self, binding: &Binding) -> String {
        self.keys_of(binding).first().map(|key| key.name()).unwrap_or_default()
    }

    pub fn key_names(&self, binding: &Binding) -> String {
        match binding.command {
            Command::ShowTab(_) => format!("0-{}", binding.keys.len() - 1),
            _ => joined(self.keys_of(binding).iter().map(|key| key.name()), " "),
        }
    }

    /// What to press for `command`, for a hint. One with no key is found in the palette.
    pub fn key_for(&self, command: Command) -> String {
        let binding = screens()
            .flat_map(KeyContext::bindings)
            .find(|binding| binding.command == command);
        let key = binding
            .map(|binding| self.first_key_name(binding))
            .filter(|key| !key.is_empty());
        key.unwrap_or_else(|| format!(":{}", command.name().unwrap_or_default()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn keymap(pairs: &[(&str, &str)]) -> Result<Keymap> {
        Keymap::from_config(
            &pairs
                .iter()
                .map(|(name, key)| (name.to_string(), Keys::One(key.to_string())))
                .collect(),
        )
    }

    #[test]
    fn a_clash_is_named_and_two_keys_can_be_swapped() {
        let message = keymap(&[("approve", "d")]).err().unwrap().message;
        assert!(
            message.starts_with("d is the key of both approve and deny in Now;"),
            "{message}"
        );

        let swapped = keymap(&[("approve", "d"), ("deny", "a"), ("report", "F5"), ("note", "Ctrl+N")]).unwrap();
        let keys =
            [Command::Approve, Command::Deny, Command::Report, Command::Note].map(|command| swapped.key_for(command));
        assert_eq!(keys, ["d", "a", "f5", "ctrl-n"]);
    }

    #[test]
    fn an_unknown_action_or_key_is_refused() {
        assert!(
            keymap(&[("aprove", "y")])
                .err()
                .unwrap()
                .message
                .contains("did you mean approve?")
        );
        for key in ["", "alt-a", "ctrl-m", "f13", "ab"] {
            assert!(
                keymap(&[("approve", key)])
                    .err()
                    .unwrap()
                    .message
                    .contains("is not a key"),
                "{key}"
            );
        }
        assert!(
            keymap(&[("approve", "2")])
                .err()
                .unwrap()
                .message
                .contains("a view's digit")
        );
    }
}
