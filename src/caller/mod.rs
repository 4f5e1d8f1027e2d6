//! The machine's side of a callback: making the call, and the scripts that make it where hostgate is not installed.

mod client;
pub mod facts;
pub mod ini;
mod proving;
mod route;
pub mod snippet;

pub use client::{Caller, Receipt, Verification};
pub use route::own_macs;
