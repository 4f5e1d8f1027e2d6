//! The messages between clients and the engine: requests, their replies, and the rows of `--json`.

mod callback_text;
pub mod filter;
mod handover_row;
mod launches;
mod requests;
mod rows;
mod searchable;
mod status;

pub use handover_row::HandoverRow;
pub use launches::*;
pub use requests::*;
pub use rows::*;
pub use status::*;
