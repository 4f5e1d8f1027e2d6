//! Listens to the controller's websocket, which says when a job's status changes.
//!
//! Its messages can be lost, come out of order, or name jobs that the account cannot read. So they are only hints to poll.

use std::time::Duration;

use futures_util::{SinkExt, StreamExt};
use reqwest::{StatusCode, Upgraded, header};
use serde::Deserialize;
use serde_json::json;
use tokio::time::timeout;
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::handshake::client::generate_key;
use tokio_tungstenite::tungstenite::protocol::{Role, WebSocketConfig};
use tokio_tungstenite::tungstenite::{Bytes, Message};

use super::Awx;
use crate::backends::Hint;
use crate::domain::{Problem, Result};
use crate::net::upstream::quotation;

/// The controller only compares the cookie with the same value in each message.
const CSRF_TOKEN: &str = "hostgate";
const MAX_MESSAGE_BYTES: usize = 64 * 1024;
const READ_BUFFER_BYTES: usize = 4096;
/// A connection that a firewall has dropped looks like a quiet one, so a ping must be answered within this time too.
const PING_AFTER: Duration = Duration::from_secs(20);

/// The fields that matter, of all kinds of message.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Received {
    groups_current: Option<Vec<String>>,
    error: Option<String>,
    status: Option<String>,
    #[serde(rename = "type")]
    kind: Option<String>,
}

pub struct Websocket(WebSocketStream<Upgraded>);

fn broken(error: impl std::fmt::Display) -> Problem {
    Problem::unavailable(format!("the connection broke ({})", quotation(&error.to_string())))
}

impl Awx {
    /// Returns once the controller has confirmed the subscription.
    pub async fn open_websocket(&self) -> Result<Websocket> {
        let opened = timeout(self.http.settings.timeout, self.connect_and_subscribe()).await;
        opened.unwrap_or_else(|_| Err(Problem::unavailable("it did not answer in time")))
    }

    async fn connect_and_subscribe(&self) -> Result<Websocket> {
        let request = self.http.websocket_request().await?;
        let response = request
            .header(header::CONNECTION, "Upgrade")
            .header(header::UPGRADE, "websocket")
            .header(header::SEC_WEBSOCKET_VERSION, "13")
            .header(header::SEC_WEBSOCKET_KEY, generate_key())
            .header(header::COOKIE, format!("csrftoken={CSRF_TOKEN}"))
            .send()
            .await
            .map_err(|error| broken(error.without_url()))?;
        if response.status() != StatusCode::SWITCHING_PROTOCOLS {
            return Err(Problem::refused(format!("it answered {}", response.status())));
        }

        let limits = WebSocketConfig::default()
            .read_buffer_size(READ_BUFFER_BYTES)
            .max_frame_size(Some(MAX_MESSAGE_BYTES))
            .max_message_size(Some(MAX_MESSAGE_BYTES));
        let stream = response.upgrade().await.map_err(|error| broken(error.without_url()))?;
        let mut socket = Websocket(WebSocketStream::from_raw_socket(stream, Role::Client, Some(limits)).await);

        let subscription = json!({"groups": {"jobs": ["status_changed"]}, "xrftoken": CSRF_TOKEN});
        socket.send(Message::text(subscription.to_string())).await?;
        while socket.receive().await?.groups_current.is_none() {}
        Ok(socket)
    }
}

impl Websocket {
    /// After an error the connection is of no more use.
    pub async fn next_hint(&mut self) -> Result<Hint> {
        loop {
            let message = self.receive().await?;
            match message.kind.as_deref() {
                _ if message.status.is_none() => {}
                Some("workflow_approval") => return Ok(Hint::Approvals),
                _ => return Ok(Hint::Jobs),
            }
        }
    }

    async fn send(&mut self, message: Message) -> Result<()> {
        self.0.send(message).await.map_err(broken)
    }

    /// A message that is not understood is returned as an empty one.
    async fn receive(&mut self) -> Result<Received> {
        let next = match timeout(PING_AFTER, self.0.next()).await {
            Ok(next) => next,
            Err(_) => {
                self.send(Message::Ping(Bytes::new())).await?;
                let answer = timeout(PING_AFTER, self.0.next()).await;
                answer.map_err(|_| Problem::unavailable("it stopped answering pings"))?
            }
        };

        let message: Received = match next.transpose().map_err(broken)? {
            None | Some(Message::Close(_)) => return Err(Problem::unavailable("the controller closed it")),
            Some(Message::Text(text)) => serde_json::from_str(&text).unwrap_or_default(),
            Some(_) => Received::default(),
        };
        match &message.error {
            Some(error) => Err(Problem::refused(format!("it said: {}", quotation(error)))),
            None => Ok(message),
        }
    }
}
