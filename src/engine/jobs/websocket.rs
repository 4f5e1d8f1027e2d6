//! Keeps the controller's websocket open, and has its hints wake the polls.

use std::sync::Arc;
use std::time::Duration;

use super::Jobs;
use crate::backends::Hint;
use crate::domain::backoff::Backoff;
use crate::domain::{Problem, Result};
use crate::engine::services::LoadedConfig;
use crate::protocol::WebsocketState;

/// A proxy that blocks the websocket will go on doing so, and should not be asked often.
const BACKOFF: Backoff = Backoff::seconds(2, 300);
/// A connection that ends sooner than this counts as a failed one.
const STABLE_AFTER: Duration = Duration::from_secs(60);

impl Jobs {
    pub async fn run_websocket(self: Arc<Self>) {
        let mut failures = 0;
        loop {
            let config = self.config_with_answering_controller().await;
            let started = self.clock.instant();

            let problem = tokio::select! {
                Err(problem) = self.listen(&config) => problem,
                () = self.controller_settings_changed(&config) => {
                    self.set_websocket(WebsocketState::Off);
                    failures = 0;
                    continue;
                }
            };
            self.set_websocket(WebsocketState::Failed(problem.message));

            if self.clock.elapsed(started) > STABLE_AFTER {
                failures = 0;
            }
            let changed = self.controller_settings_changed(&config);
            if self.clock.timeout(BACKOFF.delay(failures), changed).await.is_some() {
                self.set_websocket(WebsocketState::Off);
            }
            failures += 1;
        }
    }

    async fn config_with_answering_controller(&self) -> Arc<LoadedConfig> {
        let mut changes = self.revisions.subscribe();
        loop {
            let config = self.config.get();
            let is_wanted = config.awx.as_ref().is_some_and(|awx| awx.websocket);
            if is_wanted && self.controller.has_answered_last_poll() {
                return config;
            }
            let _ = changes.changed().await;
        }
    }

    async fn controller_settings_changed(&self, config: &LoadedConfig) {
        let mut changes = self.revisions.subscribe();
        while self.config.get().awx == config.awx {
            let _ = changes.changed().await;
        }
    }

    async fn listen(&self, config: &LoadedConfig) -> Result<std::convert::Infallible, Problem> {
        let mut socket = config.backends.require_controller()?.open_websocket().await?;
        self.set_websocket(WebsocketState::Open);

        loop {
            let hint = socket.next_hint().await?;
            self.controller.record_hint();
            match hint {
                Hint::Jobs => self.poll_controller_soon(),
                Hint::Approvals => self.controller.approvals_changed.notify_one(),
            }
        }
    }

    fn poll_controller_soon(&self) {
        if let Some(controller) = self.config.get().backends.controller() {
            self.poll_soon(controller.backend);
        }
    }

    fn set_websocket(&self, state: WebsocketState) {
        // What happened just before the websocket opened or closed was not announced.
        if self.controller.set_websocket(state) {
            self.poll_controller_soon();
            self.controller.approvals_changed.notify_one();
        }
    }
}
