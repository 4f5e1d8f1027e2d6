//! Handles a key press while a dialog is open.

use crossterm::event::{KeyCode, KeyEvent};

use super::{Action, Dialog};
use crate::console::app::{App, Overlay};
use crate::console::commands::CommandResult;
use crate::console::input::edit_field;
use crate::console::keys::{self, Command, DialogCommand, Key, Motion};
use crate::domain::callback::State;

const MAX_COUNT_DIGITS: usize = 9;

impl Dialog {
    /// Gives the key to the reason or to the count, if one of them wants it. Returns whether one did.
    fn type_into_field(&mut self, event: KeyEvent) -> bool {
        let key = Key::from_event(event);
        if self.is_editing_reason {
            match key {
                Some(Key::Code(KeyCode::Enter | KeyCode::Esc) | Key::Ctrl('c')) => self.is_editing_reason = false,
                _ => edit_field(&mut self.reason, event),
            }
            return true;
        }

        if self.is_confirmed || self.count_to_type().is_none() {
            return false;
        }
        match key {
            Some(Key::Char(digit @ '0'..='9')) if self.typed_count.len() < MAX_COUNT_DIGITS => {
                self.typed_count.push(digit)
            }
            Some(Key::Code(KeyCode::Backspace)) => drop(self.typed_count.pop()),
            _ => return false,
        }
        true
    }
}

impl App {
    pub(in crate::console) fn handle_dialog_key(&mut self, event: KeyEvent) -> CommandResult {
        let result = self.apply_dialog_key(event);
        self.advance_dialog();
        result
    }

    fn apply_dialog_key(&mut self, event: KeyEvent) -> CommandResult {
        let Some(dialog) = self.dialog_mut() else { return Ok(()) };
        if dialog.type_into_field(event) {
            return Ok(());
        }

        let key = Key::from_event(event);
        if key == Some(Key::Code(KeyCode::Enter)) {
            if !dialog.is_confirmed {
                return Err("press y to confirm; Enter never does".into());
            }
            if dialog.is_finished() {
                self.overlay = None;
            }
            return Ok(());
        }

        let command = key
            .and_then(|key| keys::DIALOG.lookup(key))
            .map(|binding| binding.command);
        match command.filter(|command| dialog.offers(*command)) {
            Some(Command::Dialog(command)) => self.run_dialog_command(command)?,
            Some(Command::Move(motion)) => self.scroll_dialog(motion),
            _ if dialog.is_finished() => return Err("press esc to close these results first".into()),
            _ => {}
        }
        Ok(())
    }

    fn run_dialog_command(&mut self, command: DialogCommand) -> CommandResult {
        let Some(Overlay::Dialog(dialog)) = &mut self.overlay else {
            return Ok(());
        };

        match command {
            DialogCommand::Confirm => {
                dialog.confirm()?;
                let action = dialog.action.clone();
                self.update_list_after(&action);
            }
            DialogCommand::ChooseType(direction) => {
                if let Some(status) = &self.status {
                    dialog.choose_type(status, direction);
                }
            }
            DialogCommand::Reason => dialog.is_editing_reason = true,
            DialogCommand::FailedHosts => dialog.only_failed_hosts = !dialog.only_failed_hosts,
            DialogCommand::Dismiss if dialog.can_stop() => dialog.stop(),
            DialogCommand::Dismiss => self.overlay = None,
        }
        Ok(())
    }

    fn scroll_dialog(&mut self, motion: Motion) {
        let range = self.overlay_scroll_range();
        if let Some(dialog) = self.dialog_mut() {
            let from = dialog.scroll.min(range.max_scroll);
            dialog.scroll = motion.apply(from, range.page_rows, range.max_scroll);
        }
    }

    /// Clears the marks that a confirmed action used. After a single decision, moves to the next pending callback.
    fn update_list_after(&mut self, action: &Action) {
        if !action.acts_on_rows() {
            return;
        }
        let Some(table) = self.table_mut() else { return };

        let is_single_decision = matches!(action, Action::Approve | Action::Deny) && table.counts().marked == 0;
        let next_callback = table.focus_of_next_row().and_then(|focus| focus.callback);
        if is_single_decision && next_callback.is_some_and(|row| row.state == State::Pending) {
            table.move_cursor(Motion::Down, 0);
        }
        table.clear_marks();
    }
}
