//! The engine and its backends, driven through the real binary.

mod approvals;
mod cancel;
mod cleanup;
mod commands;
mod connecting;
mod doctor;
mod following;
mod launching;
#[cfg(unix)]
pub mod local;
#[cfg(unix)]
mod local_output;
#[cfg(target_os = "linux")]
mod local_processes;
mod purge;
mod queue;
mod recovery;
mod relaunch;
mod reload;

use crate::support::rig::*;
