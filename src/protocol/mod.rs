//! The messages between clients and the engine: requests, their replies, and the rows of `--json`.

mod callback_text;
pub mod filter;
mod requests;
mod rows;
mod searchable;
mod status;

pub use requests::*;
pub use rows::*;
pub use status::*;
