//! What a release promises to keep: the lists in tests/fixtures/surface, and the homes in tests/fixtures/homes.

mod codes;
mod commands;
mod config;
#[cfg(unix)]
mod homes;
mod http;
mod lists;
#[cfg(target_os = "linux")]
mod outputs;
mod story;

pub use story::id_of;
