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

const TYPES: &str = "[types.web]\ncommand = [\"true\"]\n[types.db]\ncommand = [\"echo\", \"a database\"]\n";

/// A console that runs the site's engine, and a machine's way in to it.
struct Desk {
    console: Terminal,
    listener: Listener,
    token: String,
    site: Site,
}

impl Desk {
    fn at(site: Site) -> Self {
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

    fn local() -> Self {
        Self::at(Site::new(TYPES))
    }

    /// Sample machine `number` calls, and shows on the screen.
    fn arrive(&mut self, server_type: &str, number: u16) -> String {
        let id = self.listener.call(&self.token, server_type, number);
        self.console.see(&crate::support::site::machine(number).host);
        id
    }
}
