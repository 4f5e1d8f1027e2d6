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
#[cfg(unix)]
mod logging;
#[cfg(target_os = "linux")]
mod long_lists;
mod monitoring;
#[cfg(unix)]
mod moving;
#[cfg(unix)]
mod plain_text;
mod processes;
mod remote;
pub mod roles;
#[cfg(target_os = "linux")]
mod secrets;
mod service;
pub mod shared;
mod sizes;
#[cfg(target_os = "linux")]
mod storm;
mod tls;
mod upkeep;
mod webhook;
