//! The console, driven through a pseudo-terminal.
