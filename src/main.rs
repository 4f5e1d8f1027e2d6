//! hostgate: new machines call in and wait, an operator approves them, and each is provisioned and cleaned up.

#![cfg_attr(not(test), warn(clippy::unwrap_used, clippy::panic))]

mod api;
mod backends;
mod caller;
mod cli;
mod clock;
mod config;
mod console;
mod demo;
mod domain;
mod engine;
mod files;
mod intake;
mod net;
mod panics;
mod planning;
mod platform;
mod protocol;
mod secrets;
mod ssh;
mod stack;
mod store;

use backends::local::supervisor;

fn main() -> std::process::ExitCode {
    panics::end_process_on_panic();
    #[cfg(debug_assertions)]
    panics::panic_when_a_test_asks();

    if std::env::args_os()
        .nth(1)
        .is_some_and(|command| command == supervisor::COMMAND)
    {
        return supervisor::run();
    }
    cli::main()
}
