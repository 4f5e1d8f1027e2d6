//! Handles a key press while a dialog is open.

use crossterm::event::{KeyCode, KeyEvent};

use super::{Action, Dialog, Editing};
use crate::console::app::{App, Overlay};
use crate::console::commands::CommandResult;
use crate::console::input::edit_field;
use crate::console::keys::{self, Command, DialogCommand, Field, Key, Motion};
use crate::domain::callback::State;

const MAX_COUNT_DIGITS: usize = 9;

impl Dialog {
    /// Esc leaves a choice as it was. It keeps a reason, which changes nothing about what is done.
    fn type_into_field(&mut self, event: KeyEvent) -> CommandResult {
        let Some(Editing { field, input }) = &mut self.editing else {
            return Ok(());
        };

        match Key::from_event(event) {
            Some(Key::Code(KeyCode::Esc) | Key::Ctrl('c')) if *field != Field::Reason => self.editing = None,
            Some(Key::Code(KeyCode::Enter | KeyCode::Esc) | Key::Ctrl('c')) => {
                self.finish_editing().map_err(|problem| problem.message)?;
            }
            _ => edit_field(input, event),
        }
        Ok(())
    }

    /// Gives the key to the count, if that wants it. Returns whether it did.
    fn type_into_count(&mut self, event: KeyEvent) -> bool {
        if self.is_confirmed || self.count_to_type().is_none() {
            return false;
        }
        match Key::from_event(event) {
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
        if dialog.editing.is_some() {
            return dialog.type_into_field(event);
        }
        if dialog.type_into_count(event) {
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
        let pause = self.require_pause();
        let Some(Overlay::Dialog(dialog)) = &mut self.overlay else {
            return Ok(());
        };

        match command {
            DialogCommand::Confirm | DialogCommand::ConfirmUnwarned => {
                pause?;
                dialog.confirm()?;
                if command == DialogCommand::ConfirmUnwarned {
                    dialog.leave_out_warned();
                }
                let action = dialog.action.clone();
                self.update_list_after(&action);
            }
            DialogCommand::ChooseType(direction) => {
                if let Some(status) = &self.status {
                    dialog.choose_type(status, direction);
                }
            }
            DialogCommand::Edit(field) => dialog.start_editing(field),
            DialogCommand::Adopt => dialog.toggle_adoption(),
            DialogCommand::FromStart => dialog.toggle_from_start(),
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
