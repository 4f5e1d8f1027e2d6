//! Puppet against a stand-in for its CA. The real server and agent are in the live tests.

mod clean;
#[cfg(unix)]
mod enrolling;
mod queue;
mod settings;
mod tokens;
