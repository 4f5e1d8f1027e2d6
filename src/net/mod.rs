//! HTTP and TLS plumbing shared by the clients and the servers.

mod certificate;
pub mod client;
mod connections;
pub mod logins;
mod pinned;
pub mod server;
pub mod throttle;
pub mod tls;
pub mod upstream;
