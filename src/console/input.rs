//! Routes a key press or a paste to whatever is in front: a form, a prompt, a dialog, a menu or the screen.

use crossterm::event::{Event as TerminalEvent, KeyCode, KeyEvent, KeyEventKind};
use tui_input::backend::crossterm::EventHandler;
use tui_input::{Input, InputRequest};

use super::app::{App, Overlay};
use super::commands::CommandResult;
use super::event::Leave;
use super::keys::{self, Command, Key};
use super::style::Tone;
use super::views::hosts::Hosts;
use crate::domain::text::printable;

const MAX_INPUT_LENGTH: usize = 500;
/// How many older pages a filter fetches from an endless history. Moving to the end of the list fetches more.
const PAGES_PER_FILTER: u32 = 5;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum PromptKind {
    Filter,
    SearchOutput,
    FindHost,
}

/// A line of input that takes the key bar's place.
pub struct Prompt {
    pub kind: PromptKind,
    pub input: Input,
}

/// Applies a key to a text field. A full field takes no more characters.
pub fn edit_field(input: &mut Input, event: KeyEvent) {
    let is_character = matches!(Key::from_event(event), Some(Key::Char(_)));
    if is_character && input.value().len() >= MAX_INPUT_LENGTH {
        return;
    }
    input.handle_event(&TerminalEvent::Key(event));
}

impl App {
    pub(super) fn handle_key(&mut self, event: KeyEvent) {
        // Windows reports each key twice: once down, once up.
        if event.kind == KeyEventKind::Release {
            return;
        }
        self.flash = None;

        // A screen that is too small shows nothing, and nothing may be confirmed unseen.
        let key = Key::from_event(event);
        let is_covered = self.overlay.is_some() || self.form.is_some();
        let is_quit = !is_covered && matches!(key, Some(Key::Char('q') | Key::Ctrl('c')));
        if self.is_too_small() && !is_quit {
            return;
        }

        let result = match &self.overlay {
            _ if self.form.is_some() => self.handle_form_key(event),
            Some(Overlay::Prompt(_)) => self.handle_prompt_key(event),
            Some(Overlay::Dialog(_)) => self.handle_dialog_key(event),
            Some(Overlay::Help { .. } | Overlay::Profiles { .. }) => return self.handle_menu_key(event),
            None => self.handle_screen_key(event),
        };
        if let Err(hint) = result {
            self.flash(Tone::Attention.text(hint));
        }
    }

    /// Pasted text goes only into a text field. If it were taken as keys, it could approve or purge something.
    pub(super) fn handle_paste(&mut self, text: &str) {
        if self.form.is_some() {
            if let Err(hint) = self.handle_form_paste(text) {
                self.flash(Tone::Attention.text(hint));
            }
            return;
        }

        let input = match &mut self.overlay {
            Some(Overlay::Prompt(prompt)) => Some(&mut prompt.input),
            Some(Overlay::Dialog(dialog)) => dialog.editing.as_mut().map(|editing| &mut editing.input),
            _ => None,
        };
        let Some(input) = input else {
            return self.flash(Tone::Quiet.text("the pasted text was ignored; press / first to filter by it"));
        };

        let room = MAX_INPUT_LENGTH.saturating_sub(input.value().len());
        for character in printable(text.trim()).chars().take(room) {
            input.handle(InputRequest::InsertChar(character));
        }
        self.apply_filter_prompt();
    }

    fn handle_screen_key(&mut self, event: KeyEvent) -> CommandResult {
        let Some(key) = Key::from_event(event) else {
            return Ok(());
        };
        let Some(binding) = self.key_context().lookup(key) else {
            return keys::where_it_works(key).map_or(Ok(()), Err);
        };

        self.check_permission(binding)?;
        self.run_command(binding.command_for(key))
    }

    pub(super) fn open_prompt(&mut self, kind: PromptKind) {
        let text = match self.table() {
            Some(table) if kind == PromptKind::Filter => table.filter_text(),
            _ => "",
        };
        let input = Input::new(text.to_owned());
        self.overlay = Some(Overlay::Prompt(Prompt { kind, input }));
    }

    fn handle_prompt_key(&mut self, event: KeyEvent) -> CommandResult {
        let Some(Overlay::Prompt(prompt)) = &mut self.overlay else {
            return Ok(());
        };
        let kind = prompt.kind;

        match Key::from_event(event) {
            Some(Key::Code(KeyCode::Esc) | Key::Ctrl('c')) => {
                self.overlay = None;
                if kind == PromptKind::Filter {
                    self.set_filter("");
                }
            }
            Some(Key::Code(KeyCode::Enter)) => {
                let text = prompt.input.value().trim().to_owned();
                self.overlay = None;
                self.submit_prompt(kind, text);
            }
            Some(Key::Code(KeyCode::Up | KeyCode::Down | KeyCode::PageUp | KeyCode::PageDown)) => {
                self.handle_screen_key(event)?;
            }
            _ => {
                edit_field(&mut prompt.input, event);
                self.apply_filter_prompt();
            }
        }
        Ok(())
    }

    fn submit_prompt(&mut self, kind: PromptKind, text: String) {
        if text.is_empty() {
            return;
        }

        match kind {
            // The filter was applied as it was typed.
            PromptKind::Filter => {}
            PromptKind::FindHost => self.open_view(Hosts::Matching(text)),
            PromptKind::SearchOutput => {
                let viewport = self.viewport();
                if let Some(pager) = self.pager_mut() {
                    pager.search_for_text(text, viewport);
                }
            }
        }
    }

    fn apply_filter_prompt(&mut self) {
        if let Some(Overlay::Prompt(prompt)) = &self.overlay
            && prompt.kind == PromptKind::Filter
        {
            let text = prompt.input.value().to_owned();
            self.set_filter(&text);
        }
    }

    pub(super) fn set_filter(&mut self, text: &str) {
        let Some(list) = self.list_mut() else { return };
        list.table_mut().set_filter(text);
        list.fetch_mut().pages_allowed = if text.is_empty() { 0 } else { PAGES_PER_FILTER };
    }

    /// Handles a key in the help or in the list of profiles. A key that has no use there closes the box.
    fn handle_menu_key(&mut self, event: KeyEvent) {
        let Some(key) = Key::from_event(event) else { return };
        let command = self.key_context().lookup(key).map(|binding| binding.command);

        if let Some(Command::Move(motion)) = command {
            let range = self.overlay_scroll_range();
            let last_profile = self.site.profiles.len().saturating_sub(1);
            match &mut self.overlay {
                Some(Overlay::Help { scroll }) => *scroll = motion.apply(*scroll, range.page_rows, range.max_scroll),
                Some(Overlay::Profiles { cursor }) => *cursor = motion.apply(*cursor, range.page_rows, last_profile),
                _ => {}
            }
            return;
        }

        if let Some(Overlay::Profiles { cursor }) = self.overlay.take()
            && key == Key::Code(KeyCode::Enter)
            && let Some(name) = self.site.profiles.get(cursor)
            && *name != self.site.profile
        {
            self.leave(Leave::Profile(name.clone()));
        }
    }
}
