//! The messages between clients and the engine: requests, their replies, and the rows of `--json`.

mod attention;
mod callback_text;
mod expected;
pub mod filter;
mod handover_row;
mod job_detail;
mod launches;
mod proof_row;
pub mod report;
mod requests;
mod rows;
mod rules;
mod search;
mod searchable;
mod sort_key;
mod status;
pub mod strict_filter;

pub use attention::*;
pub use expected::*;
pub use handover_row::HandoverRow;
pub use job_detail::{JobDetail, NodeRow};
pub use launches::*;
pub use proof_row::ProofRow;
pub use requests::*;
pub use rows::*;
pub use rules::{RuleRow, RuleTest};
pub use search::*;
pub use sort_key::SortKey;
pub use status::*;
