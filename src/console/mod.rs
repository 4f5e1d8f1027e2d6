//! The terminal console.
//!
//! Events go into `App::update`, which returns effects, and `draw` shows the result. Neither does I/O or reads the
//! clock: only `runner` talks to the terminal and the engine.
//!
//! A key press passes through `input` (who gets the key), `keys` (which command it is) and `commands` (what that
//! does). A command that changes something picks its rows in `targets`, and `dialog` confirms and sends it.
//!
//! A `form` asks for several answers at once, and takes all keys while it is open.
//!
//! Each list on the screen is a `view::View`. The views and their registry are in `views`.

mod add_type;
mod all_matches;
mod app;
mod commands;
mod dialog;
mod draw;
mod event;
mod fetch;
mod focus;
mod form;
mod import_list;
mod input;
mod keep_host;
mod keys;
mod launch;
mod links;
mod list;
mod mouse;
mod navigation;
mod pager;
mod palette;
mod prompt;
mod runner;
#[cfg(test)]
mod screens;
mod settings;
mod style;
mod sync;
mod table;
mod targets;
mod terminal;
mod time;
mod timeline;
mod view;
mod views;

pub use app::{App, Link, Site};
pub use event::Leave;
pub use keys::reference as key_reference;
pub use runner::Console;
pub use settings::Settings;
