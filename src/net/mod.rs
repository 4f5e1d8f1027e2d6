//! HTTP and TLS plumbing shared by the clients and the servers.

pub mod client;
pub mod logins;
pub mod server;
pub mod throttle;
pub mod tls;
pub mod upstream;
