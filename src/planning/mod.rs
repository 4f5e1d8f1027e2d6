//! Works out what approving a callback will do. Everything here is a pure function of the server types and the
//! callback.

pub mod approval;
mod choice;
mod connection;
pub mod evidence;
mod provision;
mod server_type;
#[cfg(test)]
mod tests;
mod types;

pub use connection::merge_connection_vars;
pub use server_type::ServerType;
pub use types::Types;
