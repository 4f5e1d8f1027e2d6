//! Sends each request to one of several replicas, and moves on to the next when one stops answering.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use super::Envelope;
use super::http::HttpTransport;
use crate::domain::access::Role;
use crate::domain::{Code, Problem, Result};
use crate::protocol::{GetStatus, Reply};

/// A frozen replica still takes connections. So while a request waits, its replica is asked this often if it is there.
const CHECK_EVERY: Duration = Duration::from_secs(2);

pub struct Failover {
    servers: Vec<HttpTransport>,
    /// The one that answered last.
    current: AtomicUsize,
}

/// Whether another replica may do better.
fn is_outage(problem: &Problem) -> bool {
    matches!(
        problem.code,
        Code::ServerUnreachable | Code::ServerUnexpectedReply | Code::StoreUnreachable | Code::StoreUnusable
    )
}

impl Failover {
    /// `servers` must not be empty.
    pub fn new(servers: Vec<HttpTransport>) -> Self {
        Self {
            servers,
            current: AtomicUsize::new(0),
        }
    }

    pub async fn send(&self, envelope: &Envelope) -> Result<Reply> {
        if let [only] = self.servers.as_slice() {
            return only.send(envelope).await;
        }
        if envelope.request.needs() == Role::Viewer {
            return self.try_each(envelope, is_outage).await;
        }

        // An action that got no answer may have been done, so it is never sent again. A read first finds where to send it.
        let status = Envelope {
            user: envelope.user.clone(),
            read_only: envelope.read_only,
            request: GetStatus { seen: None }.into(),
        };
        self.try_each(&status, is_outage).await?;
        self.try_each(envelope, |problem| problem.code == Code::EngineStopping)
            .await
    }

    async fn try_each(&self, envelope: &Envelope, may_try_next: fn(&Problem) -> bool) -> Result<Reply> {
        let first = self.current.load(Ordering::Relaxed);
        let mut tried = 0;
        loop {
            let index = (first + tried) % self.servers.len();
            tried += 1;

            match send_while_alive(&self.servers[index], envelope).await {
                Err(problem) if may_try_next(&problem) && tried < self.servers.len() => {
                    tracing::debug!(%problem, "trying the next replica");
                }
                Err(problem) if may_try_next(&problem) => {
                    return Err(problem.about(format!("none of the {tried} servers can answer")));
                }
                answer => {
                    if index != first {
                        self.current.store(index, Ordering::Relaxed);
                    }
                    return answer;
                }
            }
        }
    }
}

async fn send_while_alive(server: &HttpTransport, envelope: &Envelope) -> Result<Reply> {
    let stopped_answering = async {
        loop {
            tokio::time::sleep(CHECK_EVERY).await;
            if let Some(silence) = server.silence().await {
                return silence;
            }
        }
    };

    tokio::select! {
        biased;
        answer = server.send(envelope) => answer,
        silence = stopped_answering => Err(silence),
    }
}
