//! The engine and its backends, driven through the real binary.

mod approvals;
mod cancel;
mod cleanup;
mod commands;
mod connecting;
mod doctor;
mod following;
mod launching;
pub mod local;
mod local_output;
mod local_processes;
mod purge;
mod queue;
mod recovery;
mod relaunch;
mod reload;

use crate::support::rig::*;
