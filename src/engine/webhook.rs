//! Telling people, through a webhook, what needs them.

use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use serde_json::{Value, json};
use url::Url;

use super::{Engine, backoff};
use crate::config::Config;
use crate::config::sections::WebhookFormat;
use crate::domain::audit::{Notice, NoticeKind};
use crate::domain::callback::CallbackId;
use crate::domain::text::{clipped, printable};
use crate::domain::{Problem, Result};
use crate::net::client::{self, Trust};
use crate::net::upstream::{LARGEST_REPLY, Upstream};
use crate::secrets::{ExposeSecret, SecretRef, masking};
use crate::store::Db;

const LONGEST_BACKOFF: Duration = Duration::from_secs(300);
const TIMEOUT: Duration = Duration::from_secs(15);
const MOST_PER_POST: usize = 1000;
const MOST_LINES: usize = 10;
const SHORTEST_SECRET_PATH: usize = 16;

/// Queues a notice in the same transaction as what it tells of.
pub fn post(
    db: &Db,
    config: &Config,
    event: NoticeKind,
    callback: Option<CallbackId>,
    subject: &str,
    message: &str,
) -> Result<()> {
    if config.notify.webhook.is_none() {
        return Ok(());
    }
    db.add_notice(&Notice {
        event,
        at: Timestamp::now(),
        callback,
        subject: subject.into(),
        message: message.into(),
    })
}

pub async fn address(reference: &SecretRef, config: &Config) -> Result<Url> {
    let url = Url::parse(reference.resolve_line(&config.directory).await?.expose_secret().trim()).ok();
    let url = url.filter(|url| matches!(url.scheme(), "http" | "https"));
    let url = url.ok_or_else(|| Problem::invalid(format!("{} does not hold an http(s) URL", reference.label())))?;

    // The path is the credential, and a short one such as /hooks is no secret.
    if url.path().len() >= SHORTEST_SECRET_PATH {
        masking::remember(url.path());
    }
    Ok(url)
}

fn summary(notices: &[Notice]) -> String {
    let mut urgent_first: Vec<&Notice> = notices.iter().collect();
    urgent_first.sort_by_key(|notice| notice.event);
    let line = |notice: &&Notice| {
        let what = match notice.event {
            NoticeKind::TypePaused => "is paused:",
            NoticeKind::JobFailed => "failed:",
            NoticeKind::HostWaiting => "is waiting: it",
            NoticeKind::CleanupStuck => "cannot be cleaned up:",
        };
        printable(&format!(
            "hostgate: {} {what} {}",
            notice.subject,
            clipped(&notice.message, 200)
        ))
        .into_owned()
    };
    let more = (notices.len() > MOST_LINES).then(|| format!("…and {} more", notices.len() - MOST_LINES));
    urgent_first
        .iter()
        .take(MOST_LINES)
        .map(line)
        .chain(more)
        .collect::<Vec<_>>()
        .join("\n")
}

fn payload(format: WebhookFormat, notices: &[Notice]) -> Value {
    let text = summary(notices);
    match format {
        WebhookFormat::Json => json!({"text": text, "events": notices}),
        // Unescaped, a job's output could ping a whole channel or hide a link.
        WebhookFormat::Slack => {
            let escaped = text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
            json!({"text": escaped, "mrkdwn": false, "unfurl_links": false})
        }
    }
}

async fn deliver(upstream: &Upstream, reference: &SecretRef, config: &Config, mut notices: Vec<Notice>) -> Result<()> {
    let url = address(reference, config).await?;
    let http = client::finish(client::builder(
        &url.origin().ascii_serialization().parse()?,
        &Trust::default(),
    )?)?;
    // A secret may have been read only since the notice was saved, as the webhook's own URL has just been.
    for notice in &mut notices {
        notice.message = masking::mask(&notice.message).into_owned();
    }

    let request = http.post(url).json(&payload(config.notify.format, &notices));
    let status = upstream.send(request, TIMEOUT, LARGEST_REPLY).await?.status;
    if status.is_success() {
        Ok(())
    } else {
        Err(Problem::unavailable(format!(
            "the webhook answered {status}; check its URL"
        )))
    }
}

impl Engine {
    /// The first notice goes at once. Those that follow it within `notify.batch` go together.
    pub(super) async fn send_notices(self: Arc<Self>) {
        let (mut failures, mut last_try) = (0, None::<Instant>);
        let upstream = Upstream::new("the webhook", "add its CA to the system's roots");
        loop {
            super::next_second().await;
            let setup = self.setup();
            let gap = if failures > 0 {
                backoff(failures - 1, LONGEST_BACKOFF)
            } else {
                setup.config.notify.batch
            };
            let Some(reference) = &setup.config.notify.webhook else {
                self.report("webhook", None::<&str>);
                continue;
            };
            if last_try.is_some_and(|tried| tried.elapsed() < gap) {
                continue;
            }
            let waiting = self.store.read(|db| db.notices(MOST_PER_POST)).await;
            self.report_failure("notices", "notices cannot be sent", &waiting);
            let Ok(waiting) = waiting else { continue };
            let Some(last) = waiting.last().map(|(place, _)| *place) else {
                continue;
            };
            let notices: Vec<Notice> = waiting.into_iter().map(|(_, notice)| notice).collect();
            let delivered = self
                .watched("the webhook", deliver(&upstream, reference, &setup.config, notices))
                .await;
            self.report("webhook", delivered.as_ref().err());
            if delivered.is_ok() {
                // If this is not saved they are sent twice, which is the lesser harm.
                let _ = self.persist(move |db| db.clear_notices_through(last)).await;
            }
            (failures, last_try) = (if delivered.is_ok() { 0 } else { failures + 1 }, Some(Instant::now()));
        }
    }
}
