//! Tests against real programs. Start them with `tests/live/run`, which installs those programs.

#[path = "../support/mod.rs"]
mod support;

mod callers;
mod controller;
mod keyring;
mod netbox;
mod playbook;
mod programs;
mod proof;
mod provision;
mod puppet;
mod reasons;
mod replicas;
mod salt;
mod ssh;
mod terraform;
