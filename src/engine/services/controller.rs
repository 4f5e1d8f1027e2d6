//! Whether the controller is answering, as this process's polls for jobs last found it.

use std::sync::Arc;

use jiff::Timestamp;
use parking_lot::Mutex;

use super::Revisions;
use crate::clock::Clock;
use crate::domain::Problem;
use crate::domain::job::Backend;

#[derive(Clone, Default)]
pub struct LinkState {
    pub last_ok: Option<Timestamp>,
    /// Why the last poll failed, if it did.
    pub problem: Option<String>,
}

pub struct ControllerLink {
    clock: Clock,
    revisions: Arc<Revisions>,
    state: Mutex<LinkState>,
}

impl ControllerLink {
    pub(super) fn new(clock: Clock, revisions: Arc<Revisions>) -> Self {
        Self {
            clock,
            revisions,
            state: Mutex::default(),
        }
    }

    pub fn record_poll(&self, failure: Option<&Problem>) {
        let mut state = self.state.lock();
        match failure {
            None => state.last_ok = Some(self.clock.now()),
            Some(problem) if state.problem.is_none() => {
                tracing::warn!(problem = problem.message, "the controller is not answering");
            }
            Some(_) => {}
        }
        state.problem = failure.map(Problem::to_string);
        self.revisions.status_changed();
    }

    pub fn state(&self) -> LinkState {
        self.state.lock().clone()
    }

    pub fn is_answering(&self) -> bool {
        self.state.lock().problem.is_none()
    }

    /// Whether `backend` is the controller and is down. That has an alert, so work that waits for it needs none.
    pub fn is_known_outage(&self, backend: Backend) -> bool {
        backend.is_controller() && !self.is_answering()
    }
}
