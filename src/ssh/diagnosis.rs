//! Reads ssh's logs of a failed login, to tell which hop failed and whether waiting can help.

use super::hop::Hop;
use super::route::Route;
use crate::domain::text::clipped;

const DENIED: &str = "Permission denied (";
/// The starts of lines in ssh's log that name no cause.
const NOISE: [&str; 3] = [
    "Warning: Permanently added",
    "Killed by signal",
    "stdio forwarding failed",
];
/// How much of a line of ssh's log a message quotes.
const LONGEST_QUOTE: usize = 200;

/// Why a login failed. Each variant holds a whole message, which names the hop.
pub enum LoginError {
    /// A machine that is still booting looks like this. So does one whose keys cloud-init has yet to install.
    NotUpYet(String),
    WrongHostKey(String),
    ForwardingRefused(String),
}

/// `None` if the route works as far as hostgate can test it.
pub fn diagnose(route: &Route, target_log: &str, bastion_log: &str) -> Option<LoginError> {
    let target = &route.target;
    // The target answered. A password, or a key that only Ansible knows of, is for Ansible to try.
    if !route.is_key_only && target_log.contains(DENIED) {
        return None;
    }

    if let Some(bastion) = &route.bastion
        && let Some(error) = error_at_bastion(bastion, target, bastion_log)
    {
        return Some(error);
    }

    let no_answer = || LoginError::NotUpYet(format!("{target}: ssh got no answer"));
    Some(error_at(target, target_log).unwrap_or_else(no_answer))
}

/// The lines of ssh's log that may tell of a failure.
fn error_lines(log: &str) -> impl DoubleEndedIterator<Item = &str> {
    let is_noise = |line: &str| line.is_empty() || NOISE.iter().any(|start| line.starts_with(start));
    log.lines().map(str::trim).filter(move |line| !is_noise(line))
}

/// The bastion's log also tells whether it could forward the connection to the target.
fn error_at_bastion(bastion: &Hop, target: &Hop, log: &str) -> Option<LoginError> {
    let Some((_, why)) = error_lines(log).find_map(|line| line.split_once("open failed: ")) else {
        return error_at(bastion, log);
    };

    if why.starts_with("administratively prohibited") {
        return Some(LoginError::ForwardingRefused(format!(
            "{bastion} does not forward to {target}; check its AllowTcpForwarding and PermitOpen"
        )));
    }
    let why = clipped(why, LONGEST_QUOTE);
    Some(LoginError::NotUpYet(format!("{target}, from the bastion: {why}")))
}

fn error_at(hop: &Hop, log: &str) -> Option<LoginError> {
    let last = error_lines(log).next_back()?;

    if log.contains("Host key verification failed") {
        return Some(wrong_host_key(hop));
    }
    if last.contains(DENIED) {
        let why = clipped(last, LONGEST_QUOTE);
        return Some(LoginError::NotUpYet(format!(
            "{hop} refused the login ({why}); check the user and the key"
        )));
    }

    // The message names the hop itself, so ssh's own naming of it is left out.
    let cause = last
        .strip_prefix("ssh: connect to host ")
        .and_then(|rest| rest.rsplit(": ").next());
    let why = clipped(cause.unwrap_or(last), LONGEST_QUOTE);
    Some(LoginError::NotUpYet(format!("{hop}: {why}")))
}

fn wrong_host_key(hop: &Hop) -> LoginError {
    if !hop.pinned.is_empty() {
        return LoginError::WrongHostKey(format!(
            "{hop}: its host key is not the one that was pinned; check the address and the key"
        ));
    }

    let name = hop.known_hosts.file_name().unwrap_or_default().display();
    LoginError::WrongHostKey(format!(
        "{hop}: its host key is not the one first seen; if it was rebuilt, pin the new one or run \
         `hostgate store forget-key {name}`"
    ))
}
