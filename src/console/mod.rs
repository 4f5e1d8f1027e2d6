//! The console. Events go into `App::update`, which returns effects; `draw` shows the result.
//!
//! Neither does I/O or reads the clock. The runner alone talks to the terminal and the engine.

mod app;
mod commands;
mod dialog;
mod draw;
mod event;
mod focus;
mod input;
mod keys;
mod pager;
mod runner;
#[cfg(test)]
mod screens;
mod sorting;
mod style;
mod sync;
mod table;
mod terminal;
mod views;

pub use app::{App, Link, Site};
pub use event::Leave;
pub use keys::reference as key_reference;
pub use runner::Console;
