//! Routing a key to whatever is in front: a prompt, a dialog, or the screen.

use crossterm::event::{Event as TerminalEvent, KeyCode, KeyEvent, KeyEventKind};
use tui_input::backend::crossterm::EventHandler;
use tui_input::{Input, InputRequest};

use super::app::{App, HostSource, Overlay, Screen};
use super::dialog::Action;
use super::event::Leave;
use super::keys::{self, Command, Key, Motion, Place};
use super::style::Tone;
use super::table::AnyTable;
use crate::domain::callback::State;
use crate::domain::text::printable;
use crate::protocol::LogQuery;

const LONGEST_INPUT: usize = 500;
/// Filtering the controller's jobs pages back this far by itself. Moving to the end goes further.
const PAGES_PER_FILTER: u32 = 5;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    Filter,
    Search,
    Find,
}

pub struct Prompt {
    pub purpose: Purpose,
    pub input: Input,
}

fn edit(input: &mut Input, key: KeyEvent) {
    if input.value().len() < LONGEST_INPUT || !matches!(Key::of(key), Some(Key::Char(_))) {
        input.handle_event(&TerminalEvent::Key(key));
    }
}

impl App {
    pub(super) fn press(&mut self, event: KeyEvent) {
        // Windows reports each key twice: once down, once up.
        if event.kind == KeyEventKind::Release {
            return;
        }
        self.flash = None;
        let key = Key::of(event);
        // Nothing is drawn on so small a screen, and nothing may be confirmed unseen.
        if self.is_too_small() && !(self.overlay.is_none() && matches!(key, Some(Key::Char('q') | Key::Ctrl('c')))) {
            return;
        }
        match &self.overlay {
            Some(Overlay::Prompt(_)) => self.press_in_prompt(event, key),
            Some(Overlay::Dialog(_)) => self.press_in_dialog(event, key),
            Some(Overlay::Help { .. } | Overlay::Profiles { .. }) => {
                key.into_iter().for_each(|key| self.press_in_menu(key))
            }
            None => key.into_iter().for_each(|key| self.press_on_screen(key)),
        }
    }

    /// Pasted text goes only into a field. Taken as keys, it could approve or purge something.
    pub(super) fn paste(&mut self, text: &str) {
        let input = match &mut self.overlay {
            Some(Overlay::Prompt(prompt)) => &mut prompt.input,
            Some(Overlay::Dialog(dialog)) if dialog.editing_reason => &mut dialog.reason,
            _ => return self.say(Tone::Quiet.text("the pasted text was ignored; press / first to filter by it")),
        };
        for c in printable(text.trim())
            .chars()
            .take(LONGEST_INPUT.saturating_sub(input.value().len()))
        {
            input.handle(InputRequest::InsertChar(c));
        }
        self.filter_as_typed();
    }

    fn press_on_screen(&mut self, key: Key) {
        let result = match keys::lookup(self.place(), key) {
            Some(binding) => self.permission(binding).and_then(|()| self.run(binding.command, key)),
            None => keys::elsewhere(key).map_or(Ok(()), Err),
        };
        if let Err(hindrance) = result {
            self.say(Tone::Attention.text(hindrance));
        }
    }

    fn filter_as_typed(&mut self) {
        if let Some(Overlay::Prompt(Prompt {
            purpose: Purpose::Filter,
            input,
        })) = &self.overlay
        {
            let text = input.value().to_owned();
            self.set_filter(&text);
        }
    }

    pub(super) fn set_filter(&mut self, text: &str) {
        if let Some((table, feed)) = self.list_mut() {
            table.set_filter(text);
            feed.pages_allowed = if text.is_empty() { 0 } else { PAGES_PER_FILTER };
        }
    }

    fn press_in_prompt(&mut self, event: KeyEvent, key: Option<Key>) {
        let area = self.pager_area();
        let Some(Overlay::Prompt(prompt)) = &mut self.overlay else {
            return;
        };
        let (purpose, text) = (prompt.purpose, prompt.input.value().trim().to_owned());
        match key {
            Some(Key::Code(KeyCode::Esc) | Key::Ctrl('c')) if purpose == Purpose::Filter => self.set_filter(""),
            Some(Key::Code(KeyCode::Esc) | Key::Ctrl('c')) => {}
            Some(Key::Code(KeyCode::Enter)) => match (purpose, self.stack.last_mut()) {
                _ if text.is_empty() => {}
                (Purpose::Find, _) => self.open_hosts(HostSource::Search(text)),
                (Purpose::Search, Some(Screen::Output(pager))) => {
                    (pager.search, pager.found) = (Some(text.clone()), None);
                    pager.hunt(LogQuery::Text(text), false, area);
                }
                _ => {}
            },
            Some(key @ Key::Code(KeyCode::Up | KeyCode::Down | KeyCode::PageUp | KeyCode::PageDown)) => {
                return self.press_on_screen(key);
            }
            _ => {
                edit(&mut prompt.input, event);
                return self.filter_as_typed();
            }
        }
        self.overlay = None;
    }

