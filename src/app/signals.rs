//! Listens for the signals that ask this process to stop.

use crate::domain::{Problem, Result};
use crate::platform;

/// Returns a future that completes at the next such signal. From this call on, a signal no longer ends the process.
pub fn termination() -> Result<impl Future<Output = ()>> {
    platform::termination()
        .map_err(|error| Problem::unavailable(format!("cannot listen for signals: {error}")).caused_by(error))
}
