//! The palette, which finds any view, action or saved filter by a few letters.

use crossterm::event::{KeyCode, KeyEvent};
use tui_input::Input;

use super::app::{App, Overlay};
use super::commands::CommandResult;
use super::input::edit_field;
use super::keys::{Binding, Command, Group, Key, KeyContext, Motion, ScreenKind};
use super::style::Tone;
use super::views::{TAB_KEYS, TABS};

#[derive(Default)]
pub struct Palette {
    pub input: Input,
    pub cursor: usize,
}

pub struct Entry {
    pub name: String,
    pub key: String,
    pub help: String,
    choice: Choice,
}

enum Choice {
    Tab(usize),
    Filter {
        tab: usize,
        text: String,
    },
    Here(&'static Binding),
    /// An action of another tab.
    InTab(usize, &'static Binding),
    /// An action of the screen with this name, which opens from a row.
    OnScreen(&'static str, &'static Binding),
}

impl Entry {
    /// Lower is better. None if it does not match.
    fn distance(&self, typed: &str) -> Option<u8> {
        let (name, help) = (self.name.replace('-', " "), self.help.to_lowercase());
        let starts_words_of = |text: &str| {
            let starts_word = |start| {
                text.split(|c: char| !c.is_alphanumeric())
                    .any(|word| word.starts_with(start))
            };
            typed.split(' ').all(starts_word)
        };
        let mut letters = name.chars();
        let has_letters_in_order = typed.chars().all(|wanted| letters.any(|letter| letter == wanted));

        let tests = [
            name == typed,
            name.starts_with(typed),
            starts_words_of(&name),
            starts_words_of(&help),
            has_letters_in_order,
        ];
        (0..).zip(tests).find_map(|(distance, holds)| holds.then_some(distance))
    }
}

impl App {
    /// The best match comes first.
    pub(super) fn palette_entries(&self, palette: &Palette) -> Vec<Entry> {
        let typed = palette.input.value().trim().to_lowercase().replace('-', " ");
        let mut entries = self.all_entries();
        entries.retain(|entry| entry.distance(&typed).is_some());
        entries.sort_by_cached_key(|entry| entry.distance(&typed));
        entries
    }

    fn all_entries(&self) -> Vec<Entry> {
        let mut entries = Vec::new();
        for (index, (tab, key)) in TABS.iter().zip(TAB_KEYS).enumerate() {
            let (name, help) = (tab.info.title.to_lowercase(), tab.about.into());
            entries.push(Entry {
                name,
                key: key.name(),
                help,
                choice: Choice::Tab(index),
            });
        }
        for filter in &self.settings.filters {
            entries.push(Entry {
                name: filter.name.to_lowercase(),
                key: String::new(),
                help: format!("Filter {}: {}", TABS[filter.tab].info.title, filter.text),
                choice: Choice::Filter {
                    tab: filter.tab,
                    text: filter.text.clone(),
                },
            });
        }

        let mut listed = vec![Command::Palette];
        let mut add = |context: KeyContext, choice: &dyn Fn(&'static Binding) -> Choice| {
            for binding in context
                .bindings()
                .into_iter()
                .filter(|binding| binding.group != Group::Move)
            {
                let Some(name) = binding.command.name().filter(|_| !listed.contains(&binding.command)) else {
                    continue;
                };
                listed.push(binding.command);
                let key = self.settings.keymap.first_key_name(binding);
                entries.push(Entry {
                    name: name.into(),
                    key,
                    help: binding.help.into(),
                    choice: choice(binding),
                });
            }
        };
        add(self.key_context(), &Choice::Here);
        for (index, tab) in TABS.iter().enumerate() {
            add(tab.info.key_context, &|binding| Choice::InTab(index, binding));
        }
        for context in KeyContext::all().filter(|context| matches!(context.kind, ScreenKind::List | ScreenKind::Page)) {
            add(context, &|binding| Choice::OnScreen(context.name, binding));
        }
        entries
    }

    pub(super) fn handle_palette_key(&mut self, event: KeyEvent) -> CommandResult {
        let Some(Overlay::Palette(mut palette)) = self.overlay.take() else {
            return Ok(());
        };
        let mut entries = self.palette_entries(&palette);
        let last = entries.len().saturating_sub(1);

        match Key::from_event(event) {
            Some(Key::Code(KeyCode::Esc) | Key::Ctrl('c')) => return Ok(()),
            Some(Key::Code(KeyCode::Enter)) if palette.cursor < entries.len() => {
                return self.choose(entries.swap_remove(palette.cursor).choice);
            }
            Some(Key::Code(KeyCode::Down | KeyCode::Tab) | Key::Ctrl('n')) => {
                palette.cursor = Motion::Down.apply(palette.cursor, 0, last)
            }
            Some(Key::Code(KeyCode::Up | KeyCode::BackTab) | Key::Ctrl('p')) => {
                palette.cursor = Motion::Up.apply(palette.cursor, 0, last)
            }
            _ => {
                edit_field(&mut palette.input, event);
                palette.cursor = 0;
            }
        }
        self.overlay = Some(Overlay::Palette(palette));
        Ok(())
    }

    /// An action on a row is never run in a view whose rows the operator has not seen.
    fn choose(&mut self, choice: Choice) -> CommandResult {
        match choice {
            Choice::Tab(index) => self.show_tab(index),
            Choice::Filter { tab, text } => {
                self.show_tab(tab);
                self.set_filter(&text);
            }
            Choice::Here(binding) => return self.run_binding(binding, binding.command),
            Choice::InTab(index, binding) => {
                self.show_tab(index);
                if binding.needs_no_row {
                    return self.run_binding(binding, binding.command);
                }
                self.check_permission(binding)?;
                self.flash(Tone::Busy.text(format!("choose a row, then press {}", self.key_for(binding.command))));
            }
            Choice::OnScreen(screen, binding) => {
                return Err(format!("{} works in {screen}", self.key_for(binding.command)));
            }
        }
        Ok(())
    }
}
