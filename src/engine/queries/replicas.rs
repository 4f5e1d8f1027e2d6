//! What this engine tells the other replicas, and the checks of the store that they share.

use std::path::Path;

use jiff::Timestamp;

use super::Queries;
use crate::domain::health::{Finding, Level};
use crate::domain::text::{clipped, joined};
use crate::engine::services::Announcement;
use crate::protocol::Replica;

const MOST_SHARED_ALERTS: usize = 20;
const LONGEST_SHARED_ALERT: usize = 1000;

impl Queries {
    pub fn list_replicas(&self) -> Vec<Replica> {
        self.replicas.rows()
    }

    pub fn replica_name(&self) -> String {
        let config = self.config.get();
        config.store.name.clone().unwrap_or_else(|| {
            let bound = self.endpoints.lock().listener.as_ref().map(|listener| listener.bound);
            let port = bound.unwrap_or(config.listener.bind).port();
            format!("{}:{port}", gethostname::gethostname().display())
        })
    }

    pub fn announcement(&self, started_at: Timestamp) -> Announcement {
        let endpoints = self.endpoints.lock().clone();
        let alerts = self.alerts.lines().into_iter().take(MOST_SHARED_ALERTS);

        Announcement {
            name: self.replica_name(),
            version: env!("CARGO_PKG_VERSION").into(),
            started_at,
            config: self.config.get().shared_digests().clone(),
            listener: endpoints.listener.map(Into::into),
            api: endpoints.api.map(Into::into),
            alerts: alerts.map(|alert| clipped(&alert, LONGEST_SHARED_ALERT)).collect(),
            waiting_backends: self.attempts.waiting_backends(),
            counters: self.revisions.own(),
        }
    }

    /// `store_file` is where a SQLite store is, or would be.
    pub(super) async fn diagnose_store(&self, store_file: &Path) -> Vec<Finding> {
        let membership = self.store.membership();
        let place = membership.map_or_else(|| store_file.display().to_string(), |it| format!("the {}", it.label()));
        let is_ready = self.check_writable().await.map(|()| format!("{place} can be written"));

        let mut findings = vec![Finding::from_result("store", is_ready)];
        if membership.is_none() {
            return findings;
        }

        match self
            .store
            .read(|db| Ok((db.diagnose_database()?, db.is_empty()?)))
            .await
        {
            Ok((of_database, is_empty)) => {
                findings.extend(of_database);
                findings.extend((is_empty && store_file.exists()).then(|| not_copied(store_file)));
            }
            Err(problem) => findings.push(Finding::from_result("database", Err(problem))),
        }
        findings.push(self.diagnose_replicas());
        findings
    }

    /// Where they disagree is an alert, which `doctor` shows too.
    fn diagnose_replicas(&self) -> Finding {
        let replicas = self.replicas.rows();
        let (level, message) = match replicas.len() {
            0 => (Level::Warning, "none is running; start `hostgate serve`".into()),
            1 => (
                Level::Warning,
                format!(
                    "only {} is running, so none can take its place; start another",
                    replicas[0].name
                ),
            ),
            _ if self.replicas.api_pins_differ() => (
                Level::Warning,
                "their operator ports show different certificates, so a console's pin holds on only one; copy one \
                 replica's api-tls.pem into the state folders of the others, and restart those"
                    .into(),
            ),
            _ => {
                let each = replicas
                    .iter()
                    .map(|replica| format!("{} ({})", replica.name, replica.role()));
                (Level::Ok, joined(each, ", "))
            }
        };
        Finding::new(level, "replicas", message)
    }
}

fn not_copied(store_file: &Path) -> Finding {
    let message = format!(
        "the database is empty, and {} is not in use; to bring it over, stop hostgate, remove store.url, and run \
         `hostgate store copy --to REF`",
        store_file.display()
    );
    Finding::new(Level::Warning, "store", message)
}
