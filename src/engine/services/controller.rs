//! Whether the controller is answering, as this process's polls for jobs last found it, and the state of its websocket.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use parking_lot::Mutex;
use tokio::sync::Notify;

use super::Revisions;
use crate::clock::Clock;
use crate::domain::Problem;
use crate::domain::job::Backend;
use crate::protocol::WebsocketState;

/// Between polls while the websocket announces changes. These polls find what it left out, and an outage.
const PERIOD_WITH_HINTS: Duration = Duration::from_secs(30);

#[derive(Clone, Default)]
pub struct LinkState {
    pub last_ok: Option<Timestamp>,
    /// Why the last poll failed, if it did.
    pub problem: Option<String>,
    /// When the polls began to fail.
    pub down_since: Option<Timestamp>,
    websocket: WebsocketState,
    /// A poll has found a change that no hint announced, and no hint has come since.
    has_missed_hint: bool,
    /// How many hints have come since this process started.
    pub hint_count: u64,
}

impl LinkState {
    /// A websocket that is open but has missed a change counts as failed.
    pub fn websocket_state(&self) -> WebsocketState {
        match &self.websocket {
            WebsocketState::Open if self.has_missed_hint => {
                WebsocketState::Failed("it is open, but did not announce a job's change".into())
            }
            state => state.clone(),
        }
    }
}

pub struct ControllerLink {
    clock: Clock,
    revisions: Arc<Revisions>,
    state: Mutex<LinkState>,
    /// Wakes the poll for workflow approvals.
    pub approvals_changed: Notify,
}

impl ControllerLink {
    pub(super) fn new(clock: Clock, revisions: Arc<Revisions>) -> Self {
        Self {
            clock,
            revisions,
            state: Mutex::default(),
            approvals_changed: Notify::new(),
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
        state.down_since = failure.map(|_| state.down_since.unwrap_or(self.clock.now()));
        state.problem = failure.map(Problem::to_string);
        self.revisions.status_changed();
    }

    /// Returns whether that opened or closed it.
    pub fn set_websocket(&self, websocket: WebsocketState) -> bool {
        let is_open = websocket == WebsocketState::Open;
        let mut state = self.state.lock();
        let before = std::mem::replace(&mut state.websocket, websocket);
        state.has_missed_hint = false;
        self.revisions.status_changed();
        is_open != (before == WebsocketState::Open)
    }

    pub fn record_hint(&self) {
        let mut state = self.state.lock();
        state.has_missed_hint = false;
        state.hint_count += 1;
    }

    /// On a cluster whose nodes do not relay their messages, the websocket is open and says nothing.
    ///
    /// `hint_count` is from before the poll that found the change, since its hint may have come during that poll.
    pub fn record_missed_hint(&self, hint_count: u64) {
        let mut state = self.state.lock();
        state.has_missed_hint |= state.hint_count == hint_count;
        self.revisions.status_changed();
    }

    pub fn gets_hints(&self) -> bool {
        self.state.lock().websocket_state() == WebsocketState::Open
    }

    /// The time between two polls that would be `usual` with no websocket.
    pub fn poll_period(&self, usual: Duration) -> Duration {
        if self.gets_hints() { PERIOD_WITH_HINTS } else { usual }
    }

    pub fn has_answered_last_poll(&self) -> bool {
        let state = self.state.lock();
        state.last_ok.is_some() && state.problem.is_none()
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
