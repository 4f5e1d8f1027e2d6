//! Running as a service for a team, and losing nothing.

mod backup;
mod crashes;
#[cfg(target_os = "linux")]
mod full_disk;
mod limits;
mod monitoring;
mod plain_text;
mod remote;
pub mod roles;
mod secrets;
mod service;
pub mod shared;
mod storm;
mod tls;
mod upkeep;
mod webhook;
