//! Notices tell an operator something about a callback. Unlike a warning, a notice blocks nothing.

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, strum::EnumIter, strum::IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum NoticeCode {
    /// A lasting host has the machine's address.
    AddressInUse,
    MacInUse,
    NameInUse,
    /// Its expected row gives a type, and its token is for another.
    RowTypeIgnored,
}

impl NoticeCode {
    /// A few words for a table cell.
    pub fn label(self) -> &'static str {
        match self {
            Self::AddressInUse => "address in use",
            Self::MacInUse => "MAC in use",
            Self::NameInUse => "name in use",
            Self::RowTypeIgnored => "row's type ignored",
        }
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct MachineNotice {
    pub code: NoticeCode,
    pub message: String,
}
