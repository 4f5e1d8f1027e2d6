//! What clients and the engine say to each other: requests, their replies, and the rows of `--json`.

pub mod filter;
mod requests;
mod rows;
mod searchable;
mod status;

pub use requests::*;
pub use rows::*;
pub use status::*;
