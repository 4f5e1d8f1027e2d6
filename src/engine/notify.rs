//! Tells people, through a webhook, about what needs them.

use std::sync::Arc;
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use url::Url;

use super::services::{Alerts, CurrentConfig, RetryingWriter, Services};
use crate::clock::Clock;
use crate::config::Config;
use crate::config::sections::WebhookFormat;
use crate::domain::audit::{Notice, NoticeKind};
use crate::domain::backoff::Backoff;
use crate::domain::callback::CallbackId;
use crate::domain::text::{clipped, printable};
use crate::domain::{Problem, Result};
use crate::net::client::{self, Trust};
use crate::net::upstream::{LARGEST_REPLY, Upstream};
use crate::secrets::{ExposeSecret, SecretRef, masking};
use crate::store::{Db, Store};

const BACKOFF: Backoff = Backoff::seconds(1, 300);
const TIMEOUT: Duration = Duration::from_secs(15);
const MAX_NOTICES_PER_POST: usize = 1000;
const MAX_SUMMARY_LINES: usize = 10;
const MAX_LINE_LENGTH: usize = 200;
const SHORTEST_SECRET_PATH: usize = 16;

/// Queues a notice in the same transaction as the change that it is about, so that neither is saved without the other.
pub fn queue_notice(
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
        at: db.now(),
        callback,
        subject: subject.into(),
        message: message.into(),
    })
}

/// Reads the webhook's URL from its secret reference.
pub async fn webhook_url(reference: &SecretRef, config: &Config) -> Result<Url> {
    let secret = reference.resolve_line(&config.directory).await?;
    let url = Url::parse(secret.expose_secret().trim())
        .ok()
        .filter(|url| matches!(url.scheme(), "http" | "https"))
        .ok_or_else(|| Problem::invalid(format!("{} does not hold an http(s) URL", reference.label())))?;

    // The path is the credential, but a short one such as /hooks is no secret.
    if url.path().len() >= SHORTEST_SECRET_PATH {
        masking::remember(url.path());
    }
    Ok(url)
}

/// Sends the queued notices.
pub struct Notifier {
    store: Store,
    writer: RetryingWriter,
    clock: Clock,
    config: Arc<CurrentConfig>,
    alerts: Arc<Alerts>,
    upstream: Upstream,
    last_post: Option<Instant>,
    failures: u32,
}

impl Notifier {
    pub fn new(services: &Services) -> Self {
        Self {
            store: services.store.clone(),
            writer: services.writer.clone(),
            clock: services.clock.clone(),
            config: services.config.clone(),
            alerts: services.alerts.clone(),
            upstream: Upstream::new("the webhook", "add its CA to the system's roots"),
            last_post: None,
            failures: 0,
        }
    }

    pub async fn run(mut self) {
        loop {
            self.clock.next_second().await;

            let config = self.config.get();
            match &config.notify.webhook {
                Some(webhook) if self.may_post(&config) => self.post_queued(webhook, &config).await,
                Some(_) => {}
                None => self.alerts.clear("webhook"),
            }
        }
    }

    /// The first notice goes at once. Those that follow it within `notify.batch` go together.
    fn may_post(&self, config: &Config) -> bool {
        let gap = match self.failures {
            0 => config.notify.batch,
            failures => BACKOFF.delay(failures - 1),
        };
        self.last_post.is_none_or(|posted| self.clock.elapsed(posted) >= gap)
    }

    async fn post_queued(&mut self, webhook: &SecretRef, config: &Config) {
        let queued = self.store.read(|db| db.notices(MAX_NOTICES_PER_POST)).await;
        self.alerts.set_from("notices", "notices cannot be sent", &queued);

        let (ids, notices): (Vec<i64>, Vec<Notice>) = queued.unwrap_or_default().into_iter().unzip();
        let Some(&last_id) = ids.last() else { return };

        let posted = self
            .alerts
            .watch("the webhook", self.post(webhook, config, notices))
            .await;
        self.alerts.set("webhook", posted.as_ref().err());

        if posted.is_ok() {
            self.failures = 0;
            // If this is not saved they are sent twice, which does less harm than losing them.
            let _ = self.writer.write(move |db| db.clear_notices_through(last_id)).await;
        } else {
            self.failures += 1;
        }
        self.last_post = Some(self.clock.instant());
    }

    async fn post(&self, webhook: &SecretRef, config: &Config, mut notices: Vec<Notice>) -> Result<()> {
        let url = webhook_url(webhook, config).await?;
        let origin = url.origin().ascii_serialization().parse()?;
        let http = client::finish(client::builder(&origin, &Trust::default())?)?;

        // A secret may have been read only after the notice was saved, as the webhook's own URL just was.
        for notice in &mut notices {
            notice.message = masking::mask(&notice.message).into_owned();
        }

        let request = http.post(url).json(&payload(config.notify.format, &notices));
        let status = self.upstream.send(request, TIMEOUT, LARGEST_REPLY).await?.status;
        if !status.is_success() {
            return Err(Problem::unavailable(format!(
                "the webhook answered {status}; check its URL"
            )));
        }
        Ok(())
    }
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

fn summary(notices: &[Notice]) -> String {
    let mut urgent_first: Vec<&Notice> = notices.iter().collect();
    urgent_first.sort_by_key(|notice| notice.event);

    let mut lines: Vec<String> = urgent_first.into_iter().take(MAX_SUMMARY_LINES).map(line).collect();
    if notices.len() > MAX_SUMMARY_LINES {
        lines.push(format!("…and {} more", notices.len() - MAX_SUMMARY_LINES));
    }
    lines.join("\n")
}

fn line(notice: &Notice) -> String {
    let what = match notice.event {
        NoticeKind::TypePaused => "is paused:",
        NoticeKind::JobFailed => "failed:",
        NoticeKind::HostWaiting => "is waiting: it",
        NoticeKind::CleanupStuck => "cannot be cleaned up:",
    };
    let message = clipped(&notice.message, MAX_LINE_LENGTH);
    printable(&format!("hostgate: {} {what} {message}", notice.subject)).into_owned()
}
