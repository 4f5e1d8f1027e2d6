//! Stacks: a root module made from data, and OpenTofu or Terraform run on it with one state.

mod document;
pub mod folder;
mod format;
pub mod hosts;
pub mod log;
mod render;
pub mod run;
mod slips;
mod term;
pub mod tool;
mod variables;

pub use document::Note;
pub use format::{Stack, read};
