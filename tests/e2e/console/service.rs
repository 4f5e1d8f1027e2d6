//! A console that is attached to a service which stops.

use super::TYPES;
use crate::support::eventually;
use crate::support::site::{Site, machine};
use crate::support::terminal::Terminal;

/// Waits twice as long as a console waits before it takes another console's place.
fn see_it_wait(console: &mut Terminal) {
    let has_waited = |text: &str| (7..60).any(|seconds| text.contains(&format!("NO ENGINE for {seconds}s")));
    console.wait_until("a console that has waited", has_waited);
    console.see("waiting for the service");
}

#[test]
fn consoles_wait_through_a_restore_and_a_restart_of_the_service() {
    let site = Site::new(TYPES);
    let server = site.serve();
    let token = site.token(&["rack"]);
    server.call(&token, "web", 1);
    site.run(&["backup", "copy.db"]).expect(0, "");
    let mut consoles = [Terminal::open(&site, &[]), Terminal::open(&site, &["--read-only"])];
    for console in &mut consoles {
        console.see(&machine(1).host);
    }

    server.send_sigterm();
    assert!(server.wait().success());
    consoles.iter_mut().for_each(see_it_wait);
    assert_eq!(
        consoles
            .each_ref()
            .map(|console| console.text().contains("T take over")),
        [true, false]
    );
    site.run(&["restore", "copy.db"]).expect(0, "restored");

    let server = site.serve();
    server.call(&token, "web", 2);
    for console in &mut consoles {
        console.see(&machine(2).host).see_no("waiting for the service");
    }
}

#[test]
fn a_console_takes_the_place_of_a_service_when_it_is_asked_to() {
    let site = Site::new(TYPES);
    let server = site.serve();
    let token = site.token(&["rack"]);
    let mut asked = Terminal::open(&site, &[]);
    let mut other = Terminal::open(&site, &[]);
    other.see("No machine has called in yet");
    asked
        .see("No machine has called in yet")
        .press("T")
        .see("nothing to take over");

    drop(server);
    asked
        .see("T take over")
        .press("T")
        .see("Take over from the service")
        .press("y")
        .see_no("NO ENGINE");
    eventually(|| site.listener().ok_or_else(|| "no listener".to_owned())).call(&token, "web", 1);
    asked.see(&machine(1).host);
    other.see(&machine(1).host);

    // It quits to let the service start, so the other must not step in.
    asked.quit_anyway();
    see_it_wait(&mut other);
    let _server = site.serve();
    other.see_no("NO ENGINE");
}
