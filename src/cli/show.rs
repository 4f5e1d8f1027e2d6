//! `show` and `status`: one thing in full.

use clap::Args;
use jiff::Timestamp;

use super::session::Session;
use super::{Exit, print};
use crate::domain::Result;
use crate::domain::callback::CallbackId;
use crate::domain::text::counted;
use crate::protocol::{GetStatus, Preview, ShowCallback, Subject};

fn print_facts(facts: Vec<(&'static str, String)>) -> Result<()> {
    print::columns(facts.into_iter().map(|(label, value)| [label.to_owned(), value]))
}

/// Show one callback, with its evidence and timeline
#[derive(Args)]
#[command(after_help = "Example:\n  hostgate show 12")]
pub struct Show {
    /// As `hostgate callbacks` lists it
    id: CallbackId,
}

impl Show {
    pub async fn run(self, session: &Session) -> Result<Exit> {
        let detail = session.ask(ShowCallback { id: self.id }).await?;
        if session.options.json {
            return print::json(&detail).map(|()| Exit::Success);
        }
        let mut facts = detail.facts(Timestamp::now());
        if detail.row.state == crate::domain::callback::State::Pending {
            // With no usable type there is no plan to add notes to, and the warnings say so.
            let preview = Preview {
                subject: Subject::Callback(self.id),
                server_type: None,
                consult_backend: true,
            };
            facts.extend(
                session
                    .ask(preview)
                    .await
                    .into_iter()
                    .flat_map(|intent| intent.notes)
                    .map(|note| ("Note", note)),
            );
        }
        print_facts(facts)?;
        print::line("")?;
        print::columns(detail.timeline.into_iter().map(|entry| {
            [
                format!("{:.0}", entry.at),
                entry.actor,
                entry.action.to_string(),
                entry.reason,
            ]
        }))?;
        Ok(Exit::Success)
    }
}

/// Show whether the engine runs, where it listens, and what needs attention
#[derive(Args)]
#[command(after_help = "Example:\n  hostgate status --json")]
pub struct Status {}

impl Status {
    pub async fn run(self, session: &Session) -> Result<Exit> {
        let status = session.ask(GetStatus { seen: None }).await?;
        if session.options.json {
            return print::json(&status).map(|()| Exit::Success);
        }
        let engine = if status.engine_running {
            format!("running, version {}", status.version)
        } else {
            "not running".into()
        };
        let mut facts = vec![
            ("Engine", engine),
            ("You", format!("{} ({})", status.actor.name, status.actor.role)),
        ];
        for (label, endpoint) in [("Listener", status.listener), ("Operator API", status.api)] {
            facts.extend(endpoint.map(|at| (label, format!("{} {}", at.url, at.fingerprint.unwrap_or_default()))));
        }
        facts.extend(status.controller.map(|feed| {
            (
                "Controller",
                format!("{} {}", feed.name, feed.problem.unwrap_or_default()),
            )
        }));
        let counts = status.counts;
        facts.push((
            "Callbacks",
            format!(
                "{} pending, {} queued, {} running",
                counts.pending, counts.queued, counts.running
            ),
        ));
        facts.push((
            "Last 24h",
            format!(
                "{} failed and not relaunched, {} refused",
                counts.failed, counts.refused
            ),
        ));
        facts.push((
            "Cleanup",
            format!(
                "{} under way; `hostgate purge` lists hosts that were kept",
                counted(counts.cleanup_pending as usize, "removal")
            ),
        ));
        facts.extend(status.pauses.iter().map(|pause| ("Paused", pause.to_string())));
        facts.extend(status.alerts.into_iter().map(|alert| ("Alert", alert)));
        print_facts(facts).map(|()| Exit::Success)
    }
}
