//! A panic in any thread or task ends the whole process, so that a service is restarted and never runs half dead.

use std::time::Duration;

/// The code with which Rust ends a program whose main thread panics.
const EXIT_CODE: i32 = 101;
/// The message goes to standard error, which may be a pipe that nobody reads.
const LONGEST_REPORT: Duration = Duration::from_secs(2);

/// Hooks that are set later, such as the one that restores the terminal, run first and then call this one.
pub fn end_process_on_panic() {
    let report = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        let timer = std::thread::Builder::new().spawn(|| {
            std::thread::sleep(LONGEST_REPORT);
            std::process::exit(EXIT_CODE);
        });
        if timer.is_ok() {
            report(panic);
        }
        std::process::exit(EXIT_CODE);
    }));
}

/// Lets the tests cause a panic, in a debug build alone: it happens once the file in `HOSTGATE_PANIC_WHEN` exists.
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
