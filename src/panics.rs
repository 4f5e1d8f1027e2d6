//! Ends the whole process on a panic in any thread or task, so that a service restarts instead of running in part.

use std::time::Duration;

/// The code with which Rust ends a program whose main thread panics.
const EXIT_CODE: i32 = 101;
/// How long to wait for the panic's message to be written. Standard error may be a pipe that nobody reads.
const REPORT_TIMEOUT: Duration = Duration::from_secs(2);

/// Hooks that are set later, such as the one that restores the terminal, run first and then call this one.
pub fn end_process_on_panic() {
    let report = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        let timer = std::thread::Builder::new().spawn(|| {
            std::thread::sleep(REPORT_TIMEOUT);
            std::process::exit(EXIT_CODE);
        });

        // Without the timer, writing the message could block for ever.
        if timer.is_ok() {
            report(panic);
        }
        std::process::exit(EXIT_CODE);
    }));
}

/// Lets the tests cause a panic in a debug build. It happens once the file named in `HOSTGATE_PANIC_WHEN` exists.
#[cfg(debug_assertions)]
#[allow(clippy::panic)]
pub fn panic_when_a_test_asks() {
    let Some(path) = std::env::var_os("HOSTGATE_PANIC_WHEN") else {
        return;
    };

    std::thread::spawn(move || {
        while !std::path::Path::new(&path).exists() {
            std::thread::sleep(Duration::from_millis(20));
        }
        panic!("a test asked for this panic");
    });
}
