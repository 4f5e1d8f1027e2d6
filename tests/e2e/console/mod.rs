//! The console, driven through a pseudo-terminal.

mod controller;
mod deciding;
mod first_run;
mod output;
mod service;
mod sharing;
mod terminal;

use crate::support::eventually;
use crate::support::site::{Listener, Site};
use crate::support::terminal::Terminal;

pub const TYPES: &str = "[types.web]\ncommand = [\"true\"]\n[types.db]\ncommand = [\"echo\", \"a database\"]\n";

/// A console that runs the site's engine, with the listener and a token that machines can call with.
pub struct Fixture {
    pub console: Terminal,
    pub listener: Listener,
    pub token: String,
    pub site: Site,
}

impl Fixture {
    pub fn new(site: Site) -> Self {
        let mut console = Terminal::open(&site, &[]);
        console.see("No machine has called in yet");
        let listener = eventually(|| site.listener().ok_or_else(|| "no listener".to_owned()));
        Self {
            token: site.token(&["rack"]),
            console,
            listener,
            site,
        }
    }

    pub fn local() -> Self {
        Self::new(Site::new(TYPES))
    }

    /// Sends the callback of sample machine `number`, waits until the console shows it, and returns its id.
    pub fn send_callback(&mut self, server_type: &str, number: u16) -> String {
        let id = self.listener.call(&self.token, server_type, number);
        self.console.see(&crate::support::site::machine(number).host);
        id
    }
}
