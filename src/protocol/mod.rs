//! The messages between clients and the engine: requests, their replies, and the rows of `--json`.

mod callback_text;
mod expected;
pub mod filter;
mod handover_row;
mod job_detail;
mod launches;
mod proof_row;
mod requests;
mod rows;
mod rules;
mod searchable;
mod status;

pub use expected::*;
pub use handover_row::HandoverRow;
pub use job_detail::{JobDetail, NodeRow};
pub use launches::*;
pub use proof_row::ProofRow;
pub use requests::*;
pub use rows::*;
pub use rules::{RuleRow, RuleTest};
pub use status::*;
