//! Works out what approving a callback will do. Everything here is a pure function of the server types and the
//! callback.

pub mod approval;
mod choice;
mod connection;
pub mod evidence;
pub mod naming;
mod operator;
mod provision;
mod relaunch;
mod remote_limits;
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
