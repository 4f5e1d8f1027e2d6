//! Running as a service for a team, and losing nothing.

mod backup;
#[cfg(target_os = "linux")]
pub mod bulk;
mod crashes;
mod debug_log;
#[cfg(target_os = "linux")]
mod full_disk;
#[cfg(target_os = "linux")]
mod job_folders;
mod limits;
mod log_level;
mod logging;
#[cfg(target_os = "linux")]
mod long_lists;
mod monitoring;
mod moving;
mod plain_text;
mod processes;
mod remote;
pub mod roles;
mod secrets;
mod service;
pub mod shared;
mod sizes;
mod storm;
mod tls;
mod upkeep;
mod webhook;
