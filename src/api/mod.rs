//! The operator API, and the client with which consoles and commands reach an engine: in their own process, over the
//! home's private socket, or over the network.

mod client;
mod failover;
mod http;
mod log_reader;
mod metrics;
mod refusal;
mod server;

pub use client::{Client, Remote};
pub use http::is_hostgate;
pub use log_reader::LogReader;
use serde::{Deserialize, Serialize};
pub use server::{serve_locally, serve_remotely};

use crate::protocol::Request;

const REQUEST_PATH: &str = "/v1/requests";
/// The same for an admin, with room for an expected list.
const IMPORT_PATH: &str = "/v1/imports";
const HELLO_PATH: &str = "/v1/hello";
const PRODUCT: &str = "hostgate";

/// The body of a POST to `REQUEST_PATH`.
#[derive(Serialize, Deserialize)]
struct Envelope {
    /// It is believed only on the private socket. Over the network, the token says who is asking.
    user: String,
    read_only: bool,
    request: Request,
}
