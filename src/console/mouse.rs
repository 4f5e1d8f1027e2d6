//! The mouse: a click picks a tab or a row, a second click opens the row, and the wheel moves as the arrow keys do.
//!
//! No click ever confirms anything.

use crossterm::event::{KeyCode, MouseButton, MouseEvent, MouseEventKind};
use ratatui::layout::Position;

use super::app::App;
use super::commands::CommandResult;
use super::draw::Spot;
use super::keys::{Command, Motion};
use super::style::Tone;

const ROWS_PER_WHEEL_STEP: usize = 3;

impl App {
    pub(super) fn handle_mouse(&mut self, event: MouseEvent) {
        if self.is_too_small() || self.form.is_some() {
            return;
        }

        let result = match event.kind {
            MouseEventKind::Down(MouseButton::Left) if self.overlay.is_none() => {
                self.click(Position::new(event.column, event.row))
            }
            MouseEventKind::ScrollUp => self.turn_wheel(Motion::Up, KeyCode::Up),
            MouseEventKind::ScrollDown => self.turn_wheel(Motion::Down, KeyCode::Down),
            _ => Ok(()),
        };
        self.show_hint(result);
    }

    fn click(&mut self, position: Position) -> CommandResult {
        match self.spot_at(position) {
            Some(Spot::Tab(index)) => self.show_tab(index),
            Some(Spot::Row(offset)) => {
                let Some(table) = self.table_mut() else { return Ok(()) };
                let before = table.counts().cursor;
                let is_same_row = table.select_visible_row(offset) && table.counts().cursor == before;

                let last_click = self.last_click.replace((position.y, self.clock.now));
                if is_same_row
                    && last_click.is_some_and(|(row, at)| row == position.y && self.clock.seconds_since(at) == 0)
                {
                    self.last_click = None;
                    return self.run_command(Command::Open);
                }
            }
            None => {}
        }
        Ok(())
    }

    fn turn_wheel(&mut self, motion: Motion, arrow: KeyCode) -> CommandResult {
        for _ in 0..ROWS_PER_WHEEL_STEP {
            match &self.overlay {
                None => self.run_command(Command::Move(motion))?,
                Some(_) => self.handle_key(arrow.into()),
            }
        }
        Ok(())
    }

    pub(super) fn toggle_mouse(&mut self) {
        self.settings.chosen_mouse = Some(!self.settings.uses_mouse());
        self.flash(Tone::Good.text(if self.settings.uses_mouse() {
            "the mouse is on; hold shift to select text"
        } else {
            "the mouse is off, so the terminal selects text as usual"
        }));
    }
}
