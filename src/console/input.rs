//! Routes a key press or a paste to whatever is in front: a form, a prompt, a dialog, a menu or the screen.

use crossterm::event::{Event as TerminalEvent, KeyCode, KeyEvent, KeyEventKind, KeyModifiers};
use tui_input::backend::crossterm::EventHandler;
use tui_input::{Input, InputRequest};

use super::app::{App, Overlay};
use super::commands::CommandResult;
use super::event::Leave;
use super::keys::{self, Command, Key};
use super::style::Tone;
use crate::domain::text::printable;

const MAX_INPUT_LENGTH: usize = 1000;

/// Applies a key to a text field. A full field takes no more characters.
pub fn edit_field(input: &mut Input, event: KeyEvent) {
    let is_character = matches!(Key::from_event(event), Some(Key::Char(_)));
    if is_character && input.value().len() >= MAX_INPUT_LENGTH {
        return;
    }
    input.handle_event(&TerminalEvent::Key(event));
}

impl App {
    pub(super) fn handle_key(&mut self, mut event: KeyEvent) {
        // Windows reports each key twice: once down, once up.
        if event.kind == KeyEventKind::Release {
            return;
        }
        // Windows reports AltGr as Ctrl and Alt, and many keyboards need it for `@`, `\` or `[`.
        let alt_gr = KeyModifiers::CONTROL | KeyModifiers::ALT;
        if crate::platform::REPORTS_ALT_GR
            && event.modifiers.contains(alt_gr)
            && matches!(event.code, KeyCode::Char(c) if !c.is_ascii_alphanumeric())
        {
            event.modifiers -= alt_gr;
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
            Some(Overlay::Palette(_)) => self.handle_palette_key(event),
            Some(Overlay::Help { .. } | Overlay::Profiles { .. }) => return self.handle_menu_key(event),
            None => self.handle_screen_key(event),
        };
        self.show_hint(result);
    }

    /// Pasted text goes only into a text field. If it were taken as keys, it could approve or purge something.
    pub(super) fn handle_paste(&mut self, text: &str) {
        if self.form.is_some() {
            let result = self.handle_form_paste(text);
            return self.show_hint(result);
        }

        let input = match &mut self.overlay {
            Some(Overlay::Prompt(prompt)) => Some(&mut prompt.input),
            Some(Overlay::Palette(palette)) => Some(&mut palette.input),
            Some(Overlay::Dialog(dialog)) => dialog.editing.as_mut().map(|editing| &mut editing.input),
            _ => None,
        };
        let Some(input) = input else {
            let key = self.key_for(Command::Filter);
            return self.flash(Tone::Quiet.text(format!(
                "the pasted text was ignored; press {key} first to filter by it"
            )));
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
        let Some(binding) = self.settings.keymap.lookup(self.key_context(), key) else {
            return keys::where_it_works(&self.settings.keymap, key).map_or(Ok(()), Err);
        };

        self.run_binding(binding, binding.command_for(key))
    }

    pub(super) fn show_hint(&mut self, result: CommandResult) {
        if let Err(hint) = result {
            self.flash(Tone::Attention.text(hint));
        }
    }

    /// A terminal with no bracketed paste sends pasted text as keys, and `deploy day` would deny a callback.
    pub(super) fn require_pause(&self) -> CommandResult {
        if self.awaits_pause {
            return Err(
                "not confirmed, since the keys came all at once, as in a paste; read this, then confirm".into(),
            );
        }
        Ok(())
    }

    /// Handles a key in the help or in the list of profiles. A key that has no use there closes the box.
    fn handle_menu_key(&mut self, event: KeyEvent) {
        let Some(key) = Key::from_event(event) else { return };
        let command = self
            .settings
            .keymap
            .lookup(self.key_context(), key)
            .map(|binding| binding.command);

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
