//! The use cases that the commands and the console share.
//!
//! A use case takes plain input, reports its progress through a callback, and returns a value. Nothing here parses
//! arguments, prints or reads the terminal.

pub mod add_type;
pub mod ansible_inventory;
pub mod backup;
pub mod call;
pub mod console_files;
mod context;
pub mod doctor;
pub mod identity;
pub mod import_list;
pub mod import_types;
pub mod job_output;
pub mod keyring;
pub mod launch;
pub mod lists;
pub mod login;
pub mod logout;
pub mod provision;
pub mod puppet;
pub mod purge;
pub mod remote;
pub mod salt_keygen;
pub mod serve;
pub mod session;
pub mod signals;
pub mod snippet;
pub mod stack;
pub mod store;
pub mod targets;
pub mod token;
pub mod wait;

pub use context::{Context, Progress};
pub use session::Session;
