//! Ports for programs that must be told where to listen before they start.

use std::collections::BTreeSet;
use std::net::TcpListener;
use std::sync::Mutex;

/// A port of `ip` that is free now. No port is returned twice, since hostgate refuses a config whose listener and API have the
/// same port, even on different addresses.
pub fn free_port(ip: &str) -> u16 {
    static RETURNED: Mutex<BTreeSet<u16>> = Mutex::new(BTreeSet::new());

    loop {
        let port = TcpListener::bind((ip, 0)).unwrap().local_addr().unwrap().port();
        if RETURNED.lock().unwrap().insert(port) {
            return port;
        }
    }
}

/// A free port on a random loopback address, so that no other test takes it meanwhile.
pub fn free_address() -> (String, u16) {
    let ip = format!("127.77.{}.{}", fastrand::u8(..), fastrand::u8(1..255));
    let port = free_port(&ip);
    (ip, port)
}
