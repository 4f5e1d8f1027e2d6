//! HTTP and TLS code that hostgate's clients and servers share.

pub mod ber;
mod certificate;
pub mod client;
mod connections;
mod conversation;
pub mod logins;
mod pinned;
mod proxy;
mod reply;
mod request_log;
pub mod server;
pub mod throttle;
pub mod tls;
pub mod upstream;
