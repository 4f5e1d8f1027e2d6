//! The store as a PostgreSQL database, which several replicas share. No other part of hostgate uses its library.

mod cell;
mod connection;
mod diagnosis;
mod dialect;
mod driver;
mod membership;
mod migrate;
mod roster;
mod session;
mod settings;
mod shortcuts;
#[cfg(test)]
pub mod tests;

use std::sync::Arc;

pub use driver::Postgres;
pub use membership::{Membership, Standing};
pub use roster::Term;
pub use settings::Settings;
use tokio::runtime::{Builder, Runtime};

use super::driver::{Connections, Driver};
use super::error::StoreError;

/// Every change begins with this, in every process. The number is "HGAT".
const TAKE_WRITE_LOCK: &str = "SELECT pg_advisory_xact_lock(1212629332)";
/// A process that freezes while it holds the write lock loses its session, and so the lock.
const IDLE_WRITER_TIMEOUT: &str = "SET idle_in_transaction_session_timeout = '5s'";
/// For `LISTEN` and `NOTIFY`.
const CHANNEL: &str = "hostgate";
/// A read waits for the network, so a long list must not hold up the logins of calls.
const READERS: usize = 2;

/// With the session of its lease, a process thus has five connections at most.
pub fn connections(membership: &Arc<Membership>) -> Connections {
    let driver = || Box::new(Postgres::new(membership.clone())) as Box<dyn Driver>;
    Connections {
        writer: driver(),
        readers: (0..READERS).map(|_| driver()).collect(),
        scanner: driver(),
    }
}

/// Each connection has a runtime of its own, so that neither it nor the lease depends on how busy the engine is.
fn new_runtime() -> Result<Runtime, StoreError> {
    let built = Builder::new_current_thread().enable_all().build();
    built.map_err(|error| StoreError::Failed(error.into()))
}
