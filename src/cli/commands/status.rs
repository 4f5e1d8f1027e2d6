//! `hostgate status` prints the state of the engine.

use clap::Args;

use crate::app::Session;
use crate::cli::{EngineCommand, Exit, Options, print, table};
use crate::domain::Result;
use crate::domain::text::counted;
use crate::protocol::{self, Counts, Endpoint, WebsocketState};

/// Show whether the engine runs, where it listens, and what needs attention
#[derive(Args)]
#[command(after_help = "Example:\n  hostgate status --json")]
pub struct Status {}

impl EngineCommand for Status {
    async fn run(self, session: &Session, options: &Options) -> Result<Exit> {
        let status = session.status().await?;

        if options.json {
            print::json(&status)?;
        } else {
            table::facts(facts_of(status))?;
        }
        Ok(Exit::Success)
    }
}

fn facts_of(status: protocol::Status) -> Vec<(&'static str, String)> {
    let engine = if status.engine_running {
        format!("running, version {}", status.version)
    } else {
        "not running".into()
    };
    let you = format!("{} ({})", status.actor.name, status.actor.role);
    let mut facts = vec![("Engine", engine), ("You", you)];

    for replica in &status.replicas {
        let answering = if replica.answering { ", answering" } else { "" };
        let about = format!("{}, version {}{answering}", replica.role(), replica.version);
        facts.push(("Replica", format!("{} ({about})", replica.name)));
    }
    if let Some(listener) = status.listener {
        facts.push(("Listener", address_of(listener)));
    }
    if let Some(api) = status.api {
        facts.push(("Operator API", address_of(api)));
    }
    if let Some(controller) = status.controller {
        let problem = controller.problem.unwrap_or_default();
        facts.push(("Controller", format!("{} {problem}", controller.name)));
        if let WebsocketState::Failed(why) = controller.websocket {
            facts.push(("Websocket", format!("{why}; jobs are polled every few seconds instead")));
        }
    }
    facts.extend(facts_of_counts(&status.counts));

    for pause in status.pauses {
        facts.push(("Paused", pause.to_string()));
    }
    for alert in status.alerts {
        facts.push(("Alert", alert));
    }
    facts
}

fn address_of(endpoint: Endpoint) -> String {
    format!("{} {}", endpoint.url, endpoint.fingerprint.unwrap_or_default())
}

fn facts_of_counts(counts: &Counts) -> [(&'static str, String); 3] {
    let open = format!(
        "{} pending, {} queued, {} running",
        counts.pending, counts.queued, counts.running
    );
    let recent = format!(
        "{} failed and not relaunched or acknowledged, {} refused",
        counts.failed, counts.refused
    );
    let removals = counted(counts.cleanup_pending as usize, "removal");
    let cleanup = format!("{removals} under way; `hostgate purge` lists hosts that were kept");

    [("Callbacks", open), ("Last 24h", recent), ("Cleanup", cleanup)]
}
