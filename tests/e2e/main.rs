//! Tests that drive the real binary. They need no outside service, and connect only to loopback.

// What only the tests of one system use is not gated too.
#![cfg_attr(not(target_os = "linux"), allow(dead_code, unused_imports))]

#[path = "../support/mod.rs"]
mod support;

mod callers;
#[cfg(unix)]
mod console;
mod docs;
mod engine;
mod expected;
mod handover;
mod launching;
mod layers;
mod main_job;
mod promises;
mod proof;
#[cfg(unix)]
mod provision;
mod puppet;
mod salt;
mod shift;
#[cfg(unix)]
mod stack;
mod standin;
mod standin_faults;
mod surface;
mod team;
mod types_add;
#[cfg(windows)]
mod windows;
