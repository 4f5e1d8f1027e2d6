//! Tests that drive the real binary. They need no outside service, and connect only to loopback.

#[path = "../support/mod.rs"]
mod support;

mod callers;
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
mod provision;
mod puppet;
mod salt;
mod shift;
mod stack;
mod standin;
mod standin_faults;
mod surface;
mod team;
mod types_add;
