//! Works out what approving a callback will do. Everything here is a pure function of the server types and the
//! callback.

pub mod approval;
mod approvers;
mod choice;
mod connection;
pub mod evidence;
pub mod expected;
pub mod lasting_hosts;
pub mod naming;
mod operator;
pub mod proof;
mod provision;
mod relaunch;
mod remote_limits;
pub mod rules;
mod server_type;
#[cfg(test)]
mod tests;
mod types;
mod variables;

pub use connection::merge_connection_vars;
pub use operator::Operator;
pub use remote_limits::{NameGlob, RemoteLimits};
pub use server_type::ServerType;
pub use types::Types;
