//! Asks the engine to filter and sort a long list, and to send only the rows around one place in it.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

/// The most rows in one reply, and so the most that can be marked or exported at once.
pub const MAX_MATCHES: usize = 5000;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Search {
    pub filter: String,
    /// The filter's `since:`, which only the client can read in the operator's time zone.
    pub since: Option<Timestamp>,
    /// The title of a column. With none, or with one that the list does not have, its usual order.
    pub sort: Option<String>,
    pub reversed: bool,
    pub around: Place,
    pub limit: usize,
    /// If the row in `around` does not match, the first of these that does takes its place.
    #[serde(default)]
    pub neighbours: Vec<u64>,
    /// Rows to send as well, wherever they are and whether or not they match. At most `MAX_MATCHES`, as of `neighbours`.
    #[serde(default)]
    pub also: Vec<u64>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Place {
    #[default]
    Top,
    Bottom,
    /// Where the row with this id is, or would be if it matched. The top, if it no longer exists.
    Row(u64),
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Matches<T> {
    /// In the order that was asked for, with no gaps.
    pub rows: Vec<T>,
    /// Those of `Search::also` that exist and are not in `rows`.
    #[serde(default = "Vec::new")]
    pub others: Vec<T>,
    #[serde(flatten)]
    pub extent: Extent,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Extent {
    /// How many matching rows come before the first that was sent.
    pub before: usize,
    pub matching: usize,
    /// How many rows the list has.
    pub total: usize,
}
