//! How operators reach an engine: in this process, over the home's private socket, or over the network.

mod client;
mod log_reader;
mod metrics;
mod server;

pub use client::{Client, Remote, is_hostgate};
pub use log_reader::LogReader;
use serde::{Deserialize, Serialize};
pub use server::{serve_locally, serve_remotely};

use crate::protocol::Request;

const REQUEST_PATH: &str = "/v1/requests";
const HELLO_PATH: &str = "/v1/hello";
const PRODUCT: &str = "hostgate";

#[derive(Serialize, Deserialize)]
struct Envelope {
    /// Believed only on the private socket. Elsewhere the token says who is asking.
    user: String,
    read_only: bool,
    request: Request,
}