    fn press_in_dialog(&mut self, event: KeyEvent, key: Option<Key>) {
        let (page, last) = self.overlay_extent();
        let Some(Overlay::Dialog(dialog)) = &mut self.overlay else {
            return;
        };
        let is_counting = dialog.count_to_type().is_some() && !dialog.confirmed;
        let command = key
            .and_then(|key| keys::lookup(Place::Dialog, key))
            .map(|binding| binding.command)
            .filter(|command| dialog.offers(*command));
        let mut hindrance = None;
        match (key, command) {
            (Some(Key::Code(KeyCode::Enter | KeyCode::Esc) | Key::Ctrl('c')), _) if dialog.editing_reason => {
                dialog.editing_reason = false
            }
            _ if dialog.editing_reason => edit(&mut dialog.reason, event),
            (Some(Key::Char(digit @ '0'..='9')), _) if is_counting && dialog.typed_count.len() < 9 => {
                dialog.typed_count.push(digit)
            }
            (Some(Key::Code(KeyCode::Backspace)), _) if is_counting => drop(dialog.typed_count.pop()),
            (Some(Key::Code(KeyCode::Enter)), _) if dialog.is_finished() => self.overlay = None,
            (Some(Key::Code(KeyCode::Enter)), _) if !dialog.confirmed => {
                hindrance = Some("press y to confirm; Enter never does".into())
            }
            (_, Some(Command::Confirm)) => {
                hindrance = dialog.confirm().err();
                let action = dialog.action.clone();
                if hindrance.is_none() {
                    self.move_on_after(&action);
                }
            }
            (_, Some(Command::ChooseType { backwards })) => {
                self.status
                    .iter()
                    .for_each(|status| dialog.choose_type(status, backwards));
            }
            (_, Some(Command::Reason)) => dialog.editing_reason = true,
            (_, Some(Command::FailedHosts)) => dialog.failed_hosts ^= true,
            (_, Some(Command::Move(motion))) => dialog.scroll = motion.apply(dialog.scroll.min(last), page, last),
            (_, Some(Command::Dismiss)) if dialog.stop() => {}
            (_, Some(Command::Dismiss)) => self.overlay = None,
            _ if dialog.is_finished() => hindrance = Some("press esc to close these results first".into()),
            _ => {}
        }
        if let Some(hindrance) = hindrance {
            self.say(Tone::Attention.text(hindrance));
        }
        self.advance_dialog();
    }

    /// The marks have served, and after a decision the next callback that waits is what the operator wants.
    fn move_on_after(&mut self, action: &Action) {
        if matches!(action, Action::Pause { .. } | Action::Leave(_)) {
            return;
        }
        let queue = &self.callbacks.table;
        let next_waits = queue
            .shown()
            .nth(queue.tally().position + 1)
            .is_some_and(|row| row.state == State::Pending);
        let step = matches!(action, Action::Approve | Action::Deny) && next_waits && self.place() == Place::Callbacks;
        if let Some((table, _)) = self.list_mut() {
            if step && table.tally().marked == 0 {
                table.move_cursor(Motion::Down, 0);
            }
            table.clear_marks();
        }
    }

    fn press_in_menu(&mut self, key: Key) {
        let (page, last) = self.overlay_extent();
        let command = keys::lookup(self.place(), key).map(|binding| binding.command);
        match (&mut self.overlay, command) {
            (Some(Overlay::Help { scroll }), Some(Command::Move(motion))) => {
                *scroll = motion.apply(*scroll, page, last)
            }
            (Some(Overlay::Profiles { cursor }), Some(Command::Move(motion))) => {
                *cursor = motion.apply(*cursor, page, self.site.profiles.len().saturating_sub(1));
            }
            (Some(Overlay::Profiles { cursor }), _) if key == Key::Code(KeyCode::Enter) => {
                let chosen = self
                    .site
                    .profiles
                    .get(*cursor)
                    .filter(|name| **name != self.site.profile)
                    .cloned();
                self.overlay = None;
                chosen.into_iter().for_each(|name| self.leave(Leave::Profile(name)));
            }
            _ => self.overlay = None,
        }
    }
}
