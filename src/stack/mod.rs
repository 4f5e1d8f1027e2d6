//! A stack is a YAML file of Terraform module calls. This makes a root module of it, and runs OpenTofu or Terraform on that.
//!
//! `document` parses the file, `format` checks it into a `Stack`, `render` writes the root module, and `run` runs the tool.

mod document;
mod expression;
pub mod folder;
mod format;
pub mod hosts;
pub mod log;
mod near_misses;
mod render;
pub mod run;
mod scope;
mod term;
pub mod tool;

pub use document::Note;
pub use format::{Stack, read};
