//! hostgate: new machines call in and wait, an operator approves them, and each is provisioned and cleaned up.

#![cfg_attr(not(test), warn(clippy::unwrap_used, clippy::panic))]

mod api;
mod app;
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
mod proof;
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

    // The supervisor of a local job is this same binary. It needs neither the argument parser nor a runtime.
    let first_argument = std::env::args_os().nth(1);
    if first_argument.is_some_and(|argument| argument == supervisor::COMMAND) {
        return supervisor::run();
    }
    platform::with_large_stack(cli::main)
}
