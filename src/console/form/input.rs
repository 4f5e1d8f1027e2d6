//! Applies a key or a paste to a form.

use crossterm::event::{Event as TerminalEvent, KeyCode, KeyEvent};
use tui_input::InputRequest;
use tui_input::backend::crossterm::EventHandler;

use super::{Field, Form, Picker, Widget};
use crate::console::commands::Hint;
use crate::console::keys::{self, Command, Direction, FormCommand, Key, Motion};
use crate::domain::text::printable;

/// In bytes. It leaves room for a limit that names a few hundred hosts.
const MAX_TEXT_LENGTH: usize = 8192;
/// How far a page key scrolls a form with no fields.
const PAGE_ROWS: usize = 10;

/// What a key leaves for the form's handler to do.
#[derive(Debug, PartialEq, Eq)]
pub(super) enum Intent {
    Nothing,
    Submit,
    Dismiss,
}

impl Form {
    /// `max_scroll` is how far a form with no fields can scroll.
    pub(super) fn handle_key(&mut self, event: KeyEvent, max_scroll: usize) -> Result<Intent, Hint> {
        let key = Key::from_event(event);
        let context = if self.fields.is_empty() {
            keys::DIALOG
        } else {
            keys::FORM
        };
        let command = key.and_then(|key| context.lookup(key)).map(|binding| binding.command);

        match command {
            Some(Command::Form(FormCommand::Dismiss) | Command::Dialog(keys::DialogCommand::Dismiss)) => {
                return Ok(self.clear_search_or_dismiss());
            }
            _ if self.waiting_for.is_some() => {}
            Some(Command::Form(FormCommand::Submit) | Command::Dialog(keys::DialogCommand::Confirm)) => {
                self.settle_search()?;
                return self.validate().map(|()| Intent::Submit);
            }
            Some(Command::Form(FormCommand::Accept)) => return self.accept_field(),
            Some(Command::Form(FormCommand::Field(direction))) => {
                self.settle_search()?;
                self.move_focus(direction);
            }
            Some(Command::Form(FormCommand::Move(motion))) => self.move_within_or_between_fields(motion),
            Some(Command::Move(motion)) => self.scroll = motion.apply(self.scroll, PAGE_ROWS, max_scroll),
            _ => match self.focused_mut() {
                Some(field) => field.edit(event),
                None if key == Some(Key::Code(KeyCode::Enter)) => {
                    return Err("press y to confirm; Enter never does".into());
                }
                None => {}
            },
        }
        Ok(Intent::Nothing)
    }

    /// A paste never moves to another field, and never submits the form.
    pub(super) fn paste(&mut self, text: &str) -> Result<(), Hint> {
        let is_waiting = self.waiting_for.is_some();
        let text = printable(text.trim_end_matches(['\r', '\n']));

        match self
            .focused_mut()
            .filter(|_| !is_waiting)
            .map(|field| &mut field.widget)
        {
            Some(Widget::Text(input) | Widget::Number(input) | Widget::Password(input)) => {
                // Half of a password or of a list of hosts would be worse than none.
                if input.value().len() + text.len() > MAX_TEXT_LENGTH {
                    return Err(format!(
                        "the pasted text was ignored; a field holds {MAX_TEXT_LENGTH} bytes"
                    ));
                }
                for character in text.chars() {
                    input.handle(InputRequest::InsertChar(character));
                }
            }
            Some(Widget::Choice(picker)) => picker.extend_search(text.trim()),
            Some(Widget::YesNo(_)) | None => return Err("the pasted text was ignored; paste into a text field".into()),
        }
        Ok(())
    }

    fn focused_picker(&mut self) -> Option<&mut Picker> {
        match &mut self.focused_mut()?.widget {
            Widget::Choice(picker) => Some(picker),
            _ => None,
        }
    }

    fn clear_search_or_dismiss(&mut self) -> Intent {
        match self.focused_picker() {
            Some(picker) if !picker.search.is_empty() => {
                picker.clear_search();
                Intent::Nothing
            }
            _ => Intent::Dismiss,
        }
    }

    /// An operator who has typed part of an option and moves on means that option.
    fn settle_search(&mut self) -> Result<(), Hint> {
        match self.focused_picker() {
            Some(picker) if !picker.search.is_empty() => pick(picker),
            _ => Ok(()),
        }
    }

    /// What Enter does: it goes on to the next field, or from the last, submits the form.
    fn accept_field(&mut self) -> Result<Intent, Hint> {
        match self.focused_picker() {
            Some(picker) if !picker.search.is_empty() => pick(picker)?,
            Some(picker) if !picker.allows_several => drop(picker.pick()),
            _ => {}
        }

        if self.is_on_last_field() {
            return self.validate().map(|()| Intent::Submit);
        }
        if let Some(field) = self.focused_mut() {
            field.validate();
            if field.error.is_none() {
                self.focus += 1;
            }
        }
        Ok(Intent::Nothing)
    }

    fn move_within_or_between_fields(&mut self, motion: Motion) {
        if let Some(picker) = self.focused_picker()
            && (picker.move_cursor(motion) || !picker.search.is_empty())
        {
            return;
        }

        match motion {
            Motion::Up if self.focus > 0 => self.move_focus(Direction::Backward),
            Motion::Down if !self.is_on_last_field() => self.move_focus(Direction::Forward),
            _ => {}
        }
    }
}

fn pick(picker: &mut Picker) -> Result<(), Hint> {
    if picker.pick() {
        return Ok(());
    }
    Err("no choice holds that text; press esc to see them all".into())
}

impl Field {
    fn edit(&mut self, event: KeyEvent) {
        let key = Key::from_event(event);
        match &mut self.widget {
            Widget::Text(input) | Widget::Number(input) | Widget::Password(input) => {
                if !matches!(key, Some(Key::Char(_))) || input.value().len() < MAX_TEXT_LENGTH {
                    input.handle_event(&TerminalEvent::Key(event));
                }
            }
            Widget::Choice(picker) => match key {
                Some(Key::Char(' ')) if picker.allows_several || picker.search.is_empty() => drop(picker.pick()),
                Some(Key::Char(character)) => picker.extend_search(character.encode_utf8(&mut [0; 4])),
                Some(Key::Code(KeyCode::Backspace)) => picker.shorten_search(),
                _ => {}
            },
            Widget::YesNo(is_yes) => match key {
                Some(Key::Char(' ') | Key::Code(KeyCode::Left | KeyCode::Right)) => *is_yes = !*is_yes,
                Some(Key::Char('y')) => *is_yes = true,
                Some(Key::Char('n')) => *is_yes = false,
                _ => {}
            },
        }
    }
}
